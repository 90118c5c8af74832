"""`cancel` on the Kubernetes lab. No Kueue or operator runs there, so their objects are made by hand."""

import signal
import time

import pytest
from harness import wait_until

GROUP = "kueue.x-k8s.io/pod-group-name"
SLEEP = ["sh", "-c", "trap exit TERM; sleep 600 & wait"]


@pytest.fixture
def site(gpudeck, kube_site):
    gpudeck.configure(kube_site)
    return kube_site


def pod_spec(**more):
    container = {"name": "main", "image": "any", "command": SLEEP, "resources": {"limits": {"nvidia.com/gpu": 8}}}
    return {"containers": [container], **more}


def owner(made, **more):
    return {"apiVersion": made["apiVersion"], "kind": made["kind"], **more} | {
        key: made["metadata"][key] for key in ("name", "uid")
    }


def add_workload(site, workloads, name, owners=()):
    metadata = {"name": name, "annotations": {"kueue.x-k8s.io/is-group-workload": "true"}, "ownerReferences": owners}
    spec = {"queueName": "main", "podSets": [{"name": "main", "count": 2, "template": {"spec": pod_spec()}}]}
    site.create(
        workloads, {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "metadata": metadata, "spec": spec}
    )


def add_stateful_set(site, name, pod_metadata=None, **metadata):
    template = {"metadata": {"labels": {"app": name}, **(pod_metadata or {})}, "spec": pod_spec()}
    spec = {"replicas": 2, "podManagementPolicy": "Parallel", "selector": {"matchLabels": {"app": name}}}
    body = {"metadata": {"name": name, **metadata}, "spec": spec | {"template": template}}
    made = site.create(f"/apis/apps/v1/namespaces/{site.namespace}/statefulsets", body)
    wait_until(lambda: [pod["status"]["phase"] for pod in site.pods()] == ["Running"] * 2)
    return made


def await_next_second():
    """The server's times are whole seconds, so what is made in the second of a cancel looks like a new job."""
    now = int(time.time())
    wait_until(lambda: int(time.time()) > now)


def queue(gpudeck):
    return {job["id"]: job["gpus"] for job in gpudeck.json("queue")}


@pytest.mark.parametrize("named_by", ["labels", "annotations", "no pod yet"])
def test_a_kueue_pod_group_is_one_job_and_goes_with_its_workload(gpudeck, site, named_by):
    workloads = site.install("kueue.x-k8s.io", "v1beta2", "Workload")
    gated = pod_spec(schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    for rank in range(0 if named_by == "no pod yet" else 2):
        site.create(f"{site.core}/pods", {"metadata": {"name": f"r{rank}", named_by: {GROUP: "gang"}}, "spec": gated})
    add_workload(site, workloads, "gang")
    job, listed = f"{site.namespace}/podgroup/gang", queue(gpudeck)
    await_next_second()
    said = gpudeck.run("cancel", job, "--yes").stdout
    assert not site.pods()
    assert all("deletionTimestamp" in left["metadata"] for left in site.api.call("GET", workloads)["items"])
    assert listed == {job: 16} and said == f"Cancelled {job} on lab\n"


def test_a_stateful_set_that_kueue_made_a_group_of_is_deleted_itself(gpudeck, site):
    workloads = site.install("kueue.x-k8s.io", "v1beta2", "Workload")
    made = add_stateful_set(site, "serve", {"labels": {"app": "serve", GROUP: "statefulset-serve-1a2b3"}})
    add_workload(site, workloads, "statefulset-serve-1a2b3", [owner(made)])
    job = f"{site.namespace}/statefulset/serve"
    assert queue(gpudeck) == {job: 16}
    await_next_second()
    gpudeck.run("cancel", job, "--yes")
    assert not site.holders()


def test_what_its_controller_starts_again_is_not_called_cancelled(gpudeck, site):
    labels = {"app": "lws", "leaderworkerset.sigs.k8s.io/name": "lws", GROUP: "lws-0"}
    add_stateful_set(site, "lws", {"labels": labels})
    await_next_second()
    done = gpudeck.run("cancel", f"{site.namespace}/podgroup/lws-0", "--yes", status=1)
    assert "started again by StatefulSet lws" in done.stderr and not done.stdout
    site.delete(f"/apis/apps/v1/namespaces/{site.namespace}/statefulsets/lws")


def test_nor_is_a_child_whose_operator_has_not_acted_yet(gpudeck, site):
    body = {"apiVersion": "example.com/v1", "kind": "TrainJob", "metadata": {"name": "big"}}
    parent = site.create(site.install("example.com", "v1", "TrainJob"), body)
    add_stateful_set(site, "child", ownerReferences=[owner(parent, controller=True)])
    said = gpudeck.run("cancel", f"{site.namespace}/statefulset/child", "--yes").stdout
    assert "TrainJob big controls it, and may start it again" in said and "ancel" not in said


def test_cancel_waits_and_says_what_may_still_run(gpudeck, site, tmp_path):
    stubborn = ["sh", "-c", f"trap '' TERM; touch {tmp_path}/runs; until test -e {tmp_path}/go; do sleep 0.1; done"]
    site.add_pod("stubborn", "h100-0", user="alice", command=stubborn, terminationGracePeriodSeconds=600)
    wait_until((tmp_path / "runs").exists)
    interrupted = gpudeck.background("cancel", "stubborn")
    wait_until(lambda: "deletionTimestamp" in site.pods()[0]["metadata"])
    interrupted.send_signal(signal.SIGINT)
    assert interrupted.wait(30) != 0 and not interrupted.out
    assert "may still hold its GPUs" in interrupted.err
    assert "still stopping" in gpudeck.run("cancel", "stubborn", "--timeout", "1s", status=1).stderr

    screen = gpudeck.screen()
    screen.keys("3").wait_for("stubborn")
    screen.keys("x").wait_for("Cancel stubborn")
    screen.keys("y").wait_for("Cancelling")
    (tmp_path / "go").touch()
    screen.wait_for("Cancelled")
    assert not site.holders()
