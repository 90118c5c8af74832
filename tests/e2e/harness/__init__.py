"""What end-to-end tests, labs and benchmarks share. See tests/README.md."""

from .faults import FaultProxy
from .install import conda, debian, locked, unavailable
from .places import BINARY, CACHE, ROOT, free_port, sample
from .program import Gpudeck
from .tmux import Tmux
from .waiting import wait_until

__all__ = [
    "BINARY",
    "CACHE",
    "ROOT",
    "FaultProxy",
    "Gpudeck",
    "Tmux",
    "conda",
    "debian",
    "free_port",
    "locked",
    "sample",
    "unavailable",
    "wait_until",
]
