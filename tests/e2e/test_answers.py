"""where, why, stacks, and topo and doctor on a session's nodes, against the real schedulers and the real py-spy."""

import random
import re
import socket
import sys

import pytest
from harness import conda, wait_until
from labs.metrics import add_running_pod, allocate
from labs.nvml import write_host
from labs.slurm import running_slurm

RANKS = """
import os, sys, time

def all_reduce():
    print("up", flush=True)
    time.sleep(600)

def load_batch():
    print("up", flush=True)
    time.sleep(600)

if "RANK" not in os.environ:
    for rank in range(2 * int(os.environ["NODE_RANK"]), 2 * int(os.environ["NODE_RANK"]) + 2):
        os.spawnve(os.P_NOWAIT, sys.executable, [sys.executable, __file__], {**os.environ, "RANK": str(rank)})
    time.sleep(600)
elif os.fork() == 0:
    time.sleep(600)  # a data loader
else:
    load_batch() if os.environ["RANK"] == "3" else all_reduce()
"""


def where(gpudeck, variant, nodes, *flags):
    (row,) = gpudeck.json("where", "--gpu-variant", variant, "--nodes", nodes, *flags)
    return row


def assert_scheduler_agrees(gpudeck, variant, total, waits):
    """As many nodes as `where` calls free are granted, and with those held one more waits."""
    free = where(gpudeck, variant, 1)["nodes_free"]
    assert not where(gpudeck, variant, free + 1)["fits_now"] and where(gpudeck, variant, total + 1)["fit"] == "never"
    if free:
        assert where(gpudeck, variant, free)["fits_now"]
        gpudeck.run(
            "allocate", "--name", "fits", "--gpu-variant", variant, "--nodes", free, "--detach", "--timeout", 60
        )
    if free < total:
        more = gpudeck.json("allocate", "--name", "more", "--gpu-variant", variant, "--no-wait")
        wait_until(lambda: waits(more), "the scheduler to turn it down")
        gpudeck.run("release", "--name", "more")
    gpudeck.run("release", "--name", "fits", "--if-exists")
    return free


def seeds(quick):
    return [*quick, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(10, 20))]


@pytest.mark.parametrize("seed", seeds([1]))
def test_where_agrees_with_the_kubernetes_scheduler(gpudeck, gpu_site, seed):
    chance, names = random.Random(seed), [f"gb200-{index}" for index in range(1, 9)]
    spoilers = [{"unschedulable": True}, {"taints": [{"key": "repair", "effect": "NoSchedule"}]}]
    for name in names:
        kind = chance.choice(["free", "free", "part", "full", "cpu", "spoiled", "unhealthy"])
        kind = "part" if name == names[-1] else kind  # so that some request has to wait
        patch = {"spec": chance.choice(spoilers)} if kind == "spoiled" else None
        gpu_site.add_node(
            name, "GB200", 4, patch, {"allocatable": {"nvidia.com/gpu": "3"}} if kind == "unhealthy" else None
        )
        if kind in ("part", "full", "cpu"):
            add_running_pod(gpu_site, f"on-{name}", name, {"part": chance.randint(1, 3), "full": 4, "cpu": 0}[kind])
    wait_until(
        lambda: "not-ready" not in gpu_site.lab.kubectl("get", "nodes", "-o", "jsonpath={..taints}"), "the new nodes"
    )

    def waits(_):
        return any(
            c.get("reason") == "Unschedulable" for pod in gpu_site.pods() for c in pod["status"].get("conditions", [])
        )

    assert 0 < assert_scheduler_agrees(gpudeck, "GB200", 9, waits) < 9


@pytest.mark.parametrize("seed", seeds([1]))
def test_where_agrees_with_slurm(gpudeck, seed):
    chance = random.Random(seed)
    with running_slurm("h200:6:8", "gb300:1:4") as lab:
        gpudeck.configure(lab.entry)
        for index in range(2, 7):
            kind, place = chance.choice(["free", "part", "cpu", "drained"]), ("-p", "h200", "-w", f"h200-0{index}")
            if kind == "drained":
                lab.run("scontrol", "update", f"NodeName=h200-0{index}", "State=DRAIN", "Reason=repair")
            elif kind != "free":
                lab.submit(*place, *[f"--gres=gpu:{chance.randint(1, 8)}"] * (kind == "part"))
        wait_until(lambda: not lab.jobs("-t", "pending"), "the other jobs to start")
        free = assert_scheduler_agrees(gpudeck, "H200", 6, lambda more: lab.field(more["job_id"], "Reason") != "None")
        assert free > 0


def test_where_ranks_backends_and_names_the_variants(gpudeck):
    rows = gpudeck.json("--demo", "where", "--nodes", 20)
    assert [row["fit"] for row in rows] == ["queued", "queued", "never"]
    done = gpudeck.run("--demo", "where", "--gpu-variant", "H10O", "--json")
    assert done.stdout.strip() == "[]" and "H100" in done.stderr
    assert "--nodes" in gpudeck.run("--demo", "where", "--nodes", 0, status=2).stderr


def test_why_says_what_is_missing_who_holds_it_and_until_when(gpudeck, gpu_site):
    add_running_pod(gpu_site, "notebook", "h100-0", 1, {"user": "bob"})
    allocate(gpudeck, "--nodes", 2, "--ttl", "2h", name="first")
    waiting = gpudeck.json("allocate", "--name", "second", "--gpu-variant", "H100", "--no-wait")
    wait_until(lambda: "Insufficient" in (gpudeck.json("why", "--name", "second")["reason"] or ""), "the reason")
    answer = gpudeck.json("why", waiting["job_id"])
    assert (answer["nodes_needed"], answer["nodes_free"], answer["estimated_start"]) == (1, 0, None)
    assert [(holder["user"], holder["gpus"], bool(holder["expires_at"])) for holder in answer["holders"]] == [
        ("alice", 16, True),
        ("bob", 1, False),
    ]
    text = gpudeck.run("why", "second").stdout
    assert (
        "1 more must come free" in text and re.search(r"its limit ends in (1h59m|2h)", text) and "estimate" not in text
    )
    assert "has been running" in gpudeck.run("why", "notebook").stdout
    assert "gpudeck queue" in gpudeck.run("why", "nothing", status=1).stderr
    screen = gpudeck.screen()
    screen.wait_for("second", "notebook")
    screen.keys("3").wait_for("Insufficient")
    screen.keys("W").wait_for("Why it waits", "notebook (bob): 1 GPU on 1 node; no known limit")
    screen.resize(50, 40).wait(lambda page: page.splitlines()[1].endswith("╮") and len(page.splitlines()[1]) == 50)
    words = set(re.findall(r"[a-z]{4,}", text.partition("Held by")[0]))
    screen.wait(lambda page: words <= set(re.findall(r"[a-z]{4,}", page)), f"the rest of the frame, with {words}")
    gpudeck.run("release", "--name", "second")


def start_ranks(gpudeck):
    job = gpudeck.background("exec", "--name", "dev", "--", sys.executable, gpudeck.write("ranks.py", RANKS))
    wait_until(lambda: job.out.count("up") == 4, lambda: f"four ranks in {job.out}{job.err}")
    return [str(conda("py-spy", "py-spy=0.4.2") / "py-spy"), "dump", "--pid", "{pid}"]


def assert_rank_3_stands_out(gpudeck):
    odd, usual = gpudeck.json("stacks")
    assert [(process["rank"], process["node"]) for process in odd["processes"]] == [(3, 1)]
    assert sorted(process["rank"] for process in usual["processes"]) == [0, 1, 2]
    assert (
        (odd["odd"], usual["odd"]) == (True, False) and "load_batch" in odd["stack"] and "all_reduce" in usual["stack"]
    )


def test_stacks_sets_the_odd_rank_apart(gpudeck, gpu_site):
    allocate(gpudeck, "--nodes", 2)
    assert "no process of the job" in gpudeck.run("stacks", status=1).stderr
    py_spy = start_ranks(gpudeck)
    gpudeck.configure(gpu_site, stacks={"command": ["no-such-py-spy", "{pid}"]})
    assert "pip install py-spy" in gpudeck.run("stacks", status=1).stderr
    gpudeck.configure(gpu_site, stacks={"command": "py-spy dump"})
    assert "{pid}" in gpudeck.run("stacks", status=2).stderr
    gpudeck.configure(gpu_site, stacks={"command": py_spy})
    assert_rank_3_stands_out(gpudeck)
    assert "read-only" in gpudeck.run("stacks", "--read-only", status=None).stderr
    screen = gpudeck.screen()
    screen.wait_for("dev", "ready")
    screen.keys("S").wait_for("ODD, 1 of 4: rank 3", "3 of 4: ranks 0-2")


@pytest.mark.soak
def test_stacks_on_a_shared_node_takes_only_the_jobs_processes(gpudeck):
    with running_slurm("spy100:2:8") as lab:
        gpudeck.configure(lab.entry)
        gpudeck.run("allocate", "--name", "dev", "--nodes", 2, "--detach")
        gpudeck.configure(lab.entry, stacks={"command": start_ranks(gpudeck)})
        assert_rank_3_stands_out(gpudeck)


def nvlink_matrix(cut=None):
    rows = ["\t\033[4m" + "\t".join(f"GPU{gpu}" for gpu in range(8)) + "\tNIC0\tCPU Affinity\033[0m"]
    for gpu in range(8):
        cells = [" X " if peer == gpu else "SYS" if cut in (gpu, peer) else "NV18" for peer in range(8)]
        rows.append("\t".join([f"GPU{gpu}", *cells, "PIX", "0-47"]))
    return "\n".join(rows) + "\n\nLegend:\n\n  X    = Self\n  NV#  = Connection traversing a bonded set of # NVLinks\n"


def test_doctor_names_dead_links_spares_a_bridge_and_fails_a_collective_that_moved_nothing(gpudeck, gpu_site):
    gpudeck.configure(gpu_site, doctor={"collective": "echo '# Avg bus bandwidth    : 0'"})
    (node,) = allocate(gpudeck, "--gpus-per-node", 3)

    def verdicts(*rows):
        matrix = "".join(f"GPU{gpu}\t{row}\t0-23\n" for gpu, row in enumerate(rows))
        (gpu_site.lab.folder / f"gpus/{node}.topo").write_text(matrix)
        checks = gpudeck.json("doctor", "--name", "dev", status=1)["checks"]
        return {check["name"]: f"{check['status']}: {check['detail']}" for check in checks}

    bridged = verdicts("X PHB NV4", "PHB X PHB", "NV4 PHB X")
    assert bridged["nvlink"].startswith("ok") and bridged["collective"].startswith("failed: nothing moved")
    speeds = [["26.562 GB/s"] * 18, ["26.562 GB/s"] * 16 + ["<inactive>"] * 2]
    links = ["".join(f"\t Link {link}: {speed}\n" for link, speed in enumerate(speeds[gpu == 1])) for gpu in range(3)]
    listing = "".join(f"GPU {gpu}: NVIDIA H100 80GB HBM3\n{lines}" for gpu, lines in enumerate(links))
    (gpu_site.lab.folder / f"gpus/{node}.links").write_text(listing)
    assert verdicts("X NV18 NV18", "NV18 X NV18", "NV18 NV18 X")["nvlink"].startswith("failed: GPU 1 has 16 of 18")


def test_doctor_accepts_good_nodes_and_names_each_fault(gpudeck, gpu_site, tmp_path):
    first, second = allocate(gpudeck, "--nodes", 2)
    for node in first, second:
        (gpu_site.lab.folder / f"gpus/{node}.topo").write_text(nvlink_matrix())

    def failures(status, **changes):
        gpudeck.configure(gpu_site, doctor=settings | changes)
        checks = gpudeck.json("doctor", "--name", "dev", status=status)["checks"]
        return {(check["subject"], check["name"]): check["detail"] for check in checks if check["status"] == "failed"}

    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        root = write_host(tmp_path / "host", ["0000:19:00.0", "0000:29:00.0", "0000:39:00.0"])
        collective = 'echo "# Avg bus bandwidth    : $((480 - NODE_RANK)).5"'
        settings = {"root": root, "port": listener.getsockname()[1], "collective": collective, "min_bandwidth": 400}
        assert failures(0) == {}  # nothing listens on the port, as on nodes that run nothing yet
        listener.listen()
        assert failures(0) == {}
        assert "479.5 GB/s" in failures(1, min_bandwidth=480)["dev", "collective"]
        gpu = gpudeck.json("topo", "--name", "dev")[1]["gpus"][2]
        assert (gpu["pci_bus_id"], gpu["numa_node"], gpu["nvlink_peers"]) == ("0000:39:00.0", 1, [0, 1, 3, 4, 5, 6, 7])

        gpu_site.lab.set_reading(first, 1, "ecc.errors.uncorrected.volatile.total", 2)
        gpu_site.lab.set_reading(first, 4, "uuid", gpudeck.json("topo", "--name", "dev")[0]["gpus"][0]["uuid"])
        gpu_site.lab.set_reading(second, 6, "pstate", "lost-all")
        gpu_site.lab.set_reading(second, 7, "driver_version", "575.57.08")
        (gpu_site.lab.folder / f"gpus/{second}.topo").write_text(nvlink_matrix(cut=3))
        found = failures(1)
    assert "same card as GPU 0" in found.pop((first, "gpus")) and "ECC" in found.pop((first, "health"))
    assert "7 of 8 GPUs work" in found[second, "gpus"] and f"--exclude-node {second}" in found.pop((second, "gpus"))
    assert "GPU 6: lost" in found.pop((second, "health")) and "GPU 3 has 0 NVLink peers" in found.pop(
        (second, "nvlink")
    )
    assert "575.57.08" in found.pop(("dev", "drivers")) and not found
