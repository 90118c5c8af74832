"""Commands that the cluster runs with no gpudeck attached: `run` and `exec --detach`."""

import json
import os
import signal
import subprocess
import time

import pytest
from harness import Machine, free_port, wait_until
from labs.trainers import OFFLINE

SOAK = pytest.mark.soak
SECRET = "planted 'value' of $HOME\nover two lines"
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
# Notes each start, waits for its rank's file, then runs what that holds.
SCRIPT = """echo "$NODE_RANK" >>"$0/starts"; echo "rank $NODE_RANK of $NNODES, $GPUS_PER_NODE GPUs, master $MASTER_ADDR"
echo $$ >"$0/pid-$NODE_RANK"; until [ -e "$0/go-$NODE_RANK" ]; do sleep 0.2; done; . "$0/go-$NODE_RANK" """


def kinds(*quick):
    return pytest.mark.parametrize(
        "kind", [pytest.param(kind, marks=() if kind in quick else SOAK) for kind in ("kube", "iris", "slurm")]
    )


class Work:
    """A command whose ranks end when and how the test says."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.command = folder, ("--", "sh", "-c", SCRIPT, folder)
        (folder / "starts").touch()

    def starts(self):
        return sorted((self.folder / "starts").read_text().split())

    def wait_started(self, count):
        wait_until(lambda: len(self.starts()) >= count, f"{count} ranks to start", 120)

    def finish(self, rank, script="true"):
        (self.folder / "next").write_text(script)
        (self.folder / "next").replace(self.folder / f"go-{rank}")

    def wait_ended(self, rank):
        pid = wait_until(lambda: (self.folder / f"pid-{rank}").read_text().strip(), "its pid")
        wait_until(lambda: subprocess.run(["kill", "-0", pid], capture_output=True).returncode, f"rank {rank} to end")


@pytest.fixture
def site(kind, request, tmp_path):
    site = request.getfixturevalue(f"{kind}_site")
    if kind == "slurm":
        site.entry["log_folder"] = str(tmp_path / "logs")  # as if the machines had one login node
    return site


@pytest.fixture
def laptop(site, tmp_path):
    with Machine(tmp_path / "laptop", "alice") as machine:
        machine.configure(site)
        yield machine


@pytest.fixture
def work(tmp_path):
    return Work(tmp_path / "work")


def wait_free(site):
    began = time.monotonic()
    wait_until(lambda: not site.holders(), "the nodes to be free", 120, 0.3)
    print(f"free after {time.monotonic() - began:.1f} s at load {os.getloadavg()[0]:.1f}")


def ended(laptop, name="alice"):
    """The session's record, once a new gpudeck has seen it end."""
    wait_until(lambda: name not in [each["name"] for each in laptop.json("sessions")], "the session to end", 120, 0.5)
    records = [json.loads(path.read_text()) for path in (laptop.state / "history").glob("*.json")]
    return max((each for each in records if each["request"]["name"] == name), key=lambda each: each["requested_at"])


def outcome(record):
    return tuple(record["run"][key] for key in ("state", "exit_code", "failed_rank"))


def command_ended(laptop):
    def look():
        run = laptop.json("status")["run"]
        return run["ended_at"] and {"run": run}

    return wait_until(look, "the command to end", 120, 0.5)


@kinds("kube")
def test_a_run_finishes_and_frees_its_nodes_with_no_gpudeck_alive(site, laptop, work):
    started = laptop.run("run", "--nodes", 2, "--detach", "--env", "TOKEN", *work.command, env={"TOKEN": SECRET})
    assert "no longer needs this machine" in started.stderr
    work.wait_started(2)
    work.finish(0)
    work.wait_ended(0)
    assert laptop.json("status")["run"]["state"] == "running"  # a rank that is done sooner ends nothing
    laptop.die()
    work.finish(1, f'printf %s "$TOKEN" >{work.folder}/token; echo "$TOKEN"; printf "last words"')
    wait_free(site)

    laptop.env["TOKEN"] = SECRET  # as in the shell that started it
    record = ended(laptop)
    assert (record["end"], outcome(record), work.starts()) == ("released", ("succeeded", 0, None), ["0", "1"])
    assert (work.folder / "token").read_text() == SECRET
    shown = laptop.run("logs", "-f", "alice")
    assert "[1] rank 1 of 2, 8 GPUs, master " in shown.stdout and "[1] last words" in shown.stdout
    assert "master \n" not in shown.stdout and "its command succeeded" in shown.stderr
    kept = "".join(path.read_text() for path in laptop.state.rglob("*") if path.is_file())
    assert "planted" not in kept + started.stdout + started.stderr + shown.stdout and "[1] [redacted]" in shown.stdout


@kinds("kube", "iris", "slurm")
def test_a_failing_rank_ends_the_others_and_leaves_its_cause(site, laptop, work):
    laptop.run("run", "--nodes", 2, "--no-wait", *work.command)
    laptop.die()
    work.wait_started(2)
    work.finish(1, f"echo '{OUT_OF_MEMORY}' >&2; exit 3")
    wait_free(site)

    record = ended(laptop)
    assert (record["end"], outcome(record), work.starts()) == ("failed", ("failed", 3, 1), ["0", "1"])
    assert "failed with status 3 on node 1" in laptop.run("status", status=1).stderr
    assert "CUDA out of memory" in record["run"]["cause"] and record["ready_at"]
    shown = laptop.run("logs", "-f", "alice")
    assert f"[1] {OUT_OF_MEMORY}" in shown.stdout and "failed with status 3 on node 1" in shown.stderr
    assert "CUDA out of memory" in laptop.run("why", "alice", status=None).stdout


@pytest.mark.parametrize("kind", ["kube"])
def test_an_attached_run_gives_its_status_and_is_remembered_after_the_cluster_forgets(site, laptop):
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
        "volumeName": site.namespace,
    }
    volume = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/nowhere"}}
    site.create("/api/v1/persistentvolumes", {"metadata": {"name": site.namespace}, "spec": volume})
    bound = {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    site.create(f"{site.core}/persistentvolumeclaims", {"metadata": bound, "spec": claim})
    preset = {"env": {"MODE": "quick", "RATE": "1"}, "secrets": ["KEY"], "volumes": ["data:/data:ro"]}
    laptop.configure(site, presets={"mine": preset})
    script = 'echo "$MODE $RATE $KEY"; exit 7'
    words = ("run", "--preset", "mine", "--env", "RATE=2", "--", "sh", "-c", script)
    done = laptop.run(*words, env={"KEY": "planted-key"}, status=7)
    assert "quick 2 [redacted]\n" in done.stdout and "failed with status 7" in done.stderr

    (job,) = site.jobs()
    pod = job["spec"]["template"]["spec"]
    assert {"name": "gpudeck-volume-1", "mountPath": "/data", "readOnly": True} in pod["containers"][0]["volumeMounts"]
    assert "planted" not in json.dumps(job) and not site.api.call("GET", f"{site.core}/secrets")["items"]
    site.empty()
    shown = laptop.run("logs", "-f", f"{site.namespace}/{job['metadata']['name']}")
    assert "quick 2 [redacted]\n" in shown.stdout and "failed with status 7" in shown.stderr
    assert "exit status was 7" in laptop.run("why", "alice", status=None).stdout
    assert "only one node" in laptop.run("allocate", "--nodes", 2, "--volume", "data:/data", status=2).stderr
    assert "did you mean 'data'" in laptop.run("allocate", "--volume", "date:/data", status=2).stderr


@kinds("iris")
def test_a_command_and_its_variables_stay_text(site, laptop, tmp_path):
    texts = ["", ":", "a'b\"c\\", "$(NNODES) $$ `id` %j; *", "one\n#PBS -t 1-3\n#SBATCH --array=1-3\nEND\n", "-n", "é"]
    value = "".join(texts)
    script = 'printf "%s\\0" "$VALUE" "$@" >>"$0"'
    laptop.run("run", "--env", f"VALUE={value}", "--", "sh", "-c", script, tmp_path / "words", *texts)
    wait_free(site)
    assert (tmp_path / "words").read_text().split("\0") == [value, *texts, ""]


@kinds("slurm")
def test_detached_commands_in_a_session_that_ends_with_the_last(site, laptop, work, tmp_path):
    laptop.run("allocate", "--nodes", 2, "--detach", "--env", "MODE=a b")
    told = laptop.run("exec", "--cwd", work.folder, "--", "sh", "-c", 'echo "$MODE in $PWD"').stdout
    assert f"[1] a b in {work.folder}" in told
    laptop.run("exec", "--detach", *work.command)
    assert "still runs a detached command" in laptop.run("exec", "--detach", "--", "true", status=1).stderr
    work.wait_started(2)
    work.finish(0, 'echo "$MODE is wrong"; exit 4')
    assert "failed with status 4 on node 0: a b is wrong" in laptop.run("logs", "-f").stderr
    work.wait_ended(1)

    last = Work(tmp_path / "last")
    wait_until(
        lambda: not laptop.run("exec", "--detach", "--release", *last.command, status=None).returncode, "a start"
    )
    laptop.die()
    last.wait_started(2)
    last.finish(1, "exit 5")
    wait_free(site)
    record = ended(laptop)
    assert (record["end"], outcome(record), last.starts()) == ("failed", ("failed", 5, 1), ["0", "1"])


@kinds()
def test_a_session_is_released_only_after_its_slowest_rank(site, laptop, work, tmp_path):
    laptop.run("allocate", "--nodes", 2, "--detach")
    laptop.run("exec", "--detach", "--", "true")
    assert outcome(command_ended(laptop)) == ("succeeded", 0, None)
    laptop.run("exec", "--detach", "--release", *work.command)
    work.finish(0)
    wait_until(lambda: "[0] gpudeck: command" in laptop.run("logs", "--tail", 1).stdout, "rank 0 to end")
    with Machine(tmp_path / "other", "alice") as other:
        other.configure(site)
        for _ in range(8):
            assert [each["state"] for each in other.json("sessions")] == ["ready"]
        work.finish(1)
        wait_free(site)
        assert outcome(ended(other)) == outcome(ended(laptop)) == ("succeeded", 0, None)


@pytest.mark.parametrize("kind", ["kube", "iris"])
def test_a_finished_rank_is_not_lost_while_its_sidecars_stop(kind, site, laptop, work):
    """A kubelet reports the container's exit at once, and the pod's phase only when its sidecars have ended too."""
    laptop.run("allocate", "--nodes", 2, "--detach")
    laptop.run("exec", "--detach", "--release", *work.command)
    work.wait_started(2)
    pod = site.pods()[0]
    (container,) = pod["status"]["containerStatuses"]
    container |= {"ready": False, "started": False, "state": {"terminated": {"exitCode": 0, "reason": "Completed"}}}
    patch = json.dumps({"status": {"containerStatuses": [container]}})
    kubectl = site.lab.kubectl if kind == "kube" else site.kubectl
    where = pod["metadata"]
    kubectl("patch", "pod", where["name"], "-n", where["namespace"], "--subresource=status", "-p", patch)
    assert [each["state"] for each in laptop.json("sessions")] == ["ready"]


@kinds()
def test_a_run_starts_in_the_checkout_that_was_sent_first(site, laptop):
    checkout = laptop.write("project/train.sh", 'echo "trained on $NODE_RANK with $MASTER_ADDR"').parent
    subprocess.run(["git", "init", "-q", checkout], check=True)
    started = laptop.run("run", "--nodes", 2, "--sync", "--no-wait", "--", "sh", "train.sh", cwd=checkout)
    assert "Keep this machine on until" in started.stderr
    assert outcome(ended(laptop)) == ("succeeded", 0, None)
    assert "[1] trained on 1 with " in laptop.run("logs", "alice").stdout
    wait_free(site)


@SOAK
@pytest.mark.parametrize("kind", ["kube"])
def test_a_real_torchrun_is_blamed_on_the_node_that_raised(site, laptop, torch_python):
    program = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
for step in range(99):
    dist.all_reduce(torch.ones(1))
    if step == 3 and dist.get_rank() == 1:
        open("shard-0042.bin")
"""
    checkout = laptop.write("project/train.py", program).parent
    subprocess.run(["git", "init", "-q", checkout], check=True)
    rendezvous = f"--nnodes $NNODES --node-rank $NODE_RANK --master-addr $MASTER_ADDR --master-port {free_port()}"
    variables = [word for name in OFFLINE for word in ("--env", name)]
    line = f"{torch_python} -m torch.distributed.run {rendezvous} train.py"
    words = ("run", "--nodes", 2, "--sync", *variables, "--", "sh", "-c", line)
    done = laptop.run(*words, env=OFFLINE, cwd=checkout, status=1, timeout=600)
    verdict = done.stderr.splitlines()[-1]
    assert "failed with status 1 on node 1" in verdict and "shard-0042.bin" in verdict, done.stdout + done.stderr


@kinds()
def test_a_laptop_that_dies_before_the_checkout_is_sent_leaks_nothing(site, laptop, work):
    subprocess.run(["git", "init", "-q", laptop.home / "project"], check=True)
    laptop.run("run", "--sync", "--no-wait", "--timeout", 60, *work.command, cwd=laptop.home / "project")
    laptop.die()
    wait_until(site.holders, "its node to be held")
    wait_free(site)
    record = ended(laptop)
    assert (record["run"]["state"], work.starts()) == ("failed", []) and "checkout" in record["run"]["cause"]


@kinds()
def test_a_retry_starts_every_rank_again_and_no_more_often_than_asked(kind, site, laptop, work):
    nodes = 1 if kind == "kube" else 2
    laptop.run("run", "--nodes", nodes, "--retries", 1, "--detach", *work.command)
    for attempt in (1, 2):
        work.wait_started(attempt * nodes)
        work.finish(0, f"rm {work.folder}/go-0; echo attempt {attempt} went wrong; exit {attempt}")
    wait_free(site)
    record = ended(laptop)
    assert (outcome(record), len(work.starts())) == (("failed", 2, 0), 2 * nodes)
    assert record["run"]["cause"] == "attempt 2 went wrong"


@kinds()
def test_an_interrupt_ends_a_run_and_a_closed_terminal_does_not(site, laptop, work):
    for name, number in (("kept", signal.SIGHUP), ("ended", signal.SIGINT)):
        attached = laptop.background("run", "--name", name, "--env", "KEY=planted-key", *work.command)
        attached.wait_for("rank 0 of 1", 120)
        assert (
            "planted"
            not in subprocess.run(["ps", "-ww", "-o", "args", str(attached.pid)], capture_output=True, text=True).stdout
        )
        attached.send_signal(number)
        assert attached.wait(120) == 1
    assert outcome(ended(laptop, "ended")) == ("cancelled", None, None)
    assert "rank 0 of 1" in laptop.run("logs", "ended").stdout
    work.finish(0)
    assert outcome(ended(laptop, "kept")) == ("succeeded", 0, None)


@kinds()
def test_a_run_ends_at_its_deadline(site, laptop, work):
    laptop.run("run", "--ttl", "10s", "--detach", *work.command)
    wait_until(lambda: not site.holders(), "the deadline", 240, 1)
    record = ended(laptop)
    assert (record["end"], record["run"]["state"]) == ("expired", "timed_out")


@SOAK
@pytest.mark.parametrize("kind", ["kube"])
def test_a_job_that_is_suspended_and_resumed_does_not_start_its_command_again(site, laptop, work):
    laptop.run("run", "--detach", *work.command)
    work.wait_started(1)
    path = f"{site.batch}/jobs/{site.jobs()[0]['metadata']['name']}"
    site.api.call("PATCH", path, {"spec": {"suspend": True}})
    wait_until(lambda: not site.pods(), "its pod to go")
    site.api.call("PATCH", path, {"spec": {"suspend": False}})
    wait_free(site)
    assert (ended(laptop)["end"], work.starts()) == ("failed", ["0"])


@pytest.mark.parametrize("kind", ["kube"])
def test_what_cannot_run_is_refused_in_one_line_and_leaves_nothing(site, laptop):
    refusals = {
        ("run",): "gpudeck run -- COMMAND",
        ("run", "--", " "): "the command is empty",
        ("run", "--env", "UNSET", "--", "true"): "--env UNSET=VALUE",
        ("allocate", "--env", "planted-key"): "NAME=VALUE",
        ("allocate", "--env", "planted_value"): "--env HF_TOKEN, with no $",
        ("allocate", "--env", "PATH=/opt/conda/bin:$PATH"): "add :/usr/bin",
        ("allocate", "--volume", "data:/data"): "create it first",
        ("allocate", "--volume", "data"): "CLAIM:/PATH",
        ("run", "--nodes", 2, "--retries", 1, "--", "true"): "leave out --retries",
        ("run", "--sync", "--retries", 1, "--", "true"): "leave out --retries or --sync",
        ("run", "--sync", "--", "true"): "checkout",
        ("exec", "--release", "--", "true"): "goes with --detach",
        ("exec", "--detach", "--node", 0, "--", "true"): "leave out --node",
    }
    for words, remedy in refusals.items():
        (line,) = laptop.run(*words, env={"HF_TOKEN": "planted_value"}, status=2).stderr.splitlines()
        assert remedy in line and "planted" not in line
    assert not site.jobs() and not list(laptop.state.glob("sessions/*.json"))


def test_a_backend_says_what_it_cannot_do(gpudeck):
    gpudeck.configure({"name": "rented", "type": "runpod"}, {"name": "batch", "type": "slurm"})
    key = {"RUNPOD_API_KEY": "unused-key", "RUNPOD_API_BASE_URL": f"http://127.0.0.1:{free_port()}"}
    for words, remedy in {
        ("--cluster", "rented", "run", "--", "true"): "connect --persist",
        ("--cluster", "rented", "allocate", "--env", "A=b"): "export them",
        ("--cluster", "batch", "allocate", "--volume", "a:/b"): "leave out --volume",
    }.items():
        (line,) = gpudeck.run(*words, env=key, status=2).stderr.splitlines()
        assert remedy in line
