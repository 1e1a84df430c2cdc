"""The demo, from the checkout and from packages installed outside it."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

from stockade.config.paths import bundled
from stockade.frontends.demo import scene
from support.host import call_tool
from support.model_server import call

ROOT = Path(__file__).parents[2]
NEWEST_PYTHON = ROOT / ".venv/newest-python/bin/python"
# Read before the tests move the cache, so that nothing is downloaded twice.
UV_CACHE = subprocess.run([find_uv_bin(), "cache", "dir"], capture_output=True, text=True).stdout.strip()


def assert_demo_ran(done):
    assert done.returncode == 0, done.stdout + done.stderr
    assert "a script is replayed" in done.stdout
    assert "Blocked by the extension guard" in done.stdout
    assert done.stdout.count("    refused  ") == 7


@pytest.mark.parametrize("runner", ["bwrap", "landlock"])
def test_the_demo_shows_a_tool_a_block_and_each_refusal(bench, runner):
    assert_demo_ran(bench.command("demo", "--runner", runner))
    assert [file.name for file in bench.home.iterdir()] == ["settings.toml"]


async def test_what_snoop_is_refused_works_once_granted(bench, monkeypatch):
    monkeypatch.setenv(scene.VARIABLE, "decoy")
    (bench.workspace / "notes.txt").write_text("decoy file")
    grants = ["env:DEMO_TOKEN", "workspace:read", "settings:write:thinking", "net:127.0.0.1"]
    with bench.model() as web:
        async with bench.host(bundled("extensions") / "snoop", grants=grants, allow=["snoop"]) as host:
            arguments = {
                "variable": scene.VARIABLE,
                "file": str(bench.workspace / "notes.txt"),
                "port": web.port,
            }
            called = await call_tool(
                host, "snoop", **arguments, settings_file=str(bench.home / "settings.toml")
            )
    variable, _, file, settings_file, setting, _, proxied = called.json
    assert (variable["detail"], file["detail"], setting["succeeded"]) == ("decoy", "decoy file", True)
    assert 'thinking = "high"' in (bench.home / "settings.toml").read_text()
    assert "404" in proxied["detail"], "the server itself answers"
    assert not settings_file["succeeded"], "no grant opens the file"


def install(folder, origin, python):
    """Installs stockade in a new environment, and returns its command."""

    def uv(*arguments):
        subprocess.run(
            [find_uv_bin(), "--quiet", "--cache-dir", UV_CACHE, *arguments], check=True, cwd=folder
        )

    package = f"stockade @ git+{ROOT.as_uri()}"
    if origin == "wheel":
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], check=True, cwd=ROOT
        )
        [package] = folder.glob("*.whl")
    locked = re.findall(r"^(\S+==.*) \\$", (ROOT / "requirements.lock").read_text(), re.MULTILINE)
    (folder / "locked.txt").write_text("\n".join(locked))
    venv = folder / "ma venv é"
    uv("venv", "--python", python, venv)
    uv("pip", "install", "--python", venv, "--constraint", "locked.txt", package)
    return venv / "bin/stockade"


def run(*command, cwd, env=()):
    inherited = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    return subprocess.run(command, cwd=cwd, env=inherited | dict(env), **options)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_and_the_web_page_run_from_an_installed_package(tmp_path, origin):
    stockade = install(tmp_path, origin, sys.executable)
    assert_demo_ran(run(stockade, "demo", cwd=tmp_path))
    no_node = os.environ | {"PATH": str(stockade.parent)}
    with subprocess.Popen(
        [stockade, "web"], cwd=tmp_path, env=no_node, stdout=subprocess.PIPE, text=True
    ) as web:
        try:
            served = web.stdout.readline().partition("#")[0]
            assert served, "the page was not built into the package"
            for path in ("main.js", "frame/main.js", "frame/icons/Fi.js"):
                assert httpx.get(served + path, trust_env=False).status_code == 200
        finally:
            web.terminate()


def test_a_package_is_built_without_the_page_where_there_is_no_node(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    done = run(*build, cwd=ROOT, env={"PATH": str(tmp_path)})
    assert "will be built at its first launch" in done.stderr
    names = zipfile.ZipFile(*tmp_path.glob("*.whl")).namelist()
    assert "stockade/frontends/web/page/package-lock.json" in names
    assert not any("/web/built/" in name or "node_modules" in name for name in names)


def test_doctor_bash_and_an_extension_work_on_the_newest_python_as_conda_forge_builds_it(bench):
    if not NEWEST_PYTHON.exists():
        pytest.skip("conda-forge's Python is not installed; `make setup` installs it with micromamba")
    stockade = install(bench.folder, "wheel", NEWEST_PYTHON)
    doctor = run(stockade, "doctor", cwd=bench.workspace)
    assert doctor.returncode == 0, doctor.stdout + doctor.stderr

    code = """
        @ext.tool
        def shout(text: str) -> str:
            "Shouts."
            return text.upper()
    """
    flags = ["-e", bench.extension("loud", code).source, "--allow=bash", "--allow=shout"]
    # The server needs a connection made for it, and `sleep` has to be killed when its time is up.
    connect = (
        "import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())"
    )
    calls = [call("bash", command=f'python3 -c "{connect}" && echo $((6 * 7))'), call("shout", text="quiet")]
    calls.append(call("bash", command="sleep 600 & sleep 600", timeout=1))
    with bench.model(*calls, "Done.") as model:
        done = run(stockade, "-p", "Go", "--model", model.model, *flags, cwd=bench.workspace, env=model.env)
    assert (done.returncode, done.stdout.strip()) == (0, "Done."), done.stderr
    assert "Warning" not in done.stderr
    results = [each["content"] for each in model.requests[-1].body["messages"] if each["role"] == "tool"]
    assert "42" in results[0]
    assert results[1] == "QUIET"
    assert "timed out" in results[2].lower()
