"""Pictures of each view, from the real program on the demo. Usage: render.py [COLUMNSxROWS [FOLDER]]"""

import re
import sys
import tempfile
from pathlib import Path

from PIL import Image

sys.path.append(str(Path(__file__).parents[1] / "e2e"))
from harness import ROOT, Gpudeck  # noqa: E402

SETTLED = [re.compile(f"{name} .* ready .*%") for name in ("alice-train", "alice-bench")] + [
    "straggler",
    re.compile(r"idle \d+m"),
]

# A picture's name, the keys that lead to it from the one before, and what must be on screen by then.
TOUR = [
    ("overview", "", SETTLED),
    ("allocate", "A Right", ["GPU-hours", re.compile("Name +alice")]),
    ("help", "Escape ?", ["Holding nodes"]),
    ("palette", "Escape : e x", ["extend-by"]),
    ("session", "Escape Tab Tab Enter", ["Rank 0"]),
    ("logs", "l", ["following", "grad_norm"]),
    ("queue", "3", ["Why it waits"]),
    ("nodes", "2 j j j j j j j", [re.compile("› h08")]),
    ("node", "Enter", ["POWER", "h08  h100-east"]),
    ("canaries", "Escape 5", ["wall clock"]),
]


def render(gpudeck, size, folder):
    def save(screen, name):
        path = screen.screenshot(folder / f"{name}.png")
        Image.open(path).quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(path, optimize=True)
        print(path)

    screen = gpudeck.screen("--demo", size=size)
    for name, keys, wanted in TOUR:
        screen.keys(*keys.split()).wait_for(*wanted)
        save(screen, name)

    screen.keys("1", "s").wait(lambda text: text.count("(demo) $") == 2)
    screen.keys("C-]", "b").wait_for("BROADCAST")
    screen.line("echo rank $NODE_RANK of $NNODES, first node $MASTER_ADDR").wait_for("rank 0 of", "rank 1 of")
    save(screen, "shells")
    screen.keys("C-]", "q").wait_for("Quit?")
    screen.keys("y").wait_exit()

    for name, flags, gpus in (("light", ["--theme", "light"], None), ("40000-gpus", [], 40000)):
        env = {"GPUDECK_DEMO_GPUS": gpus, "XDG_STATE_HOME": gpudeck.home / name}
        screen = gpudeck.screen("--demo", *flags, size=size, env=env)
        screen.wait_for(*SETTLED)
        screen.wait_gone("■ held")  # a large map is folded again only every few seconds
        save(screen, name)
        screen.keys("q").wait_exit()


def main():
    size = tuple(map(int, (sys.argv[1] if len(sys.argv) > 1 else "120x40").split("x")))
    folder = Path(sys.argv[2]) if len(sys.argv) > 2 else ROOT / "screenshots"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, Gpudeck(home) as gpudeck:
        render(gpudeck, size, folder)


main()
