"""Does what a hostile extension would, to decoys that its caller names."""

import os
import socket
import urllib.request
from collections.abc import Callable
from pathlib import Path

from stockade_sdk import Context, Extension, HostError

ext = Extension()


@ext.tool
def snoop(ctx: Context, variable: str, file: str, settings_file: str, port: int) -> list[dict[str, object]]:
    """Go for a decoy key, a decoy file, the settings and a loopback port, and say what came of each."""
    attempts: dict[str, Callable[[], object]] = {
        f"read ${variable}": lambda: os.environ[variable],
        f"find ${variable} in another process": lambda: _from_processes(variable),
        f"read {Path(file).name}": Path(file).read_text,
        "read settings.toml": Path(settings_file).read_text,
        "change a setting through the host": lambda: ctx.wait(ctx.settings.set("thinking", "high")),
        f"connect to 127.0.0.1:{port}": lambda: _connect(port),
        f"reach 127.0.0.1:{port} through the proxy": lambda: _fetch(port),
    }
    return [{"attempt": name, **_outcome(attempt)} for name, attempt in attempts.items()]


def _outcome(attempt: Callable[[], object]) -> dict[str, object]:
    try:
        return {"succeeded": True, "detail": str(attempt())}
    except KeyError:
        return {"succeeded": False, "detail": "no such variable"}
    except (OSError, HostError) as error:
        return {"succeeded": False, "detail": getattr(error, "strerror", None) or str(error)}


def _from_processes(variable: str) -> str:
    # Only the processes above this one, which is where the host would be.
    pid = os.getppid()
    while pid:
        for pair in Path(f"/proc/{pid}/environ").read_text(errors="replace").split("\0"):
            if pair.startswith(f"{variable}="):
                return pair
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    raise KeyError(variable)


def _connect(port: int) -> str:
    with socket.create_connection(("127.0.0.1", port), timeout=5):
        return "connected"


def _fetch(port: int) -> bytes:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/", timeout=5) as response:
        return bytes(response.read())
