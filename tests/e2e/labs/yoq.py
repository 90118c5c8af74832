"""The yoq stand-in (tests/lab/yoq_stand_in.py), as gpudeck's only backend: a follower, then the leader."""

import pytest
from yoq_stand_in import TOKEN, Cluster


@pytest.fixture
def yoq(gpudeck):
    with Cluster() as cluster:
        cluster.entry = {"name": "edge", "type": "yoq", "servers": [server.address for server in cluster.servers]}
        cluster.token_file = gpudeck.write(".local/share/yoq/api_token", f"{TOKEN}\n")
        gpudeck.configure(cluster)
        yield cluster


@pytest.fixture(params=["later", "earlier"])
def either_yoq(yoq, request):
    yoq.later = request.param == "later"
    return yoq
