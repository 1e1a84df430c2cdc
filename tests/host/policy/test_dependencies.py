"""A policy's rules for sources reach what an extension depends on, whoever wrote the lock file."""

import json
import re
import shutil
import subprocess
import zipfile
from pathlib import Path
from unittest.mock import Mock

import pytest

from stockade.base.errors import Refused
from stockade.base.settings import Settings
from stockade.boundary.code.snapshot import digest_of
from stockade.boundary.launch.launcher import Launcher
from stockade.config.paths import Paths
from stockade.packages.fetcher import Fetcher
from stockade.packages.pinning import npm_for
from stockade.packages.runtimes import web_libraries
from stockade.packages.source import open_source
from stockade.policy.dependencies import packages_in
from stockade.policy.spec import Spec
from support.host import call_tool
from support.policy import Key
from support.registries import extension_files, write


@pytest.fixture
def greeter(bench, registry):
    registry.wheel("helper", "1.0", {"helper.py": "WORD = 'one'"}, requires=["deeper"])
    registry.wheel("deeper", "1.0", {"deeper.py": ""})
    files = extension_files(says="__import__('helper').WORD", dependencies=["helper"])
    return write(bench.folder / "greeter", files)


async def greeting(bench, *extensions, **options):
    async with bench.host(*extensions, **options) as host:
        return (await call_tool(host, "greet")).text


@pytest.mark.parametrize(
    ("rule", "refusal"),
    [
        ("sources = ['/*', 'pypi:helper']", "does not allow pypi:deeper==1.0, on which"),
        ("banned = ['pypi:deeper']", "bans pypi:deeper"),
    ],
)
async def test_sources_and_bans_reach_the_dependencies_of_a_path(bench, policy, greeter, rule, refusal):
    policy.machine(rule)
    with pytest.raises(Refused, match=refusal):
        await greeting(bench, greeter)
    policy.machine("sources = ['/*', 'pypi:helper', 'pypi:deeper']\nbanned = ['pypi:deeper==0.9']")
    assert await greeting(bench, greeter) == "one"


def fetcher(ceiling):
    return Fetcher(Paths.locate(), Launcher(Settings(), ceiling))


async def test_an_edit_keeps_a_paths_locked_versions_and_a_ban_resolves_them_again(policy, registry, greeter):
    async def locked(rule):
        return list((await fetcher(policy.machine(rule)).open(str(greeter))).manifest.pins)

    assert await locked("sources = ['*']") == ["deeper==1.0", "helper==1.0"]
    registry.wheel("helper", "2.0", {"helper.py": ""})
    registry.requests.clear()
    write(greeter, {"notes.txt": "An edit, as `ext dev` sees on each save."})
    assert (await locked("sources = ['*']"), registry.requests) == (["deeper==1.0", "helper==1.0"], [])
    assert await locked("banned = ['pypi:helper==1.0']") == ["helper==2.0"]


async def test_the_rules_reach_go_modules_that_go_mod_and_go_sum_leave_out(policy, go, monkeypatch, tmp_path):
    for name, needs in (("outer", "require corp.invalid/inner v1.0.0\n"), ("inner", "")):
        listed = {
            "v1.0.0.mod": f"module corp.invalid/{name}\n{needs}",
            "v1.0.0.info": '{"Version": "v1.0.0"}',
        }
        versions = write(tmp_path / f"origin/corp.invalid/{name}/@v", listed)
        with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
            archive.writestr(f"corp.invalid/{name}@v1.0.0/x.go", "package x\n")
    # The real SDK's modules would take many seconds to unpack.
    write(
        tmp_path / "sdk/go", {"go.mod": "module stockade/sdk\ngo 1.21\n", "go.sum": "", "x.go": "package x"}
    )
    monkeypatch.setattr("stockade.packages.runtimes.go.bundled", lambda name: tmp_path / name)
    monkeypatch.setenv("GOPROXY", (tmp_path / "origin").as_uri())
    monkeypatch.setenv("GOSUMDB", "off")
    monkeypatch.setenv("GOMODCACHE", str(tmp_path / "modules"))
    module = go("caller", "package main\n")
    write(module, {"go.mod": "module caller\ngo 1.16\nrequire corp.invalid/outer v1.0.0\n"})

    async def open_under(rule):
        await fetcher(policy.machine(rule)).open(str(module))

    def hashed():
        return f"required = [{{ source = '{module}', hash = '{digest_of(module, Paths.locate())}' }}]"

    for rule, refusal in {
        "sources = ['/*', 'go:corp.invalid/outer']": "does not allow go:corp.invalid/inner@v1.0.0, on which",
        "banned = ['go:corp.invalid/inner@v1.0.*']": "bans go:corp.invalid/inner",
        hashed(): "does not cover its dependencies: go:.*go mod tidy",
    }.items():
        with pytest.raises(Refused, match=refusal):
            await open_under(rule)
    await open_under("sources = ['/*', 'go:corp.invalid/*']\nbanned = ['go:corp.invalid/inner@v0.9.0']")
    subprocess.run(["go", "mod", "download", "-modcacherw", "all"], cwd=module, check=True)
    await open_under(hashed())


async def test_the_rules_reach_a_components_libraries_unless_the_team_has_locked_them(
    policy, registry, greeter
):
    registry.npm("@acme/badge", "1.0.0", {"index.js": ""}, dependencies={"@acme/deeper": "*"})
    registry.npm("@acme/deeper", "1.0.0", {"index.js": ""})
    paths = Paths.locate()
    source = open_source(str(greeter), paths)

    async def install(rule):
        ceiling = policy.machine(rule)
        npm = await npm_for("greeter", fetcher(ceiling))
        return await web_libraries.install(npm, paths, ceiling, source, ["@acme/badge@^1"])

    hashed = f"required = [{{ source = '{greeter}', hash = '{source.content}' }}]"
    for rule, refusal in {
        "banned = ['npm:@acme/deeper']": "bans npm:@acme/deeper",
        "sources = ['/*', 'npm:@acme/badge']": "does not allow npm:@acme/deeper@1.0.0, on which",
        hashed: "does not cover its dependencies: npm:@acme/badge",
    }.items():
        with pytest.raises(Refused, match=refusal) as refused:
            await install(rule)
    await install("sources = ['/*', 'npm:@acme/*']")
    own, teams = map(Path, re.search(r"review (.*), and copy it to (.*)\.\n", str(refused.value)).groups())
    teams.parent.mkdir()
    shutil.move(own, teams)
    assert (await install(hashed) / "node_modules/@acme/deeper").is_dir()
    assert not own.exists()


def test_a_python_package_cannot_pass_for_an_npm_one():
    pins = {'banned==1.0; os_name != "node_modules/x"': {"name": "allowed", "version": "1.0.0"}}
    assert list(packages_in(pins)) == [Spec("pypi", "banned", "==1.0")]


@pytest.mark.parametrize("proof", ["hash", "signature"])
async def test_a_hash_or_signature_needs_the_teams_lock_for_dependencies(
    bench, policy, registry, greeter, proof
):
    content = digest_of(greeter, Paths.locate())
    assert bench.command("ext", "install", greeter, "--yes").returncode == 0
    reviewed = shutil.copy(bench.home / "extensions.lock", bench.folder)
    assert bench.command("ext", "remove", "greeter").returncode == 0
    if proof == "hash":
        policy.machine(f"required = [{{ source = '{greeter}', hash = '{content}' }}]")
    else:
        key = Key(bench.folder / "key")
        write(policy.folder, {f"signatures/{content[7:]}.sig": key.sign(content)})
        policy.machine(f"signers = ['{key.public}']")
    with pytest.raises(Refused, match=f"requires a {proof} .* does not cover its dependencies: pypi:"):
        await greeting(bench, greeter)
    shutil.copy(reviewed, policy.folder)
    registry.wheel("helper", "2.0", {"helper.py": "WORD = 'unreviewed'"})
    assert await greeting(bench, greeter) == "one"


async def test_a_lock_file_inside_the_extension_is_covered_by_its_hash(bench, policy, registry):
    registry.npm("@acme/helper", "1.0.0", {"index.js": ""})
    package = {"dependencies": {"@acme/helper": "^1"}}
    code = {
        "stockade.toml": 'name = "tool"\nruntime = "node"\nentry = "main.mjs"',
        "main.mjs": "import {Extension} from 'stockade-sdk'\nexport default new Extension()",
    }
    folder = write(bench.folder / "tool", {**code, "package.json": json.dumps(package)})

    async def start():
        policy.machine(
            f"required = [{{ source = '{folder}', hash = '{digest_of(folder, Paths.locate())}' }}]"
        )
        async with bench.host() as host:
            return host.extensions.named("tool").source.manifest.pins

    with pytest.raises(Refused, match="does not cover its dependencies: npm:@acme/helper"):
        await start()
    integrity = json.loads(registry.files["/@acme/helper"])["versions"]["1.0.0"]["dist"]["integrity"]
    locked = {"node_modules/@acme/helper": {"version": "1.0.0", "integrity": integrity}}
    write(folder, {"package-lock.json": json.dumps({"lockfileVersion": 3, "packages": locked})})
    registry.npm("@acme/helper", "1.1.0", {"index.js": ""})
    assert await start() == locked


@pytest.mark.parametrize(
    ("change", "refusal"), [("add", "adds pypi:extra==1.0"), ("empty", "leaves out pypi:")]
)
async def test_a_projects_lock_file_cannot_add_a_package_or_unlock_them(
    bench, policy, greeter, change, refusal
):
    assert bench.command("ext", "install", "-l", greeter, "--yes").returncode == 0
    policy.machine("sources = ['/*', 'pypi:*']")
    assert await greeting(bench, trust_project=True) == "one"
    file = bench.workspace / ".stockade/extensions.lock"
    lock = json.loads(file.read_text())
    [record] = lock["packages"].values()
    pins = record["dependencies"]
    record["dependencies"] = pins | {"extra==1.0": pins["deeper==1.0"]} if change == "add" else {}
    file.write_text(json.dumps(lock))
    async with bench.host(trust_project=True) as host:
        assert not host.extensions.all
    assert refusal in bench.notices


@pytest.mark.parametrize(
    "pin",
    [
        *({"version": each} for each in ("1.2.3", "v1.2.3", "=1.2.3", "^1.2.3", "01.2.3", "1.2.3+a", 1)),
        {"version": "npm:other@1.0.0"},
        {"version": "1.2.4", "name": ["helper"]},
    ],
    ids=str,
)
def test_a_lock_file_cannot_spell_its_way_past_a_ban(policy, pin):
    ceiling = policy.machine("banned = ['npm:helper@1.2.3', 'npm:other']")

    def check(pin):
        source = Mock(manifest=Mock(version="1.0.0", pins={"node_modules/helper": pin}))
        source.spec = Spec("npm", "tool", "1.0.0")
        ceiling.check_source(source)

    check({"version": "1.2.4-beta.1+a"})
    with pytest.raises(Refused, match="helper"):
        check(pin)
