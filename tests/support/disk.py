"""A small disk of its own, in a private mount namespace, which can be filled."""

import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from support import host


class Disk:
    def __init__(self, holder, mount):
        self.enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        # The way to it from outside the namespace.
        self.path = Path(f"/proc/{holder.pid}/root{mount}")

    def fill(self):
        with open(self.path / "ballast", "ab", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(1 << 16))

    def make_room(self):
        (self.path / "ballast").unlink()

    def copy(self, to):
        """SQLite resolves links, so it cannot open a file through /proc."""
        return shutil.copytree(self.path, to, ignore=shutil.ignore_patterns("ballast"))


@pytest.fixture
def disk(bench, monkeypatch):
    """Holds the home, for each command that `bench` runs."""
    for program in ("unshare", "nsenter"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    script = 'mount -t tmpfs -o size=4m,mode=700 tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, bench.home]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("unshare cannot make a user namespace here")
        disk = Disk(holder, bench.home)
        (disk.path / "settings.toml").write_text(host.PATIENT)
        wrapper = bench.folder / "stockade"
        inside = shlex.join([*disk.enter, "env", f"--chdir={bench.workspace}", host.STOCKADE])
        wrapper.write_text(f'#!/bin/sh\nexec {inside} "$@"\n')
        wrapper.chmod(0o700)
        monkeypatch.setattr(host, "STOCKADE", str(wrapper))
        yield disk
