"""Keeps each conversation in a provider's format, so that a turn encodes only what is new.

Claude refuses a thinking block if anything before it has changed since it was written. So a reply's thinking
is stored with a digest of the request that produced it, and is sent back only while that digest still holds.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import anyio

from stockade.models import provider_data
from stockade.models.rounds import PORTABLE_ID, Round, RoundMaker
from stockade_protocol import pb

Json = dict[str, Any]
Withheld = Literal["thinking", "images"]

_KEPT_TRANSCRIPTS = 32
# Some models read meaning into the ids that they wrote, so those go back as they came.
_ANY_ID = re.compile(r".+", re.DOTALL)
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def encode(value: object) -> bytes:
    return _encode(value).encode(errors="replace")


@dataclass(frozen=True)
class Dialect:
    """All that decides how a conversation is encoded. When it changes, the encoding starts again."""

    model: str
    client: str
    images: bool = True
    # The call ids that the provider accepts, if it does not accept all that its model writes.
    ids: re.Pattern[str] | None = None
    # The system prompt and the tools, for a model whose thinking is bound to them. Otherwise it is empty.
    bound_to: bytes = b""


class _Mark(NamedTuple):
    """How much of each list in a transcript the rounds so far take up."""

    messages: int
    items: int
    ids: int
    digest: bytes
    # Whether this round has calls, and the turn that it is part of began without thinking.
    open_without_thinking: bool
    in_turn: bool


@dataclass
class WireTranscript:
    """One conversation, encoded for one model."""

    # The provider's messages, each as JSON.
    items: list[bytes] = field(default_factory=list)
    # The call ids in `items`, in order.
    call_ids: dict[str, None] = field(default_factory=dict)
    # The notices that the user has had, so that each is given once in a conversation.
    told: set[str] = field(default_factory=set)
    _dialect: Dialect | None = None
    _messages: list[pb.Message] = field(default_factory=list)
    _marks: list[_Mark] = field(default_factory=list)
    # What the provider has refused, and the number of messages from which it is therefore left out.
    _withheld: dict[Withheld, int] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        """Stands for the system prompt, the tools and the items. It is empty unless thinking is bound."""
        return self._marks[-1].digest.hex()

    @property
    def turn_lacks_thinking(self) -> bool:
        """Whether the model is in the middle of a turn that began without thinking."""
        return self._marks[-1].open_without_thinking

    @property
    def request_ends(self) -> list[int]:
        """The positions of the last item of the previous request, and of this one."""
        return sorted({mark.items - 1 for mark in self._marks[-2:]})

    async def update(
        self, messages: Sequence[pb.Message], dialect: Dialect, convert: Callable[[Round], list[Json]]
    ) -> list[str]:
        """Brings the items up to date, and returns notices of what was left out."""
        messages = list(messages)
        self._rewind(messages, dialect)
        new = messages[self._marks[-1].messages if self._marks else 0 :]
        if any(block.HasField("image") for message in new for block in message.content):
            return await anyio.to_thread.run_sync(self._extend, dialect, convert)  # Scaling is slow.
        return self._extend(dialect, convert)

    def withhold(self, what: Withheld) -> bool:
        """Leaves this out of the messages so far. Returns False if there is nothing more to leave out."""
        kind = "image" if what == "images" else "reasoning"
        fresh = self._messages[self._withheld.get(what, 0) :]
        if not any(block.HasField(kind) for message in fresh for block in message.content):
            return False
        self._withheld[what], self._dialect = len(self._messages), None
        return True

    def _rewind(self, messages: list[pb.Message], dialect: Dialect) -> None:
        """Forgets the rounds that are no longer as they were."""
        old = self._messages
        # Comparing the lists is quick, since two items that are the same object are not looked into.
        same = len(old)
        if messages[:same] != old:
            pairs = enumerate(zip(old, messages, strict=False))
            same = next(
                (at for at, (one, other) in pairs if one is not other and one != other), len(messages)
            )
        self._withheld = {what: min(count, same) for what, count in self._withheld.items()}
        if dialect != self._dialect:
            self._marks.clear()
        while self._marks and (end := self._marks[-1].messages) >= same:
            if end == same and (end == len(messages) or messages[end].role == pb.ROLE_ASSISTANT):
                break
            self._marks.pop()
        items, ids = (self._marks[-1].items, self._marks[-1].ids) if self._marks else (0, 0)
        del self.items[items:]
        while len(self.call_ids) > ids:
            self.call_ids.popitem()
        self._messages, self._dialect = messages, dialect

    def _extend(self, dialect: Dialect, convert: Callable[[Round], list[Json]]) -> list[str]:
        notices: list[str] = []
        messages = self._messages
        head = hashlib.sha256(dialect.bound_to).digest() if dialect.bound_to else b""
        while not self._marks or self._marks[-1].messages < len(messages):
            last = self._marks[-1] if self._marks else _Mark(0, 0, 0, head, False, False)
            start = last.messages
            end = start + bool(self._marks)
            while end < len(messages) and messages[end].role != pb.ROLE_ASSISTANT:
                end += 1
            wrote = end > start and messages[start].model == dialect.model
            own = (
                wrote and start >= self._withheld.get("thinking", 0) and _holds(messages[start], last.digest)
            )
            refused = "this model refused it" if start < self._withheld.get("images", 0) else ""
            made = RoundMaker(
                own=own,
                no_images=refused if dialect.images else "this model does not take images",
                id_pattern=dialect.ids or (_ANY_ID if wrote else PORTABLE_ID),
                used_ids=self.call_ids,
                notice=notices.append,
            ).make(messages[start:end])
            items = [encode(item) for item in convert(made)]
            self.items += items
            digest = head and hashlib.sha256(b"".join([last.digest, *items])).digest()
            lacks = last.open_without_thinking if last.in_turn else not made.thoughts
            calling = bool(made.calls)
            self._marks.append(
                _Mark(end, len(self.items), len(self.call_ids), digest, calling and lacks, calling)
            )
        return notices


def _holds(reply: pb.Message, digest: bytes) -> bool:
    """Whether what comes before the reply is still what the model saw when it wrote it."""
    stored = (block.reasoning.provider_data for block in reply.content if block.HasField("reasoning"))
    return not digest or any(provider_data.read(data).get("prefix") == digest.hex() for data in stored)


class WireTranscripts:
    """The transcripts that were used last."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], WireTranscript] = {}

    @contextmanager
    def borrow(self, session_id: str, model: str) -> Iterator[WireTranscript]:
        """Lends a transcript to one call. A second call at the same time gets a new one."""
        transcript = self._kept.pop((session_id, model), None) or WireTranscript()
        try:
            yield transcript
        finally:
            self._kept[session_id, model] = transcript
            if len(self._kept) > _KEPT_TRANSCRIPTS:
                del self._kept[next(iter(self._kept))]
