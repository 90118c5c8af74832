"""One row for each run, on the Kubernetes lab. Its Job, CronJob, Deployment and StatefulSet controllers and its garbage
collector are real. No operator runs there, so the tests make an operator's objects with the labels and owners that it
gives them."""

import json
import subprocess

import pytest
from harness import wait_until

SLEEP = ["sh", "-c", "trap exit TERM; sleep 600 & wait"]
LWS, GROUP = "leaderworkerset.sigs.k8s.io/name", "kueue.x-k8s.io/pod-group-name"
GATED = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}
APIS = {
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "TrainJob": "trainer.kubeflow.org/v1alpha1",
    "RayJob": "ray.io/v1",
    "RayCluster": "ray.io/v1",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
    "PyTorchJob": "kubeflow.org/v1",
    "MPIJob": "kubeflow.org/v2beta1",
    "Job": "batch.volcano.sh/v1alpha1",
    "Workflow": "argoproj.io/v1alpha1",
    "Workload": "kueue.x-k8s.io/v1beta2",
}


def pod_spec(gpus=1, command=SLEEP, **more):
    container = {"name": "main", "image": "any", "command": command, "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    return {"containers": [container], **more}


def reference(made, controller=True):
    identity = {key: made["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": made["apiVersion"], "kind": made["kind"], "controller": controller, **identity}


def metadata(name, owner=None, labels=None):
    return {"name": name, "labels": labels or {}, "ownerReferences": [reference(owner)] if owner else []}


class Operators:
    def __init__(self, site, gpudeck):
        self.site, self.gpudeck, self.collections = site, gpudeck, {}
        self.apps = f"/apis/apps/v1/namespaces/{site.namespace}"

    def id(self, rest):
        return f"{self.site.namespace}/{rest}"

    def custom(self, kind, name, owner=None, meta=None, **body):
        if kind not in self.collections:
            self.collections[kind] = self.site.install(*APIS[kind].split("/"), kind)
        head = {"apiVersion": APIS[kind], "kind": kind, "metadata": metadata(name, owner) | (meta or {})}
        return self.site.create(self.collections[kind], head | body)

    def alive(self, kind):
        items = self.site.api.call("GET", self.collections[kind])["items"]
        return [item["metadata"]["name"] for item in items if "deletionTimestamp" not in item["metadata"]]

    def pod(self, name, owner=None, labels=None, **spec):
        body = {"metadata": metadata(name, owner, labels), "spec": pod_spec(**spec)}
        return self.site.api.call("POST", f"{self.site.core}/pods", body)

    def job(self, name, owner=None, labels=None, pod_labels=None, pods=1, gpus=1, **spec):
        template = {"metadata": {"labels": pod_labels or {}}, "spec": pod_spec(gpus, restartPolicy="Never")}
        spec = {"parallelism": pods, "completions": pods, "template": template, **spec}
        body = {"metadata": metadata(name, owner, labels), "spec": spec}
        return self.site.api.call("POST", f"{self.site.batch}/jobs", body)

    def replicated(self, resource, name, replicas, owner=None, labels=None, **spec):
        template = {"metadata": {"labels": {"app": name, **(labels or {})}}, "spec": pod_spec(**spec)}
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
        if resource == "statefulsets":
            spec["podManagementPolicy"] = "Parallel"
        return self.site.create(f"{self.apps}/{resource}", {"metadata": metadata(name, owner), "spec": spec})

    def workload(self, name, owner, pods, group=False, priority=0):
        meta = {"ownerReferences": [reference(owner, controller=not group)]}
        meta["annotations"] = {"kueue.x-k8s.io/is-group-workload": "true"} if group else {}
        sets = [{"name": "main", "count": pods, "template": {"spec": pod_spec()}}]
        self.custom("Workload", name, meta=meta, spec={"queueName": "main", "priority": priority, "podSets": sets})

    def train_job(self, name, marked=False, **spec):
        job_set = self.custom("JobSet", name, self.custom("TrainJob", name))
        labels = {"jobset.sigs.k8s.io/jobset-name": name}
        mark = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"} if marked else {}
        self.job(f"{name}-node-0", job_set, labels | mark, labels, pods=2, **spec)

    def ray_job(self, name, **spec):
        cluster = self.custom("RayCluster", f"{name}-x7k2p", self.custom("RayJob", name))
        self.pod(f"{name}-x7k2p-head", cluster, {"user": "alice"}, gpus=0)
        self.pod(f"{name}-x7k2p-worker", cluster, {"user": "alice"}, gpus=2, **spec)

    def leader_worker_set(self, name):
        self.replicated("statefulsets", name, 2, self.custom("LeaderWorkerSet", name), {LWS: name})
        for group in (f"{name}-0", f"{name}-1"):
            leader = wait_until(lambda group=group: self.pods_named(group))[0]
            owner = leader | {"apiVersion": "v1", "kind": "Pod"}
            self.replicated("statefulsets", group, 1, owner, {LWS: name})

    def pods_named(self, start):
        return [pod for pod in self.site.pods() if pod["metadata"]["name"].startswith(start)]

    def rows(self):
        rows = self.gpudeck.json("queue")
        return {row["id"].removeprefix(self.id("")): (row["state"], row["gpus"]) for row in rows}

    def expect(self, rows):
        wait_until(lambda: self.rows() == rows, self.rows)


@pytest.fixture
def world(gpudeck, kube_site):
    gpudeck.configure(kube_site)
    return Operators(kube_site, gpudeck)


def test_each_run_is_one_row_and_its_parts_still_have_their_ids(gpudeck, world):
    world.train_job("llama")
    world.ray_job("tune")
    world.leader_worker_set("vllm")
    world.pod("bert-master-0", world.custom("PyTorchJob", "bert"))
    world.pod("vc-task-0", world.custom("Job", "vc", status={"state": {"phase": "Running"}}))
    mpi = world.custom("MPIJob", "pi")
    world.pod("pi-worker-0", mpi)
    world.job("pi-launcher", mpi)
    flow = world.custom("Workflow", "flow")
    world.pod("flow-fit", flow)
    world.pod("flow-score", flow)
    template = {"spec": {"template": {"spec": pod_spec(restartPolicy="Never")}}}
    nightly = {"metadata": {"name": "nightly"}, "spec": {"schedule": "@yearly", "jobTemplate": template}}
    world.job("nightly-1", world.site.create(f"{world.site.batch}/cronjobs", nightly))
    sizes = {"trainjob/llama": 2, "rayjob/tune": 2, "leaderworkerset/vllm": 4, "pytorchjob/bert": 1, "job/vc": 1}
    sizes |= {"mpijob/pi": 2, "pod/flow-fit": 1, "pod/flow-score": 1, "nightly-1": 1}
    world.expect({run: ("running", gpus) for run, gpus in sizes.items()})

    def tasks(job):
        (tree,) = gpudeck.json("tree", world.id(job))
        assert tree["id"] == world.id(job)
        return len(tree["tasks"])

    for part, run, counts in [
        ("jobset/llama", "trainjob/llama", (2, 2)),
        ("raycluster/tune-x7k2p", "rayjob/tune", (2, 2)),
        ("statefulset/vllm-1", "leaderworkerset/vllm", (1, 4)),
    ]:
        assert gpudeck.json("why", world.id(part))["id"] == world.id(run)
        assert (tasks(part), tasks(run)) == counts
    assert gpudeck.json("why", "tune-x7k2p")["id"] == world.id("rayjob/tune")
    assert gpudeck.json("why", world.id("workflow/flow"))["state"] == "running" and tasks("workflow/flow") == 2
    for job in ("raycluster/tune-x7k2p", "rayjob/tune"):
        gpudeck.run("logs", world.id(job))
        assert "in" in gpudeck.run("exec", "--job", world.id(job), "--node", 1, "--", "echo", "in").stdout

    (ray_job,) = world.site.api.call("GET", world.collections["RayJob"])["items"]
    world.job("tune", ray_job, gpus=0)
    wait_until(lambda: len(world.pods_named("tune")) == 3, "the submitter's pod")
    (tree,) = gpudeck.json("tree", world.id("rayjob/tune"))
    assert tree["user"] == "alice" and len(tree["tasks"]) == 3

    gpudeck.run("cancel", world.id("nightly-1"), "--yes")
    assert world.site.serves(f"{world.site.batch}/cronjobs/nightly")


def test_kueue_does_not_double_a_run_and_why_gives_its_place(gpudeck, world):
    world.replicated("deployments", "serve", 2, **GATED)
    for pod in wait_until(lambda: len(world.pods_named("serve")) == 2 and world.pods_named("serve")):
        world.workload(f"pod-{pod['metadata']['name']}", pod | {"apiVersion": "v1", "kind": "Pod"}, 1)
    lws = world.custom("LeaderWorkerSet", "vllm")
    for group in range(2):
        world.workload(f"leaderworkerset-vllm-{group}", lws, 2, group=True)
    world.replicated("statefulsets", "vllm", 1, lws, {LWS: "vllm", GROUP: "leaderworkerset-vllm-0"}, **GATED)
    world.train_job("llama", suspend=True)
    (train_job,) = world.site.api.call("GET", world.collections["TrainJob"])["items"]
    world.workload("trainjob-llama", train_job, 2, priority=10)

    sizes = {"deployment/serve": 2, "leaderworkerset/vllm": 4, "trainjob/llama": 2}
    world.expect({run: ("pending", gpus) for run, gpus in sizes.items()})
    answers = [gpudeck.json("why", name) for name in ("llama", "serve", "vllm")]
    assert [(answer["queue_place"], answer["queue_length"]) for answer in answers] == [(1, 3), (2, 3), (3, 3)]
    assert all(answer["reason"].startswith("Kueue queue main") for answer in answers)
    gpudeck.run("cancel", world.id("trainjob/llama"), "--yes")
    assert not world.alive("TrainJob") and not world.pods_named("llama")
    wait_until(lambda: not world.site.jobs(), "the cluster to collect its suspended Job")


def test_cancel_ends_more_than_was_named_only_if_agreed(gpudeck, world, tmp_path):
    stubborn = ["sh", "-c", f"trap '' TERM; until test -e {tmp_path}/go; do sleep 0.1; done"]
    world.ray_job("slow", command=stubborn, terminationGracePeriodSeconds=600)
    world.ray_job("tune")
    world.leader_worker_set("vllm")
    world.expect({"rayjob/slow": ("running", 2), "rayjob/tune": ("running", 2), "leaderworkerset/vllm": ("running", 4)})

    scripted = gpudeck.run("cancel", world.id("raycluster/tune-x7k2p"))
    assert f"is part of {world.id('rayjob/tune')}" in scripted.stderr and "may start it again" in scripted.stdout
    assert world.alive("RayJob") == ["slow", "tune"] and world.alive("RayCluster") == ["slow-x7k2p"]

    asking = gpudeck.screen("cancel", world.id("statefulset/vllm-1"), size=(200, 20))
    asking.wait_for(f"is part of {world.id('leaderworkerset/vllm')}", "Cancel all of that?")
    asking.line("n").wait_exit()
    assert world.alive("LeaderWorkerSet") and len(world.pods_named("vllm")) == 4
    done = gpudeck.json("cancel", world.id("statefulset/vllm-1"), "--yes")
    assert done["ended_id"] == world.id("leaderworkerset/vllm")
    assert not world.alive("LeaderWorkerSet") and not world.pods_named("vllm")

    # With its RayCluster gone, nothing leads from the last pod to the RayJob.
    ending = gpudeck.background("cancel", world.id("rayjob/slow"))
    wait_until(lambda: not world.site.api.call("GET", world.collections["RayCluster"])["items"], timeout=90)
    with pytest.raises(subprocess.TimeoutExpired):
        ending.wait(3)
    (tmp_path / "go").touch()
    assert ending.wait(30) == 0 and not world.site.pods()


def test_a_user_who_may_not_read_the_owners_sees_what_jobs_and_pods_tell(gpudeck, world):
    world.train_job("marked", marked=True)
    world.train_job("plain")
    world.ray_job("tune")
    site = world.site
    kubeconfig = site.kubeconfig({"token": site.token("edit", everywhere=False)})
    gpudeck.configure(site.entry | {"kubeconfig": gpudeck.write("kubeconfig", json.dumps(kubeconfig))})
    world.expect({run: ("running", 2) for run in ("trainjob/marked", "jobset/plain", "raycluster/tune-x7k2p")})
    assert len(gpudeck.json("tree", world.id("trainjob/marked"))[0]["tasks"]) == 2
    assert "forbidden" in gpudeck.run("cancel", world.id("trainjob/marked"), "--yes", status=1).stderr
    assert len(site.jobs()) == 2


def test_a_job_without_pods_waits_with_its_reason(gpudeck, world):
    site = world.site
    quota = {"metadata": {"name": "team"}, "spec": {"hard": {"limits.cpu": "16"}}}
    site.create(f"{site.core}/resourcequotas", quota)
    wait_until(lambda: site.api.call("GET", f"{site.core}/resourcequotas/team")["status"].get("hard"))
    screen = gpudeck.screen(size=(160, 30))
    screen.wait_for("lab")
    screen.keys("3")
    world.job("notebook")
    world.job("paused", pods=2, suspend=True)
    world.job("no-gpus", gpus=0)
    world.custom("Job", "vc", spec={"queue": "team", "tasks": [{"replicas": 3, "template": {"spec": pod_spec()}}]})
    world.expect({"notebook": ("pending", 1), "paused": ("pending", 2), "job/vc": ("pending", 3)})

    screen.wait_for("failed quota: team")
    answer = gpudeck.json("why", "notebook")
    assert "must specify limits.cpu" in answer["reason"] and answer["queue_place"] is None
    assert gpudeck.json("why", "paused")["reason"] == "suspended"
    assert "Volcano queue team" in gpudeck.json("tree", world.id("job/vc"))[0]["reason"]
    gpudeck.run("cancel", world.id("job/vc"), "--yes")
    assert not world.alive("Job")


def test_a_pod_that_never_started_is_not_running_but_holds_its_gpu(gpudeck, world):
    world.pod("stuck", labels={"kube-lab/inert": "true"}, nodeName="h100-0", terminationGracePeriodSeconds=0)
    state = {"waiting": {"reason": "ErrImagePull", "message": "no such image"}}
    container = {"name": "main", "image": "any", "imageID": "", "ready": False, "restartCount": 0, "state": state}
    status = {"phase": "Pending", "startTime": "2026-01-01T01:00:00Z", "containerStatuses": [container]}
    world.site.api.call("PATCH", f"{world.site.core}/pods/stuck/status", {"status": status})

    assert world.rows() == {"pod/stuck": ("pending", 1)}
    text = gpudeck.run("why", "stuck").stdout
    assert "has not started" in text and "ErrImagePull: no such image" in text and "running" not in text
    assert sum(node["gpus_allocated"] for node in gpudeck.json("nodes")) == 1
    assert "stuck" in gpudeck.run("usage").stdout


def test_why_reckons_from_the_holders_limits(gpudeck, world):
    for node, seconds in ("h100-0", 3600), ("h100-1", 7200), ("h100-2", None):
        world.pod(f"on-{node}", gpus=8, nodeName=node, activeDeadlineSeconds=seconds)
    world.job("pair", pods=2, gpus=8)
    world.job("trio", pods=3, gpus=8)
    holders = {f"pod/on-h100-{n}": ("running", 8) for n in range(3)}
    world.expect(holders | {"pair": ("pending", 16), "trio": ("pending", 24)})

    pair, trio = gpudeck.json("why", "pair"), gpudeck.json("why", "trio")
    assert pair["reckoned_free_by"] == pair["holders"][1]["expires_at"] and pair["estimated_start"] is None
    assert trio["reckoned_free_by"] is None
    assert "own reckoning" in gpudeck.run("why", "pair").stdout
