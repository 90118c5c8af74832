"""What a running process uses, from Linux's /proc."""

import time
from contextlib import suppress
from pathlib import Path


def field(pid: int, file: str, name: str) -> int:
    return int(Path(f"/proc/{pid}/{file}").read_text().split(f"\n{name}:")[1].split()[0])


def resident_mib(pid: int, peak: bool = False) -> float:
    return field(pid, "status", "VmHWM" if peak else "VmRSS") / 1024


def threads(pid: int) -> int:
    return field(pid, "status", "Threads")


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def cpu_seconds(pid: int) -> float:
    """Of all its threads, ended ones too."""
    return time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid gives it


def family(pid: int) -> list[int]:
    """The process and its descendants."""
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, listing.read_text().split())
    return [pid, *(member for child in children for member in family(child))]


def family_mib(pid: int) -> float:
    """Its RSS and its descendants' PSS, which counts the pages that they share once."""
    total = field(pid, "status", "VmRSS")
    for member in family(pid)[1:]:
        with suppress(OSError, IndexError):
            total += field(member, "smaps_rollup", "Pss")
    return total / 1024


def main_thread_seconds(pid: int) -> float:
    """Its time on a core, to the nanosecond."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
