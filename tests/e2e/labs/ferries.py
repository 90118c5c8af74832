"""Ferry files around the stand-in trainer, and what their runs leave behind."""

import json
import sys

import pytest
import yaml
from harness import ROOT

PLANTED = "planted-7f3a9c1e5b"


class Ferries:
    planted = PLANTED

    def __init__(self, gpudeck, slack):
        self.gpudeck, self.slack, self.bundle = gpudeck, slack, gpudeck.home / "bundle"
        self.log_saved = self.bundle / "task-*"  # a pod that ends before its log shipper is up leaves no log
        gpudeck.env |= {"PLANTED": PLANTED, "SLACK_WEBHOOK_URL": slack.webhook}

    @staticmethod
    def trainer(*arguments):
        return [sys.executable, "-S", str(ROOT / "tests/lab/trainer.py"), *map(str, arguments)]

    @staticmethod
    def metrics(step=99, loss=6.5, runtime=800):
        return json.dumps({"config": {}, "summary": {"_step": step, "train/loss": loss, "_runtime": runtime}}) + "\n"

    def write(self, *fate, job=None, file="ferry.yaml", **keys):
        """Its start and stop commands add a word to `steps()`."""
        document = {
            "ferry": 1,
            "poll": "1s",
            "grace": "1s",
            "start": 'echo start >>steps; echo "starting with $PLANTED"',
            "stop": "echo stop >>steps",
            "job": {"command": self.trainer(*fate), "gpus_per_node": 8, "secrets": ["PLANTED"], **(job or {})},
            **keys,
        }
        return self.gpudeck.write(file, yaml.safe_dump(document))

    def run(self, path, *flags, status):
        """Runs it as cron would, and gives the result."""
        flags = ("--scheduled", "--logs", "--verbose", "--bundle", self.bundle, *flags)
        done = self.gpudeck.run("--json", "canary", "run", path, *flags, status=status)
        self.output = done.stdout + done.stderr
        self.assert_no_secret(self.output)
        return json.loads(done.stdout)

    def steps(self):
        path = self.gpudeck.home / "steps"
        return path.read_text().split() if path.exists() else []

    def saved(self, pattern):
        return "".join(path.read_text() for path in sorted(self.bundle.glob(pattern)))

    def unfinished(self):
        return list(self.gpudeck.state.glob("canaries/unfinished/*"))

    def assert_no_secret(self, output):
        files = [path for folder in (self.bundle, self.gpudeck.state) for path in folder.rglob("*") if path.is_file()]
        texts = {"output": output, "Slack": "".join(self.slack.messages), **{path: path.read_text() for path in files}}
        for secret in (PLANTED[:10], self.slack.webhook.rpartition("/")[2]):
            assert not [where for where, text in texts.items() if secret in text]


@pytest.fixture
def ferries(gpudeck, slack):
    return Ferries(gpudeck, slack)
