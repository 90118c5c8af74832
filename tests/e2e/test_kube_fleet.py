"""Nodes and the queue, as the real API server and scheduler have them."""

import json

from harness import wait_until

GPU = "nvidia.com/gpu"


def by(key, rows):
    return {row[key]: row for row in rows}


def asking(gpus, name="main", resource=GPU, **more):
    return {"name": name, "image": "any", "resources": {"limits": {resource: gpus}}, **more}


def offering(**amounts):
    resources = {GPU: None} | amounts
    return {"capacity": resources, "allocatable": resources}


def job_of(name, pods, gpus=8, command=None, **spec):
    container = asking(gpus, command=command or ["sh", "-c", "trap exit TERM; sleep 600 & wait"])
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    spec = {"completions": pods, "parallelism": pods, "completionMode": "Indexed", "template": template, **spec}
    return {"metadata": {"name": name, "labels": {"user": "bob"}}, "spec": spec}


def test_gpus_are_counted_as_the_scheduler_counts_them(gpudeck, kube_site):
    gpudeck.configure(kube_site)
    init = [asking(1, "sidecar", restartPolicy="Always"), asking(6, "prepare", command=["true"])]
    kube_site.add_pod("staged", "h100-0", gpus=2, initContainers=init)
    kube_site.add_pod("done", "h100-1", command=["true"])
    on_first = {"kubernetes.io/hostname": "h100-0"}
    kube_site.add_pod("too-big", gpus=2, nodeSelector=on_first)
    wait_until(lambda: "Succeeded" in [pod["status"]["phase"] for pod in kube_site.pods()], "a pod to finish")

    nodes = by("name", gpudeck.json("nodes"))
    assert {name: (n["gpu_variant"], n["gpus_total"], n["gpus_allocated"]) for name, n in nodes.items()} == {
        "gb200-0": ("GB200", 4, 0),
        "h100-0": ("H100", 8, 7),
        "h100-1": ("H100", 8, 0),
        "h100-2": ("H100", 8, 0),
    }
    (backend,) = gpudeck.json("backends")
    assert (backend["gpus_total"], backend["gpus_free"], backend["nodes_free"]) == (28, 21, 3)
    wait_until(lambda: f"Insufficient {GPU}" in (by("name", gpudeck.json("queue"))["too-big"]["reason"] or ""))
    kube_site.add_pod("fits", gpus=1, nodeSelector=on_first)
    wait_until(lambda: by("name", gpudeck.json("queue"))["fits"]["state"] == "running", "the eighth GPU to be given")
    queue = by("name", gpudeck.json("queue"))
    assert {name: (job["state"], job["user"], job["gpus"]) for name, job in queue.items()} == {
        "staged": ("running", "bob", 7),
        "too-big": ("pending", "bob", 2),
        "fits": ("running", "bob", 1),
    }


def test_nodes_of_every_kind(gpudeck, kube_site):
    def labelled(**labels):
        return {"metadata": {"labels": {"nvidia.com/gpu.product": None, "gpu.nvidia.com/class": None} | labels}}

    def tainted(key, effect="NoSchedule"):
        return {"spec": {"taints": [{"key": key, "value": "yes", "effect": effect}]}}

    add = kube_site.add_node
    add("cordoned", patch={"spec": {"unschedulable": True}})
    add("tainted", patch=tainted("other-team"))
    add("tolerated", patch=tainted("ours"))
    add("gpu-taint", patch=tainted(GPU))
    add("disliked", patch=tainted("spot", "PreferNoSchedule"))
    add("down", status={"conditions": [{"type": "Ready", "status": "False", "message": "disk full"}]})
    add("silent", status={"conditions": [{"type": "Ready", "status": "Unknown"}]})
    add("sick", status={"allocatable": {GPU: "6"}})
    add("mig", status=offering(**{"nvidia.com/mig-1g.10gb": "14", "nvidia.com/mig-3g.40gb": "2"}))
    add("shared", status=offering(**{"nvidia.com/gpu.shared": "1000"}))
    amd = labelled(**{"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"})
    add("amd", patch=amd, status=offering(**{"amd.com/gpu": "8"}))
    add("cpu", patch=labelled(), status=offering())
    kube_site.add_pod("slices", "mig", containers=[asking(3, resource="nvidia.com/mig-1g.10gb")])
    gpudeck.configure(kube_site, kube_site.entry | {"name": "x", "tolerations": [{"key": "ours", "value": "yes"}]})

    nodes = by("name", gpudeck.json("--cluster", "x", "nodes"))
    assert {name: (n["state"], n["gpus_total"]) for name, n in nodes.items() if "00-" not in name} == {
        "cordoned": ("drained", 8),
        "tainted": ("drained", 8),
        "tolerated": ("ready", 8),
        "gpu-taint": ("ready", 8),
        "disliked": ("ready", 8),
        "down": ("down", 8),
        "silent": ("unknown", 8),
        "sick": ("ready", 6),
        "mig": ("ready", 16),
        "shared": ("ready", 1000),
        "amd": ("ready", 8),
    }
    assert (nodes["amd"]["gpu_variant"], nodes["mig"]["gpus_allocated"]) == ("MI300X", 3)
    assert by("name", gpudeck.json("--cluster", "lab", "nodes"))["tolerated"]["state"] == "drained"


def test_a_user_who_may_not_list_nodes_sees_their_namespace_and_can_allocate(gpudeck, kube_site):
    kubeconfig = kube_site.kubeconfig({"token": kube_site.token("edit", everywhere=False)})
    gpudeck.configure(kube_site)
    gpudeck.configure(kube_site.entry | {"kubeconfig": gpudeck.write("kubeconfig", json.dumps(kubeconfig))})
    kube_site.add_pod("train", "h100-0")

    (backend,) = gpudeck.json("backends")
    assert (backend["status"], backend["gpus_total"], backend["gpus_free"]) == ("ok", None, None)
    assert [(n["name"], n["state"], n["gpus_total"]) for n in gpudeck.json("nodes")] == [("h100-0", "unknown", None)]
    assert [job["name"] for job in gpudeck.json("queue")] == ["train"]
    session = gpudeck.json("allocate", "--gpu-variant", "GB200", "--detach")
    assert (session["gpus_per_node"], session["nodes"][0]["name"]) == (4, "gb200-0")


def test_kueue_gives_the_reason_until_it_admits(gpudeck, kube_site):
    """Kueue's controller does not run here: the test writes the Workloads and admits them, as it would."""
    group = "kueue.x-k8s.io"
    gpudeck.configure(kube_site)
    gpudeck.configure(kube_site.entry | {"queue": "research"})
    assert "Kueue is not installed" in gpudeck.run("allocate", status=2).stderr
    workloads, queues = (kube_site.install(group, "v1beta2", kind) for kind in ("Workload", "LocalQueue"))
    assert 'no Kueue queue "research"' in gpudeck.run("allocate", status=2).stderr

    def create(collection, kind, metadata, **body):
        kube_site.api.call(
            "POST", collection, {"apiVersion": f"{group}/v1beta2", "kind": kind, "metadata": metadata} | body
        )

    def hold_back(job, why):
        owner = {"apiVersion": "batch/v1", "kind": "Job"} | {key: job["metadata"][key] for key in ("name", "uid")}
        sets = [{"name": "main", "count": job["spec"]["parallelism"], "template": job["spec"]["template"]}]
        status = {"conditions": [{"type": "QuotaReserved", "status": "False", "message": why}]}
        metadata = {"name": f"job-{owner['name']}", "ownerReferences": [owner]}
        create(workloads, "Workload", metadata, spec={"queueName": "research", "podSets": sets}, status=status)

    create(queues, "LocalQueue", {"name": "research"})
    gpudeck.run("allocate", "--nodes", 2, "--no-wait")
    (holder,) = kube_site.jobs()
    assert holder["spec"]["suspend"] and holder["metadata"]["labels"][f"{group}/queue-name"] == "research"
    hold_back(holder, "insufficient unused quota, 8 more needed")
    hold_back(kube_site.api.call("POST", f"{kube_site.batch}/jobs", job_of("big", 3, suspend=True)), "24 more needed")

    queue = by("name", gpudeck.json("queue"))
    assert {name: (job["state"], job["nodes"], job["gpus"], job["reason"]) for name, job in queue.items()} == {
        "alice": ("pending", 2, 16, "Kueue queue research: insufficient unused quota, 8 more needed"),
        "big": ("pending", 3, 24, "Kueue queue research: 24 more needed"),
    }
    assert "8 more needed" in gpudeck.run("status").stdout
    name = holder["metadata"]["name"]
    kube_site.api.call("DELETE", f"{workloads}/job-{name}")
    kube_site.api.call("PATCH", f"{kube_site.batch}/jobs/{name}", {"spec": {"suspend": False}})
    gpudeck.run("wait")
    assert by("name", gpudeck.json("queue"))["alice"]["state"] == "running"


def test_logs_of_every_rank_are_followed_to_the_end_without_repeats(gpudeck, kube_site, fault_proxy, tmp_path):
    proxy = fault_proxy(kube_site.lab.url, tls=kube_site.lab.tls())
    kubeconfig = kube_site.kubeconfig({"token": kube_site.token()}, server=proxy.url)
    gpudeck.configure(kube_site.entry | {"kubeconfig": gpudeck.write("kubeconfig", json.dumps(kubeconfig))})
    script = (
        f"echo first; echo second; until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo last of $JOB_COMPLETION_INDEX"
    )
    kube_site.api.call("POST", f"{kube_site.batch}/jobs", job_of("train", 2, command=["sh", "-c", script]))

    following = gpudeck.background("logs", f"{kube_site.namespace}/train", "-f")
    wait_until(lambda: following.out.count("second") == 2, lambda: following.out + following.err)
    proxy.disconnect()
    (tmp_path / "go").touch()
    assert following.wait(60) == 0, following.err
    expected = [f"[{rank}] {line}" for rank in (0, 1) for line in ("first", f"last of {rank}", "second")]
    assert sorted(following.out.splitlines()) == expected
    assert sorted(gpudeck.run("logs", "train").stdout.splitlines()) == expected
    assert "no job" in gpudeck.run("logs", "missing", status=1).stderr


def test_cancel_deletes_the_controller_so_that_its_pods_stay_away(gpudeck, kube_site):
    gpudeck.configure(kube_site)
    template = job_of("", 1)["spec"]["template"] | {"metadata": {"labels": {"app": "serve", "user": "bob"}}}
    del template["spec"]["restartPolicy"]
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "serve"}}, "template": template}
    deployments = f"/apis/apps/v1/namespaces/{kube_site.namespace}/deployments"
    kube_site.create(deployments, {"metadata": {"name": "serve"}, "spec": spec})
    kube_site.add_pod("bystander", "gb200-0", gpus=4)
    job = f"{kube_site.namespace}/deployment/serve"
    wait_until(lambda: by("id", gpudeck.json("queue")).get(job, {}).get("gpus") == 16, "both replicas")

    refusal = gpudeck.run("cancel", job, status=None)
    assert refusal.returncode and "bob" in refusal.stderr
    gpudeck.run("cancel", job, "--yes")
    wait_until(lambda: kube_site.holders() == ["bystander"], kube_site.holders)
