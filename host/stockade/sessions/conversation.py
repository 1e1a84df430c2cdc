"""Reads the conversation off a branch of entries, and keeps it in a shape that models accept."""

from collections.abc import Iterable, Mapping, Sequence

from stockade.base.content import text_block, tool_calls
from stockade_protocol import pb


def apply(messages: list[pb.Message], entry: pb.Entry) -> None:
    """Brings the conversation up to date with one more entry."""
    match entry.WhichOneof("kind"):
        case "message":
            messages.insert(_place_for(entry.message, messages), entry.message)
        case "summary" if entry.summary.compaction:
            ids = [message.id for message in messages]
            kept = entry.summary.first_kept_id
            messages[: ids.index(kept) if kept in ids else len(ids)] = [
                _summary(entry, "conversation so far")
            ]
        case "summary":
            messages.append(_summary(entry, "branch of this conversation that was left"))
        case "edit":
            removed = set(entry.edit.remove_ids)
            replaced = {message.id: message for message in entry.edit.replace}
            kept_messages = [] if entry.edit.clear else messages
            messages[:] = [replaced.get(old.id, old) for old in kept_messages if old.id not in removed]


def unanswered(messages: Sequence[pb.Message]) -> list[pb.ToolCall]:
    """The calls of the last assistant message that have no result."""
    answered = set()
    for message in reversed(messages):
        if message.role == pb.ROLE_ASSISTANT:
            return [call for call in tool_calls(message) if call.id not in answered]
        answered.add(message.tool_call_id)
    return []


def result_for(call: pb.ToolCall, result: pb.ToolResult) -> pb.Message:
    return pb.Message(
        role=pb.ROLE_TOOL,
        tool_call_id=call.id,
        tool_name=call.name,
        content=result.content,
        details=result.details if result.HasField("details") else None,
        is_error=result.is_error,
    )


def completed(messages: Sequence[pb.Message]) -> list[pb.Message]:
    """A copy that a model accepts even while tools are running."""
    whole = list(messages)
    for call in unanswered(messages):
        message = result_for(call, pb.ToolResult(content=[text_block("This call has not ended yet.")]))
        whole.insert(_place_for(message, whole), message)
    return whole


def end_before_prompt(messages: Sequence[pb.Message]) -> str:
    """The id of the message after which to tell the model something new. It is empty for the start."""
    stored = (message for message in reversed(messages) if message.id)
    last = next(stored, pb.Message())
    return next(stored, pb.Message()).id if last.role == pb.ROLE_USER else last.id


def inserted(messages: Sequence[pb.Message], following: Mapping[str, list[pb.Message]]) -> list[pb.Message]:
    """A copy with more messages, each after the message whose id it is listed under."""
    merged, waiting = [], list(following.get("", ()))
    for message in messages:
        # Nothing may come between a tool call and its results.
        if waiting and message.role != pb.ROLE_TOOL:
            merged += waiting
            waiting = []
        merged.append(message)
        if message.id and message.id in following:
            waiting += following[message.id]
    return merged + waiting


def check(messages: Iterable[pb.Message]) -> None:
    """Raises ValueError unless each tool call is followed by its one result."""
    waiting: set[str] = set()
    for message in messages:
        calls = [call.id for call in tool_calls(message)]
        if message.role not in (pb.ROLE_USER, pb.ROLE_ASSISTANT, pb.ROLE_TOOL):
            raise ValueError("a message has no role")
        if calls and (message.role != pb.ROLE_ASSISTANT or len(set(calls)) < len(calls) or "" in calls):
            raise ValueError("only an assistant's message can call tools, and each call needs its own id")
        if message.role == pb.ROLE_TOOL:
            if message.tool_call_id not in waiting:
                raise ValueError(f"the result of {message.tool_call_id} follows no such tool call")
            waiting.remove(message.tool_call_id)
        elif waiting:
            break
        else:
            waiting = set(calls)
    if waiting:
        raise ValueError(f"the tool call {min(waiting)} is left without its result")


def _place_for(message: pb.Message, messages: Sequence[pb.Message]) -> int:
    """Results are stored as they finish, but some providers match them to calls by position."""
    if message.role == pb.ROLE_TOOL:
        for index in range(len(messages) - 1, -1, -1):
            order = [call.id for call in tool_calls(messages[index])]
            if message.tool_call_id in order:
                earlier = order[: order.index(message.tool_call_id)]
                place = index + 1
                while place < len(messages) and messages[place].tool_call_id in earlier:
                    place += 1
                return place
    return len(messages)


def _summary(entry: pb.Entry, of: str) -> pb.Message:
    text = f"A summary of the {of}:\n\n<summary>\n{entry.summary.text}\n</summary>"
    return pb.Message(
        id=entry.id,
        role=pb.ROLE_USER,
        content=[text_block(text)],
        custom_type="summary",
        extension=entry.extension,
    )
