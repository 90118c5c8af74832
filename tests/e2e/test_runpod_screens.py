"""RunPod in the dashboard."""

import re

from harness import wait_until
from runpod_stand_in import MIG


def test_a_pod_is_rented_entered_and_released_by_keys(gpudeck, runpod_site):
    runpod_site.entry["preset"] = {"gpu_variant": "L4", "gpus_per_node": 2}
    gpudeck.configure(runpod_site)
    screen = gpudeck.screen()
    screen.wait_for("cloud", "from $0.30")
    screen.keys("a").wait_for("$0.80/h")
    assert not runpod_site.holders()
    screen.keys("y").wait_for("ready")
    screen.keys("s").wait_for(re.compile(r"[#$] +[│┃]"))
    screen.line("echo over-$((6*7))").wait_for("over-42")
    screen.keys("C-]", "d").wait_gone("over-42")
    screen.keys("x").wait_for("y/N")
    screen.keys("y")
    wait_until(lambda: not runpod_site.holders())


def test_the_picker_pins_exactly_what_is_ticked_and_ends_the_drift(gpudeck, runpod):
    id = gpudeck.json("endpoint", "create", "embed", "L4", "--image", "me/embed:1", "--yes")["id"]
    runpod.add_device("NVIDIA Z1", "Z1", "AMPERE_24")
    runpod.queued[id] = 17
    screen = gpudeck.screen(size=(80, 24))
    screen.wait_for("from $")
    screen.keys("P").wait_for(re.compile(r"embed +17 "), "now allows NVIDIA Z1")
    screen.keys("p").wait_for("GPUs for embed", "[x] L4")
    screen.keys("j", "Space").wait_for("[x] RTX 4090", "ADA_24,AMPERE_24,-NVIDIA GeForce RTX 3090")
    screen.keys("Enter").wait_for("Run embed only on RTX 4090, L4?")
    assert MIG not in runpod.allowed(id) and "NVIDIA Z1" in runpod.allowed(id)
    screen.keys("y").wait_gone("drift")
    assert runpod.allowed(id) == {"NVIDIA GeForce RTX 4090", "NVIDIA L4"}

    runpod.refuse("GET /v2/serverless", 503, "maintenance", times=9)
    screen.keys("r").wait_for("stale: read", "maintenance", "embed")
    for size in (1, 1), (20, 6), (80, 24):
        screen.resize(*size)
    screen.wait_for("embed")
    assert screen.keys("q").wait_exit() == 0


def test_an_endpoint_is_created_and_deleted_by_keys(gpudeck, runpod):
    screen = gpudeck.screen()
    screen.wait_for("from $")
    screen.keys("P").wait_for("No endpoints")
    screen.keys("n").wait_for("name:")
    screen.line("embed").wait_for("image:")
    screen.line("me/embed:1").wait_for("Nothing is ticked")
    screen.keys("Space").wait_for("also any device")
    screen.keys("Enter").wait_for("$1.00/h each")
    screen.keys("y").wait_for(re.compile(r"embed .*RTX 4090"))
    (endpoint,) = runpod.endpoints.values()
    assert (endpoint["image"], endpoint["gpu"]["pools"]) == ("me/embed:1", ["ADA_24"])
    screen.keys("x").wait_for("Delete the endpoint embed")
    screen.keys("y").wait_for("No endpoints")
    assert not runpod.endpoints
