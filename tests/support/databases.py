"""Real PostgreSQL and Redis servers on loopback. Each fixture gives its server's port."""

import glob
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

import pytest

from support import docker
from support.servers import free_port


def program(name):
    path = ":".join([*glob.glob("/usr/lib/postgresql/*/bin"), os.environ["PATH"]])
    return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")


@contextmanager
def running(argv, ready, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(argv, **streams, **options) as server:
        try:
            assert any(ready in line for line in server.stdout)
            yield
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def postgres():
    # PostgreSQL refuses to run as root.
    options = {"user": docker.USER if os.geteuid() == 0 else None, "cwd": "/", "env": {"LC_ALL": "C"}}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chown(folder, options["user"] or -1, -1)
        setup = [program("initdb"), "--no-sync", "-U", "app", "-A", "trust", folder]
        subprocess.run(setup, check=True, capture_output=True, **options)
        argv = [
            program("postgres"),
            "-D",
            folder,
            "-p",
            str(port := free_port()),
            "-h",
            "127.0.0.1",
            "-k",
            "",
        ]
        with running(argv, "ready to accept", **options):
            yield port


@pytest.fixture(scope="module")
def redis():
    argv = [program("redis-server"), "--port", str(port := free_port()), "--bind", "127.0.0.1", "--save", ""]
    with running(argv, "Ready to accept", cwd="/"):
        yield port
