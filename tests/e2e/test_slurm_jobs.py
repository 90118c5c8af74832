"""Any job of an ordinary user on Slurm 24.11: its GPUs, its shape, its tasks, and what the controller forgets."""

import json
import os
import pwd
import re
import signal
from pathlib import Path

import pytest
from harness import wait_until

SEEN = "echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES"
TWO_TYPES = "--gpus=a100_3g.40gb:1,a100_1g.10gb:2"
FORGETFUL = 'case "$*" in *--jobs*) echo "Invalid job id specified" >&2; exit 1 ;; esac; exec $real "$@"'


@pytest.fixture(params=["campus", "slurm"])
def any_release(request, gpudeck):
    lab = request.getfixturevalue(request.param)
    gpudeck.configure(lab.entry, user="games" if request.param == "campus" else pwd.getpwuid(os.getuid()).pw_name)
    return lab


@pytest.fixture
def own_campus(campus, gpudeck):
    """The jobs of the lab's user count as one's own."""
    gpudeck.configure(campus.entry, user="games")
    return campus


def real_spread(lab, job):
    spread = {}
    for nodes, gpus in re.findall(r" Nodes=(\S+) .*GRES=(\S+)", lab.run("scontrol", "-d", "show", "job", job)):
        count = sum(map(int, re.findall(r":(\d+)\(IDX", gpus)))
        spread |= dict.fromkeys(lab.run("scontrol", "show", "hostnames", nodes).split(), count)
    return spread


def wait_for_accounting(lab, job, *states):
    def accounted():
        return sorted(state.split()[0] for state in lab.run("sacct", "-nPXj", job, "-o", "State").splitlines())

    wait_until(lambda: accounted() == sorted(states), accounted)


def test_a_job_is_entered_with_all_its_gpus_however_it_asked(gpudeck, any_release):
    lab = any_release
    rounds = [
        [["-N2", "--gpus=9"], ["-N1", "-n3", "--gpus-per-task=1"], ["-n4", "--ntasks-per-gpu=2"]],
        [["-N1", "--gres=gpu:2", "--exclusive"], ["-N1", "--gpus-per-node=3"], ["-p", "mixed", TWO_TYPES]],
    ]
    for requests in rounds:
        jobs = [lab.submit(*options) for options in requests]
        for job in jobs:
            lab.wait_state(job, "RUNNING")
        spreads = {job: real_spread(lab, job) for job in jobs}
        for job, spread in spreads.items():
            ranks = gpudeck.json("exec", "--job", job, "--", "sh", "-c", f"{SEEN} $GPUS_PER_NODE")
            told = [rank["stdout"].split() for rank in ranks]
            assert {node: len(seen.split(",")) for node, seen, _ in told} == spread
            assert {node: int(count) for node, _, count in told} == spread
        assert {job["id"]: job["gpus"] for job in gpudeck.json("queue")} == {
            job: sum(spread.values()) for job, spread in spreads.items()
        }
        lab.clear()


def test_an_uneven_job_shows_its_real_spread_and_its_use(gpudeck, own_campus):
    campus = own_campus
    job = campus.start("-N2", "--gpus=9")
    spread = real_spread(campus, job)
    assert sorted(spread.values()) == [1, 8]
    others = campus.start("--gpus=1", user="man")
    # As on any site without ConstrainDevices, nvidia-smi shows a step the GPUs of its neighbours too.
    shared = min(spread, key=spread.get)
    beside = campus.start("--gpus=1", "-w", shared)
    index = int(re.search(r"IDX:(\d)", campus.run("scontrol", "-d", "show", "job", beside))[1])
    campus.set_gpu(shared, index, utilization_gpu=80)
    campus.undo.callback(campus.set_gpu, shared, index, utilization_gpu=0)
    use = {row["id"]: row["util_pct"] for row in gpudeck.json("usage")["jobs"]}
    assert use == {job: 0, beside: 80, others: None}
    campus.end(beside)
    screen = gpudeck.screen(size=(150, 30))
    screen.keys("3").wait_for("PARTITION")
    screen.keys("/").line("games").wait_for(" 0%")
    screen.keys("Enter")
    for node, gpus in spread.items():
        wait_until(lambda node=node, gpus=gpus: re.search(rf"{node} .* {gpus} GPUs", screen.text()), screen.text)
    gpudeck.configure({**campus.entry, "metrics": {"source": "none"}}, user="games")
    assert {row["util_pct"] for row in gpudeck.json("usage")["jobs"]} == {None}


def test_a_command_and_a_nested_srun_see_the_true_shape(gpudeck, any_release):
    lab = any_release
    job = lab.submit("-N2", "--gpus=16", "--exclusive")
    lab.wait_state(job, "RUNNING")
    address = lab.run("sinfo", "-hN", "-o", "%o").split()[0]
    for rank in gpudeck.json("exec", "--job", job, "--", "env", "-0"):
        env = dict(entry.split("=", 1) for entry in rank["stdout"].split("\ufffd") if entry)
        assert (env["SLURM_NTASKS"], env["SLURM_NNODES"], env["SLURM_PROCID"]) == ("2", "2", str(rank["rank"]))
        assert env["SLURM_STEP_NODELIST"] == env["SLURM_JOB_NODELIST"] == lab.field(job, "NodeList")
        assert env["MASTER_ADDR"] == address and env["JAX_COORDINATOR_ADDRESS"].startswith(f"{address}:")
        assert (env["SLURM_JOB_NAME"], env["JAX_LOCAL_DEVICE_IDS"]) == ("interactive", "0,1,2,3,4,5,6,7")
    tell = "echo $SLURM_NODEID $SLURM_NTASKS $SLURM_GPUS_ON_NODE $SLURM_JOB_NAME$JAX_LOCAL_DEVICE_IDS$NODE_RANK"
    nested = gpudeck.run("exec", "--job", job, "--node", 1, "--", "srun", "--ntasks-per-node=2", "sh", "-c", tell)
    assert sorted(nested.stdout.splitlines()) == ["0 4 8 gpudeck-srun"] * 2 + ["1 4 8 gpudeck-srun"] * 2


def test_ctrl_c_reaches_the_commands_children(gpudeck, own_campus):
    job = own_campus.start("--gpus=1")
    child = "trap 'touch $0; exit' TERM; echo child $$; while :; do sleep 0.1; done"
    told = gpudeck.folder / "told"
    running = gpudeck.background("exec", "--job", job, "--", "sh", "-c", 'sh -c "$0" "$1" & wait', child, told)
    running.wait_for("child")
    running.send_signal(signal.SIGINT)
    running.wait(60)
    wait_until(told.exists)
    wait_until(lambda: not Path(f"/proc/{running.out.split()[1]}/cwd").exists())


def test_an_array_is_one_row_and_every_task_counts(gpudeck, campus):
    script = "echo I am $SLURM_ARRAY_TASK_ID; [ $SLURM_ARRAY_TASK_ID != 0 ] || exit 3; sleep 600"
    array = campus.submit("--array=0-19%3", "--gres=gpu:1", "-J", "sweep", script=script)
    waiting = f"{array}_[4-19%3]"
    wait_until(lambda: set(campus.jobs("-t", "running")) == {f"{array}_{task}" for task in (1, 2, 3)}, campus.jobs)
    rows = gpudeck.json("queue")
    assert [row["id"] for row in rows] == [waiting, f"{array}_1", f"{array}_2", f"{array}_3"]
    assert {(row["array_id"], row["account"], row["partition"]) for row in rows} == {
        (array, "vision", campus.field(f"{array}_1", "Partition"))
    }
    tree = gpudeck.json("tree", "sweep")
    assert [(row["id"], row["state"], row.get("array_tasks")) for row in tree] == [
        (array, "running", None),
        (f"{array}_0", "failed", 1),
        *((f"{array}_{task}", "running", 1) for task in (1, 2, 3)),
        (waiting, "queued", 16),
    ]
    logs = [f"[{array}_{task}] I am {task}" for task in range(4)]
    wait_until(lambda: gpudeck.run("logs", array).stdout.splitlines() == logs)
    assert f"sweep:{array}_2" in gpudeck.run("usage").stdout
    assert "16 waiting tasks" in gpudeck.run("why", array).stdout

    screen = gpudeck.screen(size=(150, 30))
    screen.keys("3").wait_for("3 running, 16 waiting")
    queue = screen.text().partition("Ended")[0]
    assert queue.count("sweep") == 1 and "vision" in queue
    screen.keys("Space").wait_for(f"{array}_2")
    screen.keys("Home", "x").wait_for("Cancel 16 tasks of sweep")
    screen.keys("n").wait_gone("Cancel 16")
    screen.keys("Space").wait_gone(f"{array}_2")
    screen.keys("x").wait_for("Cancel all 19 tasks of sweep")
    screen.keys("y")
    wait_until(lambda: not campus.jobs())


def test_accounting_tells_what_the_controller_has_forgotten(gpudeck, campus):
    campus.qos("urgent", Preempt="normal", Priority=100)
    campus.configure(PreemptType="preempt/qos", PreemptMode="CANCEL")
    script = "echo task $SLURM_ARRAY_TASK_ID; exit $((SLURM_ARRAY_TASK_ID - 10))"
    array = campus.submit("--array=10-12", "-J", "a|b\nc", "-o", "%A-%2b-%S.log", script=script)
    campus.wait_state(f"{array}_12", "FAILED")
    wait_for_accounting(campus, array, "COMPLETED", "FAILED", "FAILED")
    hold = gpudeck.json("allocate", "--detach")
    campus.start("--qos=urgent", "--exclusive", "-w", hold["nodes"][0]["name"])
    wait_for_accounting(campus, hold["job_id"], "PREEMPTED")

    campus.wrap("squeue", FORGETFUL)  # as after MinJobAge, which Slurm applies only once a minute
    whole, *tasks = gpudeck.json("tree", array)
    assert whole["state"] == "failed" and whole["reason"].startswith("2 of 3 tasks failed, 1 succeeded")
    assert [task["reason"] for task in tasks] == ["COMPLETED", "FAILED: exit status 1", "FAILED: exit status 2"]
    assert gpudeck.run("logs", f"{array}_11").stdout == "task 11\n"
    assert gpudeck.run("logs", array).stdout.splitlines() == [f"[{array}_{task}] task {task}" for task in (10, 11, 12)]
    assert gpudeck.json("sessions") == []
    assert [session["end"] for session in gpudeck.json("history")] == ["preempted"]


@pytest.mark.soak
def test_a_followed_array_takes_in_the_tasks_that_start_later(gpudeck, campus):
    go = gpudeck.folder / "go"
    array = campus.submit("--array=0-1%1", script=f"echo up; until [ -e {go} ]; do sleep 0.1; done; printf down")
    follower = gpudeck.background("logs", "-f", array)
    follower.wait_for(f"[{array}_0] up")
    go.touch()
    assert follower.wait(60) == 0, follower.err
    assert sorted(follower.out.splitlines()) == [f"[{array}_{n}] {word}" for n in (0, 1) for word in ("down", "up")]


def test_exec_over_ssh_has_the_profiles_variables_and_the_same_slurm(gpudeck, slurm_ssh_site, slurm_login_node):
    gpudeck.configure(slurm_ssh_site)
    profile = slurm_login_node.home / ".bash_profile"
    profile.write_text("echo Welcome; export SCRATCH=/scratch/me SLURM_CONF=/dev/null\n")
    try:
        gpudeck.run("allocate", "--detach")
        assert gpudeck.run("exec", "--node", 0, "--", "printenv", "SCRATCH").stdout == "/scratch/me\n"
    finally:
        profile.unlink()


def test_a_relative_bin_starts_from_the_configs_folder(gpudeck, slurm):
    config = gpudeck.write("site/config.yaml", json.dumps({"gpudeck": 1, "backends": [{**slurm.entry, "bin": "."}]}))
    gpudeck.write("site/squeue", "#!/bin/sh\necho the site\\'s own >&2; exit 1\n").chmod(0o755)
    assert "the site's own" in gpudeck.run("--config", config, "queue", status=1).stderr


LIGHTNING = """
import lightning, torch
fabric = lightning.Fabric(accelerator="cpu", devices=2, num_nodes=2, strategy="ddp")
fabric.launch()
fabric.print("world", int(fabric.all_reduce(torch.ones(1), reduce_op="sum")))
"""
JAX = """
import jax
jax.distributed.initialize()
print("process", jax.process_index(), "of", jax.process_count())
"""


@pytest.mark.soak
def test_real_jax_and_lightning_find_their_peers(gpudeck, slurm, torch_python, jax_python):
    from labs.trainers import OFFLINE

    gpudeck.configure(slurm.entry)
    gpudeck.run("allocate", "--detach", "--nodes", 2)
    run = ["exec", "--timeout", "100s", "--", "env", *(f"{name}={value}" for name, value in OFFLINE.items())]
    told = gpudeck.run(*run, jax_python, gpudeck.write("with_jax.py", JAX)).stdout
    assert "[0] process 0 of 2" in told and "[1] process 1 of 2" in told
    assert "[0] world 4" in gpudeck.run(*run, torch_python, gpudeck.write("with_lightning.py", LIGHTNING)).stdout
