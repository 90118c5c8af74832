"""The dashboard follows the real API server through faults, and recovers with no restart."""

import json
import re
import ssl

import pytest
from harness import wait_until

LIVE = re.compile(r"lab .* live")


class Watched:
    def __init__(self, gpudeck, site, fault_proxy):
        self.gpudeck, self.site, self.tls = gpudeck, site, site.lab.tls()
        self.proxy = fault_proxy(site.lab.url, tls=self.tls)
        gpudeck.configure(site)
        gpudeck.configure(site.entry | {"kubeconfig": self.sign_in({"token": site.token()})})

    def sign_in(self, user):
        return self.gpudeck.write("kubeconfig", json.dumps(self.site.kubeconfig(user, server=self.proxy.url)))

    def open(self):
        screen = self.gpudeck.screen(size=(160, 40))
        screen.wait_for(LIVE, "28/28")
        wait_until(lambda: len(self.requests("watch=1")) >= 3, "the watches")
        return screen

    def requests(self, pattern):
        return [request for request in self.proxy.requests if re.search(pattern, request)]


@pytest.fixture
def watched(gpudeck, kube_site, fault_proxy):
    return Watched(gpudeck, kube_site, fault_proxy)


def test_changes_arrive_by_watch_alone_even_across_a_dropped_connection(watched):
    screen = watched.open()
    watched.site.add_pod("first", "h100-0")
    screen.wait_for("first", "20/28")
    watched.proxy.disconnect()
    watched.site.delete(f"{watched.site.core}/pods/first")
    watched.site.add_node("new")
    screen.wait_for(LIVE, "36/36")
    assert "first" not in screen.text()
    assert len(watched.requests(r"/nodes\?limit")) == 1 and len(watched.requests(r"/pods\?.*Failed&limit")) == 1


@pytest.mark.parametrize("fault", ["500", "html", "drop", pytest.param("mute", marks=pytest.mark.soak)])
def test_data_is_stale_while_the_server_fails_and_then_catches_up(watched, fault):
    screen = watched.open()
    watched.proxy.inject(fault)
    watched.proxy.disconnect()
    assert "28/28" in screen.wait_gone(LIVE)
    watched.site.add_pod("meanwhile", "h100-0")
    watched.proxy.heal()
    screen.wait_for(LIVE, "meanwhile", "20/28")


def test_a_version_that_is_too_old_leads_to_a_new_list(watched):
    """The proxy turns back the version of one watch, so the 410 is the server's own."""
    site, rewinds = watched.site, []

    class Rewinding(ssl.SSLSocket):
        def sendall(self, data):
            if b"workloads?resourceVersion=" in data and rewinds:
                data = re.sub(rb"resourceVersion=\d+", rewinds.pop(), data)
            super().sendall(data)

    def queue(name):
        template = {"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": 8}}}]}}
        head = {"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "Workload", "metadata": {"name": name}}
        site.api.call("POST", workloads, head | {"spec": {"podSets": [{"template": template}]}})

    watched.tls[1].sslsocket_class = Rewinding
    workloads = site.install("kueue.x-k8s.io", "v1beta1", "Workload")
    queue("before")
    screen = watched.open()
    screen.wait_for("before")
    watched.proxy.inject("drop", match="workloads")
    watched.proxy.disconnect()
    site.delete(f"{workloads}/before")
    queue("after")
    rewinds.append(b"resourceVersion=1")
    watched.proxy.heal()
    assert "before" not in screen.wait_for("after")
    assert len(watched.requests(r"workloads\?limit")) == 2


def test_an_expired_login_is_named_and_a_new_token_is_picked_up(watched):
    screen = watched.open()
    watched.sign_in({"token": "an-expired-token"})
    watched.proxy.inject("401", times=3)
    watched.proxy.disconnect()
    screen.wait_for(re.compile("login expired", re.I))
    watched.sign_in({"token": watched.site.token()})
    screen.wait_for(LIVE)


def test_a_plugin_that_prompts_leaves_the_screen_whole_and_can_be_answered(watched):
    status = {"status": {"token": watched.site.token()}}
    script = f"""printf 'Enter code: ' >&2; printf '\\033[2JSCRIBBLE' 2>/dev/null >/dev/tty
read code; [ "$code" = 42 ] && echo '{json.dumps(status)}'"""
    watched.sign_in({"exec": {"command": str(watched.gpudeck.script("login", script))}})
    screen = watched.gpudeck.screen(size=(160, 40))
    text = screen.wait_for("Enter code:", "Overview", "Backends")
    assert "SCRIBBLE" not in text
    screen.keys("I").wait_for("SCRIBBLE")
    screen.keys("C-c").wait_for("Overview")
    screen.keys("I").wait_for("SCRIBBLE")
    screen.line("42").wait_for(LIVE, "28/28")


def test_a_throttled_request_is_sent_again(watched):
    watched.proxy.inject("429", match="POST", times=1)
    watched.gpudeck.run("allocate", "--detach")
    assert len(watched.requests("POST .*/jobs")) == 2 and len(watched.site.jobs()) == 1


@pytest.mark.parametrize("fault", ["cut", "html", "500"])
def test_a_list_that_fails_is_an_error_and_never_a_shorter_list(watched, fault):
    watched.proxy.inject(fault, match="/pods")
    (backend,) = watched.gpudeck.json("backends", status=1)
    assert (backend["status"], backend["gpus_free"]) == ("error", None) and "127.0.0.1" in backend["error"]
