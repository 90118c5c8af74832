"""Sessions on a real Iris controller whose holders become real pods."""

import json
import os
import shutil
import signal
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest
import yaml
from harness import wait_until

SCRIPT_FILES = ".cache/marin/dev_gpu_iris"
SCRIPT_HOLDER = "trap 'exit 0' TERM; echo 'iris dev holder ready'; sleep 9999 & wait"
PYPROJECT = """\
[project]
name = "work"
version = "0"
requires-python = ">=3.12"
[project.optional-dependencies]
gpu = []
[tool.iris.bundle]
exclude = ['^(?:big|huge)\\d/']
include = ["tests/**/*.json", "ignored.txt"]
"""


def pod_names(session):
    return [node["pod"] for node in session["nodes"]]


def deadline(session):
    return int(datetime.fromisoformat(session["expires_at"]).timestamp())


def told_deadlines(site):
    """By pod, from each one's own /tmp."""
    files = site.folder.glob("kube/pods/*/volumes/tmpfs/gpudeck-*/deadline")
    return {file.parents[3].name.split("_")[1]: int(file.read_text()) for file in files}


def tunnels_of(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    children = [pid for task in tasks for pid in task.read_text().split()]
    return [int(pid) for pid in children if b"port-forward" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def make_checkout(gpudeck, files):
    for name, text in files.items():
        gpudeck.write(f"work/{name}", text)
    subprocess.run(["git", "init", "-q", gpudeck.home / "work"], check=True, env=gpudeck.env)
    return gpudeck.home / "work"


def test_in_place_of_the_script(gpudeck, iris_site):
    name = "a-name-so-long-that-the-label-of-a-pod-loses-the-index-of-its-task"
    job, base = f"/alice/dev-gpu-{name}", ["--config", iris_site.config, "--name", name, "--verbose"]
    gpudeck.env |= {"HF_TOKEN": "planted-hf-token", "CW_KEY_SECRET": "planted-storage-key"}
    holder = gpudeck.background(
        *base, "allocate", "--nodes", 2, "--gpu-variant", "h100", "--cpu", 1, "--pod-timeout", 9
    )
    holder.wait_for("Allocation is active. Press Ctrl-C to release.")
    pods = [task["attempts"][0]["podName"] for task in iris_site.tasks(job)]
    summary = [f"Session: {name}", f"Job: {job}", f"Config: {iris_site.config}", "Nodes: 2 x 8 H100"]
    summary += ["Priority: interactive", *(f"Node {rank}: {pod} (namespace=iris)" for rank, pod in enumerate(pods))]
    assert holder.out.splitlines()[:8] == [*summary, "Coscheduling: leafgroup"]
    assert "Forwards HF_TOKEN, CW_KEY_ID, CW_KEY_SECRET" in holder.err
    request = iris_site.rpc("GetJobStatus", jobId=job)["request"]
    assert request["resources"] == {
        "cpuMillicores": 4000,
        "memoryBytes": str(64 << 30),
        "diskBytes": str(100 << 30),
        "device": {"gpu": {"variant": "H100", "count": 8}},
    }
    assert sorted(request["environment"]["secrets"]) == ["CW_KEY_ID", "CW_KEY_SECRET", "HF_TOKEN"]

    file = gpudeck.home / SCRIPT_FILES / f"{name}.json"
    written = json.loads(file.read_text())
    assert written.pop("gpudeck_token") and written == {
        "session_name": name,
        "config_file": str(iris_site.config),
        "job_id": job,
        "gpus_per_node": 8,
        "gpu_variant": "H100",
        "priority": "interactive",
        "target": {"namespace": "iris", "kubeconfig_path": str(iris_site.kubeconfig), "kube_context": "lab-admin"},
        "pods": [{"namespace": "iris", "pod_name": pod, "container": "task"} for pod in pods],
    }

    outputs = [gpudeck.run("--name", name, "--verbose", "status"), gpudeck.run(*base, "--json", "sessions")]
    assert outputs[0].stdout.splitlines()[:7] == summary
    assert json.loads(outputs[1].stdout)[0]["expires_at"] is None
    for rank in (0, 1):
        shell = gpudeck.screen("--name", name, "connect", "--node", str(rank))
        if rank == 0:
            shell.wait_for("MARIN_PREFIX")
        shell.line('echo "in ${IRIS_TASK_ID##*/} $(wc -c <"$HF_TOKEN_PATH")"')
        shell.wait_for(f"in {rank}:0 {len('planted-hf-token')}")
        shell.line("exit")
    outputs.append(gpudeck.run("--name", name, "connect", "--node", 2, status=1))
    outputs.append(gpudeck.run(*base, "allocate", status=1))

    holder.send_signal(signal.SIGINT)
    assert holder.wait(60) == 0, holder.err
    assert iris_site.holders() == [] and not file.exists()
    stored = [path.read_text() for path in gpudeck.state.rglob("*") if path.is_file()]
    assert "planted" not in "".join([holder.out, holder.err, *stored, *(done.stdout + done.stderr for done in outputs)])


def test_the_workspace_is_set_up_before_ready(gpudeck, iris_site):
    travel = {"pyproject.toml": PYPROJECT, ".gitignore": "ignored.txt\n", "src/a b[1].py": "", "-": "", "é.py": ""}
    travel["tests/data.json"] = "{}"
    stay = ["ignored.txt", ".marin.yaml", "src/.marin.yaml", "docs/a.md", "tests/a.py", "big1/blob", "src/a.pyc"]
    work = make_checkout(gpudeck, travel | dict.fromkeys(stay, "private"))
    for link, target in {"to-ignored": "ignored.txt", "to-env": ".marin.yaml", "to-outside": gpudeck.config}.items():
        (work / link).symlink_to(target)
    gpudeck.configure(iris_site)
    images, go = iris_site.folder / "kube/images", gpudeck.home / "go"
    shutil.copytree(images / "iris-task", images / "slow", dirs_exist_ok=True)
    (images / "slow/bin/uv").write_text(
        f'#!/bin/sh\nuntil [ -e {go} ]; do sleep .1; done\nexec {images}/iris-task/bin/uv "$@"\n'
    )
    allocation = gpudeck.background("allocate", "--detach", "--task-image", "slow", cwd=work / "src")
    allocation.wait_for("starting: setting up the workspace")
    assert "Uploads 6 files" in allocation.err and gpudeck.json("status")["state"] == "starting"
    go.touch()
    assert allocation.wait(60) == 0, allocation.err
    script = "cd /app && ls -d .venv && uv sync -q --all-packages --extra=gpu && find . -type f -not -path './.venv/*'"
    found = gpudeck.run("exec", "--node", 0, "--", "sh", "-c", script).stdout.splitlines()
    assert found[0] == ".venv"
    assert {path[2:] for path in found[1:] if "uv" not in path} == set(travel)

    warned = gpudeck.run("--name", "bare", "allocate", "--no-wait", "--no-bundle", cwd=work).stderr
    assert "over budget" in warned and "Uploads" not in warned
    assert not iris_site.rpc("GetJobStatus", jobId="/alice/dev-gpu-bare")["request"]["bundleId"]


def test_a_replaced_pod_is_followed_and_told_the_deadline(gpudeck, iris_site):
    gpudeck.configure(iris_site)
    first = gpudeck.json("allocate", "--nodes", 2, "--detach", "--ttl", "1h", "--priority", "batch")
    gpudeck.run("extend", "1h")
    extended = deadline(first) + 3600
    assert told_deadlines(iris_site).items() >= dict.fromkeys(pod_names(first), extended).items()

    iris_site.kubectl("delete", "pod", pod_names(first)[1])
    wait_until(lambda: all(task["currentAttemptId"] == 1 for task in iris_site.tasks(first["job_id"])), "a retry")
    second = gpudeck.json("wait")
    assert not set(pod_names(first)) & set(pod_names(second)) and deadline(second) == extended
    assert told_deadlines(iris_site).items() >= dict.fromkeys(pod_names(second), extended).items()
    assert gpudeck.run("exec", "--node", 1, "--", "printenv", "IRIS_TASK_ID").stdout == f"{first['job_id']}/1:1\n"
    file = json.loads((gpudeck.home / SCRIPT_FILES / "alice.json").read_text())
    assert [pod["pod_name"] for pod in file["pods"]] == pod_names(second)

    [branch] = gpudeck.json("tree", first["job_id"])
    assert branch["attempt"] == 1 and [task["pod"] for task in branch["tasks"]] == pod_names(second)
    assert branch["ended_attempts"][0].startswith(f"task 1, attempt 0 on {first['nodes'][1]['name']}: ")

    iris_site.preempt(first["job_id"])
    wait_until(lambda: "preempt" in gpudeck.run("status").stdout.lower(), "the preemption to be told", interval=0.5)
    assert gpudeck.json("status")["state"] == "degraded"
    assert "not every node" in gpudeck.run("extend", "1h", status=1).stderr
    gpudeck.run("release")
    assert iris_site.holders() == ["/bob/urgent"]


def test_the_deadline_needs_no_gpudeck(gpudeck, iris_site):
    gpudeck.configure(iris_site)
    session = gpudeck.json("allocate", "--detach", "--ttl", "10s")
    wait_until(lambda: not iris_site.holders(), "the holder to exit")
    assert time.time() >= deadline(session)
    assert "expired" in gpudeck.run("status", status=1).stderr


def test_no_session_is_lost_with_the_tunnel_or_the_controller(gpudeck, iris_site):
    gpudeck.configure(iris_site)
    other = gpudeck.json("--name", "other", "allocate", "--detach")
    holder = gpudeck.background("allocate")
    holder.wait_for("Allocation is active")
    [tunnel] = tunnels_of(holder)
    os.kill(tunnel, signal.SIGKILL)
    with iris_site.controller_stopped():
        unconfirmed = gpudeck.background("--name", "other", "release")
        offline = gpudeck.background("status")
        assert gpudeck.run("exec", "--node", 0, "--", "echo", "reached").stdout == "reached\n"
        assert offline.wait(60) == 0 and "Job: /alice/dev-gpu-alice" in offline.out
        assert unconfirmed.wait(120) == 1 and other["job_id"] in unconfirmed.err
        assert "iris-controller" not in iris_site.kubectl("get", "pods")
    assert holder.poll() is None
    assert [(row["name"], row["state"]) for row in gpudeck.json("sessions")][-1] == ("alice", "ready")
    holder.send_signal(signal.SIGTERM)
    assert holder.wait(60) == 0, holder.err
    wait_until(lambda: gpudeck.json("sessions") == [], "the unconfirmed release to finish")
    assert iris_site.holders() == []


def test_an_interrupt_while_waiting_leaves_nothing(gpudeck, iris_site):
    holder = gpudeck.background("--config", iris_site.config, "--name", "gated", "allocate", "--nodes", 2)
    holder.wait_for("queued: Kueue workload")
    holder.send_signal(signal.SIGINT)
    assert holder.wait(60) == 1
    assert iris_site.holders() == []


def test_a_lost_reply_starts_one_holder(gpudeck, iris_site, fault_proxy):
    proxy = fault_proxy(iris_site.url)
    gpudeck.configure(iris_site.entry | {"url": proxy.url})
    proxy.inject("lose", match="LaunchJob", times=1)
    session = gpudeck.json("allocate", "--detach", env={"IRIS_USER": "team"})
    assert iris_site.holders() == [session["job_id"]] == ["/team/dev-gpu-alice"]
    assert sum("LaunchJob" in str(request) for request in proxy.requests) == 1

    # Where the controller cannot run a command in a pod, gpudeck enters it.
    proxy.inject("500", match="ExecInContainer")
    gpudeck.run("extend", "1h")
    assert told_deadlines(iris_site)[pod_names(session)[0]] == deadline(session) + 3600


def test_sessions_of_the_script(gpudeck, iris_site):
    """Each layout that the script has written; and a file whose job's name was since reused."""
    jobs = {name: iris_site.launch(f"/alice/dev-gpu-{name}", SCRIPT_HOLDER, gpus=2) for name in ("a", "b", "c", "d")}
    for job in jobs.values():
        iris_site.wait_running(job)
    pods = {
        name: {"namespace": "iris", "pod_name": iris_site.tasks(job)[0]["attempts"][0]["podName"], "container": "task"}
        for name, job in jobs.items()
    }
    current = {"gpus_per_node": 2, "gpu_variant": "H100", "priority": "batch"}
    layouts = {
        "a": current | {"pods": [pods["a"]]},
        "b": current | {"nodes": [{"task_id": f"{jobs['b']}/0", "pod": pods["b"]}]},
        "c": {"gpu_count": 2, "pod": pods["c"]},
        "d": current | {"pods": [pods["d"] | {"pod_name": "iris-alice-dev-gpu-d-0-of-an-earlier-job"}]},
    }
    target = {"namespace": "iris", "kubeconfig_path": str(iris_site.kubeconfig)}
    for name, layout in layouts.items():
        common = {"session_name": name, "config_file": str(iris_site.config), "job_id": jobs[name], "target": target}
        gpudeck.write(f"{SCRIPT_FILES}/{name}.json", json.dumps(common | layout))

    gpudeck.run("--name", "d", "release")
    assert jobs["d"] in iris_site.live_jobs()
    assert "Nodes: 1 x 2 H100" in gpudeck.run("--name", "c", "status").stdout
    entered = gpudeck.run("--name", "b", "exec", "--node", 0, "--", "printenv", "HOSTNAME")
    assert entered.stdout.strip() == pods["b"]["pod_name"]
    listed = gpudeck.json("--config", iris_site.config, "sessions")
    assert sorted((row["name"], pod_names(row)) for row in listed) == [(n, [pods[n]["pod_name"]]) for n in jobs]
    assert gpudeck.run("--name", "a", "release").stdout == ""
    assert iris_site.holders() == [jobs[name] for name in "bcd"]
    assert sorted(path.stem for path in (gpudeck.home / SCRIPT_FILES).iterdir()) == ["b", "c"]


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        ("--gpu-variant GB200", 2, "ask for H100, or try trays"),
        ("--nodes 4", 1, "at most 3 H100 nodes, not 4; ask for fewer, or try large"),
        ("--nodes 2 --gpus-per-node 4", 1, "--gpus-per-node must be 8"),
        ("--cpu 128", 1, "lower --cpu to 127"),
        ("--memory 4TB", 1, "lower --memory"),
        ("--priority system", 2, "--system-reason"),
        ("--priority production --name é", 2, "ASCII"),
    ],
)
def test_refusals_leave_nothing(gpudeck, iris_site, flags, status, said):
    for name, variant in {"trays": "GB200", "large": "H100"}.items():
        group = {"max_slices": 64, "resources": {"device_type": "gpu", "device_variant": variant, "device_count": 4}}
        cluster = {"platform": {"coreweave": None}, "scale_groups": {"gpus": group}}
        gpudeck.write(f".config/marin/clusters/{name}.yaml", yaml.safe_dump(cluster))
    gpudeck.configure(iris_site.entry | {"url": iris_site.url})
    assert said in gpudeck.run("allocate", *flags.split(), status=status).stderr
    assert iris_site.live_jobs() == []


def test_what_the_controller_or_the_bundle_refuses_leaves_no_record(gpudeck, iris_site):
    gpudeck.configure(iris_site.entry | {"url": iris_site.url})
    assert "export CW_KEY_ID" in gpudeck.run("allocate", status=1, env={"CW_KEY_ID": None}).stderr
    work = make_checkout(gpudeck, {"pyproject.toml": PYPROJECT, "weights": os.urandom(26 << 20)})
    assert "--no-bundle" in gpudeck.run("allocate", status=1, cwd=work).stderr
    assert gpudeck.json("sessions") == [] and iris_site.live_jobs() == []


@pytest.mark.soak
def test_a_failed_set_up_ends_the_session_with_its_cause(gpudeck, iris_site):
    work = make_checkout(gpudeck, {"pyproject.toml": PYPROJECT.replace(">=3.12", "not a version")})
    gpudeck.configure(iris_site)
    failed = gpudeck.run("allocate", "--detach", status=1, cwd=work).stderr
    assert "ended (failed)" in failed and "not a version" in failed
    assert iris_site.holders() == []


@pytest.mark.parametrize("command", ["release", "cancel"])
def test_a_killed_job_whose_task_runs_on_is_ended_again(gpudeck, iris_site, command):
    gpudeck.configure(iris_site.entry | {"url": iris_site.url})
    job = gpudeck.json("allocate", "--detach")["job_id"]
    iris_site.wait_running(job)
    iris_site.mark_killed(job)
    assert iris_site.rpc("GetJobStatus", jobId=job)["job"]["state"] == "JOB_STATE_KILLED"
    assert iris_site.holders() == [job]
    gpudeck.run(*(["cancel", job] if command == "cancel" else ["release"]), timeout=60)
    wait_until(lambda: not iris_site.holders(), "its pod to go")


@pytest.mark.soak
def test_a_job_that_is_ended_while_it_starts_stays_ended(gpudeck, iris_site):
    gpudeck.configure(iris_site.entry | {"url": iris_site.url})
    for turn in range(24):
        job = gpudeck.json("--name", f"s{turn}", "allocate", "--no-wait")["job_id"]
        time.sleep(turn * 0.04)
        gpudeck.run(*(["cancel", job] if turn % 2 else ["--name", f"s{turn}", "release"]))
        assert iris_site.live_jobs() == []
    wait_until(lambda: not iris_site.holders(), "the last pod to go")
