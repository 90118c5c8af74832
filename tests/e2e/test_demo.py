"""The simulated fleet."""

import json
import re

from harness import wait_until


def demo(gpudeck, *arguments, **options):
    return gpudeck.json("--demo", *arguments, **options)


def free_nodes(gpudeck):
    return {backend["name"]: backend["nodes_free"] for backend in demo(gpudeck, "backends")}


def test_the_fleet_adds_up_and_has_its_faults(gpudeck):
    nodes = demo(gpudeck, "nodes")
    assert {node["gpu_variant"] for node in nodes} == {"H100", "GB200", "B300"}
    assert {node["state"] for node in nodes} == {"ready", "drained", "down"}
    assert all(node["gpus_allocated"] <= node["gpus_total"] for node in nodes)
    assert all(len(node["gpus"]) == node["gpus_total"] for node in nodes if node["state"] != "down")
    queue = demo(gpudeck, "queue")
    assert len({job["id"] for job in queue}) == len(queue)
    assert {bool(job["reason"]) for job in queue if job["state"] == "pending"} == {True}
    assert {session["name"] for session in demo(gpudeck, "sessions")} == {"alice-train", "alice-bench"}
    assert gpudeck.json("--config", gpudeck.configure(), "sessions") == []


def test_racing_processes_never_share_a_node_and_a_release_lets_the_queue_move(gpudeck):
    assert free_nodes(gpudeck)["h100-east"] == 7
    ask = ("--demo", "--json", "allocate", "--cluster", "h100-east", "--nodes", 2, "--detach", "--name")
    racers = {f"s{number}": gpudeck.background(*ask, f"s{number}") for number in range(4)}
    wait_until(lambda: sum(racer.poll() == 0 for racer in racers.values()) == 3, "three to be ready")
    winners = {name: json.loads(racer.out) for name, racer in racers.items() if racer.poll() == 0}
    assert len({node["name"] for session in winners.values() for node in session["nodes"]}) == 6
    (waiting,) = (racer for name, racer in racers.items() if name not in winners)
    waiting.wait_for("needs 2 nodes, 1 are free")
    gpudeck.run("--demo", "release", "--name", next(iter(winners)))
    assert waiting.wait(60) == 0


def test_a_deadline_frees_the_nodes_and_shells_stay_in_a_scratch_folder(gpudeck):
    told = gpudeck.run(
        "--demo", "exec", "--name", "alice-train", "--node", 1, "--", "sh", "-c", "echo $NODE_RANK ~; pwd"
    )
    rank, home, folder = told.stdout.split()
    assert rank == "1" and home == folder and str(gpudeck.state) in home
    # So short a session may be over before `allocate` has seen it ready.
    gpudeck.run("--demo", "allocate", "--cluster", "b300-lab", "--nodes", 2, "--ttl", "1s", "--detach", status=None)
    wait_until(
        lambda: (
            "expired"
            in gpudeck.run("--demo", "status", "--name", "alice", status=None).stderr
            + gpudeck.run("--demo", "history").stdout
        ),
        "the deadline",
    )
    assert free_nodes(gpudeck)["b300-lab"] == 2


def test_the_fleet_can_have_forty_thousand_gpus(gpudeck):
    assert demo(gpudeck, "backends", env={"GPUDECK_DEMO_GPUS": 40000})[0]["gpus_total"] == 40000


def test_the_first_screen_has_an_idle_hold_a_straggler_and_a_live_canary(gpudeck):
    screen = gpudeck.screen("--demo")
    screen.wait_for(re.compile(r"alice-bench.*idle \d+m"), re.compile(r"alice-train.*straggler"))
    first = screen.keys("5").wait_for("canary-gpu-107-1", "✓ met", "to go", "postfix:loss=", "wandb.example")
    screen.wait_gone(re.search(r"\d+ of 100 done", first)[0])
    screen.keys("]").wait_for("stage: running")
    for size in ((1, 1), (40, 10), (80, 24), (200, 50)):
        screen.resize(*size).keys("]")
    screen.keys("x").wait_for("Cancel runner's job")
    screen.keys("y").wait_for("cancelled", "last run ✗")


def test_a_run_is_refused_with_advice_that_works_here(gpudeck):
    refusal = gpudeck.run("--demo", "run", "--cluster", "h100-east", "--", "true", status=2)
    assert "start it in `gpudeck connect`" in refusal.stderr
