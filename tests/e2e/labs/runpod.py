"""The RunPod stand-in (tests/lab/runpod_stand_in.py). Its pods are all one real sshd."""

import os
import pwd
import sys
from types import SimpleNamespace

import pytest
from harness import ROOT, sample
from runpod_spec import Spec
from runpod_stand_in import KEY, RunPod

from labs.sshd import running_sshd


@pytest.fixture(scope="session")
def gpu_sshd():
    """An sshd whose sessions find an nvidia-smi."""
    with running_sshd() as lab:
        smi = lab.folder / "bin/nvidia-smi"
        smi.parent.mkdir()
        smi.write_text(f"#!{sys.executable}\n{(ROOT / 'tests/lab/steady_smi.py').read_text()}")
        smi.chmod(0o755)
        lab.set_profile(f'export PATH="{smi.parent}:$PATH"')
        yield lab


def running_runpod(ssh=None):
    description = sample("runpod/openapi-v2.json")
    service = RunPod(description and Spec(description), ssh)
    service.entry = {"name": "cloud", "type": "runpod", "url": service.url, "jobs_url": f"{service.url}/jobs"}
    service.env = {"RUNPOD_API_KEY": KEY}
    return service


@pytest.fixture
def runpod(gpudeck):
    """The service without ssh, as gpudeck's only backend."""
    with running_runpod() as service:
        gpudeck.configure(service)
        yield service


@pytest.fixture
def runpod_site(gpu_sshd):
    with running_runpod((pwd.getpwuid(os.getuid()).pw_name, gpu_sshd.port)) as service:
        yield SimpleNamespace(
            service=service,
            entry=service.entry | gpu_sshd.settings,
            env=service.env,
            variant="H100 SXM",
            gpus_per_node=8,
            holders=service.holders,
        )
