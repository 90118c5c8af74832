"""A ready session of two nodes in the Kubernetes lab, for tests of what is done on nodes."""

from pathlib import Path

import pytest
from harness import wait_until

PROMPT = "ready>"


def on_node(rank, *command):
    return ("exec", "--node", rank, "--", *command)


def prefix(screen, *keys):
    return screen.keys("C-]", *keys)


def process_runs(pid):
    """The lab's pods share this machine's processes."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class Pair:
    def __init__(self, gpudeck, site):
        self.gpudeck, self.site, self.entry = gpudeck, site, site.entry
        gpudeck.configure(site)
        self.nodes = gpudeck.json("allocate", "--nodes", 2, "--gpu-variant", site.variant, "--detach")["nodes"]
        self.furnish()

    def furnish(self):
        uids = {pod["metadata"]["name"]: pod["metadata"]["uid"][:8] for pod in self.site.pods()}
        folder = self.site.lab.folder / "pods"
        self.homes = [folder / f"{self.site.namespace}_{n['pod']}_{uids[n['pod']]}/home" for n in self.nodes]
        for home in self.homes:
            (home / ".bash_profile").write_text(f"PS1='{PROMPT} '\n")

    def replace_pod(self, rank):
        old = self.nodes[rank]["pod"]
        self.site.api.call("DELETE", f"{self.site.core}/pods/{old}")

        def replaced():
            status = self.gpudeck.json("status")
            self.nodes = status["nodes"]
            return status["state"] == "ready" and self.nodes[rank]["pod"] != old

        wait_until(replaced, "a replacement pod")
        self.furnish()


@pytest.fixture
def pair(gpudeck, kube_site):
    return Pair(gpudeck, kube_site)
