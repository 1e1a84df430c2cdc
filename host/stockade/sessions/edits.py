"""Turns the changes that an extension asks for into entries that keep the conversation valid."""

from collections.abc import Sequence

from stockade.base.content import check_plain, tool_calls
from stockade.base.text import one_line
from stockade.sessions import conversation
from stockade_protocol import pb


def added(messages: Sequence[pb.Message], by: str, known: Sequence[pb.Message] = ()) -> list[pb.Entry]:
    """Raises ValueError. What an extension writes carries its name, whatever it claims."""
    conversation.check(messages)
    originals = {message.id: message for message in known}
    return [_entry(message, by, originals.get(message.id)) for message in messages]


def replaced(old: Sequence[pb.Message], new: Sequence[pb.Message], by: str) -> list[pb.Entry]:
    """Raises ValueError. What the two begin with is not stored again."""
    entries = added(new, by, known=old)
    same = next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), None)
    same = min(len(old), len(new)) if same is None else same
    removal = pb.ContextEdit(remove_ids=[message.id for message in old[same:]])
    return [*([pb.Entry(edit=removal, extension=by)] if removal.remove_ids else []), *entries[same:]]


def removed(messages: Sequence[pb.Message], request: pb.RemoveMessagesRequest) -> list[str]:
    """The ids to take out, with each call's results and each result's call. Raises ValueError."""
    ids = [message.id for message in messages]
    wanted = {*request.ids, *filter(None, [request.from_id])}
    if unknown := wanted - set(ids):
        raise ValueError(f"the conversation has no message {one_line(min(unknown), 40)!r}")
    if request.from_id:
        wanted.update(ids[ids.index(request.from_id) :])
    if request.last:
        wanted.update(ids[-1:])
    groups: list[list[str]] = []
    for message in messages:
        if message.role != pb.ROLE_TOOL or not groups:
            groups.append([])
        groups[-1].append(message.id)
    return [each for group in groups if not wanted.isdisjoint(group) for each in group]


def _entry(message: pb.Message, by: str, original: pb.Message | None) -> pb.Entry:
    stored = pb.Message()
    stored.CopyFrom(message)
    # It has been counted once, or was never spent.
    stored.ClearField("usage")
    if message != original:
        stored.extension = by
        # A provider refuses reasoning and signatures that are not its own, on every later turn too.
        fresh = [block for block in message.content if not original or block not in original.content]
        check_plain(block for block in fresh if not block.HasField("tool_call"))
        if any(not call.name or call.provider_data.text for call in tool_calls(pb.Message(content=fresh))):
            raise ValueError("a new tool call needs a name, and cannot have provider_data")
        if message.role != pb.ROLE_TOOL:
            stored.ClearField("tool_call_id")
    return pb.Entry(message=stored, extension=by)
