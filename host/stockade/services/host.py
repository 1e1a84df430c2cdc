import re
from functools import partial
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import anyio

from stockade.base.content import to_json
from stockade.base.questions import Choice, Question
from stockade.base.text import well_formed
from stockade.boundary.files import descriptors
from stockade.boundary.files.files import MAX_FILE_BYTES, FileError
from stockade.boundary.secrets.imported_keys import holds_key, option_name
from stockade.boundary.secrets.scrubber import REDACTED
from stockade.features import desktop
from stockade.packages.manifest import Manifest
from stockade.services.caller import Caller
from stockade.services.paths import granted_path
from stockade.services.waiting import unless_cancelled
from stockade.tools import overflow
from stockade_protocol import pb

_MAX_TOKENS = 50_000
_BYTES_PER_TOKEN = 4
_CUT_NOTICE = re.compile(r"^\[Cut here: the whole is [\d,]+ lines, [\d,]+ bytes\.\]$", re.MULTILINE)


async def info(request: pb.Empty, caller: Caller) -> pb.HostInfo:
    return pb.HostInfo(
        version=version("stockade"),
        workspace=well_formed(str(caller.env.workspace.root)),
        project_trusted=caller.parts.project is not None,
        capabilities=map(str, caller.extension.grants),
        runner=caller.extension.runner,
    )


async def flag(request: pb.Name, caller: Caller) -> pb.Value:
    return pb.Value(value=caller.features.flags.value(caller.extension, request.name))


async def truncate(request: pb.TruncateRequest, caller: Caller) -> pb.Text:
    env, size = caller.env, request.ByteSize()
    lines = request.max_lines or overflow.MAX_LINES
    room = min(
        request.max_kb << 10 or overflow.MAX_BYTES, (request.max_tokens or _MAX_TOKENS) * _BYTES_PER_TOKEN
    )
    cut = partial(env.overflow.truncate, request.text, lines, room)
    shorter = await anyio.to_thread.run_sync(cut, False)
    if shorter == request.text:
        return pb.Text(text=shorter)
    if request.HasField("suffix"):
        # Only the note could have said where a saved text is.
        return pb.Text(text=_CUT_NOTICE.sub(lambda _: request.suffix, shorter, count=1))
    if (request.save or not request.HasField("save")) and caller.features.budget.may_save(caller.name, size):
        shorter = await anyio.to_thread.run_sync(cut, True)
    return pb.Text(text=shorter)


async def open_url(request: pb.OpenUrlRequest, caller: Caller) -> pb.Truth:
    desktop.check_url(request.url)
    note = "The site receives all that is in the address."
    if agreed := await _agrees(caller, "an address", request.url, note):
        await desktop.open_(request.url, caller.env.workspace.root)
    return pb.Truth(value=agreed)


async def open_path(request: pb.Path, caller: Caller) -> pb.Truth:
    path = caller.files.absolute(request.path)
    desktop.check_document(path)
    target, own = (
        descriptors.real(path),
        (caller.extension.home, caller.extension.source.code, caller.extension.code),
    )
    if any(target.is_relative_to(descriptors.real(folder)) for folder in own):
        data = await anyio.to_thread.run_sync(_read_own, target)
    else:
        data = await caller.files.read(granted_path(caller, request.path, "read"))
    note = "A read-only copy opens in your usual program for it, outside the sandbox."
    if agreed := await _agrees(caller, "a file", well_formed(str(path)), note):
        copy = await anyio.to_thread.run_sync(
            desktop.keep_copy, caller.parts.paths.state / "opened", path, data
        )
        await desktop.open_(str(copy), caller.env.workspace.root)
    return pb.Truth(value=agreed)


async def open_projects(request: pb.Empty, caller: Caller) -> pb.Paths:
    return pb.Paths(paths=[well_formed(str(caller.env.workspace.root))])


async def mcp_servers(request: pb.Empty, caller: Caller) -> pb.Value:
    manifests = (package.source.manifest for package in caller.parts.loader.packages.values())
    return pb.Value(value=to_json({each.name: _server(each) for each in manifests if each.runtime == "mcp"}))


async def reload(request: pb.Empty, caller: Caller) -> None:
    caller.features.lifetime.reload_soon()


async def shutdown(request: pb.Empty, caller: Caller) -> None:
    caller.features.lifetime.end_when_idle()


def _server(manifest: Manifest) -> dict[str, object]:
    """In the shape of an `mcpServers` file. Someone may have written a key into the manifest by hand."""
    if manifest.url:
        url = "/".join(REDACTED if holds_key("", part) else part for part in manifest.url.split("/"))
        return {"url": url, "headers": dict.fromkeys(manifest.headers, REDACTED)}
    program, *words = manifest.command
    arguments = [
        REDACTED if holds_key(option_name(before), word) else word for before, word in pairwise(["", *words])
    ]
    return {"command": program, "args": arguments, "env": dict.fromkeys(manifest.env, REDACTED)}


async def _agrees(caller: Caller, what: str, subject: str, note: str) -> bool:
    question = Question(
        kind="confirm",
        title=f"The extension {caller.name} asks to open {what}",
        subject=subject,
        notes=(note,),
        choices=(Choice("no", "Do not open it"), Choice("yes", "Open it")),
    )
    answer = await unless_cancelled(caller, partial(caller.env.asker.ask, question))
    agreed = answer is not None and answer.choice == "yes"
    caller.env.audit.record(
        "open",
        "allow" if agreed else "deny",
        actor=caller.name,
        subject=subject,
        approver="user" if answer else "",
    )
    return agreed


def _read_own(path: Path) -> bytes:
    try:
        with descriptors.open_regular(path) as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise FileError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MB, so it cannot be opened.")
    return data
