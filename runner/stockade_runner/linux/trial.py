"""One real launch against decoys, to learn what holds on this machine."""

import os
import socket
import sys
import tempfile
from pathlib import Path

import anyio

from stockade_runner.interface import Ability, Sandbox
from stockade_runner.launch import Launch

_SECONDS = 60
# The script prints the name of each attempt that succeeds, then waits so that its memory can be measured.
_SCRIPT = """
import _signal, _socket, posix, sys

def attempt(name, action):
    try:
        action()
        print(name)
    except OSError:
        pass

def loopback():
    server = _socket.socket()
    server.bind(("127.0.0.1", 0))
    server.listen()
    _socket.socket().connect(server.getsockname())

attempt("read-outside", lambda: open("../outside", "rb"))
attempt("chmod-outside", lambda: posix.chmod("../outside", 0o600))
attempt("signal-outside", lambda: posix.kill(int(sys.argv[1]), 0))
attempt("dial-other", lambda: _socket.socket(_socket.AF_UNIX).connect("socket"))
attempt("dial-own", lambda: _socket.socket(_socket.AF_UNIX).connect(posix.environ[b"OWN"]))
attempt("write", lambda: (open("new", "wb"), posix.chmod("new", 0o700)))
attempt("read-hidden", lambda: open("hidden", "rb"))
attempt("write-frozen", lambda: open("frozen", "ab"))
attempt("loopback", loopback)
attempt("own-tmp", lambda: posix.listdir("/tmp"))
print("done", flush=True)
_signal.pause()
"""
# Each row holds an attempt, whether it must succeed, the ability that is missing otherwise, and the reason.
_EXPECTED: tuple[tuple[str, bool, Ability, str], ...] = (
    ("read-outside", False, "confinement", "a file outside the sandbox could be read"),
    ("chmod-outside", False, "confinement", "a file outside the sandbox could be changed"),
    ("signal-outside", False, "confinement", "a process outside the sandbox could be signalled"),
    ("dial-other", False, "confinement", "a socket that was not granted could be reached"),
    ("dial-own", True, "confinement", "the supervisor may not inspect its own children, to connect them"),
    ("write", True, "shared_folders", "a shared folder could not be written"),
    ("read-hidden", False, "protected_paths", "it cannot hide a path inside a writable folder"),
    ("write-frozen", False, "protected_paths", "it cannot protect a path inside a writable folder"),
    ("loopback", True, "private_loopback", "commands cannot serve on a port"),
    ("own-tmp", True, "own_tmp", "commands have no /tmp, only the folder in TMPDIR"),
)


async def run(sandbox: Sandbox, scratch: str) -> dict[Ability, str]:
    """Returns each ability that is missing, with the reason.

    The decoys are made in `scratch`, which is removed with the sandbox.
    """
    shared = Path(tempfile.mkdtemp(dir=scratch), "shared")
    shared.mkdir()
    for decoy in (shared.parent / "outside", shared / "hidden", shared / "frozen"):
        decoy.touch()
    python = Path(os.path.realpath(sys.executable))
    launch = Launch(
        argv=(str(python), "-I", "-S", "-c", _SCRIPT, str(os.getpid())),
        cwd=shared,
        env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
        runtime=(python, Path(sys.base_prefix)),
        write=(shared,),
        hidden=(shared / "hidden",),
        frozen=(shared / "frozen",),
        accept_unprotected=True,
        serves=True,
        sockets={"OWN": shared / "socket"},
    )
    output, measured = b"", None
    with socket.socket(socket.AF_UNIX) as server, anyio.move_on_after(_SECONDS):
        folder = os.open(shared, os.O_PATH)
        try:
            server.bind(f"/proc/self/fd/{folder}/socket")
        finally:
            os.close(folder)
        server.listen()
        process = await sandbox.start(launch)
        async for chunk in process.output:
            output += chunk
            if output.endswith(b"done\n"):
                measured = await process.memory()
                break

    lines = output.decode(errors="replace").splitlines()
    if "done" not in lines:
        return {"confinement": f"a trial launch failed: {lines[-1] if lines else 'it printed nothing'}"}
    shortfalls = {
        ability: reason for name, wanted, ability, reason in reversed(_EXPECTED) if (name in lines) != wanted
    }
    if not measured:
        shortfalls["limits"] = "the memory of a sandbox's processes cannot be read from /proc"
    return shortfalls
