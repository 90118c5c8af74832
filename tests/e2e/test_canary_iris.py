"""Canaries on the real Iris controller, with NodePools on the real API server and metrics in a real S3 server."""

import json
import shlex
import shutil
import signal

import pytest
import yaml
from harness import ROOT, wait_until

OURS = "iris-lab-managed"
SMALL = {"options": {"cpu": 1, "memory": "1GB", "disk": "1GB"}}
PROFILE = {
    "step_time": {"steady_state_steps": {"median": 5400000, "p90": 5900000}},
    "time_breakdown": {"compute": {"share_of_total": 0.62}},
    "hot_ops": [{"name": "fusion.12"}],
}


class Pools:
    def __init__(self, site):
        self.site = site

    def add(self, name, label=OURS, **metadata):
        metadata = {"name": name, "labels": {label: "true"}, **metadata}
        pool = {"apiVersion": "compute.coreweave.com/v1alpha1", "kind": "NodePool", "metadata": metadata}
        self.site.kubectl("create", "-f", "-", input=json.dumps(pool))

    def names(self):
        return self.site.kubectl("get", "nodepools", "-o", "jsonpath={.items[*].metadata.name}").split()


@pytest.fixture
def pools(gpudeck, iris_site):
    gpudeck.configure(iris_site, canary={"poll": "1s"})
    pools = Pools(iris_site)
    pools.add("ours")
    pools.add("theirs", "iris-other-managed")
    yield pools
    iris_site.kubectl("delete", "nodepools,leases", "--all", "--wait=false")


def test_a_passing_run_validates_from_s3_and_tears_everything_down(gpudeck, iris_site, pools, ferries, s3_store):
    gpudeck.env |= s3_store.env
    s3_store.put("tmp/ttl=7d/canary-a-3fa9c1/tracker_metrics.jsonl", ferries.metrics(loss=6.6842))
    path = ferries.write(
        "pass",
        ferries.log_saved,
        job={**SMALL, "env": {"OUTPUT_PATH": "s3://bucket/tmp/ttl=7d//canary-a-3fa9c1"}},
        metrics="{output_path}/tracker_metrics.jsonl",
        profile=["echo", json.dumps(PROFILE)],
        node_pools={"delete": True, "selector": f"{OURS}=true", "namespace": "iris"},
        hook="echo hook >>steps",
    )
    run = ferries.run(path, status=0)
    assert (run["verdict"], [gate["value"] for gate in run["gates"]]) == ("passed", [99, 6.6842, 800])
    assert "median 5.4 s, p90 5.9 s" in ferries.saved("report.md") and "compute 62%" in ferries.output
    assert "logging in with [redacted]" in ferries.saved("task-*.log")
    assert (ferries.steps(), pools.names(), iris_site.holders()) == (["start", "stop"], ["theirs"], [])
    assert not ferries.slack.messages and not ferries.unfinished()
    assert [past["run_id"] for past in gpudeck.json("canary", "history")] == [run["run_id"]]


def test_out_of_memory_is_triaged_and_pools_go_though_stop_fails(gpudeck, iris_site, pools, ferries):
    path = ferries.write(
        "oom",
        ferries.log_saved,
        job=SMALL,
        stop='echo "cannot stop"; test -e mended',
        node_pools={"delete": True},
        hook='cp "$CANARY_REPORT" issue.md; exit 3',
    )
    run = ferries.run(path, status=1)
    assert (run["verdict"], run["category"], run["kind"]) == ("failed", "training crash", "GPU out of memory")
    assert run["teardown_failed"] and "cannot stop" in run["teardown"]
    assert (pools.names(), iris_site.holders()) == (["theirs"], [])
    assert "RESOURCE_EXHAUSTED" in (gpudeck.home / "issue.md").read_text()
    assert any("controller" in file.name for file in ferries.bundle.iterdir()) and run["job_id"] in ferries.saved(
        "job-*"
    )
    (message,) = ferries.slack.messages
    assert "*Root cause:* training crash" in message and "Teardown failed" in message
    assert "Out of memory &lt;!channel&gt; &amp; '[redacted]'" in message
    assert gpudeck.json("canary", "triage", ferries.bundle)["kind"] == "GPU out of memory"

    gpudeck.write("mended", "")
    assert gpudeck.json("canary", "teardown") == {"finished": 1} and not ferries.unfinished()


def kill_a_run(gpudeck, ferries):
    path = ferries.write("hang", job=SMALL, node_pools={"delete": True}, file="killed.yaml")
    run = gpudeck.background("canary", "run", path)
    run.wait_for("stage: running")
    run.send_signal(signal.SIGKILL)
    run.wait()


def test_the_next_start_finishes_a_killed_runs_teardown(gpudeck, iris_site, pools, ferries):
    kill_a_run(gpudeck, ferries)
    assert iris_site.holders() and ferries.steps() == ["start"]
    run = ferries.run(ferries.write("pass", job=SMALL, start="echo again >>steps; exit 7"), status=1)
    assert (run["kind"], run["category"], run["job_id"]) == ("start failed", "infra/scheduling", None)
    assert ferries.steps() == ["start", "stop", "again", "stop"]
    assert (pools.names(), iris_site.holders(), ferries.unfinished()) == (["theirs"], [], [])


def test_a_late_teardown_leaves_a_later_run_alone(gpudeck, iris_site, pools, ferries):
    kill_a_run(gpudeck, ferries)
    elsewhere = {"XDG_STATE_HOME": gpudeck.home / "another-machine"}
    path = ferries.write("pass", job=SMALL, node_pools={"delete": True})
    assert "if_running: replace" in gpudeck.run("canary", "run", path, env=elsewhere, status=1).stderr
    assert ferries.steps() == ["start"]

    go = gpudeck.home / "go"
    path = ferries.write("pass", go, job=SMALL, node_pools={"delete": True}, if_running="replace")
    later = gpudeck.background("canary", "run", path, "--keep-nodepool", env=elsewhere)
    later.wait_for("step 9 of 100")
    assert "cluster left alone" in gpudeck.run("canary", "teardown").stdout
    assert ferries.steps() == ["start", "start"] and len(iris_site.holders()) == 1
    go.touch()
    assert later.wait(60) == 0, later.out
    assert pools.names() == ["ours", "theirs"]


@pytest.mark.soak
def test_a_pool_that_will_not_go_fails_a_run_that_passed(iris_site, pools, ferries):
    pools.add("stuck", finalizers=["example.com/hold"])
    try:
        run = ferries.run(
            ferries.write("pass", ferries.log_saved, job=SMALL, node_pools={"delete": True}, teardown_limit="3s"),
            status=1,
        )
    finally:
        iris_site.kubectl("patch", "nodepool", "stuck", "--type=merge", "-p", '{"metadata": {"finalizers": null}}')
    assert run["passed"] and "not confirmed gone (stuck)" in run["teardown"] and ferries.unfinished()
    assert "nodes may still be held" in ferries.slack.messages[0]


def test_pools_are_never_picked_by_an_empty_or_foreign_selector(gpudeck, iris_site, pools, ferries):
    for guard in ({"selector": "iris-other-managed=true"}, {"selector": ""}, {"namespace": "other"}):
        path = ferries.write("pass", node_pools={"delete": True, **guard})
        assert "by the cluster's config" in gpudeck.run("canary", "run", path, status=2).stderr
    config = yaml.safe_load(iris_site.config.read_text())
    config["platform"]["label_prefix"] = ""
    backend = {"type": "iris", "config": str(gpudeck.write("cluster.yaml", yaml.safe_dump(config)))}
    path = ferries.write("pass", node_pools={"delete": True}, backend=backend)
    assert "label_prefix" in gpudeck.run("canary", "run", path, status=2).stderr
    assert ferries.steps() == [] and pools.names() == ["ours", "theirs"]


def test_marins_ferry_is_a_valid_file(gpudeck, iris_site):
    text = iris_site.config.read_text().replace("namespace: iris", "namespace: iris-canary")
    gpudeck.write("lib/iris/examples/coreweave-canary.yaml", text.replace("prefix: lab", "prefix: iris-canary"))
    path = shutil.copy(ROOT / "docs/examples/marin-canary-ferry.yaml", gpudeck.home)
    secrets = dict.fromkeys(["WANDB_API_KEY", "HF_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "0123456789")
    assert "iris-iris-canary-managed=true" in gpudeck.run("canary", "run", path, "--check", env=secrets).stdout


def test_a_canary_that_ci_started_is_found_and_its_nan_called_at_once(gpudeck, iris_site, ferries):
    gpudeck.configure(iris_site, canary={"poll": "1s", "webhook_env": "SLACK_WEBHOOK_URL"})
    go, done = gpudeck.home / "go", gpudeck.home / "done"
    linger = f"until test -e {done}; do sleep 0.1; done"
    parent = iris_site.launch("/runner/iris-run-job-20260402-101327", linger, gpus=0)
    script = f"echo WANDB_API_KEY=unknown-to-the-watcher; {shlex.join(ferries.trainer('nan', go))}; {linger}"
    iris_site.launch(f"{parent}/grug-train-canary-gpu-10000000001-2", script)
    screen = gpudeck.screen("canary", "watch")
    plain, forever = gpudeck.background("canary", "watch"), gpudeck.background("canary", "watch", "--forever")
    screen.wait_for("canary-gpu-10000000001-2", "50 of 100 done", "49, need 40", "7.75, limit 8", "iris-run-job-2026")
    screen.wait_for("marin/actions/runs/10000000001", "WANDB_API_KEY=[redacted]")
    go.touch()
    screen.wait_for("! NaN loss", "NaN, limit 8")
    plain.wait_for("evidence saved in")
    wait_until(lambda: ferries.slack.messages, "the early alert")
    assert "in trouble" in ferries.slack.messages[0] and plain.poll() is None

    done.touch()  # both jobs now succeed, as upstream's do
    assert plain.wait(60) == 1 and "cause: training crash (NaN loss)" in plain.out
    screen.wait_for("✗ training crash", "last run ✗")
    forever.wait_for("waiting for the next run")
    assert "Canary failed" in ferries.slack.messages[1]
    assert len(gpudeck.json("canary", "history")) == 1
    saved = [path.read_text() for path in gpudeck.state.glob("canaries/bundles/*/*")]
    assert saved and "unknown-to-the-watcher" not in "".join([*saved, plain.out, forever.out, screen.text()])


@pytest.mark.soak
def test_the_evidence_survives_the_controller(gpudeck, iris_site, ferries):
    gpudeck.configure(iris_site, canary={"poll": "1s", "contact_limit": "2s"})
    job = iris_site.launch("/runner/canary-doomed", f"LINGER=600 {shlex.join(ferries.trainer('oom'))}")
    watch = gpudeck.background("--json", "canary", "watch", job, "--bundle", ferries.bundle)
    watch.wait_for("evidence saved in")
    with iris_site.controller_stopped():
        assert watch.wait(280) == 1
    assert json.loads(watch.out)["kind"] == "GPU out of memory"
    assert "RESOURCE_EXHAUSTED" in ferries.saved("task-*.log") and job in ferries.saved("job-*")
