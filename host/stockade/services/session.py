from collections.abc import Awaitable
from typing import cast, get_args

from stockade.agent.agent import Agent
from stockade.base.errors import UsageError
from stockade.base.settings import Autonomy
from stockade.base.text import one_line
from stockade.features.git.head import branch_of
from stockade.features.sessions import Blocked
from stockade.services.caller import Caller
from stockade.sessions import edits
from stockade.sessions.markdown import markdown as as_markdown
from stockade_protocol import pb

# What a stored entry takes beside its data.
_ENTRY_BYTES = 192


async def info(request: pb.Empty, caller: Caller) -> pb.SessionInfo:
    return caller.features.tasks.located(caller.agent.session.info)


async def update(request: pb.UpdateSessionRequest, caller: Caller) -> pb.SessionInfo:
    agent = caller.agent
    if most := request.max_autonomy:
        if most not in get_args(Autonomy):
            raise UsageError(f"max_autonomy must be one of: {', '.join(get_args(Autonomy))}.")
        caller.env.approvals.lower_autonomy(agent.top_session_id, cast(Autonomy, most))
    name = request.name if request.HasField("name") else None
    await caller.features.sessions.update(
        agent, name, request.archived if request.HasField("archived") else None
    )
    return caller.features.tasks.located(agent.session.info)


async def enter_worktree(request: pb.EnterWorktreeRequest, caller: Caller) -> pb.SessionInfo:
    tasks = caller.features.tasks
    return tasks.located((await tasks.move(caller.agent, request.carry_changes)).agents.lead.session.info)


async def leave_worktree(request: pb.LeaveWorktreeRequest, caller: Caller) -> None:
    tasks = caller.features.tasks
    if task := tasks.leading(caller.agent.session.id):
        await tasks.finishing.leave(task.name, caller.name, request.merge)


async def merge_worktree(request: pb.MergeWorktreeRequest, caller: Caller) -> None:
    tasks = caller.features.tasks
    if not (task := tasks.leading(caller.agent.session.id)):
        raise UsageError("This session has no worktree to merge.")
    target = tasks.at(request.target) if request.target else tasks.project
    if request.branch not in ("", branch_of(target.env.workspace.root)):
        raise UsageError(
            f"Work goes only to the branch that is checked out, which {one_line(request.branch)} is not."
        )
    await tasks.finishing.offer(
        task.name, target, caller.name, commits=request.commits, uncommitted=request.uncommitted
    )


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
