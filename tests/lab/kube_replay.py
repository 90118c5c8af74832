"""A stand-in API server on loopback that generates any number of nodes and pods from one real object of each,
and replays changes to them, at a set rate or as fast as they are read. It serves only lists and watches."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from kube_lab_api import GPU, Api, add_inert_pod, add_node

PAGE = 500


def real_objects(api: Api) -> tuple[str, str]:
    """A node and a pod as the lab's API server prints them, with @NODE@, @POD@ and "@GPUS@" to fill in."""
    number = 16_000_000
    add_node(api, "template", 0, "H100", 8, inert=True)
    add_inert_pod(api, number, [("template", 8)])
    paths = "/api/v1/nodes/template", f"/api/v1/namespaces/iris/pods/train-{number // 16}-0"
    node, pod = (api.call("GET", path) for path in paths)
    for path in paths:
        api.call("DELETE", path, {"gracePeriodSeconds": 0})
    node["metadata"]["name"] = pod["spec"]["nodeName"] = "@NODE@"
    pod["metadata"] |= {"name": "@POD@", "uid": "@POD@"}
    for amounts in pod["spec"]["containers"][0]["resources"].values():
        amounts[GPU] = "@GPUS@"
    return tuple(json.dumps(item, separators=(",", ":")) for item in (node, pod))


class Replay(ThreadingHTTPServer):
    """Two pods on each node, one with half its GPUs. Each change replaces one of those with a new pod."""

    daemon_threads = True

    def __init__(self, objects: tuple[str, str], nodes: int, changes_per_second: int = 0) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.node_text, self.pod_text = objects
        self.nodes, self.generations = nodes, [0] * nodes
        self.changed = self.allowed = 0  # changes sent so far, and how many may be
        self.changes_per_watch, self.watches, self.changes_per_second = 10_000, 0, changes_per_second
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_) -> None:
        """Clients leave in mid-reply."""

    def kubeconfig(self) -> str:
        cluster = {"server": f"http://127.0.0.1:{self.server_address[1]}"}
        contexts = [{"name": "replay", "context": {"cluster": "replay"}}]
        return json.dumps(
            {"current-context": "replay", "contexts": contexts, "clusters": [{"name": "replay", "cluster": cluster}]}
        )

    def node(self, index: int) -> str:
        return self.node_text.replace("@NODE@", f"g{index}")

    def pod(self, index: int) -> str:
        node, has_gpus = index // 2, index % 2 == 0
        text = self.pod_text.replace("@NODE@", f"g{node}").replace("@GPUS@", "4" if has_gpus else "0")
        return text.replace("@POD@", f"pod-{index}-{self.generations[node] * has_gpus}")

    def change(self) -> str:
        node = self.changed // 2 % self.nodes
        gone = self.pod(node * 2)
        self.generations[node] += 1
        self.changed += 2
        return f'{{"type":"DELETED","object":{gone}}}\n{{"type":"ADDED","object":{self.pod(node * 2)}}}\n'


class Handler(BaseHTTPRequestHandler):
    server: Replay
    wbufsize = 1 << 18

    def log_message(self, *_) -> None:
        pass

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query, resource = {name: values[0] for name, values in parse_qs(url.query).items()}, url.path.split("/")[-1]
        if resource not in ("nodes", "pods", "jobs"):
            return self.send_error(404)
        self.send_response(200)
        self.end_headers()
        if "watch" not in query:
            # Nothing here has the labels that gpudeck looks for, such as an exporter's.
            self.send_page("nothing" if "labelSelector" in query else resource, int(query.get("continue", 0)))
        elif resource == "pods" and self.server.changes_per_second:
            self.send_steadily(int(query["timeoutSeconds"]))
        elif resource == "pods":
            self.send_changes(int(query["timeoutSeconds"]))
        else:
            self.server.closing.wait(int(query["timeoutSeconds"]))

    def send_page(self, resource: str, start: int) -> None:
        replay = self.server
        total, item = {"nodes": (replay.nodes, replay.node), "pods": (replay.nodes * 2, replay.pod)}.get(
            resource, (0, str)
        )
        end = min(start + PAGE, total)
        metadata = json.dumps({"resourceVersion": "1", "continue": str(end) if end < total else ""})
        self.wfile.write(f'{{"metadata":{metadata},"items":[{",".join(map(item, range(start, end)))}]}}'.encode())

    def send_steadily(self, seconds: int) -> None:
        replay, started = self.server, time.monotonic()
        for sent in range(0, seconds * replay.changes_per_second, 2):
            time.sleep(max(started + sent / replay.changes_per_second - time.monotonic(), 0))
            self.wfile.write(replay.change().encode())
            self.wfile.flush()

    def send_changes(self, seconds: int) -> None:
        """In turn a watch ends in good order, is cut off within an event, or expires."""
        replay = self.server
        for _ in range(seconds * 10):
            if replay.changed < replay.allowed or replay.closing.wait(0.1):
                break
        else:
            return
        end = min(replay.changed + replay.changes_per_watch, replay.allowed)
        while replay.changed < end:
            self.wfile.write(replay.change().encode())
        replay.watches += 1
        self.wfile.write([b"", b'{"type":"ADD', b'{"type":"ERROR","object":{"code":410}}\n'][replay.watches % 3])
