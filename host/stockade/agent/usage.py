"""Counts tokens and cost."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import anyio

from stockade.base.errors import StockadeError
from stockade.sessions.session import Session
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.agent.agent import Agent

_BYTES_PER_TOKEN = 4
_TOKENS_PER_IMAGE = 1200
# For each session, the number of entries that have been counted and their sum. Entries are only ever added.
_spent: WeakKeyDictionary[Session, tuple[int, pb.Usage]] = WeakKeyDictionary()


def total(usages: Iterable[pb.Usage]) -> pb.Usage:
    """Adds up usages. A count that none of them has stays absent."""
    summed = pb.Usage()
    for usage in usages:
        for field, value in usage.ListFields():
            setattr(summed, field.name, min(getattr(summed, field.name) + value, 2**32 - 1))
    return summed


def spent(session: Session) -> pb.Usage:
    """What the session has cost, on every branch. Front ends ask after each message, so the sum is kept."""
    counted, before = _spent.get(session, (0, pb.Usage()))
    newer = cost_of(islice(reversed(session.entries.values()), len(session.entries) - counted))
    _spent[session] = (len(session.entries), total([before, newer]))
    return total([before, newer])


def cost_of(entries: Iterable[pb.Entry]) -> pb.Usage:
    return total(
        each for entry in entries for each in (entry.message.usage, entry.summary.usage, entry.usage)
    )


def estimate(messages: Iterable[pb.Message]) -> int:
    blocks = (block for message in messages for block in message.content)
    return sum(
        _TOKENS_PER_IMAGE if each.HasField("image") else each.ByteSize() // _BYTES_PER_TOKEN + 1
        for each in blocks
    )


async def estimate_missing(agent: "Agent", system: str, reply: pb.Message) -> None:
    """Estimates the usage of a reply that was cut short, which a provider bills but does not report."""
    usage = reply.usage
    usage.input_tokens = usage.input_tokens or max(
        context_tokens(agent.session), len(system) // _BYTES_PER_TOKEN
    )
    usage.output_tokens = max(usage.output_tokens, estimate([reply]))
    with suppress(StockadeError), anyio.move_on_after(1):
        info = await agent.models.info(reply.model)
        if not usage.HasField("cost") and info.HasField("input_cost"):
            usage.cost = usage.input_tokens * info.input_cost + usage.output_tokens * info.output_cost


async def context_limit(agent: "Agent") -> int:
    """Gives the size of the model's context window in tokens, or 0 if it is not known."""
    with suppress(StockadeError):
        return (await agent.models.info(agent.model())).context_tokens
    return 0


def context_tokens(session: Session) -> int:
    """What the last model call measured, if the conversation has only grown since; else an estimate."""
    since: list[pb.Message] = []
    for entry in reversed(session.branch):
        if entry.HasField("summary") or entry.HasField("edit"):
            break
        usage = entry.message.usage
        if usage.input_tokens:
            return usage.input_tokens + usage.output_tokens + estimate(since)
        since.append(entry.message)
    return estimate(session.messages)
