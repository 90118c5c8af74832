"""A long day of changes, replayed fast by a stand-in server."""

import pytest
from harness import wait_until
from kube_replay import Replay, real_objects
from processes import descriptors, resident_mib, threads

CHANGES_PER_HOUR = 20 * 3600


@pytest.mark.soak
def test_eight_hours_of_churn_leave_memory_threads_and_descriptors_flat(gpudeck, kube_lab):
    with Replay(real_objects(kube_lab.api), nodes=1000) as replay:
        screen = gpudeck.screen("--config", gpudeck.write("kubeconfig", replay.kubeconfig()), size=(200, 50))
        pid, hours = screen.pid, []
        for view in "12312321":
            screen.keys(view)
            replay.allowed += CHANGES_PER_HOUR
            wait_until(lambda: replay.changed >= replay.allowed, "an hour of changes", timeout=600)
            screen.keys("1").wait_for("live", "4000/8000")
            hours.append((resident_mib(pid), threads(pid), descriptors(pid)))
    print("MiB, threads and descriptors by the hour:", hours)
    early, late = ([max(column) for column in zip(*part, strict=True)] for part in (hours[:4], hours[4:]))
    assert late[0] <= early[0] * 1.1 and late[1] <= early[1] and late[2] <= early[2] + 1, hours
