"""Folds one hook's result into an event, as the fields of the result declare."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from google.protobuf.message import Message

from stockade.base.hooks import E, Outcome
from stockade.policy.declarations import option
from stockade_protocol import pb


def block_reason(change: Message) -> str | None:
    for field, value in change.ListFields():
        if _effect(field) == pb.EFFECT_BLOCK:
            return str(value) or "no reason given"
    return None


def settles(change: Message) -> bool:
    return any(_effect(field) == pb.EFFECT_SETTLE for field, _ in change.ListFields())


def merged(outcome: Outcome[E], extension: str, name: str, result: pb.EventResult) -> Outcome[E]:
    """Applies the result to a copy, so that a change that is refused later leaves no trace."""
    event, total, history = _copy(outcome.event), _copy(outcome.result), outcome.history
    change = getattr(result, name)
    for field, value in change.ListFields():
        if isinstance(value, pb.History):
            history = _edited(history, value)
            continue
        part = _copy(change)
        for other, _ in change.ListFields():
            if other.name != field.name:
                part.ClearField(other.name)
        append = _effect(field) == pb.EFFECT_APPEND
        if not append:
            getattr(total, name).ClearField(field.name)
        getattr(total, name).MergeFrom(part)
        if field.name in event.DESCRIPTOR.fields_by_name:
            if not append:
                event.ClearField(field.name)
            event.MergeFrom(type(event)(**{field.name: value}))
    return replace(
        outcome, event=event, history=history, result=total, changes=[*outcome.changes, (extension, result)]
    )


def difference(known: list[pb.Message], history: list[pb.Message]) -> pb.History:
    """The edit that turns an extension's copy of the conversation, `known`, into `history`."""
    keep = len(known)
    # Lists compare identical items without looking inside them, so the usual case costs next to nothing.
    if history[:keep] != known:
        pairs = enumerate(zip(known, history, strict=False))
        keep = next((index for index, (old, new) in pairs if old is not new and old != new), len(history))
    return pb.History(keep=keep, append=history[keep:])


def _edited(history: Sequence[pb.Message], edit: pb.History) -> list[pb.Message]:
    if edit.keep > len(history):
        raise ValueError(f"it keeps {edit.keep} of {len(history)} messages")
    return [*history[: edit.keep], *edit.append]


def _copy(message: E) -> E:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


@cache
def _effect(field: Any) -> int:
    return int(option(field, pb.effect))
