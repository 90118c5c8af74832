"""A release's state folder and the holders that it made, as text that fits any lab. See tests/README.md.

What differs between labs is written {{name}}. Times are {{time-30}} or {{unix+3600}}: seconds from now."""

import json
import re
import time
from pathlib import Path

from harness import ROOT
from labs.lanes import unix_time

FIXTURES = ROOT / "tests/fixtures"
FOLDERS = {"state": Path(".local/state/gpudeck"), "cache": Path(".cache")}
NEAR_SECONDS = 10 * 86400
SLOW_START_SECONDS = 240


def generalise(text, values, now):
    def relative(form, moment, otherwise):
        return f"{{{{{form}{round(moment - now):+}}}}}" if abs(moment - now) < NEAR_SECONDS else otherwise

    for name, value in sorted(values.items(), key=lambda item: -len(str(item[1]))):
        # A bare number, such as the id of a Slurm job, could be anything.
        quote = '"' if str(value).isdigit() else ""
        text = text.replace(f"{quote}{value}{quote}", f"{quote}{{{{{name}}}}}{quote}")
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", lambda found: relative("time", unix_time(found[0]), found[0]), text)
    return re.sub(r"\b\d{10}\b", lambda found: relative("unix", int(found[0]), found[0]), text)


def fill(text, values, now):
    def value(found):
        if found[1] == "unix":
            return str(now + int(found[2]))
        if found[1] == "time":
            return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now + int(found[2])))
        return str(values[found[1]])

    return re.sub(r"\{\{([\w.]+)([+-]\d+)?\}\}", value, text)


class Holders:
    """Reads from a lane what a release has sent for a session, and sends it again."""

    def __init__(self, lane, machine):
        self.lane, self.site, self.machine = lane, lane.site, machine

    def values(self, sessions=()):
        values = {"folder": self.machine.folder, "user": self.lane.user, "lane": self.lane.name, **self.lab_values()}
        for name in sessions:
            values |= {f"{name}.{key}": value for key, value in self.session_values(self.lane.holder(name)).items()}
        return values

    def settle(self, name, recorded):
        """Does to a holder that has started what the release did."""


def place_values(pods):
    placed = [(rank, pod) for rank, pod in enumerate(pods) if "nodeName" in pod["spec"]]
    values = {f"pod{rank}": pod["metadata"]["name"] for rank, pod in enumerate(pods)}
    return values | {f"node{rank}": pod["spec"]["nodeName"] for rank, pod in placed}


class TappedHolders(Holders):
    def listen(self):
        self.sent = bytearray()
        self.machine.line.proxy.tap = self.sent.extend

    def body_sent(self, request, holding):
        for after in self.sent.decode(errors="replace").split(request)[1:]:
            body, _ = json.JSONDecoder().raw_decode(after, after.index("\r\n\r\n") + 4)
            if holding in json.dumps(body):
                return body
        raise AssertionError(f"no {request} for {holding}")


class KubeHolders(TappedHolders):
    def lab_values(self):
        return {"server": self.machine.line.proxy.url, "namespace": self.site.namespace}

    def session_values(self, holder):
        job = holder.job_id.split("/")[1]
        pods = [pod for pod in self.site.pods() if pod["metadata"]["labels"]["job-name"] == job]
        return place_values(sorted(pods, key=lambda pod: pod["metadata"]["name"]))

    def job_path(self, name):
        return f"{self.site.batch}/jobs/{self.lane.holder(name).job_id.split('/')[1]}"

    def record(self, name):
        job = self.site.api.call("GET", self.job_path(name))
        patch = {
            "metadata": {"annotations": job["metadata"]["annotations"]},
            "spec": {"activeDeadlineSeconds": job["spec"]["activeDeadlineSeconds"]},
        }
        return {"manifest": self.body_sent(f"POST {self.site.batch}/jobs", job["metadata"]["name"]), "patch": patch}

    def submit(self, recorded):
        self.site.api.call("POST", f"{self.site.batch}/jobs", recorded["manifest"])

    def settle(self, name, recorded):
        self.site.api.call("PATCH", self.job_path(name), recorded["patch"])


class IrisHolders(TappedHolders):
    def lab_values(self):
        cluster = f"https://127.0.0.1:{self.lane.api.state['port']}"
        return {"server": self.machine.line.proxy.url, "lab": self.site.folder, "cluster": cluster}

    def session_values(self, holder):
        pods = {pod["metadata"]["annotations"]["iris.task_id"]: pod for pod in self.lane.pods()}
        return place_values([pods[task] for task in sorted(pods) if task.startswith(f"{holder.job_id}/")])

    def folders(self, name):
        pods = [pod for key, pod in self.session_values(self.lane.holder(name)).items() if key.startswith("pod")]
        return [
            path for pod in pods for path in self.site.folder.glob(f"kube/pods/iris_{pod}_*/volumes/tmpfs/gpudeck-*")
        ]

    def record(self, name):
        files = {
            folder.name: {file.name: file.read_text() for file in folder.iterdir()} for folder in self.folders(name)
        }
        return {"submission": self.body_sent("/LaunchJob HTTP", f"dev-gpu-{name}"), "files": files}

    def submit(self, recorded):
        argv = recorded["submission"]["entrypoint"]["runCommand"]["argv"]
        if "give_up_at=$3" in argv[2]:  # it exits if it starts after that time, and the lab may be slow
            argv[6] = str(int(argv[6]) + SLOW_START_SECONDS)
        self.site.rpc("LaunchJob", **recorded["submission"])

    def settle(self, name, recorded):
        folders = {folder.name: folder for folder in self.folders(name)}
        for folder, files in recorded["files"].items():
            for file, text in files.items():
                (folders[folder] / file).write_text(text)


class SlurmHolders(Holders):
    def lab_values(self):
        return {"lab": self.site.lab.folder}

    def session_values(self, holder):
        hosts = self.site.lab.field(holder.job_id, "NodeList")
        nodes = self.site.lab.run("scontrol", "show", "hostnames", hosts).split() if hosts else []
        return {"job": holder.job_id} | {f"node{rank}": node for rank, node in enumerate(nodes)}

    def listen(self):
        self.sent = self.machine.folder / "sbatch"
        self.machine.script("sbatch", f'printf "%s\\0" sbatch "$@" >>{self.sent}\nexec /usr/bin/sbatch "$@"')

    def record(self, name):
        calls = [call.split("\0")[:-1] for call in self.sent.read_text().split("sbatch\0")]
        return {"sbatch": next(words for words in calls if f"--job-name=gpudeck-{name}" in words)}

    def submit(self, recorded):
        self.site.lab.run("sbatch", *recorded["sbatch"])


HOLDERS = {"kube": KubeHolders, "iris": IrisHolders, "slurm": SlurmHolders}
