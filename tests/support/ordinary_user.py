"""Root and ordinary users meet different kernels, so root runs some suites again as a throw-away user."""

import os
import subprocess
import sys
import tempfile

import pytest

from support import docker

USER = {"user": 54321, "group": 54321, "extra_groups": [docker.USER]}


def _interpreter():
    """One of this version that the user may run, which root's own may not be."""
    for candidate in (sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info)):
        if not subprocess.run(
            ["sh", "-c", '"$0" -c pass', candidate], capture_output=True, **USER
        ).returncode:
            return candidate
    pytest.skip("no python3 of this version is open to an ordinary user")


def rerun(*arguments, env=()):
    """Runs pytest as that user, and gives its output. A skip fails."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        os.chown(home, USER["user"], USER["group"])
        search = [path for path in sys.path if path and not path.startswith(sys.base_prefix + "/lib/")]
        env = {"HOME": home, "PATH": os.defpath, "PYTHONPATH": ":".join(search), "CI": "1", **dict(env)}
        options = ["-q", "-p", "no:cacheprovider", f"--basetemp={home}/t"]
        command = [_interpreter(), "-m", "pytest", *options, *arguments]
        done = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, **USER)
    assert done.returncode == 0, done.stdout[-12000:] + done.stderr
    return done.stdout
