"""What a launch that may run servers gets, on a runner that shares the machine's network and /dev too."""

import os
import socket
import uuid
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade_runner.linux.supervisor.name_server import NameServer
from stockade_runner.linux.system import has_no_login
from support.runners import LINUX, OLDER_LANDLOCKS, first_line, python, run
from support.servers import greeter

TEST_SUITE = """
import asyncio, ctypes, multiprocessing, os, pty, socket
from multiprocessing import shared_memory

async def main():
    server = await asyncio.start_server(lambda _, writer: writer.write(b"served\\n"), "localhost", 0)
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname()[:2])
    print((await reader.readline()).decode().strip())
asyncio.run(main())

with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
made = shared_memory.SharedMemory(create=True, size=4)
made.buf[0] = 7
again = shared_memory.SharedMemory(made.name)
print(again.buf[0])
made.unlink()

master, terminal = pty.openpty()
os.write(terminal, b"typed")
print(os.isatty(terminal), os.read(master, 5).decode())

libc, folder = ctypes.CDLL(None), os.environ["TMPDIR"]
libc.inotify_add_watch(watches := libc.inotify_init(), folder.encode(), 0x100)
os.mkdir(f"{folder}/made")
print(os.read(watches, 100)[16:20].decode())
"""
WATCH = """
import ctypes
libc = ctypes.CDLL(None)
if libc.inotify_add_watch(libc.inotify_init(), {!r}, 0x100) < 0:
    raise OSError("refused")
"""
ATTEMPT = """
import os, socket, sys
try:
    exec(sys.argv[1])
    print("reached")
except OSError as error:
    print(error)
"""


@pytest.mark.parametrize("runner_name", [*LINUX, OLDER_LANDLOCKS[0]])
async def test_a_test_suite_gets_servers_shared_memory_terminals_and_watches(runner):
    output = (await run(runner, python(TEST_SUITE, serves=True))).output
    assert output.splitlines() == ["served", "[1, 2]", "7", "True typed", "made"]


@pytest.mark.parametrize("runner_name", [*LINUX, OLDER_LANDLOCKS[0]])
async def test_the_users_servers_memory_and_terminals_stay_out_of_reach(runner, tmp_path):
    memory, outside = Path(f"/dev/shm/stockade-decoy-{uuid.uuid4().hex}"), tmp_path / "outside"
    master, terminal = os.openpty()
    with greeter() as local, greeter("0.0.0.0") as everywhere:
        probes = [
            *(
                f"socket.create_connection(({host!r}, {server.port}))"
                for host, server in (
                    ("127.0.0.1", local),
                    ("127.0.0.1", everywhere),
                    ("127.9.9.9", everywhere),
                )
            ),
            f"os.open({str(memory)!r}, os.O_RDWR)",
            f"os.open('/dev/shm/../..{outside}', os.O_RDWR)",
            f"os.link({str(outside)!r}, '/dev/shm/../..{outside}.link')",
            f"os.open({os.ttyname(terminal)!r}, os.O_RDWR | os.O_NOCTTY)",
            WATCH.format(bytes(tmp_path)),
            f"os.unlink({str(memory)!r})",
        ]
        try:
            memory.touch()
            outside.touch()
            async with runner.open("test") as sandbox:
                for probe in probes:
                    process = await sandbox.start(python(ATTEMPT, probe, serves=True))
                    assert await first_line(process) != "reached", probe
            assert (local.heard, everywhere.heard) == ([], [])
            for probe in probes:
                exec(probe, {"os": os, "socket": socket})
        finally:
            memory.unlink(missing_ok=True)
            os.close(master)
            os.close(terminal)


@pytest.mark.parametrize("bind", ["server.bind(('0.0.0.0', 0))", "server.bind(('127.0.0.1', 0))", ""])
async def test_a_server_in_the_sandbox_is_not_on_the_users_loopback(runner, bind):
    script = f"""
import socket, time
server = socket.socket()
{bind}
server.listen()
socket.create_connection(("127.0.0.1", server.getsockname()[1]))
print(server.getsockname()[1])
time.sleep(60)
"""
    async with runner.open("test") as sandbox:
        port = int(await first_line(await sandbox.start(python(script, serves=True))))
        with socket.socket() as ours:
            ours.bind(("127.0.0.1", port))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<servers><!-- <server><password>example</password></server> --></servers>", True),
        ("<mirrors><mirror><url>https://mirror.test/maven</url></mirror></mirrors>", True),
        ("<servers><server><password>decoy</password></server></servers>", False),
        ("<mirror><url>https://me:decoy@mirror.test/maven</url></mirror>", False),
    ],
)
def test_the_systems_maven_settings_are_shown_only_without_a_login(tmp_path, text, shown):
    (tmp_path / "settings.xml").write_text(text)
    assert has_no_login(str(tmp_path / "settings.xml")) == shown


@given(st.binary(max_size=400))
def test_no_dns_question_puts_more_than_a_host_name_in_a_request(question):
    server = NameServer()
    for message in (question, bytes(12) + bytes([min(len(question), 255)]) + question + b"\0\0\1\0\1"):
        server.answer(message)
    assert all(name.isascii() and not set(name) & set(" \r\n:/[") for name in server.names.values())
