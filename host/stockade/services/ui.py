from functools import partial
from typing import Literal

from stockade.base.errors import UsageError
from stockade.base.text import inert
from stockade.services.caller import Caller
from stockade.services.waiting import unless_cancelled
from stockade_protocol import pb

_LEVELS: dict[int, Literal["debug", "info", "warning", "error"]] = {
    pb.LEVEL_DEBUG: "debug",
    pb.LEVEL_WARNING: "warning",
    pb.LEVEL_ERROR: "error",
}
_MAX_NOTICE_CHARACTERS = 16_000
_MAX_STATUS_CHARACTERS = 500
_MAX_NOTE_KB = 256
_BYTES_PER_ENTRY = 200


async def select(request: pb.SelectRequest, caller: Caller) -> pb.OptionalText:
    if not request.options:
        raise UsageError("Give at least one option.")
    show = partial(
        caller.features.dialogs.show, caller.name, "select", request.title, options=request.options
    )
    return pb.OptionalText(text=await unless_cancelled(caller, show))


async def confirm(request: pb.ConfirmRequest, caller: Caller) -> pb.Truth:
    show = partial(
        caller.features.dialogs.show,
        caller.name,
        "confirm",
        request.title,
        options=("yes", "no"),
        message=request.message,
    )
    return pb.Truth(value=await unless_cancelled(caller, show) == "yes")


async def input_(request: pb.InputRequest, caller: Caller) -> pb.OptionalText:
    show = partial(caller.features.dialogs.show, caller.name, "input", request.title, text=request.text)
    return pb.OptionalText(text=await unless_cancelled(caller, show))


async def editor(request: pb.InputRequest, caller: Caller) -> pb.OptionalText:
    show = partial(caller.features.dialogs.show, caller.name, "editor", request.title, text=request.text)
    return pb.OptionalText(text=await unless_cancelled(caller, show))


async def ask(request: pb.AskRequest, caller: Caller) -> pb.OptionalText:
    show = partial(caller.features.dialogs.ask, caller.agent, caller.name, request.text, request.options)
    return pb.OptionalText(text=await unless_cancelled(caller, show))


async def answer(request: pb.Text, caller: Caller) -> pb.Truth:
    return pb.Truth(value=caller.features.dialogs.answer(caller.agent, request.text))


async def notify(request: pb.NotifyRequest, caller: Caller) -> None:
    caller.extension.notify(
        inert(request.message[:_MAX_NOTICE_CHARACTERS]), _LEVELS.get(request.level, "info")
    )


async def add_note(request: pb.Note, caller: Caller) -> None:
    agent = caller.agent
    if request.ByteSize() > _MAX_NOTE_KB << 10:
        raise UsageError(f"A note can take {_MAX_NOTE_KB} KB at most.")
    caller.env.secrets.scrub_message(request)
    caller.extension.storage.charge(request.ByteSize() + _BYTES_PER_ENTRY)
    agent.record(pb.Entry(note=request, extension=caller.name))


async def set_status(request: pb.SetStatusRequest, caller: Caller) -> None:
    lines = [request.text[:_MAX_STATUS_CHARACTERS]] if request.text else []
    caller.features.surfaces.set(caller.extension, caller.link, "status", request.key, lines)


async def set_widget(request: pb.SetWidgetRequest, caller: Caller) -> None:
    place = "below" if request.below else "above"
    caller.features.surfaces.set(caller.extension, caller.link, place, request.key, list(request.lines))
