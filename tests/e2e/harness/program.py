"""The real binary, run as the user "alice" in a home of its own with nothing of the caller's environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from .places import BINARY
from .tmux import Tmux
from .waiting import wait_until

SANITIZER_EXIT = 86


class Background(subprocess.Popen):
    """A running command whose output so far can be read at any time, as `out` and `err`."""

    def __init__(self, argv, stem, **options):
        self.paths = stem.with_suffix(".out"), stem.with_suffix(".err")
        with open(self.paths[0], "w") as out, open(self.paths[1], "w") as err:
            super().__init__(argv, stdout=out, stderr=err, **{"stdin": subprocess.DEVNULL, **options})

    @property
    def out(self):
        return self.paths[0].read_text(errors="replace")

    @property
    def err(self):
        return self.paths[1].read_text(errors="replace")

    def wait_for(self, text, timeout=60):
        wait_until(lambda: text in self.out + self.err, lambda: f"{text!r} in:\n{self.out}{self.err}", timeout)


class Gpudeck:
    def __init__(self, folder):
        self.program, self.owner = BINARY, None
        self.running, self.screens = [], []
        self.settle(folder)

    def settle(self, folder):
        self.folder = Path(folder)
        self.home = self.cwd = self.folder / "home"
        self.bin = self.home / "bin"
        self.config = self.home / ".config/gpudeck/config.yaml"
        self.state = self.home / ".local/state/gpudeck"
        self.bin.mkdir(parents=True)
        sanitizer = f"log_path={self.folder}/sanitizer:exitcode={SANITIZER_EXIT}:print_stacktrace=1"
        self.env = {
            "HOME": str(self.home),
            "USER": "alice",
            "LOGNAME": "alice",
            "SHELL": "/bin/sh",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "PATH": f"{self.bin}:{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin:/opt/homebrew/bin",
            "RUNPOD_API_BASE_URL": "unset-in-tests",  # no URL, so the live service cannot be reached by default
            **dict.fromkeys(["ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"], sanitizer),
        }

    def become(self, owner, folder):
        """From now on runs as another user of this machine (a pwd entry), in a new `folder` that it can reach."""
        self.settle(folder)
        self.owner = owner
        self.env["PATH"] = f"{self.bin}:/usr/local/bin:/usr/bin:/bin"
        copy = shutil.copy(BINARY, self.folder / "gpudeck")  # the checkout may be in a private home
        switch = f"setpriv --reuid={owner.pw_uid} --regid={owner.pw_gid} --init-groups"
        self.program = self.write(self.folder / "as-user", f'#!/bin/sh\nexec {switch} {copy} "$@"\n', 0o755)
        self.hand_over(self.bin)

    def hand_over(self, path):
        """Gives a path, and the folders that lead to it, to the user that gpudeck runs as."""
        for part in (path, *path.parents):
            if self.owner and part.is_relative_to(self.folder):
                os.chown(part, self.owner.pw_uid, self.owner.pw_gid)

    def write(self, path, text, mode=0o600):
        """Writes a file, relative to the home."""
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        path.chmod(mode)
        self.hand_over(path)
        return path

    def script(self, name, body):
        """Puts a shell script first on gpudeck's PATH."""
        return self.write(self.bin / name, f"#!/bin/sh\n{body}\n", 0o755)

    def configure(self, *backends, **top_level):
        """Writes the default config file. A backend is a config entry, or a lab's site (with `entry` and `env`)."""
        entries = [getattr(backend, "entry", backend) for backend in backends]
        for backend in backends:
            self.env.update({name: str(value) for name, value in getattr(backend, "env", {}).items()})
        plain = json.loads(json.dumps({"gpudeck": 1, **top_level, "backends": entries}, default=str))
        return self.write(self.config, yaml.safe_dump(plain, sort_keys=False))

    def environment(self, changes):
        return {name: str(value) for name, value in {**self.env, **(changes or {})}.items() if value is not None}

    def run(self, *arguments, status=0, input="", env=None, cwd=None, timeout=120):
        """Runs a command to its end and asserts its exit status, unless that is None. In env, None unsets."""
        done = subprocess.run(
            [self.program, *map(str, arguments)],
            env=self.environment(env),
            cwd=cwd or self.cwd,
            input=input,
            capture_output=True,
            errors="replace",
            timeout=timeout,
            start_new_session=True,
        )
        told = f"gpudeck {' '.join(map(str, arguments))} exited {done.returncode}:\n{done.stdout}{done.stderr}"
        assert done.returncode != SANITIZER_EXIT, told + self.sanitizer_reports()
        assert status in (None, done.returncode), told
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run("--json", *arguments, **options).stdout)

    def background(self, *arguments, env=None, cwd=None, **options):
        stem = self.folder / f"background-{len(self.running)}"
        options = {"env": self.environment(env), "cwd": cwd or self.cwd, "start_new_session": True, **options}
        self.running.append(Background([self.program, *map(str, arguments)], stem, **options))
        return self.running[-1]

    def killed_after(self, steps, *arguments):
        """Sends SIGKILL once --verbose has shown this many requests and programs. False if it ended first."""
        argv = [self.program, "--verbose", *map(str, arguments)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(argv, env=self.environment({}), cwd=self.cwd, **pipes) as process:
            for line in process.stderr:
                steps -= line.startswith(b"+ ")
                if steps == 0:
                    process.kill()
                    return True
        return False

    def screen(self, *arguments, size=(120, 40), env=None, cwd=None, program=None):
        """Starts gpudeck, or another program, in a terminal."""
        argv = [program or self.program, *arguments]
        if program == "strace":  # under which the check for leaks cannot run, and reports that
            env = {"ASAN_OPTIONS": f"{self.env['ASAN_OPTIONS']}:detect_leaks=0", **(env or {})}
        self.screens.append(Tmux().start(argv, size, self.environment(env), cwd or self.cwd))
        return self.screens[-1]

    def sanitizer_reports(self):
        return "".join(path.read_text(errors="replace") for path in self.folder.glob("sanitizer.*"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        statuses = [process.poll() for process in self.running] + [screen.status() for screen in self.screens]
        for process in self.running:
            process.kill()
            process.wait()
        for screen in self.screens:
            screen.close()
        reports = self.sanitizer_reports()
        assert not reports and SANITIZER_EXIT not in statuses, f"a sanitizer reported a fault:\n{reports}"
