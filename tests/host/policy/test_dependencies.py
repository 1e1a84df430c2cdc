"""A policy's rules for sources reach what an extension depends on, whoever wrote the lock file."""

import json
import shutil
from unittest.mock import Mock

import pytest

from stockade.base.errors import Refused
from stockade.boundary.code.snapshot import digest_of
from stockade.config.paths import Paths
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
