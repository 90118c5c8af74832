"""`make lab`: the dashboard on a Kubernetes lab that lasts as long as it is open."""

import os
import signal
import subprocess
import sys
import tempfile

import pytest
import yaml
from harness import BINARY
from labs.kube import KubeLab


def main():
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(1))
    print("Starting etcd, kube-apiserver and kube-scheduler on loopback; the first run downloads them.", flush=True)
    with tempfile.TemporaryDirectory(prefix="kube-lab-") as folder, KubeLab(folder).running() as lab:
        entry = {"name": "lab", "type": "kube", "kubeconfig": str(lab.kubeconfig), "preset": {"nodes": 2}}
        config = lab.folder / "gpudeck.yaml"
        config.write_text(yaml.safe_dump({"gpudeck": 1, "backends": [entry]}))
        own = {"HOME": f"{folder}/home", "XDG_STATE_HOME": f"{folder}/state", "PATH": f"{lab.bin}:{os.environ['PATH']}"}
        status = subprocess.run([BINARY, "--config", config, *sys.argv[1:]], env=os.environ | own).returncode
    print("The lab is gone, with all that it held.")
    return status


try:
    sys.exit(main())
except (pytest.skip.Exception, pytest.fail.Exception) as problem:
    sys.exit(problem.msg)
