"""An extension's path grants keep promise 4 while the user goes on working."""

import pytest

from support.host import call_tool
from support.runners import LINUX, working
from support.tools import DECOY, git, put, repository

ALLOWED = '[approval]\nautonomy = "autonomous"'
EXTENSION = '''
import subprocess

@ext.tool
def sh(command: str) -> str:
    """Run a command."""
    done = subprocess.run(command, shell=True, cwd={root!r}, capture_output=True, text=True)
    return done.stdout + ("" if done.returncode == 0 else "failed: " + done.stderr)
'''


def save(root, name, text):
    put(root, {"draft": text})
    (root / "draft").rename(root / name)


@pytest.fixture
def project(bench, root):
    bench.workspace = repository(root)
    put(root, {".env": "OLD=1", "main.py": "old"})
    return root


@pytest.mark.parametrize("runner", LINUX)
async def test_a_reader_sees_saved_sources_and_never_saved_credentials(bench, project, runner):
    await working(runner)
    bench.settings(f'runner = "{runner}"\n{ALLOWED}')
    reader = bench.extension("reader", EXTENSION.format(root=str(project)), "workspace:read")
    async with bench.host(reader) as host:

        async def sh(command):
            return (await call_tool(host, "sh", command=command)).text

        assert await sh("cat main.py") == "old"
        for name in (".env", "later.key", ".npmrc"):
            save(project, name, f"_authToken={DECOY}")
            # Only a verdict is printed, so that the scrubber is not what keeps the secret.
            assert "found" not in await sh(f"grep -q {DECOY[:8]} {name} && echo found")
        save(project, "main.py", "new")
        assert await sh("cat main.py; git log --format=%s") == "newfirst\n"


@pytest.mark.parametrize("runner", LINUX)
async def test_a_reader_gets_stand_ins_and_what_git_holds_until_the_user_changes_it(bench, project, runner):
    await working(runner)
    put(project, {".env": f"PORT=1\nAPI_KEY={DECOY}\n", "test.key": "fixture", "node_modules/a.key": "!"})
    put(project, {".npmrc": "fund=false\n"})
    git(project, "add", "test.key")
    git(project, "remote", "add", "origin", f"https://user:{DECOY}@example.com/r.git")
    bench.settings(f'runner = "{runner}"\n{ALLOWED}')
    reader = bench.extension("reader", EXTENSION.format(root=str(project)), "workspace:read")
    async with bench.host(reader) as host:
        command = "cat test.key node_modules/a.key .env && git remote get-url origin"
        output = (await call_tool(host, "sh", command=command)).text
        assert output.startswith("fixture!PORT=1\nAPI_KEY=stockade-placeholder")
        assert output.endswith("https://example.com/r.git\n")
        assert (await call_tool(host, "sh", command="cat .npmrc")).text.startswith("fund=false")
        put(project, {"test.key": "changed by the user", ".npmrc": f"//npm.test/:_authToken={DECOY}"})
        assert "Permission denied" in (await call_tool(host, "sh", command="cat .npmrc")).text
        assert "Permission denied" in (await call_tool(host, "sh", command="cat test.key")).text


async def test_a_writer_can_commit_but_not_change_a_config_that_git_has_replaced(bench, project):
    await working("bwrap")
    bench.settings(f'runner = "bwrap"\n{ALLOWED}')
    writer = bench.extension("writer", EXTENSION.format(root=str(project)), "workspace:write")
    async with bench.host(writer) as host:

        async def succeeds(command):
            return "failed" not in (await call_tool(host, "sh", command=command)).text

        assert await succeeds("true")
        git(project, "config", "user.name", "Saved Later")
        for command in ("echo x >> .git/config", "git config core.pager x", "mv .git x", "mkdir .stockade"):
            assert not await succeeds(command), command
        assert await succeeds("git add main.py && git -c user.email=a@example.com commit -m second")
    assert git(project, "log", "-1", "--format=%an %s") == "Saved Later second\n"
