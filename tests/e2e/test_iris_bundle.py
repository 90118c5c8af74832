"""What is uploaded to a real controller, beside what Iris's own client would upload."""

import io
import json
import random
import runpy
import subprocess
import urllib.request
import zipfile

import pytest
from harness import ROOT

ASK_IRIS = """
import json, os, sys
from iris.cluster.client.bundle import collect_workspace_files
for _ in sys.stdin:
    print(json.dumps([os.path.relpath(path, sys.argv[1]) for path in collect_workspace_files(sys.argv[1])]), flush=True)
"""
FOLDERS = ["", "data/", "data1/raw/", "my-keys/", "src/data/", "tests/", "tests/a/b/", "docs/x y/", "target/"]
# No name that git quotes: Iris's client loses those.
NAMES = ["a.py", ".env", "key_1.pem", "n{2}.json", "d.ckpt", "12.ckpt", "a[1].json", "x.so", "OPS.md", "q'#].txt"]
# Each either is misread by POSIX's regular expressions, or needs care in TOML.
EXCLUDES = [
    *[r"^[\w-]+/a\.py$", r"\Adata/", r"\.pem\Z", r"[\d]+\.ckpt", r"^data\D", r"a.+?/raw", r"(?P<n>src|my-keys)/"],
    *[r"^(?!src/).*\.env$", r"(?<!/)key_", r"[\]#]", r"\bkeys\b", r"x\sy", r"q\"?'", r"n{", r"^.{,4}$", r"\x2eenv"],
]
INCLUDES = ["tests/**/*.json", "./tests/*.py", "**/b/*", "docs/*/[!a-d]*", "tests/a[[]1].json", "*/[^O]PS.md", "*.so"]


def spell_string(chance, text):
    escaped = json.dumps(text)[1:-1]
    ways = [f'"{escaped}"', f'"""\n\\\n  {escaped}"""', f"'''{text}'''"]
    ways.append('"' + "".join(f"\\u{ord(c):04x}" for c in text) + '"')
    return chance.choice(ways if "'" in text else [*ways, f"'{text}'"])


def spell_key(chance, *parts):
    quoted = [chance.choice([part, part, f'"{part}"', f"'{part}'"]) for part in parts]
    return chance.choice([".", " . ", "\t."]).join(quoted)


def spell_list(chance, texts):
    gap = chance.choice(["", " ", "\n", " # ] 'not this'\n"])
    return f"[{gap}" + f",{gap}".join(spell_string(chance, text) for text in texts) + chance.choice(["]", f",{gap}]"])


def spell_project(chance, settings):
    """The path tool.iris.bundle is split at random among a header, dotted keys and an inline table."""
    path = ["tool", "iris", "bundle"]
    in_header, dotted = sorted(chance.choices(range(4), k=2))
    lines = ["note = '''\n[tool.iris.bundle]\nexclude = ['a']\n'''"]
    if in_header:
        lines.append(f"[ {spell_key(chance, *path[:in_header])}\t] # here")
    prefix = path[dotted:] if dotted > in_header else path[in_header:]
    pairs = [f"{spell_key(chance, *prefix, key)} = {spell_list(chance, texts)}" for key, texts in settings.items()]
    lines += [f"{spell_key(chance, *path[in_header:dotted])}={{{', '.join(pairs)}}}"] if dotted > in_header else pairs
    return "\n".join([*lines, "[other]", "exclude = ['py']"]).replace("\n", chance.choice(["\n", "\r\n"]))


class Project:
    def __init__(self, gpudeck, site):
        self.gpudeck, self.site, self.folder = gpudeck, site, gpudeck.home / "work"
        for path in (folder + name for folder in FOLDERS for name in NAMES):
            gpudeck.write(self.folder / path, "")
        subprocess.run(["git", "init", "-q", self.folder], check=True, env=gpudeck.env)
        gpudeck.configure(site.entry | {"url": site.url})

    def describe(self, toml):
        self.gpudeck.write(self.folder / "pyproject.toml", toml)

    def uploaded(self):
        job_id = self.gpudeck.json("allocate", "--no-wait", cwd=self.folder)["job_id"]
        bundle_id = self.site.rpc("GetJobStatus", jobId=job_id)["request"]["bundleId"]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.site.url}/bundles/{bundle_id}.zip", timeout=60) as reply:
            names = zipfile.ZipFile(io.BytesIO(reply.read())).namelist()
        self.gpudeck.run("release")
        return {name for name in names if not name.endswith("/")}


@pytest.fixture
def project(gpudeck, iris_site):
    return Project(gpudeck, iris_site)


@pytest.fixture
def as_iris_sees_it(gpudeck, project):
    """One client answers for all seeds, since importing it takes seconds."""

    def ask():
        print(file=client.stdin, flush=True)
        return set(json.loads(client.stdout.readline()))

    python = runpy.run_path(str(ROOT / "tests/lab/iris-lab"))["PREFIX"] / "bin/python"
    argv = [python, "-c", ASK_IRIS, project.folder]
    with subprocess.Popen(argv, env=gpudeck.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:
        yield ask


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 100), marks=pytest.mark.soak)], ids=["few", "many"])
def test_any_spelling_uploads_what_iris_would(project, as_iris_sees_it, iris_site, seeds):
    iris_site.wait_running(iris_site.launch("/bob/everything", nodes=iris_site.nodes))  # so that ours never start
    for seed in seeds:
        chance = random.Random(seed)
        toml = spell_project(chance, {"exclude": chance.sample(EXCLUDES, 4), "include": chance.sample(INCLUDES, 3)})
        project.describe(toml)
        assert project.uploaded() == as_iris_sees_it(), toml


def test_what_cannot_be_honoured_uploads_nothing(gpudeck, project, iris_site):
    gpudeck.write(project.folder / "é.ckpt", "")
    refusals = {
        "exclude = '^data/'": "must be a list of strings",
        "exclude = [['^data/']]": "must be a list of strings",
        "excludes = ['^data/']": "Iris would ignore 'excludes'",
        "exclude = ['^data/'": "pyproject.toml:2: not valid TOML",
        "exclude = ['a']\nexclude = ['^data/']": "pyproject.toml:3: not valid TOML",
        "exclude = ['*.pem']": "not a glob",
        "exclude = ['(?i)PEM']": "it has flags",
        r"exclude = ['^\w\.ckpt']": "matches é.ckpt",
        "include = ['../x']": "not a path inside the project",
    }
    for setting, said in refusals.items():
        project.describe(f"[tool.iris.bundle]\n{setting}")
        assert said in gpudeck.run("allocate", "--no-wait", cwd=project.folder, status=2).stderr
    assert gpudeck.json("sessions") == [] and iris_site.live_jobs() == []
