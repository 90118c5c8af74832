"""Each way that a ferry can end, on the Kubernetes lab."""

import json
import re
import signal
from pathlib import Path

import pytest
from harness import BINARY, wait_until


@pytest.fixture
def site(gpudeck, kube_site):
    gpudeck.configure({**kube_site.entry, "image": "any"}, canary={"poll": "1s"})
    gpudeck.env |= kube_site.env
    return kube_site


def assert_ended_badly(site, ferries, run, verdict, category, kind):
    assert (run["verdict"], run["category"], run["kind"]) == (verdict, category, kind)
    assert run["evidence"] in ferries.saved("report.md") and json.loads(ferries.saved("run.json")) == run
    (message,) = ferries.slack.messages
    assert f"*Canary {verdict}*" in message and f"{category}, {kind}" in message
    assert (ferries.steps(), site.holders(), ferries.unfinished()) == (["start", "stop"], [], [])
    assert not names_of(site, "secrets")


def names_of(site, resource):
    return [item["metadata"]["name"] for item in site.api.call("GET", f"{site.core}/{resource}")["items"]]


def test_a_run_that_passes_leaves_no_secret_or_service(site, ferries):
    run = ferries.run(ferries.write("pass", job={"nodes": 2, "gpu_variant": "H100"}), status=0)
    assert names_of(site, "secrets") + names_of(site, "services") == []
    assert [job["status"]["succeeded"] for job in site.jobs()] == [2], run


@pytest.mark.soak
def test_a_secret_that_stays_fails_the_teardown_until_it_is_gone(gpudeck, site, ferries):
    go = gpudeck.home / "go"
    run = start(gpudeck, ferries, ferries.write("pass", go))
    (secret,) = names_of(site, "secrets")
    site.api.call("PATCH", f"{site.core}/secrets/{secret}", {"metadata": {"finalizers": ["example.com/hold"]}})
    go.touch()
    assert run.wait(120) == 1 and f"{secret} is not confirmed gone" in json.loads(run.out)["teardown"]
    site.api.call("PATCH", f"{site.core}/secrets/{secret}", {"metadata": {"finalizers": None}})
    gpudeck.run("canary", "teardown")
    assert not ferries.unfinished()


def test_a_role_that_may_only_create_secrets_leaves_none_either(gpudeck, site, ferries):
    rules = [
        {"apiGroups": ["", "batch"], "resources": ["pods", "pods/log", "jobs", "nodes", "events"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]},
    ]
    site.create("/apis/rbac.authorization.k8s.io/v1/clusterroles", {"metadata": {"name": "ferry"}, "rules": rules})
    kubeconfig = gpudeck.write("kubeconfig", json.dumps(site.kubeconfig({"token": site.token("ferry")})))
    gpudeck.configure({**site.entry, "image": "any", "kubeconfig": kubeconfig})
    ferries.run(ferries.write("pass"), status=0)
    wait_until(lambda: not names_of(site, "secrets"), "the Secret to go")


def test_a_job_with_a_long_id_and_owner_is_watched_and_cancelled(gpudeck, site):
    name, owner = "canary-" + ".".join(["n" * 60] * 4), "o" * 100
    site.add_pod(name, schedulingGates=[{"name": "example.com/wait"}])
    site.api.call("PATCH", f"{site.core}/pods/{name}", {"metadata": {"annotations": {"owner": owner, "user": owner}}})
    screen = gpudeck.screen()
    screen.keys("5").wait_for("x cancel", "● pending", timeout=20)
    screen.keys("x").wait_for("Cancel ooo")
    screen.keys("y")
    wait_until(lambda: not site.holders(), screen.text, timeout=20)


def test_a_nan_fails_though_the_job_and_its_metrics_pass(gpudeck, site, ferries):
    gpudeck.write("metrics.jsonl", ferries.metrics(57, 7.2))
    run = ferries.run(ferries.write("nan", metrics="metrics.jsonl"), status=1)
    assert_ended_badly(site, ferries, run, "failed", "training crash", "NaN loss")
    assert "NaN loss at step 58" in ferries.saved("task-*.log").splitlines()[run["line"] - 1]


def test_a_hang_is_given_up(site, ferries):
    run = ferries.run(ferries.write("hang", stall={"step": "1s"}), status=1)
    assert_ended_badly(site, ferries, run, "failed", "unclear", "hang")
    assert "the last was step 49" in run["evidence"] and run["run_id"] in ferries.saved("job-*.txt")


def test_a_job_that_is_never_scheduled_times_out_with_the_schedulers_reason(gpudeck, site, ferries):
    for node in range(3):
        site.add_pod(f"full-{node}", f"h100-{node}")
    path = ferries.write("pass", job={"gpu_variant": "H100"}, start_limit="2s")
    run = ferries.run(path, status=1)
    site.delete(f"{site.core}/pods")
    wait_until(lambda: not site.pods(), "the other pods to go")
    assert_ended_badly(site, ferries, run, "failed", "infra/scheduling", "unschedulable")
    assert "Insufficient nvidia.com/gpu" in run["evidence"]


def start(gpudeck, ferries, path):
    run = gpudeck.background("--json", "canary", "run", path, "--scheduled", "--bundle", ferries.bundle)
    run.wait_for("step 9 of 100")
    return run


def test_a_job_that_vanishes_blames_the_controller(gpudeck, site, ferries):
    run = start(gpudeck, ferries, ferries.write("hang"))
    run.send_signal(signal.SIGSTOP)  # a look at its pods as they stop would show that it was cancelled
    site.empty()
    run.send_signal(signal.SIGCONT)
    assert run.wait(60) == 1
    assert_ended_badly(site, ferries, json.loads(run.out), "failed", "controller bug", "job vanished")
    assert "50.0it/100it" in ferries.saved("task-*.log")


def test_signals_end_the_run_but_not_its_teardown(gpudeck, site, ferries):
    stop = "echo stopping; until test -e go; do sleep 0.1; done; echo stop >>steps"
    run = start(gpudeck, ferries, ferries.write("hang", stop=stop))
    assert ferries.planted not in json.dumps([pod["spec"]["containers"][0]["command"] for pod in site.pods()])
    run.send_signal(signal.SIGTERM)
    run.wait_for("[stop] stopping")
    run.send_signal(signal.SIGINT)
    gpudeck.write("go", "")
    assert run.wait(60) == 1
    assert_ended_badly(site, ferries, json.loads(run.out), "cancelled", "unclear", "interrupted")
    ferries.assert_no_secret(run.out + run.err)


def test_the_runs_limit_covers_its_start_and_slack_gets_a_fallback(site, ferries):
    ferries.slack.refuse("POST", 429, "rate_limited")
    ferries.slack.refuse("POST", 400, "invalid_payload")
    hook = 'echo "filed <!here> $PLANTED" >"$CANARY_MESSAGE"'
    run = ferries.run(ferries.write("pass", start="echo start >>steps; sleep 600", limit="10s", hook=hook), status=1)
    assert (run["verdict"], ferries.steps()) == ("timed out", ["start", "stop"])
    assert ferries.slack.messages == [f":red_circle: *Canary timed out*: `{run['run_id']}` on lab"]


def test_a_failed_gate_is_a_regression_and_the_hook_words_the_message(site, ferries):
    hook = 'echo "$CANARY_CATEGORY, filed <!here> $PLANTED" >"$CANARY_MESSAGE"'
    run = ferries.run(ferries.write("regress", hook=hook), status=1)
    assert run["evidence"] == "loss 9.5, needs <= 8"
    assert ferries.slack.messages[0].endswith("\nmetric regression, filed &lt;!here&gt; [redacted]")


def test_target_tokens_makes_gates_advisory_and_a_profile_never_fails_a_run(site, ferries):
    run = ferries.run(ferries.write("regress", profile="echo no trace >&2; exit 1"), "--target-tokens", 4096, status=0)
    assert run["passed"] and [gate["passed"] for gate in run["gates"]] == [True, False, True]
    assert f"budget 4096 for {run['run_id']}" in ferries.output and "no trace" in ferries.saved("report.md")


def test_success_without_training_fails_and_only_scheduled_runs_tell(gpudeck, site, ferries):
    run = gpudeck.json("canary", "run", ferries.write("skip", hook="echo hook >>steps"), status=1)
    assert (run["kind"], ferries.steps(), ferries.slack.messages) == ("no training", ["start", "stop"], [])


@pytest.mark.soak
def test_a_replaced_run_leaves_the_cluster_to_its_successor(gpudeck, site, ferries):
    first = start(gpudeck, ferries, ferries.write("hang"))
    go = gpudeck.home / "go"
    second = gpudeck.background("canary", "run", ferries.write("pass", go, if_running="replace", file="second.yaml"))
    assert first.wait(60) == 1 and "cluster left alone" in json.loads(first.out)["teardown"]
    go.touch()
    assert second.wait(60) == 0 and ferries.steps() == ["start", "start", "stop"]


def test_replace_spares_other_namespaces_and_asks_about_other_users(gpudeck, site, ferries):
    container = {"name": "main", "image": "any", "resources": {"limits": {"nvidia.com/gpu": 999}}}
    pod = {"metadata": {"name": "canary-web"}, "spec": {"containers": [container]}}
    site.create("/api/v1/namespaces/default/pods", pod)
    site.add_pod("canary-bob", gpus=999)
    path = ferries.write("pass", if_running="replace")
    assert "bob's canary" in gpudeck.run("canary", "run", path, status=1).stderr and ferries.steps() == []
    assert ferries.run(path, "--yes", status=0)["teardown"] == "job ended; cluster stopped"
    assert not site.holders() and site.serves("/api/v1/namespaces/default/pods/canary-web")


@pytest.mark.soak
def test_the_job_of_a_run_whose_machine_died_is_ended_by_the_next(gpudeck, site, ferries):
    dead = start(gpudeck, ferries, ferries.write("hang", job={"gpus_per_node": 0}))
    dead.kill()
    lease = f"/apis/coordination.k8s.io/v1/namespaces/{site.namespace}/leases/gpudeck-canary"
    site.api.call("PATCH", lease, {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
    elsewhere = {"XDG_STATE_HOME": gpudeck.home / "another-machine", "USER": "carol", "LOGNAME": "carol"}
    assert "ending the earlier canary" in gpudeck.run("canary", "run", ferries.write("pass"), env=elsewhere).stdout
    assert not site.holders()


def test_a_ferry_runs_from_the_dashboard_and_shows_an_oom_while_the_job_lives(gpudeck, site, ferries):
    go = gpudeck.home / "go"
    ferries.write("oom", go, job={"env": {"LINGER": 600}})
    screen = gpudeck.screen(size=(80, 24))
    screen.keys("5").wait_for("No canary is in sight")
    screen.keys("R").wait_for("Ferry file")
    screen.paste("ferry.yaml").keys("Enter").wait_for("run the start command")
    assert ferries.steps() == []
    screen.keys("y").wait_for("✓ start", "50 of 100 done", re.compile(r"GPUs +\S+ \S{8} \d+%"))
    go.touch()
    screen.wait_for("! GPU out of memory")
    screen.keys("x").wait_for("tear it down")
    text = screen.keys("y").wait_for("torn down", "✗ training crash", "last seen running")
    assert (ferries.steps(), site.holders()) == (["start", "stop"], [])
    ferries.assert_no_secret(text)


def peak_mib(process):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


@pytest.mark.parametrize("lines", [150_000, pytest.param(1_000_000, marks=pytest.mark.soak)])
def test_a_long_log_leaves_memory_flat(gpudeck, site, ferries, lines):
    go = gpudeck.home / "go"
    stop = "echo stopping; until test -e done; do sleep 0.1; done"
    path = ferries.write("flood", go, job={"env": {"LINES": lines}}, stop=stop)
    gpudeck.env["ASAN_OPTIONS"] += ":quarantine_size_mb=1"
    run = start(gpudeck, ferries, path)
    before = peak_mib(run)
    go.touch()
    run.wait_for("[stop] stopping", timeout=280)
    growth = peak_mib(run) - before
    print(f"{lines} lines: {before:.1f} MiB, then {growth:.1f} MiB more")
    gpudeck.write("done", "")
    shadow = 5 if BINARY.parent.name == "thread" else 1  # TSan keeps four bytes of its own for each of ours
    assert run.wait(60) == 0 and growth < 6 * shadow, run.err
    assert sum(file.read_bytes().count(b"says nothing") for file in ferries.bundle.glob("task-*")) == lines
