"""The dashboard on the demo: what its keys do, and what they must never do."""

import os
import re
import signal
import time

import pytest
from harness import BINARY, wait_until

FLEET = {"name": "sim", "type": "demo", "gpus": 512, "preset": {"nodes": 1}}
QUEUED_NODES = 60  # more than are ever free, so such a session has no GPUs to ask about


@pytest.fixture
def demo(gpudeck):
    gpudeck.configure(FLEET)
    return gpudeck


def held(gpudeck):
    return [session["name"] for session in gpudeck.json("sessions")]


def selected(screen):
    return next((line for line in screen.text().splitlines() if line[1:2] == "›"), "")


def wait_selected(screen, text):
    screen.wait(lambda _: text in selected(screen), f"the cursor on {text}")


def open_on_sessions(gpudeck, *names):
    for name in names:
        gpudeck.run("allocate", "--no-wait", "--name", name, "--nodes", QUEUED_NODES)
    screen = gpudeck.screen()
    screen.wait_for("live", *names)
    screen.keys("Tab", "Tab")
    return screen


def move_to(screen, name):
    screen.keys("g")
    for _ in range(4):
        before = screen.wait(lambda _: "queued" in selected(screen)) and selected(screen)[:12]
        if name in before:
            return
        screen.keys("j").wait(lambda _, before=before: selected(screen)[:12] != before)


def clipboard(screen):
    return screen.command("show-buffer", check=False)


def test_a_countdown_sends_nothing_if_undone_or_quit(demo):
    screen = demo.screen()
    screen.wait_for("DEMO", "live", "You hold nothing")
    screen.keys("a").wait_for("Allocate 1x8 H100 on sim as alice for 4h")
    screen.keys("u").wait_for("Undone, nothing was sent")
    screen.keys("a").wait_for("u undo")
    assert screen.keys("q").wait_exit() == 0
    assert "Cancelled by quitting, nothing was sent" in screen.command("capture-pane", "-pS", "-5")
    assert not held(demo)


def test_a_held_key_allocates_once_and_pasted_text_never(demo):
    screen = demo.screen()
    screen.wait_for("live")
    screen.paste("a").type("a quick xample").wait_for("Pasted text starts nothing")
    assert "undo" not in screen.text()
    screen.keys("Down", "Up")
    while "Requested" not in screen.text() and "ready" not in screen.text():
        screen.keys("a")
        time.sleep(0.05)
    screen.keys("a", "a", "L").wait_for("Activity", "sim Requested 1x8 H100")
    assert screen.keys("q").wait_exit() == 0
    assert held(demo) == ["alice"]
    after = screen.command("capture-pane", "-pS", "-5")
    assert "Still held: alice, 1x8 H100 on sim" in after and "Cancelled" not in after


def test_only_the_selected_session_is_released_and_nothing_if_it_is_gone(demo):
    screen = open_on_sessions(demo, "s-a", "s-b", "s-c", "s-d")
    move_to(screen, "s-b")
    demo.run("release", "--name", "s-a")
    screen.wait_for("Released s-a")
    screen.keys("x").wait_for("Release s-b (")
    screen.wait_for("Released s-b")
    assert sorted(held(demo)) == ["s-c", "s-d"]

    move_to(screen, "s-c")
    screen.keys("x").wait_for("Release s-c (")
    demo.run("release", "--name", "s-c")
    screen.wait_gone("u undo")
    assert held(demo) == ["s-d"]


def test_marked_sessions_go_together_and_the_cursor_moves_to_a_neighbour(demo):
    screen = open_on_sessions(demo, "s-a", "s-b", "s-c")
    for name in ("s-a", "s-c"):
        move_to(screen, name)
        screen.keys("Space").wait_for(f"✓ {name}")
    screen.keys("x").wait_for(re.compile(r"Release s-a \(.*\) and s-c \("))
    assert "✓" not in screen.text().split("My sessions")[1]
    wait_selected(screen, "s-b")
    wait_until(lambda: held(demo) == ["s-b"], "the marked sessions to end")


def test_a_busy_session_asks_and_one_key_extends(gpudeck):
    screen = gpudeck.screen("--demo")
    screen.wait_for("straggler", "alice-train")
    before = gpudeck.json("--demo", "status", "--name", "alice-train")["expires_at"]
    screen.keys("x").wait_for(re.compile(r"Release alice-train \(2x8 H100 on h100-east, \d+% busy\)\? y/N"))
    screen.paste("y").keys("Enter").wait_gone("y/N")
    screen.keys("e").wait_for("Extended alice-train by 1h")
    after = gpudeck.json("--demo", "status", "--name", "alice-train")
    assert after["state"] == "ready" and (int(after["expires_at"][11:13]) - int(before[11:13])) % 24 == 1


def test_the_form_keeps_its_values_through_a_refusal(demo):
    screen = demo.screen(size=(80, 24))
    screen.wait_for("live")
    screen.keys("A").wait_for("8 H100 for 4h = 32 GPU-hours", re.compile("Name +alice"))
    screen.keys("Tab").type("999").keys("Tab", "Tab", "Left").wait_for("‹ 2h ›", "‹ 999 ›")
    screen.keys("Enter").wait_for("could never start", "‹ 2h ›")
    screen.keys("Up", "Up", "2", "C-y").wait_for("Copied")
    assert clipboard(screen) == (
        "gpudeck --demo allocate --detach --cluster sim --nodes 2 --name alice --gpu-variant H100 --ttl 2h"
    )
    screen.keys("Enter").wait_for(re.compile("› alice +sim +2x8 H100"))
    screen.keys("c", "x").wait_for("Copied: gpudeck --demo release --name alice")
    assert held(demo) == ["alice"]


def test_filter_sort_and_cancel_name_the_owner(gpudeck):
    screen = gpudeck.screen("--demo")
    screen.wait_for("h01", "b01", "g01")
    screen.keys("2", "/").type("B300 !b03").keys("Enter").wait_for("Nodes  7")
    screen.keys("O")
    wait_selected(screen, "b08")
    screen.keys("Escape", "3", "/").type("mira-notebook").keys("Enter").wait_for("/mira-notebook")
    screen.keys("x").wait_for("which belongs to mira? y/N")
    screen.keys("y").wait_for("Cancelled", "No jobs match")
    assert "mira-notebook" not in gpudeck.run("--demo", "queue").stdout


def test_rebound_keys_named_presets_and_the_palette(gpudeck):
    presets = {"big": {"cluster": "sim", "nodes": 3, "ttl": "30m"}}
    gpudeck.configure(FLEET, keys={"allocate": ["F2", "ctrl-n"], "undo": "L"}, presets=presets)
    screen = gpudeck.screen()
    screen.wait_for("F2 allocate", "live", "L is now undo, and no longer activity")
    screen.keys("a", "C-n").wait_for("L undo", "Allocate 1x8")
    screen.keys("L", ":").type("pres").keys("Tab").wait_for(": preset-big")
    screen.keys("Enter").wait_for("Allocate 3x8 H100 on sim as alice for 30m")
    screen.keys("L", "?").wait_for(re.compile("F2 Ctrl-n +Allocate"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keys": {"release": "s", "shells": "s"}}, "config.yaml:3: s is the key of both release and shells"),
        ({"keys": {"relase": "X"}}, "did you mean 'release'"),
        ({"keys": {"release": "hyper-x"}}, "'hyper-x' is not a key"),
        ({"theme": "drak"}, "no theme 'drak'; choose one of"),
    ],
)
def test_a_mistake_in_keys_or_theme_is_one_line(gpudeck, settings, message):
    gpudeck.configure(FLEET, **settings)
    screen = gpudeck.screen(size=(250, 10))
    assert screen.wait_exit() == 2
    assert message in screen.command("capture-pane", "-pS", "-5")


def test_read_only(demo):
    screen = demo.screen("--read-only")
    screen.wait_for("READ-ONLY", "live")
    screen.keys("a").wait_for("allocate is off in read-only mode")


def test_themes_switch_live_and_the_mouse_can_be_turned_off(demo):
    demo.write(".config/gpudeck/themes/sea.yaml", 'text: "#eeeeee on #001133"\n')
    screen = demo.screen("--theme", "light")
    screen.wait_for("live")
    assert screen.cells()[0][0].bg == "#fcfcfa"
    screen.keys(":").type("theme-sea").wait_for("Use the theme sea")
    screen.keys("Enter").wait(lambda _: screen.cells()[0][0].bg == "#001133")
    screen.type(f"\x1b[<0;{screen.text().index('Queue') + 1};1M").wait_gone("Backends")
    assert screen.variable("mouse_any_flag") == "1"
    screen.keys("M").wait(lambda _: screen.variable("mouse_any_flag") == "0")


def test_a_fleet_of_40000_gpus_folds_and_unfolds(gpudeck):
    gpudeck.configure({**FLEET, "gpus": 40000})
    screen = gpudeck.screen(size=(80, 24))
    screen.wait_for("/40000", "nodes a cell")
    screen.keys("Tab", "G", "Enter").wait_for(re.compile("›h5000 "))
    screen.keys("Escape").wait_for("nodes a cell", "Backends")


@pytest.mark.parametrize("term", ["vt100", "screen", "xterm-kitty", "no-such-terminal", ""])
def test_poor_terminals_in_ascii(demo, term):
    screen = demo.screen(f"TERM={term}", "LANG=C", "NO_COLOR=1", BINARY, program="env", size=(80, 24))
    text = screen.wait_for("+= Backends", "> * sim", "live", "q quit")
    assert text.isascii()
    assert len({cell.fg for row in screen.cells() for cell in row if cell.text == "s"}) <= 3  # plain, dim, reversed
    assert screen.keys("q").wait_exit() == 0


def test_no_terminal_or_a_dumb_one_is_one_line(demo):
    assert "needs a terminal" in demo.run(status=2).stderr
    screen = demo.screen(env={"TERM": "dumb"})
    assert screen.wait_exit() == 2
    assert "TERM=dumb" in screen.command("capture-pane", "-pS", "-5")


def test_nothing_is_lost_by_shrinking(demo):
    screen = demo.screen()
    screen.keys("2").wait_for("h01")
    screen.keys("j", "j").resize(30, 5).wait_for("gpudeck needs 40x10")
    screen.resize(1, 1).resize(80, 24)
    wait_selected(screen, "h03")


def in_a_shell(gpudeck):
    screen = gpudeck.screen("--norc", program="bash", env={"PS1": "$ "})
    screen.line(f"stty -g; sh -c 'echo $$ >pid; exec {BINARY}'").wait_for("live")
    return screen, int((gpudeck.home / "pid").read_text())


def assert_restored(screen):
    screen.wait(lambda text: text.rstrip().endswith("$"), "the prompt")
    modes = screen.line("stty -g").wait(lambda text: len(re.findall(r"(?m)^\w+(?::\w+){8}", text)) == 2)
    assert len(set(re.findall(r"(?m)^\w+(?::\w+){8}", modes))) == 1
    flags = [screen.variable(name) for name in ("alternate_on", "mouse_any_flag", "cursor_flag", "wrap_flag")]
    assert flags == ["0", "0", "1", "1"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGABRT])
def test_the_terminal_is_restored_after_a_signal(demo, number):
    screen, pid = in_a_shell(demo)
    os.kill(pid, number)
    assert_restored(screen)


def test_suspending_cancels_a_countdown(demo):
    screen, _ = in_a_shell(demo)
    screen.keys("a").wait_for("u undo")
    screen.keys("C-z").wait_for("Stopped", "Cancelled by suspending")
    assert_restored(screen)
    screen.line("fg").wait_for("Backends", "nothing was sent")
    assert not held(demo)


def test_a_closed_terminal_leaves_sessions_and_no_process(demo):
    demo.run("allocate", "--detach")
    screen = demo.screen()
    screen.wait_for("ready")
    screen.keys("s").wait_for("(demo) $")
    screen.line("echo shell=$$.")
    pids = [screen.pid, int(re.search(r"shell=(\d+)", screen.wait_for(re.compile(r"shell=\d+\."))).group(1))]
    screen.close()

    def runs(pid):
        state = os.popen(f"ps -o stat= -p {pid}").read().strip()
        return state and not state.startswith("Z")

    wait_until(lambda: not any(map(runs, pids)), "gpudeck and its shell to end")
    assert held(demo) == ["alice"]


def test_with_no_config_and_nothing_found_it_opens_the_demo(gpudeck):
    screen = gpudeck.screen(f"PATH={gpudeck.bin}", BINARY, program="env")
    if "Choose clusters" in screen.wait_for(re.compile("DEMO|Choose clusters")):  # this machine has GPUs
        screen.keys("G", "Enter")
    screen.wait_for("DEMO", "h100-east")
