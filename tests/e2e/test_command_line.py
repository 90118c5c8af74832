"""Usage, configuration and completion: what needs no cluster."""

import json
import re
import subprocess

import pytest
from harness import BINARY, ROOT, debian, free_port

KUBECONFIG = """\
current-context: one
clusters: [{{name: c, cluster: {{server: "http://127.0.0.1:{port}"}}}}]
users: [{{name: u, user: {{token: planted-token-0123}}}}]
contexts: [{{name: one, context: {{cluster: c, user: u}}}}, {{name: two, context: {{cluster: c, user: u}}}}]
"""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("relaese", "did you mean 'release'?"),
        ("canary", "needs one of: "),
        ("allocate --node 2", "did you mean --nodes?"),
        ("allocate --nodes two", "--nodes must be a whole number"),
        ("allocate --ttl 4", "write it like 90s"),
        ("allocate --ttl 0s", "--ttl none"),
        ("allocate --detach --no-wait", "not both"),
        ("allocate", "pass --cluster with one of h100-east, "),
        ("allocate --cluster h100-esat", "did you mean 'h100-east'?"),
        ("allocate --cluster h100-east --name a/b", "cannot name a session"),
        ("allocate --preset big", "no preset 'big'"),
        ("release --name=", "--name needs a value"),
        ("release --name --force", "--name needs a value"),
        ("release alice-train", "a session is given with --name"),
        ("release", "several sessions fit"),
        ("release --job 7", "--job is for the commands that enter nodes"),
        ("extend", "gpudeck extend DURATION"),
        ("nodes --config absent.yaml", "there is no file"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(gpudeck, arguments, message):
    done = gpudeck.run("--demo", *arguments.split(), status=2)
    [error] = [line for line in done.stderr.splitlines() if not line.startswith("DEMO")]
    assert message in error
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("backends: []\n", "a config starts with 'gpudeck: 1'"),
        ("gpudeck: 2\n", "upgrade"),
        ("gpudeck: 1\nbackend: []\n", "config.yaml:2: unknown key 'backend'; did you mean 'backends'?"),
        ("gpudeck: 1\nbackends:\n- {name: a, type: kueb}\n", "config.yaml:3: unknown backend type 'kueb'; did you"),
        ("gpudeck: 1\nbackends:\n- name: a\n  type: kube\n  namespce: x\n", ":5: unknown key 'namespce'; did you"),
        ("gpudeck: 1\nbackends:\n- {name: a, type: kube}\n- {name: a, type: kube}\n", ":4: the backend name 'a'"),
        ("gpudeck: 1\nbackends:\n- {name: a, type: kube}\n- {name: b, type: demo}\n", "simulated and real"),
        ("gpudeck: 1\nbackends:\n- kube\n", ":3: this backend needs a name and a type"),
    ],
)
def test_a_broken_config_names_the_cause(gpudeck, text, message):
    gpudeck.write(gpudeck.config, text)
    assert message in gpudeck.run("backends", status=2).stderr


def test_a_config_reads_the_same_however_it_was_saved(gpudeck):
    gpudeck.write("kubeconfig", KUBECONFIG.format(port=free_port()))
    clean = "gpudeck: 1\nbackends:\n  - {name: a, type: kube, kubeconfig: ~/kubeconfig, optional: true}\n"
    typed = "\ufeffGpudeck: 1\r\n\r\nx-k: &k {Type: KUBE, optional: Yes}\r\n"
    typed += "backends:\r\n- <<: *k\r\n  name: a\r\n  kubeconfig: ../../kubeconfig  # mine\r\n  context:\r\n"
    listings = []
    for text in (clean, typed):
        gpudeck.write(gpudeck.config, text)
        listings.append(gpudeck.json("backends"))
    assert listings[0] == listings[1]
    assert "cannot connect to 127.0.0.1" in listings[0][0]["error"]


def test_found_clusters_are_not_contacted_until_chosen(gpudeck, fault_proxy):
    server = fault_proxy(fault_proxy(free_port()).port)
    server.inject("401")
    gpudeck.write(".kube/config", KUBECONFIG.format(port=server.port))
    assert re.search(r"--cluster with one of .*one, two", gpudeck.run("nodes", status=2).stderr)
    assert gpudeck.json("sessions") == []
    gpudeck.write(gpudeck.config, "# mine\ngpudeck: 1\nttl: 1h")
    gpudeck.run("init", "--cluster", "two")
    assert server.requests == []

    assert gpudeck.config.read_text().startswith("# mine\ngpudeck: 1\nttl: 1h\nbackends:\n")
    assert "already has" in gpudeck.run("init", status=1).stderr
    done = gpudeck.run("backends", "--json", "--verbose", status=1)
    assert [backend["name"] for backend in json.loads(done.stdout)] == ["two"]
    assert server.requests
    assert "planted-token" not in done.stdout + done.stderr


def test_the_demo_keeps_apart_from_real_sessions_and_obeys_read_only(gpudeck):
    gpudeck.write(gpudeck.config, "gpudeck: 1\npresets: {pair: {cluster: gb200-west, nodes: 2, ttl: 10m}}\n")
    assert "read-only" in gpudeck.run("--demo", "--read-only", "allocate", "--preset", "pair", status=1).stderr
    session = gpudeck.json("--demo", "allocate", "--preset", "pair", "--detach")
    assert (session["backend"], len(session["nodes"])) == ("gb200-west", 2)
    assert gpudeck.json("sessions") == []
    for command in (["release"], ["release", "--force"], ["extend", "1h"], ["exec", "true"]):
        assert "read-only" in gpudeck.run("--demo", "--read-only", *command, status=1).stderr
    assert gpudeck.json("--demo", "status")["expires_at"] == session["expires_at"]
    assert gpudeck.json("--demo", "release")["end"] == "released"


def test_another_users_job_needs_consent(gpudeck):
    job = next(job for job in gpudeck.json("--demo", "queue") if job["user"] != "alice" and job["state"] == "running")
    for command in (["cancel", job["id"]], ["--job", job["id"], "exec", "true"]):
        refusal = gpudeck.run("--demo", "--cluster", job["backend"], *command, status=2).stderr
        assert f"belongs to {job['user']}" in refusal
        assert "--yes" in refusal


def test_output_that_cannot_be_written_is_a_failure(gpudeck):
    with open("/dev/full", "w") as full:
        done = subprocess.run([BINARY, "--demo", "queue"], env=gpudeck.env, stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"cannot write the output" in done.stderr


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", 'eval "$(gpudeck completion bash)"'),
        ("zsh -f", 'autoload compinit; compinit -u; eval "$(gpudeck completion zsh)"'),
        ("fish --no-config", "gpudeck completion fish | source"),
    ],
)
def test_completion_knows_commands_clusters_and_sessions(gpudeck, shell, setup):
    program, *flags = shell.split()
    debian(program)
    (gpudeck.bin / "gpudeck").symlink_to(BINARY)
    gpudeck.run("--demo", "sessions")
    screen = gpudeck.screen(*flags, program=program)
    screen.line(f"{setup}; printf 'set%s\\n' up").wait_for("setup")
    line = "gpudeck --demo "
    screen.type(line)
    for typed, whole in [("rel", "release"), ("--clu", "--cluster"), ("h1", "h100-east"), ("--na", "--name")]:
        line += f"{whole} "
        screen.type(typed).keys("Tab").wait_for(line.strip())
    screen.type("alice-t").keys("Tab").wait_for(f"{line}alice-train")


def documented(pattern):
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    return [(page.name, found) for page in pages for found in re.findall(pattern, page.read_text(), re.M | re.S)]


def test_the_commands_in_the_manual_are_well_formed(gpudeck):
    examples = [
        (page, line)
        for page, block in documented(r"^```(?:sh|console)\n(.*?)^```")
        for line in re.findall(r"^(?:\$ )?gpudeck (.*?)(?: -- .*| +[#|>&].*)?$", block.replace("\\\n", ""), re.M)
    ]
    assert len(examples) > 10
    for page, line in examples:
        done = subprocess.run(["sh", "-c", f'"$0" --help {line}', BINARY], env=gpudeck.env, capture_output=True)
        assert done.returncode == 0, f"{page}: gpudeck {line}: {done.stderr}"


def test_the_configs_in_the_manual_load(gpudeck):
    examples = documented(r"^```yaml\n((?:gpudeck: 1|backends:)[^\n]*\n.*?)^```")
    assert examples
    for page, text in examples:
        if text.startswith("backends") or "backends:" in text:
            gpudeck.write(gpudeck.config, text if text.startswith("gpudeck") else f"gpudeck: 1\n{text}")
            assert gpudeck.run("complete", "--", "--cluster", "").stdout, f"{page}:\n{text}"


def test_help_gives_each_backends_meaning_of_a_shared_flag(gpudeck):
    for command in ("allocate", "run", "where"):
        sections = dict(
            re.findall(r"^Flags on (\w+) backends:\n((?:  .*\n)+)", gpudeck.run(command, "-h").stdout, re.M)
        )
        assert re.search(r"--priority BAND .*interactive", sections["iris"])
        assert re.search(r"--priority NAME +the PriorityClass", sections["kube"])
        assert "--partition" in sections["slurm"] and "--priority" not in sections["slurm"]
    assert "the PriorityClass" in gpudeck.run("manual").stdout


def test_the_manual_names_every_command_and_its_links_lead_somewhere(gpudeck):
    commands = re.findall(r"^  ([a-z]\S*(?: \S+)?)  +\S", gpudeck.run("--help").stdout, re.M)
    manual = " ".join(text for _, text in documented(r"(.+)"))
    assert len(commands) > 20
    assert [command for command in commands if not re.search(rf"(`|gpudeck ){command}\b", manual)] == []
    for page, link in documented(r"\]\((?!https?:)([^)#]+)"):
        assert (ROOT / ("" if page == "README.md" else "docs") / link).exists(), f"{page}: {link}"
