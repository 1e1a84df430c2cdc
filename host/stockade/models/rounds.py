"""Repairs any stored conversation into rounds that every provider accepts.

A round is one reply of the model, the results of its calls, and all that the user said before the next reply.
"""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from stockade.base.content import parse_json
from stockade.models import provider_data
from stockade_protocol import pb

PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_UNFINISHED = (pb.STOP_REASON_ABORTED, pb.STOP_REASON_ERROR)
_NO_RESULT = "This call was interrupted and has no result. It may or may not have taken effect."


@dataclass(frozen=True)
class Picture:
    mime_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.mime_type};base64,{self.base64}"


Part = str | Picture


@dataclass
class Said:
    """Text from the model. In this class and the next two, `data` is what its provider wants back with it."""

    text: str
    data: dict[str, Any] = field(default_factory=dict)


@dataclass
class Thought:
    text: str
    data: dict[str, Any]


@dataclass
class AnsweredCall:
    id: str
    name: str
    # A JSON object, as the model wrote it.
    arguments: str
    data: dict[str, Any]
    result: list[Part]
    failed: bool

    @property
    def result_text(self) -> str:
        """The result for a format that has neither images in results nor a field for failure."""
        lines = [part if isinstance(part, str) else "[An image, which follows.]" for part in self.result]
        return "\n".join(["Error:"] * self.failed + lines)


@dataclass
class Round:
    # In the order in which the model wrote it. It is empty before the first reply.
    reply: list[Said | Thought | AnsweredCall]
    # The user's messages.
    prompts: list[list[Part]]

    @property
    def calls(self) -> list[AnsweredCall]:
        return [block for block in self.reply if isinstance(block, AnsweredCall)]

    @property
    def thoughts(self) -> list[Thought]:
        return [block for block in self.reply if isinstance(block, Thought)]

    @property
    def text(self) -> str:
        return "\n\n".join(block.text for block in self.reply if isinstance(block, Said))

    def prompts_with_images(self) -> list[list[Part]]:
        """The user's messages, led by one that shows the results' images, for formats that need it so."""
        shown: list[Part] = []
        for call in self.calls:
            if pictures := [part for part in call.result if isinstance(part, Picture)]:
                shown += [f"Images from the {call.name} call:", *pictures]
        return [shown, *self.prompts] if shown else self.prompts


@dataclass
class RoundMaker:
    """Makes one round for one model."""

    # Whether the model wrote the reply, and may be given back its reasoning.
    own: bool
    # Why images cannot be sent, if they cannot.
    no_images: str
    # The call ids that the model accepts, and those that earlier rounds have used. This round's are added.
    id_pattern: re.Pattern[str]
    used_ids: dict[str, None]
    notice: Callable[[str], None]

    def make(self, messages: Sequence[pb.Message]) -> Round:
        """Gives every call one result. A result that answers no call is passed on as the user's words."""
        opening = not messages or messages[0].role != pb.ROLE_ASSISTANT
        following = list(messages if opening else messages[1:])
        reply = [] if opening else self._reply(messages[0], following)
        made = Round(reply, [parts for message in following if (parts := self._parts(message))])
        # Providers want the user to speak first, and read a last reply as words to complete.
        if not made.prompts and not made.calls and (opening or reply):
            made.prompts.append(["Begin." if opening else "Continue."])
        return made

    def _reply(self, message: pb.Message, following: list[pb.Message]) -> list[Said | Thought | AnsweredCall]:
        reply: list[Said | Thought | AnsweredCall] = []
        finished = message.stop_reason not in _UNFINISHED
        own = self.own and finished
        for block in message.content:
            if block.HasField("text"):
                reply.append(Said(block.text))
            elif block.HasField("reasoning") and own:
                reply.append(Thought(block.reasoning.text, provider_data.read(block.reasoning.provider_data)))
            elif block.HasField("tool_call"):
                result = _take_result(block.tool_call.id, following)
                if result is not None or finished:
                    reply.append(self._call(block.tool_call, result, own))
        _give_texts_their_data(reply)
        reply = [block for block in reply if not isinstance(block, Said) or block.text.strip()]
        return [] if all(isinstance(block, Thought) for block in reply) else reply

    def _call(self, call: pb.ToolCall, result: pb.Message | None, own: bool) -> AnsweredCall:
        call_id = call.id
        while call_id in self.used_ids or not self.id_pattern.fullmatch(call_id):
            # The new id is the same on every turn, or the prompt cache would miss.
            call_id = hashlib.sha256(f"{len(self.used_ids)} {call_id}".encode()).hexdigest()[:9]
        self.used_ids[call_id] = None
        return AnsweredCall(
            id=call_id,
            name=re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed",
            arguments=call.arguments if is_object(call.arguments) else "{}",
            data=provider_data.read(call.provider_data) if own else {},
            result=[_NO_RESULT] if result is None else self._parts(result) or ["(no output)"],
            failed=result is not None and result.is_error,
        )

    def _parts(self, message: pb.Message) -> list[Part]:
        return [
            self._picture(block.image) if block.HasField("image") else block.text
            for block in message.content
            if block.text.strip() or block.HasField("image")
        ]

    def _picture(self, image: pb.Image) -> Part:
        if not (reason := self.no_images):
            try:
                mime_type, data = import_module("stockade.models.images").fit(image.data)
                return Picture(mime_type, base64.b64encode(data).decode())
            except ValueError as error:
                reason = str(error)
        self.notice(f"An image was left out, because {reason}.")
        return f"[An image was left out, because {reason}.]"


def is_object(arguments: str) -> bool:
    try:
        value = parse_json(arguments)
        json.dumps(value, allow_nan=False)  # A number such as 1e999 would be written again as Infinity.
        return isinstance(value, dict)
    except ValueError:
        return False


def _take_result(call_id: str, following: list[pb.Message]) -> pb.Message | None:
    for position, message in enumerate(following):
        if message.role == pb.ROLE_TOOL and message.tool_call_id == call_id:
            return following.pop(position)
    return None


def _give_texts_their_data(reply: list[Said | Thought | AnsweredCall]) -> None:
    """A stored text block has no room for a provider's data, so `Draft` lists it in a last, empty thought."""
    texts = [block for block in reply if isinstance(block, Said)]
    listed = reply[-1].data.get("texts") if reply else None
    if isinstance(listed, list) and len(listed) == len(texts):
        for text, data in zip(texts, listed, strict=True):
            text.data = data if isinstance(data, dict) else {}
