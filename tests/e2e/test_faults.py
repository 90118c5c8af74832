"""A bad network between gpudeck and each HTTP backend: one line of error, no invented data, no lost session."""

import json

import pytest
from harness import wait_until

FAULTS = ["cut", "drop", "html", "401", "500"]


@pytest.fixture
def proxy(kind, request, gpudeck, fault_proxy):
    """Configures the site as the backend "faulty", reached through the proxy."""
    site = request.getfixturevalue(f"{kind}_site")
    gpudeck.configure(site)
    if kind == "kube":
        proxy = fault_proxy(site.lab.url, tls=site.lab.tls())
        kubeconfig = site.kubeconfig({"token": site.token()}, server=proxy.url)
        entry = {**site.entry, "kubeconfig": gpudeck.write("kubeconfig", json.dumps(kubeconfig))}
    else:
        proxy = fault_proxy(site.entry.get("url") or site.url)
        entry = {**site.entry, "url": proxy.url}
    gpudeck.configure({**entry, "name": "faulty"})
    proxy.site = site
    return proxy


@pytest.mark.parametrize("kind", ["kube", "iris", "runpod"])
def test_no_fault_reads_as_an_empty_cluster_or_an_ended_session(gpudeck, proxy):
    gpudeck.run("allocate", "--yes", "--gpu-variant", proxy.site.variant, "--detach")
    for fault in FAULTS:
        proxy.inject(fault)
        listings = [gpudeck.background("--json", command) for command in ("backends", "sessions")]
        assert [listing.wait(120) for listing in listings] == [1, 1], fault
        [backend], [session] = (json.loads(listing.out) for listing in listings)
        assert (backend["status"], backend["gpus_free"]) == ("error", None), fault
        assert session["state"] == "ready", fault
        assert session["error"], fault
        assert listings[0].err.count("\n") == 1, listings[0].err
    proxy.heal()
    assert proxy.site.holders()
    gpudeck.run("release")
    assert not proxy.site.holders()


@pytest.mark.parametrize("kind", ["kube"])
def test_offline_status_answers_and_an_unconfirmed_release_keeps_the_record(gpudeck, proxy):
    gpudeck.run("allocate", "--detach")
    proxy.inject("mute")
    assert "State: ready (when last seen)" in gpudeck.run("status").stdout
    proxy.inject("401")
    assert "may still hold 8 GPUs" in gpudeck.run("release", status=1).stderr
    assert [session["state"] for session in gpudeck.json("sessions", status=1)] == ["releasing"]
    assert "may still run" in gpudeck.run("release", "--force").stderr
    assert proxy.site.holders()

    proxy.heal()
    assert [session["state"] for session in gpudeck.json("sessions")] == ["ready"]
    gpudeck.run("release")
    assert not proxy.site.holders()


@pytest.mark.parametrize("kind", ["kube"])
def test_a_queued_request_can_be_released_and_one_past_its_timeout_is_withdrawn(gpudeck, proxy):
    for node in range(3):
        proxy.site.add_pod(f"busy-{node}", f"h100-{node}")
    busy = sorted(proxy.site.holders())
    waiting = gpudeck.background("allocate")
    waiting.wait_for("Insufficient nvidia.com/gpu")
    gpudeck.run("release")
    assert waiting.wait(60) == 1
    assert "not ready within 2s" in gpudeck.run("allocate", "--timeout", 2, status=1).stderr
    wait_until(lambda: sorted(proxy.site.holders()) == busy, "only the other pods to be left", timeout=1)
