"""A real sshd on loopback (tests/lab/sshd-lab)."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, debian, free_port

LAB = ROOT / "tests/lab"


class Sshd:
    """`settings` are the config keys that reach it, as the host `lab` or as 127.0.0.1."""

    def __init__(self, folder, port):
        self.folder, self.port = folder, port
        self.home, self.key, self.config = folder / "home", folder / "key", folder / "ssh_config"
        self.settings = {"ssh_config": str(self.config)}

    def set_profile(self, text):
        """Shell lines that run at the start of every session."""
        (self.folder / "profile").write_text(text)

    def logins(self):
        """How many connections have authenticated so far."""
        return (self.folder / "sshd.log").read_text().count("Accepted publickey")

    def drop_connections(self):
        subprocess.run([LAB / "sshd-lab", "drop", self.folder], check=True)


@contextlib.contextmanager
def running_sshd():
    debian("openssh-server", "openssh-client", "procps")
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="sshd-lab-") as folder:
        lab = Sshd(Path(folder), port)
        started = subprocess.run([LAB / "sshd-lab", "up", folder, str(port)], capture_output=True, text=True)
        assert started.returncode == 0, started.stderr
        try:
            yield lab
        finally:
            subprocess.run([LAB / "sshd-lab", "down", folder], check=True)


@pytest.fixture(scope="session")
def sshd():
    with running_sshd() as lab:
        yield lab
