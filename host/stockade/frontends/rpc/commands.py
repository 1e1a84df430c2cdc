"""What each command of `--mode rpc` does. Names and shapes are Pi's, where it has the same thing."""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict

from stockade.agent import usage
from stockade.agent.agent import Agent
from stockade.base.content import text_of, tool_calls
from stockade.base.errors import UsageError
from stockade.base.settings import Thinking
from stockade.base.text import did_you_mean, one_line
from stockade.features.commands import Commands, ShellResult
from stockade.features.compaction import Compaction
from stockade.features.sessions import Blocked, Sessions
from stockade.frontends import json_shapes as shapes
from stockade.frontends.json_shapes import Record
from stockade.frontends.stdio import encoded
from stockade.frontends.validation import validated
from stockade.host import Host
from stockade_protocol import pb


class _Fields(BaseModel):
    model_config = ConfigDict(strict=True)


class _Image(_Fields):
    data: str


class _Prompt(_Fields):
    message: str
    images: list[_Image] | None = None
    streamingBehavior: Literal["steer", "followUp"] | None = None


class _Line(_Fields):
    line: str


class _Bash(_Fields):
    command: str
    excludeFromContext: bool = False


class _Model(_Fields):
    provider: str
    modelId: str


class _Level(_Fields):
    level: str


class _Compact(_Fields):
    customInstructions: str | None = None


class _Switch(_Fields):
    sessionId: str


class _Fork(_Fields):
    entryId: str


class _Name(_Fields):
    name: str


class _Since(_Fields):
    since: str | None = None


class _Toggle(_Fields):
    enabled: bool


F = TypeVar("F", bound=_Fields)
Data = Record | str | None  # a string is JSON already
_Handler = Callable[[Host, F], Awaitable[Data]]
_COMMANDS: dict[str, tuple[type[_Fields], _Handler[Any]]] = {}
_LEVELS = [shapes.thinking_level(level) for level in get_args(Thinking)]


async def execute(host: Host, record: Record) -> Data:
    """Gives the response's data."""
    if not isinstance(name := record.get("type"), str):
        raise UsageError('A command needs a type, as in {"type": "get_state"}.')
    if name not in _COMMANDS:
        hint = did_you_mean(name[:80], _COMMANDS) or f" There are: {', '.join(_COMMANDS)}."
        raise UsageError(f"There is no command {one_line(name, 80)}.{hint}")
    fields, handler = _COMMANDS[name]
    return await handler(host, validated(fields, record))


def is_lengthy(record: Record) -> bool:
    """Whether later commands should go ahead without waiting for its end."""
    return record.get("type") in ("bash", "compact", "command") or str(record.get("message"))[:1] == "/"


def interrupt(host: Host) -> None:
    host.feature(Commands).interrupt()
    host.agent.interrupt()


def _takes(fields: type[F]) -> Callable[[_Handler[F]], _Handler[F]]:
    def register(handler: _Handler[F]) -> _Handler[F]:
        _COMMANDS[handler.__name__] = fields, handler
        return handler

    return register


@_takes(_Prompt)
async def prompt(host: Host, given: _Prompt) -> None:
    name = given.message.partition(" ")[0]
    known = host.feature(Commands).list()
    runs_at_once = any(each.kind == "extension" and f"/{each.spec.name}" == name for each in known)
    if not (host.agent.idle or given.streamingBehavior or runs_at_once):
        raise UsageError("The agent is working. Set streamingBehavior to steer or followUp.")
    await (steer if given.streamingBehavior == "steer" else follow_up)(host, given)


@_takes(_Prompt)
async def steer(host: Host, given: _Prompt) -> None:
    await _enter(host, given, pb.DELIVERY_STEER)


@_takes(_Prompt)
async def follow_up(host: Host, given: _Prompt) -> None:
    await _enter(host, given, pb.DELIVERY_UNSPECIFIED)


async def _enter(host: Host, given: _Prompt, delivery: pb.Delivery) -> None:
    images = [shapes.image_from(image.data) for image in given.images or ()]
    if not given.message.strip() and not images:
        raise UsageError("The message is empty.")
    # Literal, since clients pass on other people's text, which must not run `!` or /autonomy.
    await host.feature(Commands).enter(host.agent, given.message, images, delivery, literal=True)


@_takes(_Line)
async def command(host: Host, given: _Line) -> None:
    if not given.line.startswith("/"):
        raise UsageError('The line must be a slash command, such as "/mode plan".')
    await host.feature(Commands).enter(host.agent, given.line)


@_takes(_Fields)
async def abort(host: Host, given: _Fields) -> None:
    interrupt(host)
    await host.agent.wait_idle()


@_takes(_Bash)
async def bash(host: Host, given: _Bash) -> Record:
    mark = "!!" if given.excludeFromContext else "!"
    done = await host.feature(Commands).enter(host.agent, f"{mark} {given.command}")
    assert isinstance(done, ShellResult)
    output = host.env.overflow.truncate(done.output, save=False)
    ending = {"exitCode": done.status, "cancelled": done.status is None}
    return {"output": output, **ending, "truncated": output != done.output}


@_takes(_Fields)
async def abort_bash(host: Host, given: _Fields) -> None:
    host.feature(Commands).interrupt()


@_takes(_Fields)
async def get_state(host: Host, given: _Fields) -> Record:
    # The model is known by its name until the list is needed, which takes seconds to load.
    provider, _, name = host.agent.selection.model.partition("/")
    agent, session = host.agent, host.agent.session
    return {
        "model": {"provider": provider, "id": name, "name": name} if provider else None,
        "thinkingLevel": shapes.thinking_level(agent.selection.thinking),
        "isStreaming": not agent.idle,
        "steeringMode": "all",
        "followUpMode": "one-at-a-time",
        "sessionId": session.id,
        **shapes.present(sessionName=session.info.name, mode=agent.selection.mode),
        "autonomy": host.env.approvals.autonomy,
        "autoCompactionEnabled": host.env.settings.compaction.automatic,
        "messageCount": len(session.messages),
        "pendingMessageCount": len(agent.queue),
    }


@_takes(_Fields)
async def get_messages(host: Host, given: _Fields) -> Record:
    session = host.agent.session
    stored = ((each, session.entries.get(each.id) or session.info) for each in session.messages)
    return {"messages": [shapes.message(message, holder.created) for message, holder in stored]}


@_takes(_Since)
async def get_entries(host: Host, given: _Since) -> Record:
    session = host.agent.session
    start = list(session.entries).index(session.entry(given.since).id) + 1 if given.since else 0
    entries = [shapes.entry(each) for each in list(session.entries.values())[start:]]
    return {"entries": entries, "leafId": session.info.leaf_id or None}


@_takes(_Fields)
async def get_tree(host: Host, given: _Fields) -> str:
    # Written piece by piece, since a long session nests deeper than the JSON encoder can.
    session = host.agent.session
    children = session.children()
    pieces, stack = ['{"tree":['], [iter(children.get("", ()))]
    while stack:
        if (entry := next(stack[-1], None)) is None:
            stack.pop()
            pieces.append("]}" if stack else "]")
            continue
        node = encoded({"entry": shapes.entry(entry), **shapes.present(label=entry.label)})
        pieces.append(f'{"," if pieces[-1] == "]}" else ""}{node[:-1]},"children":[')
        stack.append(iter(children.get(entry.id, ())))
    return f'{"".join(pieces)},"leafId":{encoded(session.info.leaf_id or None)}}}'


@_takes(_Fields)
async def get_last_assistant_text(host: Host, given: _Fields) -> Record:
    replies = (each for each in reversed(host.agent.session.messages) if each.role == pb.ROLE_ASSISTANT)
    return {"text": next((text_of(each.content) for each in replies), None)}


@_takes(_Fields)
async def get_session_stats(host: Host, given: _Fields) -> Record:
    session = host.agent.session
    messages = [entry.message for entry in session.entries.values() if entry.HasField("message")]
    roles, tokens = Counter(each.role for each in messages), shapes.usage(usage.spent(session))
    cost, tokens["total"] = tokens.pop("cost")["total"], tokens.pop("totalTokens")
    stats = {
        "sessionId": session.id,
        "userMessages": roles[pb.ROLE_USER],
        "assistantMessages": roles[pb.ROLE_ASSISTANT],
        "toolCalls": sum(len(tool_calls(each)) for each in messages),
        "toolResults": roles[pb.ROLE_TOOL],
        "totalMessages": len(messages),
        "tokens": tokens,
        "cost": cost,
    }
    if limit := await usage.context_limit(host.agent):
        used = usage.context_tokens(session)
        stats["contextUsage"] = {"tokens": used, "contextWindow": limit, "percent": 100 * used / limit}
    return stats


@_takes(_Fields)
async def get_commands(host: Host, given: _Fields) -> Record:
    return {
        "commands": [
            {
                "name": each.spec.name,
                "description": one_line(each.spec.description),
                "source": "prompt" if each.kind == "template" else each.kind,
                **shapes.present(extension=each.extension),
            }
            for each in host.feature(Commands).list()
            # `prompt` would send these to the model as text.
            if each.kind != "builtin"
        ]
    }


@_takes(_Model)
async def set_model(host: Host, given: _Model) -> Record:
    name = f"{given.provider}/{given.modelId}"
    info = await host.env.models.info(name)
    await host.agent.select(pb.Selection(model=name))
    return shapes.model(info)


@_takes(_Fields)
async def cycle_model(host: Host, given: _Fields) -> Record | None:
    models, now = await host.models.available(), host.agent.selection.model
    start = next((index + 1 for index, each in enumerate(models) if each.id == now), 0)
    if not models or (info := models[start % len(models)]).id == now:
        return None
    await host.agent.select(pb.Selection(model=info.id))
    level = shapes.thinking_level(host.agent.selection.thinking)
    return {"model": shapes.model(info), "thinkingLevel": level, "isScoped": False}


@_takes(_Fields)
async def get_available_models(host: Host, given: _Fields) -> Record:
    return {"models": [shapes.model(each) for each in await host.models.available()]}


@_takes(_Level)
async def set_thinking_level(host: Host, given: _Level) -> None:
    await host.agent.select(pb.Selection(thinking="none" if given.level == "off" else given.level))


@_takes(_Fields)
async def cycle_thinking_level(host: Host, given: _Fields) -> Record:
    now = _LEVELS.index(shapes.thinking_level(host.agent.selection.thinking))
    level = _LEVELS[(now + 1) % len(_LEVELS)]
    await set_thinking_level(host, _Level(level=level))
    return {"level": level}


@_takes(_Fields)
async def get_available_thinking_levels(host: Host, given: _Fields) -> Record:
    return {"levels": _LEVELS}


@_takes(_Compact)
async def compact(host: Host, given: _Compact) -> Record:
    agent = host.agent
    done = await host.feature(Compaction).compact(agent, given.customInstructions or "")
    written = next(each.summary for each in reversed(agent.session.branch) if each.summary.compaction)
    sizes = {"tokensBefore": done.tokens_before, "estimatedTokensAfter": done.tokens_after}
    return shapes.summary(written) | sizes


@_takes(_Toggle)
async def set_auto_compaction(host: Host, given: _Toggle) -> None:
    settings = host.env.settings
    compaction = settings.compaction.model_copy(update={"automatic": given.enabled})
    host.env.settings = settings.model_copy(update={"compaction": compaction})


@_takes(_Toggle)
async def set_auto_retry(host: Host, given: _Toggle) -> None:
    host.models.retries.enabled = given.enabled


@_takes(_Fields)
async def abort_retry(host: Host, given: _Fields) -> None:
    host.models.retries.give_up()


@_takes(_Fields)
async def new_session(host: Host, given: _Fields) -> Record:
    return await _leave(host, Sessions.new)


@_takes(_Switch)
async def switch_session(host: Host, given: _Switch) -> Record:
    return await _leave(host, Sessions.switch, given.sessionId)


@_takes(_Fork)
async def fork(host: Host, given: _Fork) -> Record:
    text = text_of(host.agent.session.entry(given.entryId).message.content)
    return {"text": text} | await _leave(host, Sessions.fork, given.entryId, True)


@_takes(_Fields)
async def clone(host: Host, given: _Fields) -> Record:
    return await _leave(host, Sessions.fork)


async def _leave(host: Host, change: Callable[..., Awaitable[Agent]], *arguments: object) -> Record:
    if not host.agent.idle:
        raise UsageError("The agent is working. Wait for agent_settled, or send abort first.")
    try:
        await change(host.feature(Sessions), host.agent, *arguments)
    except Blocked as blocked:
        return {"cancelled": True, "reason": str(blocked)}
    return {"cancelled": False}


@_takes(_Fields)
async def get_fork_messages(host: Host, given: _Fields) -> Record:
    messages = (entry.message for entry in host.agent.session.branch)
    prompts = (each for each in messages if each.role == pb.ROLE_USER and not each.custom_type)
    return {"messages": [{"entryId": each.id, "text": text_of(each.content)} for each in prompts]}


@_takes(_Name)
async def set_session_name(host: Host, given: _Name) -> None:
    await host.feature(Sessions).update(host.agent, name=given.name)
