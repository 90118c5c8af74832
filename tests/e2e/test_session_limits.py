"""Timeouts and deadlines at their edges: late starts, wrong clocks, and a holder that cannot be read."""

import shutil
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest
from harness import BINARY, debian, skip_if_static, wait_until


def wait_past(request, seconds):
    due = datetime.fromisoformat(request["requested_at"]).timestamp() + seconds
    wait_until(lambda: time.time() > due, "the timeout")


def test_a_holder_that_starts_after_its_timeout_frees_its_node_by_itself(gpudeck, iris_site):
    gpudeck.configure(iris_site)
    full = iris_site.launch("/bob/full", nodes=3)
    iris_site.wait_running(full)
    waiting = gpudeck.background("allocate", "--detach", "--timeout", 4, "--ttl", "none")
    waiting.wait_for("queued")
    waiting.kill()
    (request,) = gpudeck.json("--read-only", "sessions")
    wait_past(request, 6)
    iris_site.rpc("TerminateJob", jobId=full)
    wait_until(lambda: "started too late" in gpudeck.run("logs", request["job_id"]).stdout, interval=0.5)
    wait_until(lambda: not iris_site.holders(), "the holder to exit")

    def fresh_status():
        done = gpudeck.run("status", status=None)
        return "record only" not in done.stderr and done

    told = wait_until(fresh_status, "Iris to answer in time")
    assert told.returncode == 1 and "not ready within 4s" in told.stderr


@pytest.mark.soak
def test_a_gang_that_starts_on_both_sides_of_its_timeout_is_ended(gpudeck, iris_site):
    work = gpudeck.write("work/pyproject.toml", '[project]\nname = "work"\nversion = "0"\n').parent
    subprocess.run(["git", "init", "-q", work], check=True, env=gpudeck.env)
    images, go = iris_site.folder / "kube/images", gpudeck.home / "go"
    shutil.copytree(images / "iris-task", images / "uneven", dirs_exist_ok=True)
    set_up = f"#!/bin/sh\ncase $IRIS_TASK_ID in */1:0) until [ -e {go} ]; do sleep .1; done;; esac\n"
    (images / "uneven/bin/uv").write_text(set_up + f'exec {images}/iris-task/bin/uv "$@"\n')
    gpudeck.configure(iris_site)
    flags = "--detach", "--nodes", 2, "--timeout", 30, "--ttl", "none", "--task-image", "uneven"
    waiting = gpudeck.background("allocate", *flags, cwd=work)
    waiting.wait_for("queued")
    waiting.kill()
    (request,) = gpudeck.json("--read-only", "sessions")
    wait_past(request, 32)
    go.touch()
    wait_until(lambda: "started too late" in gpudeck.run("logs", request["job_id"]).stdout, interval=0.5)
    wait_until(lambda: gpudeck.json("sessions") == [], "the session to end", interval=0.5)
    assert iris_site.holders() == []


@pytest.mark.skipif(BINARY.parent.name in ("address", "thread"), reason="libfaketime replaces the same functions")
def test_another_machines_fast_clock_withdraws_no_request(gpudeck, runpod):
    skip_if_static("libfaketime")
    debian("libfaketime")
    runpod.boot = lambda pod: None
    waiting = gpudeck.background("allocate", "--yes", "--detach", "--gpu-variant", "L4")
    waiting.wait_for("preparing")
    elsewhere = {
        "XDG_STATE_HOME": gpudeck.home / "another-laptop",
        "LD_PRELOAD": next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")),
        "FAKETIME": "+1h",
        "FAKETIME_DONT_FAKE_MONOTONIC": 1,
    }
    assert [session["state"] for session in gpudeck.json("sessions", env=elsewhere)] == ["starting"]
    assert runpod.pods


def test_reap_fails_aloud_on_an_overdue_pod_whose_deadline_it_cannot_read(gpudeck, runpod_site):
    gpudeck.configure(runpod_site)
    session = gpudeck.json("allocate", "--yes", "--detach", "--gpu-variant", "L4", "--ttl", "1s")
    (pod,) = runpod_site.service.pods.values()
    pod.update(runtime={"uptime": 600}, ssh={"proxy": pod["ssh"]["direct"], "direct": None})
    wait_until(lambda: "overdue, still billing" in gpudeck.run("status").stdout, "the deadline")
    complaint = gpudeck.run("reap", status=1).stderr
    assert "cannot read its deadline" in complaint and f"release --name {session['token']}" in complaint
    assert runpod_site.holders()
