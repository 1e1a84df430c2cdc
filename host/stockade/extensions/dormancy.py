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
# With a sensitive capability, its tools may follow a server or a file, which no hash covers.
_SENSITIVE_SECONDS = 24 * 3600
# Code on an adapter was written for a host that never stops it, and may keep state between calls.
_STOPPABLE = ("python", "node", "exec")


def passive(link: Link) -> bool:
    """Whether this process has offered tools alone, and has done nothing unasked."""
    return link.ready.is_set() and link.registry.tools_only and not link.acted_alone


def recall(extension: "Extension") -> Registry | None:
    """What this code registered under these grants, if it was passive."""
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
    """Call it when a process has ended. `launched_as` is the `key` of when it started."""
    registrations = [b64encode(each.SerializeToString()).decode() for each in link.registry]
    kept = json.dumps({"key": launched_as, "at": time.time(), "registrations": registrations})
    # Losing this costs one launch, so a full disk need not be reported here too.
    with suppress(StockadeError):
        extension.storage.set("host", _slot(extension), kept if passive(link) and not link.error else None)


async def until_idle(extension: "Extension", link: Link) -> bool:
    """True once the process may be stopped for want of calls; False if it never may."""
    seconds = extension.limits.idle_seconds
    await link.ready.wait()
    while passive(link) and extension.source.manifest.runtime in _STOPPABLE:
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
    """One for each front end, and for each project that it can read, so that they do not displace another."""
    project = extension.workspace_root.as_uri() if extension.allows("workspace:read") else ""
    return f"registrations:{extension.front_end}:{project}"
