"""What every runner does alike."""

import os
import shlex
import signal
import subprocess
import sys
import uuid
from dataclasses import replace

import anyio
import pytest

from stockade_runner import Exit, LaunchRefused, Limits
from support.runners import (
    LINUX,
    OPTIONS,
    alive,
    eventually,
    finish,
    first_line,
    listening,
    run,
    share,
    shell,
)

pytestmark = pytest.mark.parametrize("runner_name", [*LINUX, "docker", "kubernetes"])
MB = 1 << 20


def python3(script):
    return f"exec python3 -I -S -u -c {shlex.quote(script)}"


@pytest.fixture
def marker():
    """A word to find a test's processes by."""
    return f"marker-{uuid.uuid4().hex}"


def detached(marker):
    return f"(setsid bash -c 'exec -a {marker} sleep 300' &)"


async def refuses_to_share(runner, launch):
    """Whether this is a runner that shares no folders. It must then refuse the launch, and say why."""
    if (await runner.probe()).findings["shared_folders"].holds:
        return False
    assert runner.name == "kubernetes"
    for attempt in (runner.check(launch), run(runner, launch)):
        with pytest.raises(LaunchRefused, match="cannot mount a folder of this machine"):
            await attempt
    return True


async def test_output_is_merged_and_the_status_is_the_programs(runner):
    outcome = await run(runner, shell("echo out; echo err >&2; cat; exit 7"))
    assert (outcome.output, outcome.exit) == ("out\nerr\n", Exit(7))
    assert (await run(runner, shell("kill -TERM $$"))).exit == Exit(128 + signal.SIGTERM)


async def test_a_missing_program_is_named(runner):
    outcome = await run(runner, replace(shell(""), argv=("no-such-program",)))
    assert outcome.exit.status != 0
    assert "no-such-program" in outcome.output


async def test_only_the_named_variables_are_passed(runner, monkeypatch):
    monkeypatch.setenv("DECOY", "decoy-value")
    outcome = await run(runner, shell("env", env={"GIVEN": "é 'b'\n--c"}))
    assert "GIVEN=é 'b'\n--c\n" in outcome.output
    assert "decoy-value" not in outcome.output


async def test_a_folder_is_out_of_reach_until_it_is_granted(runner, tmp_path):
    (tmp_path / "file").write_text("content\n")
    share(runner, tmp_path)
    script = f"cat {tmp_path}/file; touch {tmp_path}/new"
    assert "content" not in (await run(runner, shell(script))).output
    output = (await run(runner, shell(script, code=(tmp_path,)))).output
    assert ("content" in output, "cannot touch" in output) == (True, True)
    if await refuses_to_share(runner, shell(script, read=(tmp_path,))):
        return
    assert "content" in (await run(runner, shell(script, read=(tmp_path,)))).output
    assert not (tmp_path / "new").exists()
    await run(runner, shell(script, write=(tmp_path,)))
    assert (tmp_path / "new").exists()


async def test_a_private_folder_lasts_and_the_temporary_one_is_the_sandboxs(runner, tmp_path):
    reader = shell(f"cat {tmp_path}/kept $TMPDIR/passing 2>/dev/null", private=(tmp_path,))
    async with runner.open("test") as sandbox:
        writer = shell(f"echo kept >{tmp_path}/kept; echo passing >$TMPDIR/passing", private=(tmp_path,))
        await finish(await sandbox.start(writer))
        shared = (await runner.probe()).findings["shared_folders"].holds
        assert (await finish(await sandbox.start(reader))).output == "kept\n" + "passing\n" * shared
    assert (await run(runner, reader)).output == "kept\n"


async def test_a_path_is_hidden_inside_a_read_only_folder(runner, tmp_path):
    (tmp_path / "keys").mkdir()
    for name in ("plain", ".env", "keys/id"):
        (tmp_path / name).write_text(f"<{name}>")
    launch = shell("cat plain .env keys/id", tmp_path, read=(share(runner, tmp_path),))
    if await refuses_to_share(runner, launch):
        launch = replace(launch, read=(), code=(tmp_path,))
    assert (await run(runner, launch)).output == "<plain><.env><keys/id>"
    output = (await run(runner, replace(launch, hidden=(tmp_path / ".env", tmp_path / "keys")))).output
    assert "<plain>" in output
    assert "<.env>" not in output
    assert "<keys/id>" not in output


async def test_paths_are_protected_inside_a_writable_folder_or_the_launch_is_refused(runner, tmp_path):
    (tmp_path / "a/hooks").mkdir(parents=True)
    (tmp_path / "a/.env").write_text("<secret>")
    launch = shell(
        "cat a/.env; touch a/hooks/new; ln a/.env alias; cat alias; mv a b; cat b/.env; touch free",
        tmp_path,
        write=(share(runner, tmp_path),),
        hidden=(tmp_path / "a/.env", tmp_path / "absent"),
        frozen=(tmp_path / "a/hooks", tmp_path / "also/absent"),
    )
    if await refuses_to_share(runner, launch):
        return
    if (await runner.probe()).findings["protected_paths"].holds:
        assert "<secret>" not in (await run(runner, launch)).output
        assert sorted(path.name for path in tmp_path.rglob("*")) == [".env", "a", "free", "hooks"]
    else:
        for attempt in (runner.check(launch), run(runner, launch)):
            with pytest.raises(LaunchRefused, match=r"promise 4.*--accept-unprotected-workspace"):
                await attempt
        await runner.check(replace(launch, accept_unprotected=True))
    assert (await run(runner, replace(launch, hidden=(), frozen=()))).output == "<secret>" * 3


async def test_a_granted_socket_is_reached_however_long_its_path(runner, tmp_path):
    folder = tmp_path / ("long" * 30)
    folder.mkdir()
    script = "import os, socket; s = socket.socket(1); s.connect(os.environ['S']); print(s.recv(99))"
    with listening(folder / "socket", lambda connection: connection.sendall(b"hello")):
        outcome = await run(runner, shell(python3(script), sockets={"S": folder / "socket"}))
    assert outcome.output == "b'hello'\n"


async def test_the_proxy_carries_large_streams_and_half_closes(runner, tmp_path):
    def count(connection):
        with connection.makefile("rb") as stream:
            connection.sendall(b"%d" % len(stream.read()))

    script = """
import os, socket
host, port = os.environ["HTTPS_PROXY"].removeprefix("http://").split(":")
s = socket.create_connection((host, int(port)), timeout=60)
s.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
s.sendall(bytes(5_000_000))
s.shutdown(socket.SHUT_WR)
print(s.makefile().read())
"""
    with listening(tmp_path / "proxy", count):
        assert (await run(runner, shell(python3(script), proxy=tmp_path / "proxy"))).output == "5000000\n"


async def test_a_thread_can_wake_asyncio(runner):
    script = "import asyncio; print(asyncio.run(asyncio.to_thread(lambda: 'woken')))"
    assert (await run(runner, shell(python3(script)))).output == "woken\n"


async def test_children_run_on_until_stop_which_ends_only_that_launch(runner, marker):
    async with runner.open("test") as sandbox:
        first, second = [await sandbox.start(shell(detached(f"{marker}-{n}"))) for n in (1, 2)]
        for process in (first, second):
            assert await process.wait() == Exit(0)
        await eventually(lambda: alive(f"{marker}-1") and alive(f"{marker}-2"))
        with anyio.CancelScope() as scope:
            scope.cancel()
            await first.stop()
        assert not alive(f"{marker}-1")
        assert alive(f"{marker}-2")
        await first.stop()
    assert not alive(f"{marker}-2")


async def test_the_tree_ends_when_its_owner_is_killed(runner, marker):
    script = f"""
import anyio, pathlib, stockade_runner as r
async def main():
    async with r.load({runner.name!r}, **{OPTIONS.get(runner.name, {})}).open("test") as sandbox:
        await sandbox.start(r.Launch(argv=("bash", "-c", {detached(marker)!r}), cwd=pathlib.Path("/")))
        await anyio.sleep_forever()
anyio.run(main)
"""
    with subprocess.Popen([sys.executable, "-c", script], start_new_session=True) as owner:
        try:
            await eventually(lambda: alive(marker))
        finally:
            os.killpg(owner.pid, signal.SIGKILL)
    await eventually(lambda: not alive(marker))


async def test_a_memory_hog_is_ended_and_the_limit_is_named(runner):
    hog = python3("import time; data = b'x' * (160 << 20); print('held'); time.sleep(120)")
    assert (await run(runner, shell(hog, limits=Limits(memory_bytes=64 * MB)))).exit.limit == "memory"
    async with runner.open("test") as sandbox:
        process = await sandbox.start(shell(hog, limits=Limits(memory_bytes=512 * MB)))
        assert await first_line(process) == "held"
        assert 150 * MB < await process.memory() < 512 * MB


async def test_a_process_storm_is_ended_and_the_limit_is_named(runner):
    storm = "for i in $(seq 60); do sleep 120 & done; echo all; wait"
    assert (await run(runner, shell(storm, limits=Limits(processes=10)))).exit.limit == "processes"
    async with runner.open("test") as sandbox:
        assert await first_line(await sandbox.start(shell(storm, limits=Limits(processes=100)))) == "all"
