"""Keeps the paths of the user's private Go modules from reaching a module proxy.

Go's own GONOPROXY would skip the user's module cache too, and dial whichever server the path names. So the
host lists a stop of its own in GOPROXY, after that cache. Go tries the next entry only after a 404 or a 410.
"""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from fnmatch import fnmatchcase
from urllib.parse import unquote

import anyio
import h11
from anyio.abc import ByteStream, SocketAttribute

from stockade.base.tasks import in_background
from stockade.boundary.network.connection import answer
from stockade.boundary.network.wire import Peer
from stockade.policy.proxy_failure import Failure


def is_private(module: str, patterns: str) -> bool:
    """Whether one of the comma-separated globs matches the start of the path, element by element."""
    parts = module.split("/")
    globs = (each.strip().rstrip("/").replace("[^", "[!").split("/") for each in patterns.split(","))
    return any(len(glob) <= len(parts) and all(map(fnmatchcase, parts, glob)) for glob in globs)


@asynccontextmanager
async def private_module_stop(patterns: str) -> AsyncIterator[str]:
    """Gives the URL of a proxy on loopback that answers 403 for a private module and 404 for any other."""

    async def serve(stream: ByteStream) -> None:
        async with stream:
            with suppress(Failure):
                client = Peer(stream, is_server=False)
                if isinstance(request := await client.receive(), h11.Request):
                    await client.send(*answer(_verdict(request.target.decode(), patterns)))

    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    async with listener, in_background(anyio.create_task_group()) as tasks:
        tasks.start_soon(listener.serve, serve)
        yield f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}"


def _verdict(target: str, patterns: str) -> Failure:
    escaped, names_module, _ = unquote(target).lstrip("/").partition("/@")
    module = re.sub("!([a-z])", lambda letter: letter[1].upper(), escaped)  # Go writes "A" as "!a".
    if names_module and is_private(module, patterns):
        fix = "Run `go mod download` in the extension's folder, and load it again."
        return Failure(403, f"This module is private, and is not in your module cache. {fix}")
    return Failure(404, "Not here.")
