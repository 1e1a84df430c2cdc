"""Root and ordinary users meet different kernels, so root runs the suites again as a throw-away user."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
USER = {"user": 54321, "group": 54321, "extra_groups": []}


def interpreter():
    """One of this version that the user may run, which root's own may not be."""
    for candidate in (sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info)):
        if (
            subprocess.run(["sh", "-c", '"$0" -c pass', candidate], capture_output=True, **USER).returncode
            == 0
        ):
            return candidate
    pytest.skip("no python3 of this version is open to an ordinary user")


if os.geteuid() == 0:

    def test_the_suites_pass_for_an_ordinary_user():
        with tempfile.TemporaryDirectory() as home:
            os.chown(home, USER["user"], USER["group"])
            search = [path for path in sys.path if path and not path.startswith(sys.base_prefix + "/lib/")]
            env = {"HOME": home, "PATH": os.defpath, "PYTHONPATH": ":".join(search)}
            suites = [HERE / "test_contract.py", HERE / "test_linux.py"]
            options = [
                "-q",
                "-p",
                "no:cacheprovider",
                f"--basetemp={home}/t",
                "-k",
                "not docker and not huge",
            ]
            command = [interpreter(), "-m", "pytest", *options, *suites]
            done = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, **USER)
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr
        assert "skipped" not in done.stdout, done.stdout
