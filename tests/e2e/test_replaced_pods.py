"""A session whose pods were replaced says so, and its life outlasts them."""

import subprocess
from datetime import datetime

from harness import wait_until


def deadline(session):
    return int(datetime.fromisoformat(session["expires_at"]).timestamp())


def pod_of(session, rank=0):
    return session["nodes"][rank]["pod"]


def running_pods(site):
    live = [pod for pod in site.pods() if "deletionTimestamp" not in pod["metadata"]]
    return {pod["metadata"]["name"] for pod in live if pod["status"]["phase"] == "Running"}


def test_an_eviction_is_told_until_it_is_seen_and_the_checkout_is_offered_again(gpudeck, kube_site):
    gpudeck.configure(kube_site)
    work = gpudeck.write("work/train.py", "edited").parent
    subprocess.run(["git", "init", "-q", work], check=True, env=gpudeck.env)
    first = gpudeck.json("allocate", "--detach")
    assert first["replaced"] is None
    gpudeck.run("sync", ":~/code", cwd=work)

    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod_of(first)}}
    kube_site.api.call("POST", f"{kube_site.core}/pods/{pod_of(first)}/eviction", eviction)
    wait_until(lambda: running_pods(kube_site) - {pod_of(first)}, "a new pod")

    for _ in range(2):
        (session,) = gpudeck.json("sessions")
        assert session["state"] == "ready" and "files on them are gone" in session["reason"]
    assert session["replaced"]["at"] > first["ready_at"] and not session["replaced"]["seen"]
    assert session["replaced"]["cause"].startswith(f"node 0, on {first['nodes'][0]['name']}: ")
    warned = gpudeck.run("exec", "--", "true").stderr
    assert "pods were replaced" in warned and f"cd {work} && gpudeck sync --name {first['token']} " in warned

    elsewhere = {"XDG_STATE_HOME": gpudeck.home / "another-laptop"}
    assert "pods were replaced" in gpudeck.run("sessions", env=elsewhere).stdout
    assert "Replaced: pods were replaced" in gpudeck.run("status", env=elsewhere).stdout
    assert "replaced" not in gpudeck.run("sessions", env=elsewhere).stdout

    screen = gpudeck.screen(size=(160, 40))
    screen.wait_for("files gone: pods replaced")
    screen.keys("Tab", "Tab", "Enter").wait_for("again?")
    screen.keys("y").wait_for("Synced")
    screen.keys("Escape").wait_gone("files gone")
    assert gpudeck.run("exec", "--node", 0, "--", "sh", "-c", "cat ~/code/train.py").stdout == "edited"
    assert gpudeck.run("exec", "--", "true").stderr == ""


def test_a_preempted_gang_says_why_and_any_client_restores_its_deadline(gpudeck, iris_site, fault_proxy):
    proxy = fault_proxy(iris_site.url)
    gpudeck.configure(iris_site.entry | {"url": proxy.url})
    first = gpudeck.json("allocate", "--nodes", 2, "--detach", "--ttl", "1h", "--priority", "batch")
    job = first["job_id"]
    elsewhere = {"XDG_STATE_HOME": gpudeck.home / "another-laptop"}
    extended = deadline(gpudeck.json("extend", "8h", env=elsewhere))
    wait_until(lambda: str(extended) in gpudeck.run("logs", job).stdout, "the holder's log", interval=0.5)

    urgent = iris_site.preempt(job)
    iris_site.wait_running(urgent)
    iris_site.rpc("TerminateJob", jobId=urgent)
    wait_until(lambda: all(task["currentAttemptId"] > 0 for task in iris_site.tasks(job)), "a new attempt")
    iris_site.wait_running(job)

    proxy.inject("500", match="FetchLogs")
    gpudeck.run("wait")
    proxy.heal()
    second = gpudeck.json("status")
    assert pod_of(second) != pod_of(first) and deadline(second) == extended
    assert second["replaced"]["cause"].startswith("preempted") and "files on them are gone" in second["reason"]
    [branch] = gpudeck.json("tree", job)
    assert any(": preempted at " in line for line in branch["ended_attempts"])
