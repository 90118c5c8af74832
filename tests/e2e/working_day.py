"""A day's work by keys alone, with a real two-node torchrun. For a test, and for the manual's pictures."""

import re
import subprocess

from harness import ROOT, free_port
from labs.trainers import OFFLINE

TORCHRUN = "torchrun --nnodes $NNODES --node-rank $NODE_RANK --master-addr $MASTER_ADDR train.py"


def set_up(gpudeck, entry, torch_python):
    """Gives the checkout to open the dashboard in."""
    checkout = gpudeck.write("words/train.py", (ROOT / "tests/lab/train_words.py").read_text()).parent
    subprocess.run(["git", "init", "-q", "-b", "words", checkout], check=True)
    env = OFFLINE | {
        "PATH": f"{torch_python.parent}:{gpudeck.env['PATH']}",
        "PET_MASTER_PORT": str(free_port()),
        "RESUME_FILE": str(gpudeck.home / "resume"),
    }
    gpudeck.configure(entry | {"env": env})
    return checkout


def play(gpudeck, checkout, size, look):
    """Calls look(name, screen) at each screen. Ends with the dashboard open on the ended run."""
    screen = gpudeck.screen(size=size, cwd=checkout)
    screen.wait_for("28/28", "You hold nothing")
    look("empty", screen)
    screen.keys("A").wait_for(re.compile("Name +alice-words"), "ubuntu:24.04")
    screen.keys("2").wait_for("16 H100 for 4h")
    look("allocate", screen)
    screen.keys("Enter").wait_for(re.compile("› alice-words .* ready"), re.compile(r"7: .*\d+% .*\d+ ?W"))
    screen.keys("t").wait_for("watching; sent 1 file")
    look("ready", screen)

    screen.keys("R").wait_for("Run on alice-words", "./words")
    screen.type(TORCHRUN).wait_for("train.py")
    screen.keys("Tab", "Tab", "Right").wait_for("‹ release the nodes ›")
    look("run", screen)
    screen.keys("Enter").wait_for("command running")
    screen.keys("Enter").wait_for("Session alice-words", "then the nodes are released")
    look("session", screen)
    screen.keys("q").wait_for("This will stop on alice-words: sync on")
    assert screen.keys("y").wait_exit() == 0

    screen = gpudeck.screen(size=size, cwd=checkout)
    screen.wait_for(re.compile(r"step 300 of 400, loss \d\.\d+"), re.compile(r"7: .*\d+% .*\d+ ?W"), timeout=300)
    look("training", screen)
    screen.keys("?").wait_for("Holding nodes")
    look("help", screen)
    screen.keys("Escape", "l").wait_for("Log of alice-words", "step 300/400")
    look("logs", screen)
    screen.keys("Escape", "C").wait_for("grad norm", re.compile(r"300 of 400"))
    look("watch", screen)
    screen.keys("Escape")
    gpudeck.write("resume", "")
    screen.wait_for("alice-words finished", timeout=120)
    screen.wait_for("28/28", "You hold nothing", timeout=120)
    screen.wait(lambda text: text.count(" ········ ") == 3, "the map to show them as free")
    look("freed", screen)
    screen.keys("3").wait_for(re.compile(r"\*alice-words .*succeeded"))
    look("ended", screen)
    return screen
