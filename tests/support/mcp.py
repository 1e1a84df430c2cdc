"""Extensions on the `mcp` runtime."""

from pathlib import Path

import tomlkit

from support import mcp_server
from support.host import Written
from support.registries import write

SERVER = Path(mcp_server.__file__).read_text()


def manifest(bench, name, *capabilities, files=(), **keys):
    text = tomlkit.dumps({"name": name, "runtime": "mcp", **keys})
    folder = write(bench.folder / f"{name} é", {"stockade.toml": text, **dict(files)})
    return Written(str(folder), [f"{name}={capability}" for capability in capabilities])


def own_server(bench, *capabilities, arguments=(), **keys):
    """`mcp_server`, as the extension `own`."""
    command = ["python3", "server.py", *arguments]
    return manifest(bench, "own", *capabilities, files={"server.py": SERVER}, command=command, **keys)
