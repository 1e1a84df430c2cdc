"""An extension that only answers tool calls needs no process until one is made."""

import hashlib
import json
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio
from google.protobuf.message import DecodeError

from stockade.base.errors import StockadeError
from stockade.boundary.calls.link import Link
from stockade.boundary.calls.registry import Registry
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.extensions.extension import Extension

_VERSION = 1
# An extension with a sensitive capability may derive its tools from a server or a file. No hash covers those,
# so what it registered is trusted only for this long.
_SENSITIVE_SECONDS = 24 * 3600
# Only these runtimes are stopped when idle. Code on an adapter was written for a host that never stops it.
_STOPPABLE = ("python", "node", "exec")


def may_sleep(link: Link) -> bool:
    """Whether this process has registered only tools, and has made no call outside an invocation."""
    return link.ready.is_set() and link.registry.tools_only and not link.acted_alone


def recall(extension: "Extension") -> Registry | None:
    """What this code registered under these grants in an earlier run, if it could sleep then."""
    registry = Registry()
    try:
        kept = json.loads(extension.storage.get("host", _slot(extension)) or "")
        stale = extension.grants.sensitive and not 0 <= time.time() - kept["at"] < _SENSITIVE_SECONDS
        if kept["key"] != key(extension) or stale or extension.known_guard:
            return None
        for data in kept["registrations"]:
            registry.put(pb.Registration.FromString(b64decode(data)))
    except (ValueError, KeyError, TypeError, DecodeError):
        return None
    return registry


def remember(extension: "Extension", link: Link, launched_as: str) -> None:
    """Stores what an ended process had registered. `launched_as` is the `key` at the time that it started."""
    registrations = [b64encode(each.SerializeToString()).decode() for each in link.registry]
    kept = json.dumps({"key": launched_as, "at": time.time(), "registrations": registrations})
    # A failed write only costs one more launch later, so it is not reported.
    with suppress(StockadeError):
        extension.storage.set("host", _slot(extension), kept if may_sleep(link) and not link.error else None)


async def until_idle(extension: "Extension", link: Link) -> bool:
    """Returns True once the process has been idle long enough to stop, or False if it must keep running."""
    seconds = extension.limits.idle_seconds
    await link.ready.wait()
    while may_sleep(link) and extension.source.manifest.runtime in _STOPPABLE:
        left = seconds if link.pending else link.last_active + seconds - time.monotonic()
        if left <= 0:
            return True
        await anyio.sleep(left)
    return False


def key(extension: "Extension") -> str:
    source, grants = extension.source, list(map(str, extension.grants))
    facts = (_VERSION, source.digest, source.manifest.entries, grants, extension.front_end, extension.has_ui)
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _slot(extension: "Extension") -> str:
    """The storage key. Front ends and readable projects each get one, since their tools may differ."""
    project = extension.workspace_root.as_uri() if extension.allows("workspace:read") else ""
    return f"registrations:{extension.front_end}:{project}"
