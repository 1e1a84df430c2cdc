"""Extensions on the node runtime.

    from support.node import shared_node_runtime  # noqa: F401

makes a module's tests use the one runtime that the whole test run prepares.
"""

import asyncio
import contextlib
import json
import os
import shutil
import tempfile
import textwrap
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import grpc
import pytest

from stockade.base.settings import Settings
from stockade.config.paths import Paths
from stockade.packages import runtimes
from stockade.packages.manifest import Manifest
from support.host import Written
from support.wire_host import WireHost

PREAMBLE = """\
import { CapabilityDenied, Extension, HostError, textOf, ToolError, ToolResult } from "stockade-sdk";
export const ext = new Extension();
const tool = (name: string, execute: any) =>
  ext.tool({ name, description: name, inputSchema: { type: "object" }, execute });
"""


@pytest.fixture(autouse=True)
def shared_node_runtime(tmp_path_factory, monkeypatch):
    for program in ("node", "npm"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    base = tmp_path_factory.getbasetemp()
    run = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    monkeypatch.setenv("XDG_CACHE_HOME", str(run / "node-cache"))
    monkeypatch.setenv("npm_config_prefer_offline", "true")


def node_extension(folder, code, *capabilities, entry="main.ts", preamble=PREAMBLE, files=()):
    """Writes a folder. A value of `files` that is not text is written as JSON."""
    name = folder.name.split()[0]
    manifest = f'name = "{name}"\nruntime = "node"\nentry = "{entry}"\n'
    written = {"stockade.toml": manifest, entry: preamble + textwrap.dedent(code), **dict(files)}
    for path, content in written.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content if isinstance(content, str) else json.dumps(content))
    return Written(str(folder), [f"{name}={capability}" for capability in capabilities])


async def prepared(folder, progress=lambda text: None, **manifest):
    """The launch for a folder, on a runner that uses this machine's root."""
    return await runtimes.prepare(
        Manifest(**{"name": "sample", "runtime": "node", "entry": "main.ts", **manifest}),
        folder,
        runner=SimpleNamespace(prepare=mock.AsyncMock(return_value=None)),
        paths=Paths.locate(),
        settings=Settings(),
        progress=progress,
    )


@contextlib.asynccontextmanager
async def node_wire_host(code, max_message_bytes=64 << 20, ready=True, **options):
    """Like `wire_host`, for TypeScript that follows PREAMBLE. Unless `ready`, it waits for the exit."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        node_extension(folder / "sample", code, **options)
        launch = await prepared(folder / "sample", entry=options.get("entry", "main.ts"))
        host = WireHost(folder / "log", max_message_bytes)
        server = grpc.aio.server(handlers=[host], options=[("grpc.max_receive_message_length", -1)])
        server.add_insecure_port(f"unix:{folder}/socket")
        await server.start()
        with host.log.open("w") as log:
            env = {**launch.env, "STOCKADE_SOCKET": f"{folder}/socket"}
            host.process = await asyncio.create_subprocess_exec(*launch.argv, env=env, stdout=log, stderr=log)
        waits = [asyncio.create_task(host.ready.wait()), asyncio.create_task(host.process.wait())]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            assert host.ready.is_set() == ready, host.log.read_text()
            yield host
        finally:
            waits[0].cancel()
            if host.process.returncode is None:
                host.process.kill()
            await waits[1]
            await server.stop(None)
