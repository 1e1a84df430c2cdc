import os

import anyio
import pytest

from stockade_runner.linux.supervisor import landlock
from support import docker
from support.decoys import decoys as make_decoys
from support.runners import working


@pytest.fixture(params=["bwrap", "landlock", "docker"])
def setup(request):
    """Tests may also ask for landlock-abiN, and for docker-apart: an engine that shares no filesystem."""
    return request.param


@pytest.fixture
def runner(setup, monkeypatch):
    """The name to give the host."""
    name, _, variant = setup.partition("-")
    if name == "docker":
        # An ordinary user cannot start an engine, and is lent root's.
        lent = os.environ.get("LENT_ENGINE_APART" if variant else "LENT_ENGINE")
        monkeypatch.setenv("DOCKER_HOST", lent or docker.engine(shared=not variant))
        return name
    if name != "kubernetes":
        anyio.run(working, name)
    if variant:
        monkeypatch.setattr(landlock, "abi", lambda: int(variant.removeprefix("abi")))
    return name


@pytest.fixture
def decoys(bench, runner):
    with make_decoys() as made:
        bench.workspace = made.root / "workspace"
        if runner == "docker" and os.geteuid() == 0:
            docker.hand_over(made.root)
        yield made
