"""`canary validate` and `canary triage`, and ferry files that are wrong."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import sample, wait_until


@pytest.fixture
def bystander(gpudeck, slack):
    """A backend that these runs must never get as far as; its address is a server of the test's."""
    gpudeck.configure({"name": "lab", "type": "iris", "url": slack.url})


def test_validate_prints_every_gate_and_exits_by_them(gpudeck, ferries):
    path = gpudeck.write("metrics.jsonl", ferries.metrics(40, 8.0, 7200))
    assert gpudeck.run("canary", "validate", path).stdout.count("PASS") == 3
    result = gpudeck.json("canary", "validate", path, env={"CANARY_MIN_STEPS": "41", "CANARY_MAX_LOSS": ""}, status=1)
    assert result["passed"] is False
    assert result["gates"][:2] == [
        {"name": "steps", "value": 40, "limit": 41, "passed": False},
        {"name": "loss", "value": 8, "limit": 8, "passed": True},
    ]


def test_flags_beat_variables_which_beat_the_config(gpudeck, ferries):
    path = gpudeck.write("metrics.jsonl", ferries.metrics())
    gpudeck.configure(canary={"min_steps": 1, "max_loss": 2, "max_wall_clock": "3h"})
    env = {"CANARY_MIN_STEPS": "10", "CANARY_MAX_LOSS": "20"}
    result = gpudeck.json("canary", "validate", path, "--min-steps", "30", env=env)
    assert [gate["limit"] for gate in result["gates"]] == [30, 20, 10800]
    assert "CANARY_MAX_LOSS" in gpudeck.run("canary", "validate", path, env={"CANARY_MAX_LOSS": "nan"}, status=2).stderr


def test_validate_reads_over_http_and_keeps_a_signed_url_to_itself(gpudeck, ferries):
    gpudeck.write("metrics.jsonl", ferries.metrics())
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=gpudeck.home)
    ) as web:
        threading.Thread(target=web.serve_forever, args=(0.05,), daemon=True).start()
        base = f"http://127.0.0.1:{web.server_port}"
        assert gpudeck.json("canary", "validate", f"{base}/metrics.jsonl")["passed"]
        told = gpudeck.run("canary", "validate", f"{base}/absent?sig={ferries.planted}", "--verbose", status=1).stderr
        web.shutdown()
    assert "404" in told and ferries.planted not in told


@pytest.mark.xdist_group("iris")  # which has the S3 server up already
def test_validate_signs_its_requests_to_s3(gpudeck, ferries, s3_store):
    gpudeck.env |= s3_store.env
    awkward = s3_store.put("ttl=7d/a b+c/é/tracker_metrics.jsonl", ferries.metrics())
    assert gpudeck.json("canary", "validate", awkward)["passed"]
    wrong = gpudeck.run("canary", "validate", awkward, env={"AWS_SECRET_ACCESS_KEY": ferries.planted}, status=1).stderr
    assert "SignatureDoesNotMatch" in wrong and ferries.planted not in wrong
    assert "NoSuchKey" in gpudeck.run("canary", "validate", "s3://bucket/absent", status=1).stderr

    s3_store.put("marin/run-1-3fa9c1/m.jsonl", ferries.metrics(step=51))
    s3_store.put("marin/run-10-77aa01/m.jsonl", ferries.metrics(step=60))
    assert gpudeck.json("canary", "validate", "s3://bucket/marin/run-1-*/m.jsonl")["gates"][0]["value"] == 51
    assert "2 places match" in gpudeck.run("canary", "validate", "s3://bucket/marin/run-*/m.jsonl", status=1).stderr


@pytest.mark.parametrize(
    ("name", "category", "kind"),
    [
        ("healthy.log", "unclear", None),
        ("nan_loss.log", "training crash", "NaN loss"),
        ("oom.log", "training crash", "GPU out of memory"),
        ("nccl_hang.log", "infra/scheduling", "collective timeout"),
    ],
)
def test_triage_of_the_samples_in_both_log_forms(gpudeck, name, category, kind):
    if not (path := sample(f"canary/{name}")):
        pytest.skip("the samples are not here")
    bare = "".join(line.partition(" | ")[2] + "\r\n" for line in path.read_text().splitlines())
    for found in (gpudeck.json("canary", "triage", path), gpudeck.json("canary", "triage", "-", input=bare)):
        assert (found["category"], found["kind"]) == (category, kind)
        assert (found["evidence"] or "") in path.read_text()


def test_triage_takes_the_earliest_cause_across_files_and_a_teams_own_signatures(gpudeck):
    waiting = gpudeck.write("0.log", "I20260402 23:59:50 1 x DEADLINE_EXCEEDED: Barrier timed out\n")
    later = gpudeck.write("1.log", "I20260403 00:00:07 1 x OSError: No space left on device\n")
    first = gpudeck.write("2.log", "I20260402 23:59:55 1 x shard 12 is corrupt\nCUDA_ERROR_LAUNCH_FAILED\n")
    assert gpudeck.json("canary", "triage", waiting, later)["kind"] == "disk full"
    assert gpudeck.json("canary", "triage", waiting, later, first)["kind"] == "CUDA launch failure"
    own = {"kind": "bad shard", "category": "data", "pattern": "shard [0-9]+ is corrupt"}
    gpudeck.configure(canary={"signatures": [own]})
    found = gpudeck.json("canary", "triage", waiting, later, first)
    assert (found["category"], found["kind"], found["source"], found["line"]) == (
        "data/storage",
        "bad shard",
        "2.log",
        1,
    )


def test_triage_sees_an_error_that_a_progress_bar_wrote_over(gpudeck):
    found = gpudeck.json("canary", "triage", gpudeck.write("a.log", "\n 1%\r\033[31mCUDA out of memory\r 2%\r 3%\n"))
    assert (found["evidence"], found["line"]) == ("CUDA out of memory", 2)


GOOD = "ferry: 1\nstart: touch started\njob:\n  command: train\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (GOOD + "stpo: x\n", "ferry.yaml:5: unknown key 'stpo'; did you mean 'stop'"),
        (GOOD.replace("1", "2"), "upgrade"),
        ("ferry: 1\n", "'job' is missing"),
        (GOOD + "  secrets: [UNSET]\n", "UNSET is not set"),
        (GOOD + "  env: {HF_TOKEN: hunter2hunter2}\n", "looks like a secret"),
        (GOOD + "  env:\n    A: {run_id}\n", "in quotes"),
        (GOOD + "  options: {memroy: 2GB}\n", "did you mean 'memory'"),
        (GOOD + "if_running: kill\n", "refuse or replace"),
        (GOOD + "cluster: nowhere\n", "no backend in use is named 'nowhere'"),
        (GOOD + "name: My Canary\n", "lower-case"),
        (GOOD + "step_pattern: 'step (\\d+)'\n", "write [0-9]"),
        (GOOD + "signatures: [{kind: a, category: b, text: c}]\n", "unknown category"),
    ],
)
def test_a_wrong_ferry_file_starts_nothing(gpudeck, bystander, text, said):
    told = gpudeck.run("canary", "run", gpudeck.write("ferry.yaml", text), status=2).stderr
    assert said in told and "hunter2" not in told and not (gpudeck.home / "started").exists()


def test_a_ferry_file_reads_the_same_however_it_was_saved_and_obeys_read_only(gpudeck, bystander):
    clean = gpudeck.run("canary", "run", gpudeck.write("a.yaml", GOOD), "--check").stdout
    saved = gpudeck.write("b.yaml", "\ufeff" + GOOD.replace("start", "Start").replace("\n", " \r\n\r\n"))
    assert gpudeck.run("canary", "run", saved, "--check").stdout == clean and "start command" in clean
    assert "read-only" in gpudeck.run("canary", "run", saved, "--read-only", status=1).stderr


def test_watching_forever_alerts_when_no_run_comes(gpudeck, slack):
    absent = {"name": "off", "type": "iris", "url": slack.url}  # which is no controller
    gpudeck.configure(absent, canary={"poll": "1s", "expect_every": "1s", "webhook_env": "HOOK"})
    assert "HOOK is not set" in gpudeck.run("canary", "watch", "--forever", status=2).stderr
    watcher = gpudeck.background("canary", "watch", "--forever", env={"HOOK": slack.webhook})
    wait_until(lambda: slack.messages, "the alert")
    assert "No canary has run for" in slack.messages[0] and watcher.out.count("normal between runs") == 1
