"""A four-rank job in two of the Kubernetes lab's pods, in which a test plants faults. See lab/ranks_job.py."""

import os
import signal
import time

from harness import ROOT, conda, free_port, wait_until

START_SECONDS = 240


def add_job(site, name, command, nodes=2, env=None, user="alice", **spec):
    """An Indexed Job with a whole H100 node for each pod. `command` is a line for the shell, which has $INDEX."""
    variables = [{"name": key, "value": str(value)} for key, value in (env or {}).items()]
    index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    container = {"name": "main", "image": "any", "command": ["sh", "-c", command]}
    container |= {"env": [*variables, {"name": "INDEX", "valueFrom": index}]}
    container |= {"resources": {"limits": {"nvidia.com/gpu": 8}}}
    pod = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 2, "containers": [container]}
    metadata = {"name": name, "labels": {"user": user}}
    spec = {"completionMode": "Indexed", "completions": nodes, "parallelism": nodes, "backoffLimit": 0, **spec}
    site.api.call("POST", f"{site.batch}/jobs", {"metadata": metadata, "spec": spec | {"template": {"spec": pod}}})


def pods_of(site, name):
    """By rank."""
    pods = [pod for pod in site.pods() if pod["metadata"]["labels"].get("job-name") == name]
    return sorted(pods, key=lambda pod: pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"])


class RanksJob:
    def __init__(self, site, folder, framework, python, env=None, recorder=False):
        # Every lab's pods share this machine's processes, and only their host names tell them apart.
        self.name = f"ranks-{site.namespace[-4:]}"
        self.folder = folder
        (folder / "fault").write_text("")
        (folder / "start").write_text(f"{free_port()} {'recorder' if recorder else 'none'}")
        # Only the job's own environment has py-spy.
        launch = f"exec {python} {ROOT}/tests/lab/ranks_job.py launch {framework} {folder} $INDEX"
        add_job(site, self.name, f"PATH=$PATH:{conda('py-spy', 'py-spy=0.4.2')} {launch}", env=env)
        site.exits.callback(self.write, "start", "stop")
        self.wait_for_steps()
        wait_until(lambda: [pod["status"]["phase"] for pod in pods_of(site, self.name)] == ["Running"] * 2, "the pods")
        self.nodes = [pod["spec"]["nodeName"] for pod in pods_of(site, self.name)]

    def write(self, name, text):
        (self.folder / "new").write_text(text)
        (self.folder / "new").replace(self.folder / name)

    def wait_for_steps(self):
        for _ in range(2):
            (self.folder / "step").unlink(missing_ok=True)
            wait_until((self.folder / "step").exists, "a step", timeout=START_SECONDS)

    def restart(self, recorder):
        self.write("fault", "")
        self.write("start", f"{free_port()} {'recorder' if recorder else 'none'}")
        self.wait_for_steps()

    def plant(self, kind, rank, seconds=1):
        reached = self.folder / "reached"
        reached.unlink(missing_ok=True)
        self.write("fault", f"{kind} {rank} {seconds}")
        wait_until(reached.exists, f"rank {rank} to be {kind}")

    def lift(self, kind):
        self.write("fault", "")
        if kind == "stopped":
            os.kill(int((self.folder / "reached").read_text()), signal.SIGCONT)
        self.wait_for_steps()

    def ask(self, gpudeck):
        """What `why` answers, and the seconds that it took."""
        began = time.monotonic()
        answer = gpudeck.json("why", self.name)
        return answer, time.monotonic() - began
