"""This machine's GPUs where NVML cannot be loaded, as in the static program. nvidia-smi is the labs' stand-in."""

import ctypes.util
import json
import os
import pwd
import sys

import pytest
from harness import ROOT, sample
from kube_lab_api import GPU, write_gpu_file
from labs.nvml import write_host

pytestmark = pytest.mark.skipif(bool(ctypes.util.find_library("nvidia-ml")), reason="this machine has a GPU driver")

BUSES = ["0000:19:00.0", "0000:29:00.0"]
SMI = f'exec {sys.executable} -S {ROOT}/tests/lab/kube_lab_smi.py "$@"'


@pytest.fixture
def readings(gpudeck):
    """The file of what nvidia-smi tells about two H100s."""
    (gpudeck.folder / "gpus").mkdir()
    write_gpu_file(gpudeck.folder, {"metadata": {"name": "here"}, "status": {"capacity": {GPU: 2}}})
    path = gpudeck.folder / "gpus/here.csv"
    gpudeck.env |= {"KUBE_LAB_GPU_FILE": path, "NVIDIA_VISIBLE_DEVICES": "0,1"}
    gpudeck.script("nvidia-smi", SMI)
    gpudeck.configure({"name": "here", "type": "local"}, doctor={"root": write_host(gpudeck.folder / "host", BUSES)})
    return path


def test_readings_processes_topo_and_doctor(gpudeck, readings):
    second = readings.read_text().splitlines()[2].split(",")[1]
    readings.with_suffix(".apps").write_text(f"{second}, {os.getpid()}, 2194, /opt/bin/train\n")
    readings.with_suffix(".topo").write_text("\tGPU0\tGPU1\nGPU0\t X \tNV18\nGPU1\tNV18\t X \n")
    (node,) = gpudeck.json("nodes")
    assert (node["gpu_variant"], node["gpus_total"], node["gpus_allocated"]) == ("H100", 2, 1)
    assert [(gpu["source"], gpu["util_pct"]) for gpu in node["gpus"]] == [("nvidia-smi", 96), ("nvidia-smi", 97)]
    assert node["gpus"][1]["processes"] == f"{os.getpid()} train 2194 MiB"
    assert gpudeck.json("queue")[0]["user"] == pwd.getpwuid(os.getuid()).pw_name
    assert [gpu["nvlink_peers"] for gpu in gpudeck.json("topo")[0]["gpus"]] == [[1], [0]]
    assert {check["status"] for check in gpudeck.json("doctor")["checks"]} == {"ok"}


def test_a_lost_gpu_an_old_driver_and_a_broken_one(gpudeck, readings):
    older = readings.read_text().replace("mig.mode.current", "unknown")
    readings.write_text(older.replace("P0", "lost-all", 1))
    assert [(gpu["state"], gpu["util_pct"]) for gpu in gpudeck.json("nodes")[0]["gpus"]] == [("lost", None), ("ok", 97)]
    readings.unlink()
    assert "couldn't communicate with the NVIDIA driver" in gpudeck.run("nodes", status=1).stderr


def test_a_lost_gpu_is_named_where_each_start_of_nvidia_smi_takes_a_second(gpudeck, readings):
    gpudeck.script("nvidia-smi", f"sleep 1\n{SMI}")
    readings.write_text(readings.read_text().replace("P0", "lost-all", 1))
    done = gpudeck.run("--json", "nodes")
    (node,) = json.loads(done.stdout)
    assert (node["reason"], node["gpus_total"], node["gpus_allocated"]) == ("a GPU is lost; run `gpudeck doctor`", 2, 1)
    # These 18 starts take about as long as a command waits for readings.
    states = [] if "GPU readings: no answer in time" in done.stderr else ["lost", "ok"]
    assert [gpu["state"] for gpu in node["gpus"]] == states


@pytest.mark.skipif(not sample("telemetry"), reason="the captures are not beside the checkout")
def test_a_real_gpus_answer(gpudeck, readings):
    readings.write_text(sample("telemetry/smi-h200-mig-590-load.csv").read_text())
    (node,) = gpudeck.json("nodes")
    assert (node["gpu_variant"], node["gpus"][0]["mig"], node["gpus"][0]["util_pct"]) == ("H200", True, None)
