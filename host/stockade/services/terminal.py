from collections.abc import Iterable
from contextlib import nullcontext

from stockade.base.errors import UsageError
from stockade.base.text import did_you_mean, one_line
from stockade.features.terminal import Component, Owner
from stockade.services.caller import Caller
from stockade_protocol import pb

_CORNERS = ("top-left", "top-right", "bottom-left", "bottom-right")
_ANCHORS = ("center", "top", "bottom", "left", "right", *_CORNERS)
_MAX_LINES = 500
_MAX_CHARACTERS = 1_000_000


async def state(request: pb.WatchRequest, caller: Caller) -> pb.TerminalState:
    found = await caller.features.terminal.state.after(request.revision)
    caller.extension.require("ui")
    return found


async def open_(request: pb.OpenComponentRequest, caller: Caller) -> pb.Truth:
    request.place, request.anchor = request.place or pb.PLACE_PANEL, request.anchor or "center"
    if request.place not in pb.Place.values():
        raise UsageError(f"There is no place numbered {request.place}.")
    if request.anchor not in _ANCHORS:
        hint = did_you_mean(request.anchor[:64], _ANCHORS) or f" There are: {', '.join(_ANCHORS)}."
        raise UsageError(f"There is no anchor named {one_line(request.anchor)}.{hint}")
    return _open(_owner(caller), request, caller, is_editor=False)


async def open_editor(request: pb.Key, caller: Caller) -> pb.Truth:
    owner = Owner(caller.extension, caller.link, ("ui", "session:write"))
    return _open(owner, pb.OpenComponentRequest(key=request.key), caller, is_editor=True)


async def draw(request: pb.DrawRequest, caller: Caller) -> pb.Truth:
    _check_size("A component's lines", request.lines, _MAX_LINES, _MAX_CHARACTERS)
    if component := _component(request.key, caller):
        component.lines = tuple(request.lines)
        caller.features.terminal.changed(component.owner)
    return pb.Truth(value=bool(component))


async def events(request: pb.Key, caller: Caller) -> pb.ComponentEvents:
    if not (component := _component(request.key, caller)):
        return pb.ComponentEvents(events=[pb.ComponentEvent(kind="closed")])
    # Only what the user can see and dismiss may hold up a hook.
    pending = caller.invocation if component.takes_focus else None
    with pending.paused() if pending else nullcontext():
        return pb.ComponentEvents(events=await component.events())


async def close(request: pb.Key, caller: Caller) -> pb.Truth:
    if component := _component(request.key, caller):
        caller.features.terminal.close(component)
    return pb.Truth(value=bool(component))


async def set_title(request: pb.Text, caller: Caller) -> pb.Truth:
    if (terminal := caller.features.terminal).display:
        terminal.put(terminal.titles, _owner(caller), one_line(request.text) or None)
    return pb.Truth(value=bool(terminal.display))


async def set_working(request: pb.WorkingIndicator, caller: Caller) -> pb.Truth:
    _check_size("An indicator's frames", request.frames, 64, 8000)
    _check_size("An indicator's texts", (request.message, request.reasoning_label), 2, 2000)
    if (terminal := caller.features.terminal).display:
        terminal.put(terminal.indicators, _owner(caller), request if request.ByteSize() else None)
    return pb.Truth(value=bool(terminal.display))


async def set_theme(request: pb.Name, caller: Caller) -> pb.Truth:
    display = caller.features.terminal.display
    return pb.Truth(value=bool(display and display.set_theme(request.name)))


async def set_expanded(request: pb.Truth, caller: Caller) -> pb.Truth:
    if display := caller.features.terminal.display:
        display.set_expanded(request.value)
    return pb.Truth(value=bool(display))


async def editor(request: pb.WatchRequest, caller: Caller) -> pb.EditorState:
    found = await caller.features.terminal.editor.after(request.revision)
    # The grant may have gone while it waited.
    caller.extension.require("session:write")
    return found


async def set_editor_text(request: pb.SetEditorTextRequest, caller: Caller) -> pb.Truth:
    terminal = caller.features.terminal
    kept = terminal.editor.value.text if request.insert else ""
    _check_size("The editor's contents", (kept, request.text), 2, _MAX_CHARACTERS // 10)
    if terminal.display:
        terminal.display.edit(caller.name, request.text, request.insert)
    return pb.Truth(value=bool(terminal.display))


async def suggest(request: pb.SuggestRequest, caller: Caller) -> pb.Truth:
    _check_size("Completions", [each.value + each.description for each in request.items], 100, 100_000)
    terminal = caller.features.terminal
    now = terminal.editor.value
    if not terminal.display or request.revision != now.revision:
        return pb.Truth(value=False)
    if not now.text[: now.cursor].endswith(request.prefix):
        raise UsageError("The prefix must be the text just before the cursor.")
    terminal.display.suggest(caller.name, request.prefix, request.items)
    return pb.Truth(value=True)


async def submit(request: pb.Text, caller: Caller) -> pb.Truth:
    display = caller.features.terminal.display
    return pb.Truth(value=bool(display and await display.submit(caller.name, request.text)))


def _owner(caller: Caller) -> Owner:
    return Owner(caller.extension, caller.link)


def _component(key: str, caller: Caller) -> Component | None:
    return caller.features.terminal.components.get((caller.link, key))


def _open(owner: Owner, layout: pb.OpenComponentRequest, caller: Caller, is_editor: bool) -> pb.Truth:
    _check_size("A component's key", [layout.key], 1, 200)
    if (terminal := caller.features.terminal).display:
        terminal.open(owner, layout, is_editor)
    return pb.Truth(value=bool(terminal.display))


def _check_size(what: str, texts: Iterable[str], most: int, characters: int) -> None:
    lengths = [len(text) for text in texts]
    if len(lengths) > most:
        raise UsageError(f"{what} can number {most} at most.")
    if sum(lengths) > characters:
        raise UsageError(f"{what} can hold {characters:,} characters at most.")
