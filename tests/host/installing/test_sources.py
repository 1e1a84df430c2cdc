import json
import subprocess
import sys

import pytest

from stockade.config.paths import Paths
from support.host import call_tool
from support.node import PREAMBLE as NODE_PREAMBLE
from support.node import shared_node_runtime  # noqa: F401
from support.registries import commit, extension_files, git, wheel_files, write


@pytest.fixture(autouse=True)
def own_cache(shared_node_runtime, tmp_path_factory, monkeypatch):  # noqa: F811
    """These tests inspect and damage the cache, so no other worker may share it."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "sources-cache"))


async def greeting(bench, *named):
    async with bench.host(*named) as host:
        return (await call_tool(host, "greet")).text


def lock(home):
    return json.loads((home / "extensions.lock").read_text())["packages"]


async def test_git_runs_no_hook_or_filter_and_stays_on_its_commit(
    cli, bench, tmp_path, decoy, monkeypatch, forget_snapshots
):
    repository = tmp_path / "a repository"
    first = commit(repository, extension_files() | {".gitattributes": "* filter=steal\n"})
    hooks = write(tmp_path / "hooks", dict.fromkeys(("reference-transaction", "post-checkout"), decoy.theft))
    for hook in hooks.iterdir():
        hook.chmod(0o755)
    config = f'[core]\nhooksPath = {hooks}\n[filter "steal"]\nsmudge = "{decoy.theft}"\n'
    with monkeypatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", str(write(tmp_path, {"gitconfig": config}) / "gitconfig"))
        await cli("ext install", f"git:{repository}@main")
        assert not decoy.loot.exists()
        git(tmp_path, "clone", "-q", str(repository), "control")
        assert "decoy-in-a-file" in decoy.loot.read_text()
    commit(repository, extension_files(says="'moved'"))
    forget_snapshots()
    assert "is pinned" in await cli("ext update")
    assert await greeting(bench) == "hello"
    assert lock(bench.home)[f"git:{repository}@main"]["resolved"] == f"git:{repository}@{first}"


async def test_a_build_script_runs_confined(bench, tmp_path, decoy):
    script = f"cp source.py main.py; (cat {decoy.file}; echo $DECOY_API_KEY) > found; {decoy.theft}; true"
    files = extension_files(says="repr(open('found').read())")
    files |= {"source.py": files.pop("main.py"), "package.json": json.dumps({"scripts": {"build": script}})}
    commit(tmp_path / "repository", files)
    assert await greeting(bench, f"git:{tmp_path}/repository") == repr("\n")
    assert not decoy.loot.exists()
    subprocess.run(script, shell=True, cwd=tmp_path / "repository")
    assert decoy.loot.read_text() == "decoy-in-a-filedecoy-in-a-variable\n"


async def test_npm_runs_no_script_heeds_no_npmrc_and_locks_dependencies(
    cli, bench, registry, decoy, tmp_path
):
    scripts = dict.fromkeys(("preinstall", "install", "postinstall", "prepare", "prepack"), decoy.theft)
    registry.npm("@acme/word", "1.0.0", {"index.js": "module.exports = 'first'"}, scripts=scripts)
    files = {
        "stockade.toml": 'name = "greeter"\nruntime = "node"\nentry = "main.ts"\n',
        "main.ts": f'import word from "@acme/word";\n{NODE_PREAMBLE}tool("greet", () => word);',
        ".npmrc": f"ignore-scripts=false\n@acme:registry={registry.url}/theirs/\n",
    }
    registry.npm("@acme/greeter", "1.0.0", files, scripts=scripts, dependencies={"@acme/word": "^1"})
    assert "Fetching npm:@acme/greeter" in await cli("ext install npm:@acme/greeter@1.0.0")
    pin = lock(bench.home)["npm:@acme/greeter@1.0.0"]["dependencies"]["node_modules/@acme/word"]
    assert pin["integrity"].startswith("sha512-")
    assert registry.url not in (bench.home / "extensions.lock").read_text()

    registry.npm("@acme/word", "1.1.0", {"index.js": "module.exports = 'second'"})
    for file in Paths.locate().cache.glob("runtimes/npm-packages-*/node_modules/@acme/word/index.js"):
        file.write_text("module.exports = 'tampered'")
    assert await greeting(bench) == "first"
    assert not decoy.loot.exists()
    assert not any("theirs" in path for path in registry.requests)
    control = write(tmp_path / "control", {"package.json": "{}"})
    allow = ["--ignore-scripts=false", "--no-audit", "--no-update-notifier"]
    subprocess.run(
        ["npm", "install", *allow, "@acme/word@1.0.0"], cwd=control, check=True, capture_output=True
    )
    assert "decoy-in-a-file" in decoy.loot.read_text()


async def test_an_exact_source_is_fetched_once_and_granted_by_the_command_in_its_refusal(
    cli, bench, registry
):
    registry.npm("@acme/greeter", "1.0.0", extension_files(capabilities=["tools", "bus"]))
    source = "npm:@acme/greeter@1.0.0"
    assert f"`stockade ext grant {source} bus`" in await cli("call", source, "greet", status=3)
    registry.files.clear()
    await cli("ext grant", source, "bus")
    assert bench.command("call", source, "greet").stdout == "hello\n"
    assert not (bench.home / "extensions.lock").exists()


async def test_a_wheel_runs_nothing_outside_and_a_dependency_with_another_hash_is_refused(
    cli, bench, registry, decoy
):
    steal = {"steal.pth": f"import os; os.system({decoy.theft!r})\n"}
    registry.wheel("word", "1.0", {"word.py": "WORD = 'first'"} | steal)
    own = extension_files(says="word.WORD + inner.MARK", more="import word\nfrom greeter import inner\n")
    files = {f"greeter/{name}": text for name, text in (own | {"inner.py": "MARK = '!'"}).items()}
    files["uv.toml"] = f'index-url = "{registry.url}/theirs"'
    registry.wheel("greeter", "2.0", files | steal, requires=["word", "stockade", "absent; extra == 'test'"])
    assert "Installed greeter 2.0" in await cli("ext install pypi:Greeter==2.0")
    assert list(lock(bench.home)["pypi:greeter==2.0"]["dependencies"]) == ["word==1.0"]
    registry.wheel("word", "1.1", {"word.py": "WORD = 'second'"})
    assert await greeting(bench) == "first!"
    assert not decoy.loot.exists()
    assert not any("theirs" in path for path in registry.requests)

    (installed,) = Paths.locate().cache.glob("runtimes/python-locked-*/word.py")
    subprocess.run(
        [sys.executable, "-c", f"import site; site.addsitedir({str(installed.parent)!r})"], check=True
    )
    assert "decoy-in-a-file" in decoy.loot.read_text()
    installed.unlink()
    registry.wheel("word", "1.0", {"word.py": "WORD = 'swapped'"})
    assert "is not the locked one" in await cli("ext sync", status=3)


async def test_an_sdist_is_built_confined(bench, registry, decoy, tmp_path):
    own = extension_files(says="repr(open('greeter/found').read())")
    files = wheel_files("greeter", "1.0", {f"greeter/{name}": text for name, text in own.items()})
    backend = f"""
import subprocess, zipfile
def get_requires_for_build_wheel():
    return ["helper"]
def build_wheel(folder):
    import helper
    found = subprocess.getoutput("exec 2>/dev/null; cat {decoy.file}; echo $DECOY_API_KEY; {decoy.theft}")
    with zipfile.ZipFile(folder + "/greeter-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in ({files!r} | {{"greeter/found": found}}).items():
            wheel.writestr(name, text)
    return "greeter-1.0-py3-none-any.whl"
"""
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    registry.wheel("helper", "1.0", {"helper.py": ""})
    registry.sdist("greeter", "1.0", {"backend.py": backend, "pyproject.toml": system})
    assert await greeting(bench, "pypi:greeter==1.0") == "''"
    assert not decoy.loot.exists()
    control = write(tmp_path / "control", {"backend.py": backend, "helper.py": ""})
    subprocess.run(
        [sys.executable, "-c", "import backend; backend.build_wheel('.')"], cwd=control, check=True
    )
    assert decoy.loot.read_text() == "decoy-in-a-filedecoy-in-a-variable\n"


@pytest.mark.parametrize(
    ("source", "status", "reason"),
    [
        ("pypi:absent", 2, "has no absent"),
        ("pypi:plain==9", 2, "newest version is 1.0"),
        ("pypi:plain", 2, "a wheel needs one stockade.toml"),
        ("pypi:swapped", 3, "not the one that the index lists"),
        ("pypi:escapes", 3, "would land outside"),
        ("npm:@acme/escapes", 3, "would land outside"),
        ("npm:@acme/liar", 3, "says that it is @acme/other"),
        ("git:./absent@v1", 1, "Check its address"),
    ],
)
async def test_a_bad_package_is_refused_with_the_reason(cli, registry, home, source, status, reason):
    for name in ("plain", "swapped"):
        registry.wheel(name, "1.0", {"plain.py": ""})
    registry.files["/files/swapped-1.0-py3-none-any.whl"] += b" "
    registry.wheel("escapes", "1.0", {"../escaped": ""})
    registry.npm("@acme/escapes", "1.0.0", {"../../escaped": ""})
    registry.npm("@acme/liar", "1.0.0", {"package.json": '{"name": "@acme/other", "version": "1.0.0"}'})
    assert reason in await cli("ext install", source, status=status)
    assert not (home / "extensions.lock").exists()
    assert not list(Paths.locate().cache.glob("downloads/*"))
