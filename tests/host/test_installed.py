"""The demo, from the checkout and from packages installed outside it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from stockade.config.paths import bundled
from stockade.frontends.demo import scene
from support.host import call_tool

ROOT = Path(__file__).parents[2]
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
    assert "501" in proxied["detail"], "the server itself answers"
    assert not settings_file["succeeded"], "no grant opens the file"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_package(tmp_path, origin):
    def uv(*arguments):
        subprocess.run(
            [find_uv_bin(), "--quiet", "--cache-dir", UV_CACHE, *arguments], check=True, cwd=tmp_path
        )

    package = f"stockade @ git+{ROOT.as_uri()}"
    if origin == "wheel":
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], check=True, cwd=ROOT
        )
        [package] = tmp_path.glob("*.whl")
    locked = re.findall(r"^(\S+==.*) \\$", (ROOT / "requirements.lock").read_text(), re.MULTILINE)
    (tmp_path / "locked.txt").write_text("\n".join(locked))
    venv = tmp_path / "ma venv é"
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, "--constraint", "locked.txt", package)
    env = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    assert_demo_ran(
        subprocess.run([venv / "bin/stockade", "demo"], cwd=tmp_path, env=env, capture_output=True, text=True)
    )
