"""What the scripted model's wire formats have in common."""

import base64
import hashlib
import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count, takewhile

from PIL import Image

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}


class Invalid(AssertionError):
    """The real API would reject this request."""


def require(condition, problem):
    if not condition:
        raise Invalid(problem)


@dataclass
class Call:
    name: str
    # A text is sent as it is, so it may be malformed.
    arguments: dict | str = field(default_factory=dict)
    # None gets a fresh id.
    id: str | None = None
    # Gemini's thought signature, on the OpenAI wire.
    signature: str | None = None

    @property
    def written(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    # Anthropic's encrypted reasoning.
    redacted: str = ""
    # Keys: input (cached tokens included), output, cache_read, cache_write, reasoning. None reports nothing.
    usage: dict | None = field(default_factory=lambda: {"input": 100, "output": 20})
    # Stopped by the limit on output tokens.
    truncated: bool = False
    # Streams every call at index 0, as some OpenAI-compatible providers do.
    same_index: bool = False
    # The provider's word for why the reply ended, in place of the usual one.
    ending: str = ""
    # More reasoning, text and calls in the same reply, on the wires that keep their order.
    then: Sequence["Reply"] = ()

    @property
    def parts(self):
        return [self, *self.then]

    @property
    def all_calls(self):
        return [made for part in self.parts for made in part.calls]

    @property
    def signature(self):
        return "sig" + hashlib.sha256(self.reasoning.encode(errors="replace")).hexdigest()[:24]

    def numbered(self, first):
        numbers = count(first + 1)

        def with_ids(part):
            calls = [replace(c, id=f"call_{next(numbers)}") if c.id is None else c for c in part.calls]
            return replace(part, calls=calls)

        return replace(with_ids(self), then=[with_ids(part) for part in self.then])


@dataclass
class Turn:
    """A message in any format. The role is user, assistant or tool."""

    role: str
    text: str = ""
    images: list[tuple[str, bytes]] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    reasoning: str = ""
    call_id: str = ""
    tool: str = ""

    @property
    def is_error(self):
        return self.text.startswith("Error:")


@dataclass
class Received:
    path: str
    headers: dict = field(repr=False)
    body: dict = field(repr=False)
    system: str
    messages: list[Turn]
    # Each tool's description and schema, by name.
    tools: dict[str, dict] = field(repr=False)

    @property
    def results(self):
        """The tool results that follow the model's latest message, in the order sent."""
        latest = takewhile(lambda turn: turn.role != "assistant", reversed(self.messages))
        return [turn for turn in latest if turn.role == "tool"][::-1]

    @property
    def result(self):
        assert len(self.results) == 1, f"expected one tool result, got {self.results}"
        return self.results[0]

    @property
    def prompt(self):
        """The text of the latest user message."""
        return next(turn.text for turn in reversed(self.messages) if turn.role == "user")

    @property
    def text(self):
        """All that was sent, for checking that something is nowhere in it."""
        return json.dumps(self.body, ensure_ascii=False)

    def __post_init__(self):
        require(self.messages, "messages must not be empty")
        require(all(NAME.fullmatch(name) for name in self.tools), f"bad tool name in {list(self.tools)}")
        waiting, seen = {}, set()
        for turn in self.messages:
            for kind, data in turn.images:
                check_image(kind, data)
            if turn.role == "tool":
                require(turn.call_id in waiting, f"the result {turn.call_id!r} follows no call")
                turn.tool = waiting.pop(turn.call_id)
                continue
            require(not waiting, f"calls without results: {waiting}")
            for made in turn.calls:
                require(made.id and made.id not in seen, f"the call id {made.id!r} is not unique")
                require(NAME.fullmatch(made.name), f"bad tool name {made.name!r}")
                seen.add(made.id)
                waiting[made.id] = made.name
        require(not waiting, f"calls without results: {waiting}")


def check_image(kind, data):
    """Applies Anthropic's limits, which are among the lowest."""
    require(kind in IMAGE_TYPES, "unsupported image type")
    require(len(data) * 4 / 3 <= 5 << 20, "the image exceeds 5 MB")
    try:
        image = Image.open(io.BytesIO(data))
        image.load()
    except OSError:
        raise Invalid("Could not process image") from None
    require(image.get_format_mimetype() == kind, "the image does not match its media type")
    require(max(image.size) <= 2000, "a side of the image exceeds 2000 pixels")


def from_data_url(url):
    kind, data = url.removeprefix("data:").split(";base64,")
    return kind, base64.b64decode(data, validate=True)


def only(fields, allowed):
    require(not (unknown := fields.keys() - set(allowed.split())), f"unknown fields {unknown}")


def pieces(text):
    half = (len(text) + 1) // 2
    return [piece for piece in (text[:half], text[half:]) if piece]


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_in(content):
    return "\n".join(block["text"] for block in blocks(content) if block["type"] == "text")


def renamed(usage, **names):
    return {name: usage[ours] for name, ours in names.items() if ours in usage}


class Wire:
    """One API. A subclass reads and checks a request, and writes a reply whole or as a stream."""

    # The start of a model's name, the start of the provider's variables, and the API's usual path.
    prefix = stem = default_model = base_path = ""
    stream_type = "text/event-stream"
    # The API's word for a reply that it has stopped, and the words of its error for too long a prompt.
    filtered = overflow = ""

    def key_of(self, headers):
        return headers.get("api-key") or headers.get("authorization", "").removeprefix("Bearer ")

    def streams(self, path, body):
        return body.get("stream")

    def event(self, value):
        return f"data: {json.dumps(value)}\n\n"

    def error(self, code, message):
        return {"error": {"message": message, "type": "server_error" if code >= 500 else "request_error"}}

    def stream_error(self, message):
        return self.event(self.error(529, message))
