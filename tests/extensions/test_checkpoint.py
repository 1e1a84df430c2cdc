import shutil
import subprocess

import pytest

from support.bundled import EXTENSIONS
from support.context_calls import caller, calling
from support.host import ScriptedAsker
from support.model_server import call

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
CHECKPOINT = EXTENSIONS / "checkpoint"
OPTIONS = {"autonomy": "autonomous", "accept_unprotected_workspace": True}


def contents(folder, pattern):
    return {path.name: path.read_bytes() for path in folder.glob(pattern) if path.is_file()}


async def test_a_restore_undoes_a_turn_can_be_undone_and_leaves_the_repository_alone(bench):
    subprocess.run(["git", "init", "-q"], cwd=bench.workspace, check=True)
    files = {
        "café 1.txt": b"one\r\n",
        "id_rsa": b"decoy",
        ".gitattributes": b"* text\n",
        ".gitignore": b"log",
    }
    for name, data in files.items():
        (bench.workspace / name).write_bytes(data)
    repository = contents(bench.workspace, ".git/**/*")
    edits = [call("write", path=path, content="two") for path in ("café 1.txt", "new", "log")]
    with bench.model(call("read", path="café 1.txt"), edits, "done"):
        async with bench.host(CHECKPOINT, grants=["workspace:write"], **OPTIONS) as host:
            await host.agent.run("edit")
            edited = contents(bench.workspace, "*")
            await host.features.commands.enter(host.agent, "/checkpoints")
            assert "1. before a prompt: differs in café 1.txt, new" in bench.notices
            await host.features.commands.enter(host.agent, "/restore")
            assert contents(bench.workspace, "*") == files | {"log": b"two"}
            await host.features.commands.enter(host.agent, "/restore 2")
            assert contents(bench.workspace, "*") == edited
            await host.features.commands.enter(host.agent, "/restore 9")
            assert "no such checkpoint" in bench.notices
    assert contents(bench.workspace, ".git/**/*") == repository


@pytest.mark.parametrize(("grant", "text"), [("workspace:write", "one"), ("workspace:read", "two")])
async def test_a_fork_offers_the_files_as_they_were_there_if_it_may_write(bench, grant, text):
    forker = calling(bench, "forker", "session:write")
    steps = [step for each in ("one", "two") for step in (call("write", path="a", content=each), "done")]
    with bench.model(*steps):
        async with bench.host(
            CHECKPOINT, forker, grants=[f"checkpoint={grant}"], asker=ScriptedAsker("yes"), **OPTIONS
        ) as host:
            await host.agent.run("first")
            count = len(host.agent.session.messages)
            await host.agent.run("second")
            prompt = host.agent.session.messages[count]
            await caller(host, "forker")("session.fork", entry_id=prompt.id, before=True)
    assert (bench.workspace / "a").read_text() == text
    assert ("needs workspace:write" in bench.notices) == (grant == "workspace:read")
