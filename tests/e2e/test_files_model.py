"""Seeded changes to trees, here and on the nodes, with cp and sync compared to a model after each.

For cp the model is GNU cp, run on a copy of the destination. For sync it is a set, for each node, of the files
that sync put there and nobody has touched since. `sync --delete` runs only in pods' own homes."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from labs.files import change, shell, stages, tree

PLAIN_NAMES = ["a", "b", "c"]
ODD_NAMES = [
    "-rf",
    "s p",
    "two\nlines",
    "end\n",
    os.fsdecode(b"caf\xe9"),
    "界",
    "*",
    "$(x)'\"",
    "b\\n:",
    "..x",
    "n" * 120,
]
pytestmark = pytest.mark.no_kubectl

BIG = 3 << 20
ROUNDS = 6
SEEDS = [*range(2), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(2, 60))]


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def is_below(path, folder):
    return path.startswith(folder + "/")


def leaves(entries):
    return {path: entry for path, entry in entries.items() if entry[0] != "folder"}


def essence(entry):
    """What sync carries over."""
    return (*entry[:2], bool(entry[2] & 0o100)) if entry and entry[0] == "file" else entry


class Play:
    def __init__(self, gpudeck, pair, meddler, seed):
        self.gpudeck, self.meddler, self.random = gpudeck, meddler, random.Random(seed)
        self.names = PLAIN_NAMES + self.random.sample(ODD_NAMES, 3)
        self.here = gpudeck.home / "work"
        self.nodes = [home / "work" for home in pair.homes]
        for folder in (self.here, *self.nodes):
            folder.mkdir()
        if seed % 2:
            meddler.use_busybox()

    def entries(self, folder):
        return {path: entry for path, entry in tree(folder).items() if path.split("/")[0] != ".git"}

    def edit(self, folder, links=True):
        """Makes, changes or removes one path, which often was something else before. Gives that path."""
        existing = sorted(self.entries(folder))
        if existing and self.random.random() < 0.5:
            relative = Path(self.random.choice(existing))
        else:
            relative = Path(*self.random.choices(self.names, k=self.random.randint(1, 3)))
        for parent in reversed(relative.parents[:-1]):
            if (folder / parent).is_symlink() or not (folder / parent).is_dir():
                remove(folder / parent)
                (folder / parent).mkdir()
        path = folder / relative
        kind = self.random.choice(["file", "file", "file", "folder", "nothing", "link" if links else "file"])
        if kind != "file" or path.is_symlink() or path.is_dir():
            remove(path)
        if kind == "link":
            path.symlink_to(self.random.choice(self.names))
        elif kind == "folder":
            path.mkdir()
            (path / self.random.choice(self.names)).write_bytes(self.random.randbytes(8))
        elif kind == "file":
            path.write_bytes(self.random.randbytes(self.random.choice([0, 8, 8, 512, 70000])))
            path.chmod(self.random.choice([0o644, 0o600, 0o755]))
        return str(relative)

    def ranks(self):
        return self.random.choice([[0], [1], [0, 1], [0, 1]])

    def mishap(self, source, upload):
        """One round in three, arranges one that the command must not survive, and says so."""
        self.meddler.stop()
        remove(source / "big")  # an edit may have made it a folder
        kind = self.random.choice(["cut", "shrinks", "is rewritten", *[None] * 6])
        if not kind:
            return False
        (source / "big").write_bytes(self.random.randbytes(BIG))
        if kind == "cut":
            self.meddler.cut("upload" if upload else "download", self.random.randrange(BIG))
        else:
            self.meddler.during("upload" if upload else "read", 1 << 20, change(kind, source / "big"))
        return True

    def run(self, command, ranks, *words, status):
        done = self.gpudeck.run(command, "--node", ",".join(map(str, ranks)), *words, cwd=self.here, status=status)
        assert not stages(self.here, *self.nodes)
        return done


def gnu_cp(source, destination, scratch):
    """The tree that cp leaves, or None if it refuses something."""
    remove(scratch)
    subprocess.run(["cp", "-a", destination, scratch], check=True)
    done = subprocess.run(["cp", "-RH", f"{source}/.", scratch], capture_output=True)
    return None if done.returncode else tree(scratch)


def drop_links_in_doubt(source, destination):
    """Where cp's result depends on its order of work, or is not wanted: see the tests of modes and links."""
    sent = tree(source)
    for path, entry in tree(destination).items():
        if entry[0] != "link" or sent.get(path, entry)[0] == "link":
            continue
        target = Path(path).with_name(entry[1])
        if sent[path][0] == "folder" or str(target) in sent or (destination / target).is_symlink():
            (destination / path).unlink()


@pytest.mark.parametrize("seed", SEEDS)
def test_cp_does_what_gnu_cp_does_or_nothing(gpudeck, pair, meddler, seed):
    play = Play(gpudeck, pair, meddler, seed)
    for _ in range(ROUNDS):
        upload = play.random.random() < 0.5
        ranks = play.ranks() if upload else [play.random.randrange(2)]
        chosen = [play.nodes[rank] for rank in ranks]
        source, destinations = (play.here, chosen) if upload else (chosen[0], [play.here])
        for folder in (*[source] * 5, *destinations):
            play.edit(folder)
        for destination in destinations:
            drop_links_in_doubt(source, destination)
        spoiled = play.mishap(source, upload)

        expected = {folder: tree(folder) for folder in (play.here, *play.nodes)}
        results = {
            folder: None if spoiled else gnu_cp(source, folder, gpudeck.folder / "cp") for folder in destinations
        }
        expected |= {folder: result for folder, result in results.items() if result is not None}
        words = ("./.", ":work") if upload else (":work/.", ".")
        play.run("cp", ranks, *words, status=1 if None in results.values() else 0)
        for folder in (play.here, *play.nodes):
            if folder != source:
                assert tree(folder) == expected[folder]
        (source / "big").unlink(missing_ok=True)
        for folder in destinations:
            if results[folder] is None and not spoiled:  # or the same conflict would refuse every later round
                remove(folder)
                folder.mkdir()


def check_node(before, after, files, ours, deletes):
    """After a sync that succeeded."""
    for path, entry in files.items():
        assert essence(after.get(path)) == essence(entry), f"{path!r} is not up to date"
    made = [entry for path, entry in after.items() if ".before-sync" in path and before.get(path) != entry]
    for path, entry in before.items():
        if path in files:
            continue
        in_the_way = any(is_below(path, other) or is_below(other, path) for other in files)
        if path in ours and (deletes or in_the_way):
            assert path not in after, f"{path!r} was left"
        elif in_the_way:
            assert entry in made, f"{path!r} was lost"
        else:
            assert after.get(path) == entry, f"{path!r} was touched"
    assert not [path for path in after if path not in files and path not in before and ".before-sync" not in path]


@pytest.mark.parametrize("seed", SEEDS)
def test_sync_mirrors_the_checkout_and_loses_nothing_else(gpudeck, pair, meddler, seed):
    play = Play(gpudeck, pair, meddler, seed)
    shell("git init -q", play.here)
    ours = [set(), set()]
    for _ in range(ROUNDS):
        for _ in range(5):
            play.edit(play.here)
        if play.random.random() < 0.3:
            shell("git add -A", play.here)
        rank = play.random.randrange(2)
        touched = play.edit(play.nodes[rank], links=False)
        ours[rank] &= set(leaves(tree(play.nodes[rank])))
        ours[rank] -= {path for path in ours[rank] if path == touched or is_below(path, touched)}

        ranks, deletes = play.ranks(), play.random.random() < 0.5
        spoiled = play.mishap(play.here, upload=True)
        files = leaves(play.entries(play.here))
        before = [leaves(tree(node)) for node in play.nodes]
        inodes = [{path: (node / path).lstat().st_ino for path in before[i]} for i, node in enumerate(play.nodes)]
        play.run("sync", ranks, ":work", *["--delete"] * deletes, status=int(spoiled))
        for rank, node in enumerate(play.nodes):
            after = leaves(tree(node))
            if rank not in ranks:
                assert after == before[rank]
            elif spoiled:
                assert after.items() <= before[rank].items()
                assert set(before[rank]) - set(after) <= ours[rank] - set(files)
            else:
                check_node(before[rank], after, files, ours[rank], deletes)
                ours[rank] |= {path for path in files if (node / path).lstat().st_ino != inodes[rank].get(path)}
            ours[rank] &= set(after)
