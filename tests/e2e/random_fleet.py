"""A seeded fleet of unlike nodes on the Kubernetes lab, a request, and what is right by the fleet's own plan.

Labels are those of NVIDIA's GPU feature discovery and of GKE, and devices are as NVIDIA's DRA driver publishes them."""

import random
from dataclasses import dataclass, field

from harness import wait_until

GPU, MIG, SHARED, CLASS = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb", "nvidia.com/gpu.shared", "gpu.nvidia.com"
DRA = "/apis/resource.k8s.io/v1"
INERT = {"kube-lab/inert": "true"}
CPUS, GIB = 16, 64
DEVICE_CLASS = {
    "metadata": {"name": CLASS},
    "spec": {"selectors": [{"cel": {"expression": f"device.driver == '{CLASS}'"}}]},
}


@dataclass
class Group:
    model: str
    resource: str
    size: int
    slice: str = ""
    sick: int = 0
    held: int = 0

    @property
    def kind(self):
        return self.model, self.slice, self.resource

    @property
    def names(self):
        return sorted({card + self.slice for card in (self.model, self.model.split("-")[0])})


@dataclass
class Node:
    name: str
    labels: dict
    groups: list
    spec: dict = field(default_factory=dict)
    usable: bool = True
    cpus_used: int = 0
    gib_used: int = 0


def discovered(product, mib, count, **more):
    labels = {"gpu.product": product, "gpu.memory": mib, "gpu.count": count, "gpu.replicas": 1}
    labels |= {key.replace("_", "."): value for key, value in more.items()}
    return {f"nvidia.com/{key}": str(value) for key, value in labels.items()}


def a100(gib, count, suffix="", **more):
    return discovered(f"NVIDIA-A100-SXM4-{gib}GB{suffix}", gib * 1024, count, **more)


def sliced_l4(suffix, count):
    labels = discovered(f"NVIDIA-L4{suffix}", 23034, count, gpu_replicas=4)
    return labels | {"nvidia.com/gpu.sharing-strategy": "time-slicing"}


GKE_L4 = {"cloud.google.com/gke-accelerator": "nvidia-l4"}
GKE_SHARING = {
    "cloud.google.com/gke-gpu-sharing-strategy": "time-sharing",
    "cloud.google.com/gke-max-shared-clients-per-gpu": "4",
}
SHAPES = {
    "a100-40": lambda n: (a100(40, n), [Group("A100-40GB", GPU, n)]),
    "a100-80": lambda n: (a100(80, n), [Group("A100-80GB", GPU, n)]),
    "mixed-mig": lambda n: (
        a100(80, n, mig_strategy="mixed"),
        [Group("A100-80GB", GPU, n), Group("A100-80GB", MIG, 7, "-1g.10gb")],
    ),
    "single-mig": lambda n: (
        a100(80, 7, "-MIG-1g.10gb", mig_strategy="single", gpu_memory=9728),
        [Group("A100-80GB", GPU, 7, "-1g.10gb")],
    ),
    "dra": lambda n: ({}, [Group("A100-80GB", CLASS, n)]),
    "dra-two-models": lambda n: ({}, [Group("A100-40GB", CLASS, n), Group("L4", CLASS, 2)]),
    "l4": lambda n: (discovered("NVIDIA-L4", 23034, n), [Group("L4", GPU, n)]),
    "l4-sliced": lambda n: (sliced_l4("-SHARED", 1), [Group("L4", GPU, 4, "-shared")]),
    "l4-renamed": lambda n: (sliced_l4("", 1), [Group("L4", SHARED, 4, "-shared")]),
    "gke-l4": lambda n: (GKE_L4, [Group("L4", GPU, n)]),
    "gke-l4-sliced": lambda n: (GKE_L4 | GKE_SHARING, [Group("L4", GPU, 4, "-shared")]),
}
PRODUCTS = {
    "A100-40GB": ("NVIDIA A100-SXM4-40GB", "40Gi"),
    "A100-80GB": ("NVIDIA A100-SXM4-80GB", "80Gi"),
    "L4": ("NVIDIA L4", "23034Mi"),
}
SPOILERS = [
    ({"unschedulable": True}, False),
    ({"taints": [{"key": "repair", "effect": "NoSchedule"}]}, False),
    ({"taints": [{"key": "team", "value": "vision", "effect": "NoSchedule"}]}, True),
    ({"taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]}, True),
    ({"taints": [{"key": "spare", "effect": "PreferNoSchedule"}]}, True),
]


def draw_node(chance, name, shape):
    node = Node(name, *SHAPES[shape](chance.choice([2, 4, 4, 4])))
    if chance.random() < 0.3:
        node.spec, node.usable = chance.choice(SPOILERS)
    for group in node.groups:
        group.sick = int(group.resource != CLASS and chance.random() < 0.12)
        group.held = chance.choice([0, 0, 0, 1, chance.randint(0, group.size - group.sick)])
    node.cpus_used = chance.choice([0, 0, 0, 12, 13, CPUS])
    node.gib_used = chance.choice([0, 0, 0, 48, 49, GIB])
    return node


class Fleet:
    def __init__(self, seed, shapes=None):
        chance = random.Random(seed)
        if not shapes:
            palette = chance.sample(sorted(SHAPES), chance.randint(2, 3))
            shapes = [chance.choice(palette) for _ in range(chance.randint(4, 6))]
        self.name = f"fleet{seed}"
        self.nodes = [draw_node(chance, f"{self.name}-{index}-{shape}", shape) for index, shape in enumerate(shapes)]
        self.cpus, self.gib = chance.choice([0, 0, 4]), chance.choice([0, 0, 16])
        asked = chance.choice([group for _, group in self.groups()])
        self.variant = chance.choice(asked.names)
        self.count, self.gpus = chance.choice([(1, 0), (1, 0), (1, 1), (1, 2), (1, 3), (2, 0), (2, 0), (2, 2)])
        self.count = min(self.count, sum(self.variant in group.names for _, group in self.groups()))
        self.quota_left = {asked.resource: chance.choice([1, 2, 3, 4, 7, 8])} if chance.random() < 0.35 else {}
        if self.cpus and chance.random() < 0.3:
            self.quota_left["cpu"] = chance.choice([3, 4, 8])

    def groups(self):
        return [(node, group) for node in self.nodes for group in node.groups]

    def settings(self):
        amounts = {"cpu": str(self.cpus)} if self.cpus else {}
        amounts |= {"memory": f"{self.gib}Gi"} if self.gib else {}
        tolerations = [{"key": "team", "operator": "Equal", "value": "vision"}]
        own = {"node_selector": {"fleet": self.name}, "labels": INERT, "autoscaled": False}
        return amounts | own | {"tolerations": tolerations}

    def flags(self):
        return ["--gpu-variant", self.variant, "--nodes", self.count, *["--gpus-per-node", self.gpus] * bool(self.gpus)]

    def unused(self, node, group):
        fits = node.usable and node.cpus_used + self.cpus <= CPUS and node.gib_used + self.gib <= GIB
        return group.size - group.sick - group.held if fits else 0

    def within_quota(self, resource, gpus, pods):
        return gpus <= self.quota_left.get(resource, gpus) and pods * self.cpus <= self.quota_left.get("cpu", 999)

    def kind_fits(self, kind):
        members = [(node, group) for node, group in self.groups() if group.kind == kind and node.usable]
        if len(members) < self.count:
            return False
        gpus = self.gpus or sorted(group.size for _, group in members)[-self.count]
        roomy = sum(self.unused(node, group) >= gpus for node, group in members)
        return roomy >= self.count and self.within_quota(kind[2], gpus * self.count, self.count)

    def kinds_asked(self):
        return {group.kind for _, group in self.groups() if self.variant in group.names}

    def fits(self):
        return any(map(self.kind_fits, self.kinds_asked()))

    def gpus_free(self):
        whole = [(node, group) for node, group in self.groups() if not group.slice]
        free = 0
        for resource in (GPU, CLASS):
            unused = sum(self.unused(node, group) for node, group in whole if group.resource == resource)
            free += min(unused, self.quota_left.get(resource, unused)) * self.within_quota(resource, 0, 1)
        return free

    def build(self, site):
        for node in self.nodes:
            add_node(site, node, self.name)
            add_tenant(site, node)
        if self.quota_left:
            self.add_quota(site)

    def add_quota(self, site):
        hard, used = {}, {}
        for resource, left in self.quota_left.items():
            key = f"{CLASS}.deviceclass.resource.k8s.io/devices" if resource == CLASS else f"requests.{resource}"
            used[key] = sum(group.held for _, group in self.groups() if group.resource == resource)
            used[key] += sum(node.cpus_used for node in self.nodes) * (resource == "cpu")
            hard[key] = str(used[key] + left)
        counted = {key: str(amount) for key, amount in used.items()}
        path = f"{site.core}/resourcequotas/team"

        # The controller counts the pods that its cache has when a quota appears, and then not for five minutes.
        def counts_every_pod():
            site.delete(path)
            site.create(f"{site.core}/resourcequotas", {"metadata": {"name": "team"}, "spec": {"hard": hard}})
            return wait_until(lambda: site.api.call("GET", path)["status"].get("used"), "a count") == counted

        wait_until(counts_every_pod, f"the quota to count {counted}")


def devices_of(node):
    """Each with its group, and whether it is held."""
    claimed = [group for group in node.groups if group.resource == CLASS]
    devices = [(group, index < group.held) for group in claimed for index in range(group.size)]
    return [(f"gpu-{index}", group, held) for index, (group, held) in enumerate(devices)]


def add_node(site, node, fleet):
    others = {"cpu": str(CPUS), "memory": f"{GIB}Gi", "pods": "110"}
    plugged = [group for group in node.groups if group.resource != CLASS]
    status = {
        "capacity": others | {group.resource: str(group.size) for group in plugged},
        "allocatable": others | {group.resource: str(group.size - group.sick) for group in plugged},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    labels = node.labels | INERT | {"fleet": fleet, "kubernetes.io/hostname": node.name}
    metadata = {"name": node.name, "labels": labels}
    site.create("/api/v1/nodes", {"metadata": metadata, "spec": node.spec, "status": status})
    devices = [
        {
            "name": name,
            "attributes": {"type": {"string": "gpu"}, "productName": {"string": PRODUCTS[group.model][0]}},
            "capacity": {"memory": {"value": PRODUCTS[group.model][1]}},
        }
        for name, group, _ in devices_of(node)
    ]
    if devices:
        pool = {"name": node.name, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": CLASS, "nodeName": node.name, "pool": pool, "devices": devices}
        site.create(f"{DRA}/resourceslices", {"metadata": {"name": node.name}, "spec": spec})


def add_tenant(site, node):
    limits = {group.resource: str(group.held) for group in node.groups if group.held and group.resource != CLASS}
    claimed = [name for name, _, held in devices_of(node) if held]
    if not (limits or claimed or node.cpus_used or node.gib_used):
        return
    resources = {"limits": limits, "requests": {"cpu": str(node.cpus_used), "memory": f"{node.gib_used}Gi"}}
    spec = {"nodeName": node.name, "containers": [{"name": "main", "image": "any", "resources": resources}]}
    spec["resourceClaims"] = [{"name": "gpus", "resourceClaimName": node.name}] * bool(claimed)
    metadata = {"name": f"on-{node.name}", "labels": INERT | {"user": "bob"}}
    claims = f"{DRA}/namespaces/{site.namespace}/resourceclaims"
    if claimed:
        request = {"name": "gpus", "exactly": {"deviceClassName": CLASS, "count": len(claimed)}}
        site.create(claims, {"metadata": {"name": node.name}, "spec": {"devices": {"requests": [request]}}})
    pod = site.api.call("POST", f"{site.core}/pods", {"metadata": metadata, "spec": spec})
    if claimed:
        results = [{"request": "gpus", "driver": CLASS, "pool": node.name, "device": name} for name in claimed]
        user = {"resource": "pods", "name": metadata["name"], "uid": pod["metadata"]["uid"]}
        status = {"allocation": {"devices": {"results": results}}, "reservedFor": [user]}
        site.api.call("PATCH", f"{claims}/{node.name}/status", {"status": status})
