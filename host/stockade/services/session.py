from collections.abc import Awaitable

from stockade.agent.agent import Agent
from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.features.sessions import Blocked
from stockade.services.caller import Caller
from stockade.sessions import edits
from stockade.sessions.markdown import markdown as as_markdown
from stockade_protocol import pb

# What a stored entry takes beside its data.
_ENTRY_BYTES = 192


async def info(request: pb.Empty, caller: Caller) -> pb.SessionInfo:
    return caller.agent.session.info


async def update(request: pb.UpdateSessionRequest, caller: Caller) -> pb.SessionInfo:
    agent = caller.agent
    name = request.name if request.HasField("name") else None
    await caller.features.sessions.update(
        agent, name, request.archived if request.HasField("archived") else None
    )
    return agent.session.info


async def messages(request: pb.Empty, caller: Caller) -> pb.MessageList:
    return pb.MessageList(messages=caller.agent.session.messages)


async def entries(request: pb.EntriesRequest, caller: Caller) -> pb.EntryList:
    session = caller.agent.session
    return pb.EntryList(entries=session.entries.values() if request.whole_tree else session.branch)


async def markdown(request: pb.Empty, caller: Caller) -> pb.Text:
    session = caller.agent.session
    return pb.Text(text=as_markdown(session.info.name or f"session {session.id}", session.messages))


async def own_entries(request: pb.OwnEntriesRequest, caller: Caller) -> pb.EntryList:
    owned = caller.agent.session.owned_by(caller.extension.source.id)
    found = pb.EntryList(
        entries=[each for each in owned if request.custom_type in ("", each.custom.custom_type)]
    )
    if not caller.extension.allows("session:read"):
        for entry in found.entries:
            entry.ClearField("label")  # which others write
    return found


async def append_entry(request: pb.CustomEntry, caller: Caller) -> pb.Id:
    agent, extension = caller.agent, caller.extension
    entry, size = pb.Entry(custom=request, extension=caller.name), request.ByteSize() + _ENTRY_BYTES
    with caller.parts.database.transaction():
        extension.storage.charge(size)
        agent.session.append(entry, source=extension.source.id, charged=size)
    agent.publish(pb.EntryAddedEvent(entry=entry))
    return pb.Id(id=entry.id)


async def set_label(request: pb.SetLabelRequest, caller: Caller) -> None:
    caller.agent.session.set_label(request.entry_id, one_line(request.label))


async def add_messages(request: pb.MessageList, caller: Caller) -> None:
    agent, added = caller.agent, edits.added(request.messages, caller.name)
    if any(message.role != pb.ROLE_USER for message in request.messages):
        agent.refuse_open_calls()
    agent.record_all(added)


async def remove_messages(request: pb.RemoveMessagesRequest, caller: Caller) -> None:
    agent = caller.agent
    if not (request.ids or request.from_id or request.last):
        raise UsageError("Say which messages to remove: ids, from_id or last.")
    ids = edits.removed(agent.session.messages, request)
    calling = [message.id for message in agent.session.messages if message.role == pb.ROLE_ASSISTANT][-1:]
    if set(calling) & set(ids):
        agent.refuse_open_calls()
    edit = pb.ContextEdit(remove_ids=edits.removed(agent.session.messages, pb.RemoveMessagesRequest(ids=ids)))
    agent.record(pb.Entry(edit=edit, extension=caller.name))


async def replace_messages(request: pb.MessageList, caller: Caller) -> None:
    agent = caller.agent
    agent.refuse_open_calls()
    agent.record_all(edits.replaced(agent.session.messages, request.messages, caller.name))


async def clear(request: pb.Empty, caller: Caller) -> None:
    await caller.features.sessions.clear(caller.agent, caller.name)


async def reset(request: pb.Empty, caller: Caller) -> None:
    await caller.features.sessions.clear(caller.agent, caller.name, everything=True)


async def compact(request: pb.CompactRequest, caller: Caller) -> pb.Compacted:
    return await caller.features.compaction.compact(caller.agent, request.instructions, caller.name)


async def smart_compact(request: pb.Empty, caller: Caller) -> pb.Compacted:
    return caller.features.compaction.smart_compact(caller.agent, caller.name)


async def handoff(request: pb.HandoffRequest, caller: Caller) -> pb.Switched:
    change = caller.features.sessions.handoff(caller.agent, request.focus, request.run, caller.name)
    return await _switched(caller, change)


async def new(request: pb.Empty, caller: Caller) -> pb.Switched:
    return await _switched(caller, caller.features.sessions.new(caller.agent))


async def fork(request: pb.ForkRequest, caller: Caller) -> pb.Switched:
    return await _switched(
        caller, caller.features.sessions.fork(caller.agent, request.entry_id, request.before)
    )


async def navigate(request: pb.NavigateRequest, caller: Caller) -> pb.Switched:
    return await _switched(caller, caller.features.sessions.navigate(caller.agent, request, caller.name))


async def switch(request: pb.Id, caller: Caller) -> pb.Switched:
    return await _switched(caller, caller.features.sessions.switch(caller.agent, request.id, caller.name))


async def _switched(caller: Caller, change: Awaitable[Agent]) -> pb.Switched:
    try:
        handle = (await change).handle
    except Blocked as blocked:
        return pb.Switched(blocked=blocked.reason)
    caller.extension.handles.add(handle)
    return pb.Switched(session=handle)
