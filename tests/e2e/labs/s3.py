"""SeaweedFS, a real S3 server that checks signatures."""

import json
import subprocess
import urllib.parse
import urllib.request

import pytest
from harness import conda, free_port, wait_until

KEY_ID, SECRET = "lab-s3-key-id", "lab-s3-secret-0123456789"


class Store:
    def __init__(self, s3_port, filer_port):
        self.url, self.filer = f"http://127.0.0.1:{s3_port}", f"http://127.0.0.1:{filer_port}"
        self.env = {"AWS_ENDPOINT_URL": self.url, "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}

    def status(self, url, body=None):
        request = urllib.request.Request(url, body, {"Content-Type": "text/plain"}, method="PUT" if body else "GET")
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).status
        except OSError as error:
            return getattr(error, "code", None)

    def put(self, key, text):
        """Stores s3://bucket/KEY by the server's other door, so that only gpudeck signs anything."""
        url = f"{self.filer}/buckets/bucket/{urllib.parse.quote(key)}"
        wait_until(lambda: self.status(url, text.encode()) == 201, "SeaweedFS to take a file")
        return f"s3://bucket/{key}"


@pytest.fixture(scope="session")
def s3_store(tmp_path_factory):
    weed, folder = conda("s3", "seaweedfs=4.18") / "weed", tmp_path_factory.mktemp("s3")
    identity = {"name": "lab", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Read", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = {name: free_port() for name in names}
    argv = [weed, "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}", "-master.telemetry=false"]
    argv += ["-master.peers=none", "-master.volumeSizeLimitMB=8", "-filer.saveToFilerLimit=65536"]
    argv += ["-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0"]
    argv += [f"-filer.localSocket={folder}/f.sock", f"-s3.localSocket={folder}/s.sock"]
    argv += [f"-{name}={port}" for name, port in ports.items()]
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(argv, stdout=log, stderr=log, cwd=folder, env={"HOME": str(folder)})
    try:
        store = Store(ports["s3.port"], ports["filer.port"])
        wait_until(lambda: store.status(f"{store.url}/bucket/key") == 403, lambda: (folder / "log").read_text()[-2000:])
        yield store
    finally:
        server.kill()
        server.wait()
