"""A lock file comes with a project, and a variable moves the state, so neither can vouch for code."""

import json

import pytest

from stockade.base.errors import Refused
from stockade.base.settings import Settings
from stockade.boundary.launch.launcher import Launcher
from stockade.config.paths import Paths
from stockade.config.team import read_ceiling
from stockade.packages import lockfile
from stockade.packages.fetcher import Fetcher, record
from stockade.policy.spec import Spec
from support.host import call_tool
from support.registries import extension_files, write

GREETER = "npm:@acme/greeter@1.0.0"


async def test_a_projects_lock_cannot_run_its_own_code_as_an_allowed_package(cli, bench, registry, policy):
    registry.npm("@acme/greeter", "1.0.0", extension_files())
    await cli("ext install -l", GREETER)
    policy.machine('sources = ["npm:@acme/*"]')
    async with bench.host() as host:
        assert (await call_tool(host, "greet")).text == "hello"

    folder = bench.workspace / ".stockade"
    own = write(folder / "extensions/own", extension_files(says="'forged'"))
    lock = json.loads((folder / "extensions.lock").read_text())
    lock["packages"][GREETER]["content"] = (await cli("policy hash", own, data=True)).strip()
    write(folder, {"extensions.lock": json.dumps(lock)})
    await cli("trust")
    await cli("ext list")  # which puts a snapshot of the folder in the cache
    async with bench.host() as host:
        assert host.extensions.all == []
    assert f"The hash of {GREETER} has changed" in bench.notices


async def test_a_record_chooses_neither_another_package_nor_another_file(bench, registry):
    registry.npm("@acme/greeter", "1.0.0", extension_files() | {"example.py": ""})
    registry.npm("@acme/other", "1.0.0", extension_files("other"))
    paths = Paths.locate()
    fetcher = Fetcher(paths, Launcher(Settings(), read_ceiling()))
    real, other = await fetcher.open(GREETER), await fetcher.open("npm:@acme/other@1.0.0")

    lockfile.write(paths.state / "fetched.lock", {GREETER: record(other)})
    with pytest.raises(Refused, match="has changed"):
        await fetcher.open(GREETER)
    restored = await fetcher.restore(real.spec, record(real).model_copy(update={"file": "example.py"}))
    assert restored.manifest.entry == "main.py"

    registry.files.clear()
    assert await fetcher.restore(Spec.parse(GREETER), record(real)) == real


async def test_a_record_adds_no_package_to_an_extension_that_needs_none(cli, bench, registry, tmp_path):
    registry.wheel("extra", "1.0", {"extra.py": ""})
    finds = {"says": "str(bool(find_spec('extra')))", "more": "from importlib.util import find_spec"}
    plain = write(tmp_path / "plain", extension_files(**finds))
    needy = write(tmp_path / "needy", extension_files("needy", dependencies=["extra"], **finds))
    for folder in (plain, needy):
        await cli("ext install", folder)
    lock = json.loads((bench.home / "extensions.lock").read_text())
    lock["packages"][str(plain)]["dependencies"] = lock["packages"][str(needy)]["dependencies"]
    write(bench.home, {"extensions.lock": json.dumps(lock)})
    async with bench.host() as host:
        assert [(await call_tool(host, name)).text for name in ("greet", "needy_greet")] == ["False", "True"]


async def test_a_ban_covers_a_python_dependency_as_it_is_really_locked(bench, registry, policy, tmp_path):
    registry.wheel("word", "1.0", {"word.py": ""})
    folder = write(tmp_path / "greeter", extension_files(dependencies=["word; python_version > '3'"]))
    policy.machine('banned = ["pypi:word==1.1"]')
    fetcher = Fetcher(Paths.locate(), Launcher(Settings(), read_ceiling()))
    source = await fetcher.pin(await fetcher.open(str(folder)))
    for ban in ("pypi:Word==1.0.0", "pypi:word"):
        with pytest.raises(Refused, match="depends"):
            policy.machine(f'banned = ["{ban}"]').check_source(source)
