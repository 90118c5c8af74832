"""The dashboard against a real Kubernetes API server and scheduler."""

import json
import re
import subprocess
import time

import yaml
from harness import BINARY, wait_until


def through(proxy, site, user):
    return yaml.safe_dump(site.kubeconfig(user, server=proxy.url))


def test_the_journey_by_keys_alone(gpudeck, kube_site):
    gpudeck.configure({**kube_site.entry, "preset": {"nodes": 2, "gpu_variant": "H100"}})
    gpudeck.env.update(kube_site.env)
    screen = gpudeck.screen()
    screen.wait_for("28/28")
    screen.keys("a").wait_for("Allocate 2x8 H100 on lab as alice for 4h")
    assert not kube_site.holders()
    screen.wait_for(re.compile("› alice +lab +2x8 H100 +ready"), "12/28", "you hold 16 GPUs")

    screen.keys("s").wait_for("Ctrl-] then")
    screen.keys("C-]", "b").wait_for("BROADCAST")
    screen.line("echo rank $NODE_RANK of $NNODES").wait_for("rank 0 of 2", "rank 1 of 2")
    screen.keys("C-]", "d").wait_for("2 shells open")

    node = kube_site.pods()[0]["spec"]["nodeName"]
    screen.keys("Enter").wait_for("Session alice", "GPU 3")
    kube_site.lab.set_reading(node, 3, "power.draw", 613)
    screen.wait_for(re.compile("GPU 3 .* 613 W"))

    gpudeck.run("allocate", "--no-wait", "--name", "third", "--nodes", 2, "--gpu-variant", "H100")
    screen.keys("Escape").wait_for(re.compile("third .* queued .*(Insufficient|available|half)"))
    screen.keys("3").wait_for("Why it waits", "Insufficient nvidia.com/gpu")
    gpudeck.run("release", "--name", "third")

    screen.keys("1", "x").wait_for(re.compile(r"Release alice \(2x8 H100 on lab.*2 shells\)\? y/N"))
    screen.keys("y").wait_for("You hold nothing", "28/28")
    assert not kube_site.holders()
    assert screen.keys("q").wait_exit() == 0


def test_a_mute_backend_delays_nothing_and_a_lost_login_recovers(gpudeck, kube_site, fault_proxy):
    mute, live = (fault_proxy(kube_site.lab.url, tls=kube_site.lab.tls()) for _ in range(2))
    mute.inject("mute")
    files = {
        name: gpudeck.write(name, through(proxy, kube_site, {"token": kube_site.token()}))
        for name, proxy in (("mute", mute), ("live", live))
    }
    gpudeck.configure(*({"name": name, "type": "kube", "kubeconfig": file} for name, file in files.items()))
    screen = gpudeck.screen()
    screen.wait_for(re.compile("mute .*connecting"), "28/28")
    kube_site.add_pod("worker", "h100-0")
    screen.keys("3").wait_for(re.compile("worker .*bob"))

    gpudeck.write("live", through(live, kube_site, {"token": "no-longer-valid"}))
    live.inject("401")
    live.disconnect()
    screen.keys("1").wait_for(re.compile("(?i)live .*20/28.*stale .*login"))
    gpudeck.write("live", through(live, kube_site, {"token": kube_site.token()}))
    live.heal()
    screen.keys("r").wait_for(re.compile("● live"))
    assert screen.keys("q").wait_exit() == 0


def test_a_plugin_that_prompts_can_be_cancelled_or_answered(gpudeck, kube_site):
    version = "client.authentication.k8s.io/v1"
    reply = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": kube_site.token()}})
    gpudeck.script("sso", f"printf 'Passcode: ' >&2; read -r code && [ \"$code\" = 1234 ] && echo '{reply}'")
    user = {"exec": {"apiVersion": version, "command": "sso", "interactiveMode": "IfAvailable"}}
    gpudeck.write(".kube/config", yaml.safe_dump(kube_site.kubeconfig(user)))
    gpudeck.configure({"name": "lab", "type": "kube"})
    screen = gpudeck.screen()

    def is_asked(text):
        return text.rstrip().endswith("Passcode:") and "Backends" not in text

    screen.wait_for("I logs in", "q quit")
    screen.keys("I").wait(is_asked)
    screen.keys("C-c").wait_for("I logs in", "q quit")
    screen.keys("I").wait(is_asked)
    screen.line("1234").wait_for("28/28")


def test_the_first_screen_contacts_nothing_until_it_is_chosen(gpudeck, kube_site, fault_proxy):
    proxy = fault_proxy(kube_site.lab.url, tls=kube_site.lab.tls())
    gpudeck.write(".kube/config", through(proxy, kube_site, {"token": kube_site.token()}))
    screen = gpudeck.screen()
    screen.wait_for("Choose clusters", "lab-admin", "demo")
    screen.keys("?").wait_for("Help")
    screen.keys("Escape", "2", "a", "r")
    time.sleep(1.5)  # longer than a tick
    assert not proxy.requests
    screen.keys("g")
    while "› [ ]" in (text := screen.text()) and not re.search(r"› \[ \] +lab-admin", text):
        screen.keys("j").wait(lambda now, text=text: now != text)
    screen.keys("s").wait_for("28/28")
    assert [backend["name"] for backend in gpudeck.json("backends")] == ["lab-admin"]


def test_a_flooding_hostile_log_stays_in_its_pane_and_in_bounded_memory(gpudeck, kube_site):
    script = r"""trap exit TERM
        head -c 50000000 /dev/zero | tr '\0' x; echo
        printf '\033[2J\033]0;taken\007\033[31m[YELLOW] %%s\033[0m\n1%%\r100%% d\0\0one\n'
        until [ -e "$0" ]; do sleep 0.1; done
        seq 300000; sleep 600 & wait"""
    go = gpudeck.home / "go"
    kube_site.add_pod("noisy", "h100-0", command=["sh", "-c", script, str(go)])
    gpudeck.configure(kube_site)
    screen = gpudeck.screen()
    screen.keys("3").wait_for(re.compile("noisy .*running"))
    wait_until(lambda: kube_site.pods()[0]["status"]["phase"] == "Running", "the pod to run")
    text = screen.keys("l").wait_for("│ [YELLOW] %s ", "│ 100% done ")
    assert "1 Overview" in text and screen.variable("pane_title") != "taken"
    go.touch()
    screen.wait_for("│ 300000 ", "older lines dropped")
    if BINARY.parent.name == "build":  # a sanitizer's build keeps what it frees
        assert int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(screen.pid)])) < 48 * 1024
    screen.keys("/").line("299900").wait_for("│ 299900 ", "/299900")
    screen.keys("Escape").wait_for("JOB")
