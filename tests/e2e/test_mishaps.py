"""Bad timing on the user's own machine: closed pipes, repeated signals, stuck copies and unreadable records."""

import fcntl
import json
import select
import signal
import socket
import subprocess
import threading
import time

import pytest
from harness import BINARY, wait_until

ALLOCATE = "allocate", "--yes", "--gpu-variant", "L4"


@pytest.fixture
def cloud(gpudeck, runpod_site):
    gpudeck.configure(runpod_site)
    return runpod_site.service


def record_of(gpudeck, name):
    (path,) = (path for path in gpudeck.state.glob("sessions/*.json") if f'"{name}"' in path.read_text())
    return path


def hold_back(service, method):
    """Requests of this method wait for the second event; the first says that one has come."""
    arrived, go, answer = threading.Event(), threading.Event(), service.answer

    def late(request):
        if request.method == method:
            arrived.set()
            go.wait(60)
        return answer(request)

    service.answer = late
    return arrived, go


def test_an_interrupt_that_also_ends_the_pipes_reader_still_releases(gpudeck, cloud):
    with subprocess.Popen([BINARY, *ALLOCATE], env=gpudeck.env, stdout=subprocess.PIPE, text=True) as holder:
        assert any("Allocation is active" in line for line in holder.stdout)
        holder.stdout.close()
        holder.send_signal(signal.SIGINT)
        assert holder.wait(60) == 0
    assert not cloud.holders()


def test_closing_the_terminal_after_an_interrupt_does_not_stop_the_release(gpudeck, cloud):
    holder = gpudeck.background(*ALLOCATE)
    holder.wait_for("Allocation is active")
    arrived, go = hold_back(cloud, "GET")
    holder.send_signal(signal.SIGTERM)
    holder.wait_for("Releasing")
    assert arrived.wait(60)
    holder.send_signal(signal.SIGHUP)
    go.set()
    assert holder.wait(60) == 0, holder.err
    assert not cloud.holders()


def test_an_interrupt_during_a_slow_submit_releases_what_it_creates(gpudeck, cloud):
    arrived, go = hold_back(cloud, "POST")
    holder = gpudeck.background(*ALLOCATE)
    assert arrived.wait(60)
    holder.send_signal(signal.SIGINT)
    with pytest.raises(subprocess.TimeoutExpired):
        holder.wait(5)
    go.set()
    assert holder.wait(60) == 1
    assert cloud.seen("DELETE") and not cloud.holders()


def test_a_later_interrupt_stops_the_wait_and_keeps_the_record(gpudeck, cloud):
    arrived, go = hold_back(cloud, "POST")
    holder = gpudeck.background(*ALLOCATE)
    assert arrived.wait(60)
    wait_until(lambda: holder.send_signal(signal.SIGINT) or holder.poll() == 1, "it to give up")
    assert "may still hold" in holder.err
    go.set()
    wait_until(cloud.holders)
    gpudeck.run("release")
    assert not cloud.holders()


def test_a_stuck_copy_that_holds_the_lock_does_not_keep_the_nodes(gpudeck, cloud):
    gpudeck.run(*ALLOCATE, "--detach")
    with open(record_of(gpudeck, "alice").with_suffix(".lock")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        gpudeck.run("release", timeout=60)
    assert not cloud.holders() and gpudeck.json("sessions") == []


def test_a_corrupt_record_never_makes_another_session_the_only_one(gpudeck, cloud):
    for name in ("first", "second"):
        gpudeck.run(*ALLOCATE, "--detach", "--name", name)
    record_of(gpudeck, "first").write_text("{")
    cloud.refuse("GET", 500, "down")
    gpudeck.run("release", status=1)
    assert "several sessions" in gpudeck.run("release", status=2).stderr
    assert len(cloud.holders()) == 2


def test_a_holder_that_cannot_be_recorded_is_not_absent(gpudeck, cloud):
    gpudeck.run(*ALLOCATE, "--detach")
    record = record_of(gpudeck, "alice")
    record.write_text(json.dumps({**json.loads(record.read_text()), "format": 2}))
    assert "newer gpudeck" in gpudeck.run("release", "--if-exists", status=1).stderr
    no_state = {"XDG_STATE_HOME": gpudeck.write("a-file", "")}
    assert "alice" in gpudeck.run("release", "--if-exists", env=no_state, status=1).stderr


def test_a_dashboard_that_saves_nothing_still_shows_that_a_session_ended(gpudeck, cloud):
    gpudeck.run(*ALLOCATE, "--detach")
    screen = gpudeck.screen("--read-only")
    screen.wait_for("you hold 8 GPUs")
    cloud.pods.clear()
    screen.wait_gone("you hold 8 GPUs")


def test_reap_spares_a_session_that_is_overdue_only_by_this_machines_clock(gpudeck, cloud):
    gpudeck.run(*ALLOCATE, "--detach")
    record, day = record_of(gpudeck, "alice"), 86400
    # As it would have been written a moment ago, by a clock that was then a day behind.
    deadline = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - day + 3600))
    record.write_text(json.dumps({**json.loads(record.read_text()), "expires_at": deadline, "server_clock_ahead": day}))
    gpudeck.run("reap")
    assert cloud.holders()


def test_the_environments_proxy_never_sees_a_drivers_own_token_header(gpudeck):
    with socket.create_server(("127.0.0.2", 0)) as server, socket.create_server(("127.0.0.1", 0)) as http_proxy:
        gpudeck.configure({"name": "east", "type": "iris", "url": f"http://127.0.0.2:{server.getsockname()[1]}"})
        proxy_url = f"http://127.0.0.1:{http_proxy.getsockname()[1]}"
        gpudeck.background("backends", env={"http_proxy": proxy_url, "MARIN_CLUSTER_TOKEN": "planted-token"})
        assert select.select([server, http_proxy], [], [], 60)[0] == [server]


def test_a_password_in_a_url_is_never_printed(gpudeck, kube_site):
    address = kube_site.lab.url.removeprefix("https://") + "/prometheus"
    gpudeck.configure({**kube_site.entry, "metrics": {"url": f"https://alice:planted-password@{address}"}})
    done = gpudeck.run("--verbose", "nodes", status=None, env=kube_site.env)
    assert address in done.stderr and "planted" not in done.stdout + done.stderr


def test_a_late_teardown_that_cannot_list_the_pools_stops_nothing(gpudeck, kube_site, fault_proxy, ferries):
    proxy = fault_proxy(kube_site.lab.url, tls=kube_site.lab.tls())
    kubeconfig = json.dumps(kube_site.kubeconfig({"token": kube_site.token()}, server=proxy.url))
    gpudeck.configure({**kube_site.entry, "image": "any", "kubeconfig": gpudeck.write("kubeconfig", kubeconfig)})
    run = gpudeck.background("canary", "run", ferries.write("pass", start="echo starting; sleep 600"))
    run.wait_for("[start] starting")
    run.kill()
    run.wait()
    (journal,) = (path for path in ferries.unfinished() if path.suffix == ".json")
    journal.write_text(json.dumps({**json.loads(journal.read_text()), "selector": "managed=true", "limit": 2}))
    proxy.inject("500", match="nodepools")
    assert "cannot tell whether a later run" in gpudeck.run("canary", "teardown", status=1).stderr
    assert ferries.steps() == []
