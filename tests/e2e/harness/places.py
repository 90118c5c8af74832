import os
import socket
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BINARY = ROOT / os.environ.get("GPUDECK_BINARY", "build/gpudeck")
CACHE = Path.home() / ".cache/gpudeck-tests"


def sample(name):
    """A file of other people's samples, which are kept beside the checkout; None if it is not there."""
    path = ROOT.parent / "shared/samples" / name
    return path if path.exists() else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
