"""The static program beside the ordinary build: the first frame, and the load of 5,000 nodes."""

import statistics
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True
sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("e2e", "lab")]
from bench_kubernetes import start_up  # noqa: E402
from harness import BINARY, Gpudeck  # noqa: E402
from kube_replay import Replay, real_objects  # noqa: E402
from labs.kube import KubeLab  # noqa: E402
from labs.packages import unpack  # noqa: E402
from on_pty import OnPty  # noqa: E402
from processes import cpu_seconds, resident_mib  # noqa: E402

NODES, RUNS = 5000, 21
MEASURES = {"First frame": "{:.1f} ms", "Fully shown": "{:.2f} s", "CPU until then": "{:.2f} s", "Memory": "{:.1f} MiB"}
METHOD = f"""
Medians of {RUNS} runs of each program in turn, on a 200x50 pty. A stand-in server repeats one real node and pod, for
{NODES:,} nodes with two pods each, without TLS or compression. Memory is the peak RSS."""


def measure(program, config, user):
    with OnPty([program, "--config", config], user.env) as shown:
        first, complete = start_up(shown, "Backends", r" live\b")
        return first * 1000, complete, cpu_seconds(shown.pid), resident_mib(shown.pid, peak=True)


def main():
    with tempfile.TemporaryDirectory(prefix="static-bench-") as folder, Gpudeck(Path(folder, "user")) as user:
        runs = {BINARY: [], unpack(Path(folder)): []}
        with KubeLab(Path(folder, "lab")).running(nodes=1, gb200_nodes=0) as lab:
            objects = real_objects(lab.api)
        with Replay(objects, NODES) as replay:
            config = user.write("replay", replay.kubeconfig())
            for program in list(runs) * RUNS:
                runs[program].append(measure(program, config, user))
    print("| Measure | Ordinary build | Static program |\n|---|---|---|")
    for column, (name, form) in enumerate(MEASURES.items()):
        medians = (statistics.median(run[column] for run in results) for results in runs.values())
        print(f"| {name} | {' | '.join(map(form.format, medians))} |")
    print(METHOD)


if __name__ == "__main__":
    main()
