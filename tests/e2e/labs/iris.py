"""The real Iris controller, with its Kubernetes provider on a cluster of three H100 nodes, and in local mode."""

import json
import runpy
import sqlite3
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import closing, contextmanager, suppress

import pytest
from harness import ROOT, conda, wait_until
from harness.install import run_installer

LAB = ROOT / "tests/lab"
JOB_STATE_KILLED = 6
STORAGE_KEYS = {"CW_KEY_ID": "lab-storage-key-id", "CW_KEY_SECRET": "lab-storage-key-secret"}


class Controller:
    def __init__(self, url):
        self.url = url

    def rpc(self, method, **fields):
        request = urllib.request.Request(
            f"{self.url}/iris.cluster.ControllerService/{method}",
            json.dumps(fields).encode(),
            {"Content-Type": "application/json"},
        )
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{method}: {error.read().decode()}") from None

    def launch(self, job_id, script="trap exit TERM; sleep 9999 & wait", nodes=1, gpus=8, variant="H100", **fields):
        """Submits as Iris's own client would. A child's id extends its parent's. `fields` join the request."""
        device = {"device": {"gpu": {"variant": variant, "count": gpus}}} if gpus else {}
        gang = {"coscheduling": {"groupBy": "leafgroup" if variant == "H100" else "nvlink.domain"}} if nodes > 1 else {}
        request = {
            "name": job_id,
            "entrypoint": {"runCommand": {"argv": ["bash", "-c", script]}},
            "resources": {"cpuMillicores": 1000, **device},
            "environment": {"secrets": STORAGE_KEYS},
            "replicas": nodes,
        }
        return self.rpc("LaunchJob", **(request | gang | fields))["jobId"]

    def live_jobs(self):
        pages = (self.rpc("ListJobs", query={"stateFilter": state}) for state in ("pending", "building", "running"))
        return sorted({job["jobId"] for page in pages for job in page.get("jobs", [])})

    def tasks(self, job_id):
        return self.rpc("ListTasks", jobId=job_id).get("tasks", [])

    def wait_running(self, job_id):
        wait_until(lambda: {task["state"] for task in self.tasks(job_id)} == {"TASK_STATE_RUNNING"}, f"{job_id} to run")

    def end_all(self):
        for job_id in self.live_jobs():
            self.rpc("TerminateJob", jobId=job_id)


class IrisLab(Controller):
    variant, gpus_per_node, nodes = "H100", 8, 3

    def __init__(self, folder):
        super().__init__(json.loads((folder / "lab.json").read_text())["url"])
        self.folder, self.config, self.kubeconfig = folder, folder / "cluster.yaml", folder / "kube/kubeconfig"
        self.gpu_files = folder / "kube/gpus"
        self.entry = {"name": "iris", "type": "iris", "config": str(self.config)}
        self.env = dict(STORAGE_KEYS)

    def command(self, verb):
        return lab_command(verb, self.folder)

    def kubectl(self, *arguments, input=None):
        argv = [self.folder / "kube/bin/kubectl", "--kubeconfig", self.kubeconfig, *arguments]
        done = subprocess.run(argv, input=input, capture_output=True, text=True, env={"HOME": str(self.folder)})
        assert done.returncode == 0, done.stderr
        return done.stdout

    def pods(self):
        """Task pods that have not finished."""
        pods = json.loads(self.kubectl("get", "pods", "-l", "iris.managed=true", "-o", "json"))["items"]
        return [pod for pod in pods if pod["status"]["phase"] not in ("Succeeded", "Failed")]

    def holders(self):
        of_pods = {pod["metadata"]["annotations"]["iris.task_id"].rpartition("/")[0] for pod in self.pods()}
        return sorted(of_pods.union(self.live_jobs()))

    def end_all(self):
        for job_id in self.holders():
            with suppress(AssertionError):  # a pod may outlive its job's record
                self.rpc("TerminateJob", jobId=job_id)

    def mark_killed(self, job_id):
        """Leaves the controller's database as it is when a task's start overwrites the task's termination."""
        with closing(sqlite3.connect(self.folder / "state/db/controller.sqlite3", timeout=60)) as database, database:
            database.execute("UPDATE jobs SET state = ? WHERE job_id = ?", (JOB_STATE_KILLED, job_id))

    def preempt(self, job_id):
        """Returns the job that takes its nodes. Iris records no cause for a pod that is gone before its next poll."""
        names = [pod["metadata"]["name"] for pod in self.pods()]

        def set_finalizers(value):
            self.kubectl("patch", "pod", *names, "--type=merge", "-p", json.dumps({"metadata": {"finalizers": value}}))

        def is_noticed():
            return all(task["state"] != "TASK_STATE_RUNNING" for task in self.tasks(job_id))

        set_finalizers(["example.com/slow"])
        try:
            urgent = self.launch("/bob/urgent", nodes=3)
            wait_until(is_noticed, "Iris to see the preemption", interval=0.3)
        finally:
            set_finalizers(None)
        return urgent

    def publish_telemetry(self):
        """Sends the readings in `gpu_files` to the log server once, through Iris's own publisher."""
        self.command("telemetry")

    @contextmanager
    def controller_stopped(self):
        self.command("stop")
        try:
            yield
        finally:
            self.command("start")


def lab_command(*arguments):
    done = subprocess.run([sys.executable, LAB / "iris-lab", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="session")
def iris_lab(tmp_path_factory):
    sys.path.append(str(LAB))
    conda("kube", *runpy.run_path(str(LAB / "kube-lab"))["PACKAGES"])
    conda("iris", *runpy.run_path(str(LAB / "iris-lab"))["PACKAGES"])
    run_installer([sys.executable, LAB / "iris-lab", "install"], "run: tests/lab/iris-lab install")
    folder = tmp_path_factory.mktemp("iris")
    lab_command("up", folder)
    yield IrisLab(folder)
    lab_command("down", folder)


@pytest.fixture
def iris_site(iris_lab, gpudeck):
    """The lab with all its nodes free."""
    # The controller can undo the end of a job whose task is just starting, so that is repeated.
    wait_until(lambda: iris_lab.end_all() or not iris_lab.holders(), "earlier jobs to end")
    path = gpudeck.env["PATH"].replace(":", f":{iris_lab.folder}/kube/bin:", 1)
    gpudeck.env |= {"PATH": path, **STORAGE_KEYS}
    iris_lab.env["PATH"] = path
    yield iris_lab
    iris_lab.end_all()


@pytest.fixture(scope="session")
def iris_workers(iris_lab):
    """Local mode: two GB200 workers, and the federation peer "workers" of `iris_lab`."""
    controller = Controller(iris_lab.command("local"))
    controller.entry = {"name": "workers", "type": "iris", "url": controller.url}
    return controller
