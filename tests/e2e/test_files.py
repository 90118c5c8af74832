"""What cp and sync must never do to a file. `sync --delete` runs only in pods' own homes."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import debian, wait_until
from labs.files import change, shell, stages, tree
from labs.kube import both_ways_in

pytestmark = pytest.mark.no_kubectl

BIG = 3 << 20
LATIN = os.fsdecode(b"caf\xe9.txt")


@pytest.mark.parametrize("way", ["up", "down"])
def test_a_file_that_changes_while_it_is_copied(gpudeck, pair, meddler, any_tools, way):
    here, there = gpudeck.home / "run", pair.homes[0] / "run"
    source, copy = (here, there) if way == "up" else (there, here)
    words = ("run", ":") if way == "up" else (":run", ".")
    for name, kind in (("a.pt", "shrinks"), ("é\n:", "is rewritten"), ("b", "is rewritten longer"), ("log", "grows")):
        shell("rm -rf run", source.parent)
        content = gpudeck.write(source / name, os.urandom(BIG)).read_bytes()
        gpudeck.write(copy / name, "the good copy")
        meddler.during("upload" if way == "up" else "read", 1 << 20, change(kind, source / name))
        done = gpudeck.run("cp", "--node", 0, *words, status=0 if kind == "grows" else 1)
        assert (source / name).read_bytes() != content
        assert (copy / name).read_bytes() == (content if kind == "grows" else b"the good copy")
        assert kind == "grows" or "changed while" in done.stderr or "short read" in done.stderr
    assert not stages(gpudeck.home, *pair.homes)


def test_a_file_that_is_saved_anew_before_its_turn_is_not_sent_in_part(gpudeck, pair, meddler):
    gpudeck.write("big", os.urandom(BIG))
    config = gpudeck.write("config", "lr: 1\n")
    meddler.during("upload", 1 << 20, f"echo 'lr: 1000' >{config}")
    assert "changed while" in gpudeck.run("cp", "--node", 0, "big", "config", ":", status=1).stderr
    assert not (pair.homes[0] / "config").exists()


@both_ways_in
def test_a_copy_that_is_cut_short_leaves_nothing(gpudeck, pair, meddler):
    for name in "abc":  # each entry fills 1 KiB, so a cut can fall between two, where tar sees no fault
        gpudeck.write(pair.homes[0] / "run" / name, name)
    meddler.during("download", 0, "dd bs=1 count=1537 2>/dev/null; cat >/dev/null; exit 0")
    assert "connection was lost" in gpudeck.run("cp", "--node", 0, ":run", "back", status=1).stderr
    assert not (gpudeck.home / "back").exists()

    gpudeck.write("big", os.urandom(BIG))
    meddler.cut("upload", 1 << 20)
    gpudeck.run("cp", "big", ":", status=1)
    assert not stages(gpudeck.home, *pair.homes)


def test_an_interrupted_copy_leaves_nothing(gpudeck, pair, meddler):
    gpudeck.write("big", os.urandom(BIG))
    gpudeck.write(pair.homes[0] / "run/a", "a")
    waiting = gpudeck.folder / "waiting"
    wait = f"touch {waiting}; sleep 60"
    for arrange, words in (
        (lambda: meddler.before_upload(wait), ("big", ":")),
        (lambda: meddler.during("upload", 1 << 20, wait), ("big", ":")),
        (lambda: meddler.during("download", 1024, wait), ("--node", 0, ":run", "back")),
    ):
        arrange()
        copying = gpudeck.background("cp", *words)
        wait_until(waiting.exists, "the copy to begin")
        copying.send_signal(signal.SIGINT)
        assert copying.wait(60) != 0
        assert not stages(gpudeck.home, *pair.homes)
        waiting.unlink()
    assert not [home for home in pair.homes if (home / "big").exists()]


def test_a_file_is_never_copied_onto_itself(gpudeck, pair, any_tools):
    """The lab's pods see this machine's files, as nodes do on a shared disk."""
    disk = gpudeck.home / "disk"
    log = gpudeck.write(disk / "run/train.log", "step 1\n")
    shell("ln run/train.log hard; ln -s run/train.log soft; mkdir other; ln run/train.log other/", disk)
    before, inode = tree(disk), log.stat().st_ino
    for source, destination in (
        ("run/train.log", "run"),
        ("run/train.log", "hard"),
        ("soft", "run/train.log"),
        ("run", "."),
        ("run/.", "other"),
    ):
        for words in ((f"{disk}/{source}", f":{disk}/{destination}"), (f":{disk}/{source}", f"{disk}/{destination}")):
            assert "the same file" in gpudeck.run("cp", "--node", 0, *words, status=1).stderr
    assert "into itself" in gpudeck.run("cp", "--node", 0, f":{disk}", disk / "run", status=1).stderr
    assert (tree(disk), log.stat().st_ino) == (before, inode)


# Each makes the folders `from` and `to`.
ACCEPTED = """
mkdir -p from/sub from/private to/sub to/real; chmod 700 from/private
for name in secret script linked hard sub/deep new open; do echo "new $name" >"from/$name"; done
chmod 755 from/secret; chmod 777 from/open; chmod 444 from/new; ln from/new from/twin
ln -s new from/was-file; ln -s nowhere from/was-link; ln -s sub from/was-folder-link
for name in secret script real/target hard sub/deep was-file; do echo old >"to/$name"; done
chmod 600 to/secret; chmod 750 to/script; chmod 640 to/real/target; chmod 700 to/sub
ln -s real/target to/linked; ln to/hard to/other-name; ln -s secret to/was-link; ln -s real to/was-folder-link
"""
REFUSED = {
    "a link to nothing": "echo new >from/x; ln -s nowhere to/x",
    "a file cannot replace": "echo new >from/x; mkdir to/x",
    "a folder cannot replace": "mkdir from/x; echo old >to/x",
    "a link cannot replace": "ln -s a from/x; mkdir to/x",
}


def modes_and_links(folder):
    return {path: ((folder / path).lstat().st_mode, (folder / path).lstat().st_nlink) for path in tree(folder)}


@pytest.mark.parametrize("way", ["up", "down"])
def test_modes_and_links_are_as_gnu_cp_leaves_them(gpudeck, pair, any_tools, way):
    def copy(name, script, source="from/.", destination="to", status=0):
        oracle, here, there = (top / name for top in (gpudeck.folder / "oracle", gpudeck.home, pair.homes[0]))
        for folder in (oracle, here, there):
            folder.mkdir(parents=True)
            shell(script, folder)
        expected = subprocess.run(["cp", "-RH", source, destination], cwd=oracle, capture_output=True)
        assert expected.returncode == status
        colons = ("", ":") if way == "up" else (":", "")
        words = (f"{colons[0]}{name}/{source}", f"{colons[1]}{name}/{destination}")
        return oracle, there if way == "up" else here, gpudeck.run("cp", "--node", 0, *words, status=status)

    for name, words in {
        "folder": (),
        "file": ("from/script", "to/secret"),
        "link": ("from/was-file", "to/linked"),
    }.items():
        oracle, result, _ = copy(name, ACCEPTED, *words)
        assert tree(result) == tree(oracle)
        assert modes_and_links(result) == modes_and_links(oracle)
    for message, script in REFUSED.items():
        _, result, done = copy(message, f"mkdir from to; echo new >from/a; {script}", status=1)
        assert message in done.stderr
        assert list(tree(result / "to")) == ["x"]


def test_cp_refuses_what_would_not_be_a_true_copy(gpudeck, pair):
    for words in ((":/proc/version", "copy"), ("/proc/version", ":copy")):
        assert "does not tell its size" in gpudeck.run("cp", "--node", 0, *words, status=1).stderr
    shell("mkdir a b; echo a >a/x; echo b >b/x", pair.homes[0])
    assert "two sources" in gpudeck.run("cp", "--node", 0, ":a/x", ":b/x", ".", status=2).stderr

    shell("mkdir a; echo mine >notes; ln -s ../notes a/x", gpudeck.home)  # as an earlier copy of the folder may leave
    assert "a link out of the folder" in gpudeck.run("cp", "--node", 0, ":a", ".", status=1).stderr
    assert (gpudeck.home / "notes").read_text() == "mine\n"


def test_nodes_that_share_a_folder_but_not_all_below_it_each_get_their_files(gpudeck, pair, meddler):
    gpudeck.write("data/scratch/shard", "content")
    shared = gpudeck.home / "shared"
    shared.mkdir()
    # A link that leads each node to a disk of its own: to a folder that it holds open.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as disks:
        shell("mkdir 0 1", disks)
        (shared / "scratch").symlink_to("/proc/self/fd/9")
        gpudeck.write(meddler.bin / "sh", f'#!/bin/dash\nexec /bin/dash "$@" 9<{disks}/${{NODE_RANK:-0}}\n', 0o755)
        gpudeck.run("cp", "data/.", f":{shared}")
        assert [path for path in sorted(tree(disks)) if "shard" in path] == ["0/shard", "1/shard"]

        shell("echo old | tee 0/config 1/config", disks)
        (shared / "config").symlink_to("/proc/self/fd/9/config")
        gpudeck.run("cp", gpudeck.write("new", "new"), f":{shared}/config")
        assert [Path(disks, rank, "config").read_text() for rank in "01"] == ["new", "new"]


class Project:
    def __init__(self, gpudeck, pair):
        self.gpudeck, self.pair, self.root = gpudeck, pair, gpudeck.home / "project"
        self.root.mkdir()
        self.edit("git init -q; echo 1 >train.py")

    def edit(self, script):
        shell(script, self.root)

    def on(self, rank):
        return self.pair.homes[rank] / "project"

    def run(self, *flags):
        return self.gpudeck.run("sync", *flags, cwd=self.root)

    def json(self, *flags):
        return self.gpudeck.json("sync", *flags, cwd=self.root)

    def files(self):
        return {path: entry for path, entry in tree(self.root).items() if not path.startswith(".git")}


@pytest.fixture
def project(gpudeck, pair, meddler):
    return Project(gpudeck, pair)


def test_sync_deletes_only_what_it_put_on_that_node(gpudeck, project, any_tools):
    project.edit("for name in own same edited remade plain; do echo sent >$name; done")
    project.run("--node", 0)
    gpudeck.write(project.on(1) / "own", "node 1's own")
    shell("echo sent >same", project.on(1))
    shell("echo SENT >edited; echo sent >new; mv new remade", project.on(0))
    project.edit("rm own same edited remade plain")
    done = project.run("--delete")
    assert sorted(tree(project.on(0))) == ["edited", "remade", "train.py"]
    assert sorted(tree(project.on(1))) == ["own", "same", "train.py"]
    assert "edited is gone here but stays there" in done.stderr


def test_a_delete_on_one_node_is_still_owed_to_the_other(project):
    project.edit("echo 1 >old.py")
    project.run()
    project.edit("rm old.py")
    assert project.json("--delete", "--node", 0)["removed"] == ["old.py"]
    assert "1 file was deleted here and left there" in project.run().stderr
    assert project.json("--delete")["removed"] == ["old.py"]
    assert tree(project.on(0)) == tree(project.on(1)) == project.files()


def test_sync_deletes_nothing_on_a_replacement_pod(gpudeck, pair, project):
    project.edit("echo 1 >old.py")
    project.run()
    pair.replace_pod(1)
    gpudeck.write(project.on(1) / "old.py", "1\n", 0o644)
    project.edit("rm old.py")
    project.run("--delete")
    assert [(project.on(rank) / "old.py").exists() for rank in (0, 1)] == [False, True]


def test_sync_follows_a_path_that_changes_its_kind(gpudeck, project, any_tools):
    project.edit("mkdir lib to-file to-link used; for d in */; do echo 1 >$d/a; done; echo 1 >file; ln -s lib link")
    project.edit("git add .")
    project.run()
    gpudeck.write(project.on(1) / "used/results", "made on the node", 0o644)
    project.edit("rm -r to-file to-link used file link; echo 2 >to-file; echo 2 >used; ln -s lib to-link")
    project.edit("mkdir file link; echo 1 >file/a; echo 1 >link/a; echo 2 >train.py")
    planned = project.json("--dry-run")
    done = project.run("--json")
    assert json.loads(done.stdout) == planned
    assert tree(project.on(0)) == project.files()
    kept = {"used.before-sync": ("folder",), "used.before-sync/results": ("file", b"made on the node", 0o644)}
    assert tree(project.on(1)) == project.files() | kept
    assert "used.before-sync" in done.stderr


def test_sync_replaces_links_that_cannot_be_followed(project, any_tools):
    project.edit("ln -s loop loop; ln -s loop other; ln -s train.py/inside through")
    project.run()
    project.edit("rm loop other through; echo 1 >loop; ln -s train.py other; echo 2 >through")
    project.run()
    assert tree(project.on(0)) == project.files()


def test_sync_writes_through_no_link_to_another_of_its_folders(project):
    project.edit("mkdir v1; echo first >v1/config")
    project.run()
    (project.on(0) / "latest").symlink_to("v1")
    project.edit("mkdir latest; echo second >latest/config")
    project.run()
    assert [(project.on(0) / name / "config").read_text() for name in ("v1", "latest")] == ["first\n", "second\n"]
    assert (project.on(0) / "latest.before-sync").is_symlink()


def test_sync_keeps_a_files_mode_but_for_its_executable_bit(project):
    project.edit("echo 1 >run.sh")
    project.run()
    shell("chmod 600 train.py run.sh", project.on(0))
    project.edit("echo 2 >train.py; chmod +x run.sh")
    project.run()
    assert tree(project.on(0)) == {"train.py": ("file", b"2\n", 0o600), "run.sh": ("file", b"1\n", 0o711)}


def test_sync_remembers_any_name(gpudeck, project):
    for name in (LATIN, "two\nlines", "a ./b"):
        gpudeck.write(project.root / name, "1")
    project.run()
    assert "deleted here" not in project.run().stderr
    project.edit("rm -r caf* two* a*")
    assert len(project.json("--delete")["removed"]) == 3
    assert sorted(tree(project.on(1))) == ["a .", "train.py"]


def fnv1a(text):
    value = 0xCBF29CE484222325
    for byte in text.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def test_the_first_formats_list_of_sent_files_opens_and_deletes_nothing(gpudeck, project):
    (session,) = (json.loads(path.read_text()) for path in (gpudeck.state / "sessions").glob("*.json"))
    identity = "\n".join((session["backend_identity"], session["token"], str(project.root), "./project"))
    gpudeck.write(
        gpudeck.state / f"sync/{fnv1a(identity):016x}.json", '{"version": 1, "paths": ["old.py", "train.py"]}'
    )
    theirs = gpudeck.write(project.on(1) / "old.py", "whose?")
    assert "old.py is gone here but stays there" in project.run("--delete").stderr
    assert theirs.exists()


@pytest.mark.soak
def test_a_download_is_unpacked_by_the_tar_that_macos_has(gpudeck, pair):
    debian("libarchive-tools")
    gpudeck.script("tar", f'touch {gpudeck.folder}/used; exec bsdtar "$@"')
    shell("mkdir -p d/sub; echo a >d/a; echo b >d/._a; ln d/a d/sub/same; ln -s a d/link; chmod 750 d/a", pair.homes[0])
    gpudeck.run("cp", "--node", 0, ":d", "d")
    assert (gpudeck.folder / "used").exists()
    assert tree(gpudeck.home / "d") == tree(pair.homes[0] / "d")
