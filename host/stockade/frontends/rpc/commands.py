"""What each command of `--mode rpc` does. Names and shapes are Pi's, where it has the same thing."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Any, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict

from stockade.agent import usage
from stockade.agent.agent import Agent
from stockade.base.content import text_of, tool_calls
from stockade.base.errors import UsageError
from stockade.base.settings import Thinking
from stockade.base.text import did_you_mean, one_line
from stockade.features.commands import ShellResult
from stockade.features.sessions import Blocked, Sessions
from stockade.frontends import json_shapes as shapes
from stockade.frontends.json_shapes import Record
from stockade.frontends.stdio import encoded
from stockade.frontends.validation import validated
from stockade.host import Workbench
from stockade.sessions.export import export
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


class _Mode(_Fields):
    mode: Literal["all", "one-at-a-time"]


class _Export(_Fields):
    outputPath: str | None = None


class _Task(_Fields):
    name: str


class _Merge(_Task):
    commit: str = ""


F = TypeVar("F", bound=_Fields)
Data = Record | str | None  # a string is JSON already
_Handler = Callable[[Workbench, F], Awaitable[Data]]
_COMMANDS: dict[str, tuple[type[_Fields], _Handler[Any]]] = {}
_LENGTHY = ("bash", "compact", "command", "review_task", "merge_task", "keep_task", "discard_task")
_LEVELS = [shapes.thinking_level(level) for level in get_args(Thinking)]


async def execute(workbench: Workbench, record: Record) -> Data:
    """Gives the response's data."""
    if not isinstance(name := record.get("type"), str):
        raise UsageError('A command needs a type, as in {"type": "get_state"}.')
    if name not in _COMMANDS:
        hint = did_you_mean(name[:80], _COMMANDS) or f" There are: {', '.join(_COMMANDS)}."
        raise UsageError(f"There is no command {one_line(name, 80)}.{hint}")
    fields, handler = _COMMANDS[name]
    if (task := record.get("task")) is not None:
        workbench = _workbench_of(workbench, task)
    return await handler(workbench, validated(fields, record))


def _workbench_of(project: Workbench, task: object) -> Workbench:
    found = project.features.tasks.open.get(task) if isinstance(task, str) else None
    if not found or not isinstance(found.bench, Workbench):
        raise UsageError(f"No task named {one_line(str(task), 60)} is open. Send start_task first.")
    return found.bench


def is_lengthy(record: Record) -> bool:
    """Whether later commands should go ahead without waiting for its end."""
    return record.get("type") in _LENGTHY or str(record.get("message"))[:1] == "/"


def _takes(fields: type[F]) -> Callable[[_Handler[F]], _Handler[F]]:
    def register(handler: _Handler[F]) -> _Handler[F]:
        _COMMANDS[handler.__name__] = fields, handler
        return handler

    return register


@_takes(_Prompt)
async def prompt(workbench: Workbench, given: _Prompt) -> Record:
    name = given.message.partition(" ")[0]
    known = workbench.features.commands.list()
    runs_at_once = any(each.kind == "extension" and f"/{each.spec.name}" == name for each in known)
    if not (workbench.agent.idle or given.streamingBehavior or runs_at_once):
        raise UsageError("The agent is working. Set streamingBehavior to steer or followUp.")
    was_idle = workbench.agent.idle
    queued = await _enter(workbench, given, steers=given.streamingBehavior == "steer")
    return {"disposition": "handled" if not queued else "started" if was_idle else "queued"}


@_takes(_Prompt)
async def steer(workbench: Workbench, given: _Prompt) -> Record:
    return {"disposition": "queued" if await _enter(workbench, given, steers=True) else "handled"}


@_takes(_Prompt)
async def follow_up(workbench: Workbench, given: _Prompt) -> Record:
    return {"disposition": "queued" if await _enter(workbench, given, steers=False) else "handled"}


async def _enter(workbench: Workbench, given: _Prompt, steers: bool) -> bool:
    """False if a command or a hook dealt with the message, so that it did not join the queue."""
    delivery = pb.DELIVERY_STEER if steers else pb.DELIVERY_UNSPECIFIED
    images = [shapes.image_from(image.data) for image in given.images or ()]
    if not given.message.strip() and not images:
        raise UsageError("The message is empty.")
    # Literal, since clients pass on other people's text, which must not run `!` or /autonomy.
    return bool(await workbench.enter(given.message, images, delivery, literal=True))


@_takes(_Line)
async def command(workbench: Workbench, given: _Line) -> None:
    if not given.line.startswith("/"):
        raise UsageError('The line must be a slash command, such as "/mode plan".')
    await workbench.enter(given.line)


@_takes(_Fields)
async def abort(workbench: Workbench, given: _Fields) -> None:
    workbench.interrupt()
    await workbench.agent.wait_idle()


@_takes(_Fields)
async def clear_queue(workbench: Workbench, given: _Fields) -> Record:
    queue, removed = workbench.agent.queue, {}
    for name, delivery in (("steering", pb.DELIVERY_STEER), ("followUp", pb.DELIVERY_FOLLOW_UP)):
        waiting = queue.of(delivery)
        removed[name] = [text_of(each.message.content) for each in waiting if each.message]
        for each in waiting:
            queue.withdraw(each, give_back=False)
    return removed


@_takes(_Mode)
async def set_steering_mode(workbench: Workbench, given: _Mode) -> None:
    workbench.env.steering_together = given.mode == "all"


@_takes(_Mode)
async def set_follow_up_mode(workbench: Workbench, given: _Mode) -> None:
    workbench.env.follow_ups_together = given.mode == "all"


@_takes(_Export)
async def export_html(workbench: Workbench, given: _Export) -> Record:
    env, session = workbench.env, workbench.agent.session
    name = given.outputPath or f"session-{session.id}.html"
    if not name.lower().endswith((".html", ".htm")):
        raise UsageError("outputPath must end in .html.")
    return {"path": str(export(session, env.workspace.root, name, env.secrets.scrub))}


@_takes(_Bash)
async def bash(workbench: Workbench, given: _Bash) -> Record:
    mark = "!!" if given.excludeFromContext else "!"
    done = await workbench.enter(f"{mark} {given.command}")
    assert isinstance(done, ShellResult)
    output = workbench.env.overflow.truncate(done.output, save=False)
    ending = {"exitCode": done.status, "cancelled": done.status is None}
    return {"output": output, **ending, "truncated": output != done.output}


@_takes(_Fields)
async def abort_bash(workbench: Workbench, given: _Fields) -> None:
    workbench.features.commands.interrupt()


@_takes(_Fields)
async def get_state(workbench: Workbench, given: _Fields) -> Record:
    # The model is known by its name until the list is needed, which takes seconds to load.
    provider, _, name = workbench.agent.selection.model.partition("/")
    agent, session = workbench.agent, workbench.agent.session
    return {
        "model": {"provider": provider, "id": name, "name": name} if provider else None,
        "thinkingLevel": shapes.thinking_level(agent.selection.thinking),
        "isStreaming": not agent.idle,
        "steeringMode": "all" if workbench.env.steering_together else "one-at-a-time",
        "followUpMode": "all" if workbench.env.follow_ups_together else "one-at-a-time",
        "sessionId": session.id,
        **shapes.present(sessionName=session.info.name, mode=agent.selection.mode),
        "autonomy": workbench.agent.autonomy,
        "autoCompactionEnabled": workbench.env.settings.compaction.automatic,
        "messageCount": len(session.messages),
        "pendingMessageCount": len(agent.queue),
    }


@_takes(_Fields)
async def get_messages(workbench: Workbench, given: _Fields) -> Record:
    session = workbench.agent.session
    stored = ((each, session.entries.get(each.id) or session.info) for each in session.messages)
    return {"messages": [shapes.message(message, holder.created) for message, holder in stored]}


@_takes(_Since)
async def get_entries(workbench: Workbench, given: _Since) -> Record:
    session = workbench.agent.session
    start = list(session.entries).index(session.entry(given.since).id) + 1 if given.since else 0
    entries = [shapes.entry(each) for each in list(session.entries.values())[start:]]
    return {"entries": entries, "leafId": session.info.leaf_id or None}


@_takes(_Fields)
async def get_tree(workbench: Workbench, given: _Fields) -> str:
    # Written piece by piece, since a long session nests deeper than the JSON encoder can.
    session = workbench.agent.session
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
async def get_last_assistant_text(workbench: Workbench, given: _Fields) -> Record:
    replies = (each for each in reversed(workbench.agent.session.messages) if each.role == pb.ROLE_ASSISTANT)
    return {"text": next((text_of(each.content) for each in replies), None)}


@_takes(_Fields)
async def get_session_stats(workbench: Workbench, given: _Fields) -> Record:
    session = workbench.agent.session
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
    if limit := await usage.context_limit(workbench.agent):
        used = usage.context_tokens(session)
        stats["contextUsage"] = {"tokens": used, "contextWindow": limit, "percent": 100 * used / limit}
    return stats


@_takes(_Fields)
async def get_commands(workbench: Workbench, given: _Fields) -> Record:
    return {
        "commands": [
            {
                "name": each.spec.name,
                "description": one_line(each.spec.description),
                "source": "prompt" if each.kind == "template" else each.kind,
                **shapes.present(extension=each.extension),
            }
            for each in workbench.features.commands.list()
            # `prompt` would send these to the model as text.
            if each.kind != "builtin"
        ]
    }


@_takes(_Model)
async def set_model(workbench: Workbench, given: _Model) -> Record:
    name = f"{given.provider}/{given.modelId}"
    info = await workbench.env.models.info(name)
    await workbench.agent.select(pb.Selection(model=name))
    return shapes.model(info)


@_takes(_Fields)
async def cycle_model(workbench: Workbench, given: _Fields) -> Record | None:
    models, now = await workbench.models.available(), workbench.agent.selection.model
    start = next((index + 1 for index, each in enumerate(models) if each.id == now), 0)
    if not models or (info := models[start % len(models)]).id == now:
        return None
    await workbench.agent.select(pb.Selection(model=info.id))
    level = shapes.thinking_level(workbench.agent.selection.thinking)
    return {"model": shapes.model(info), "thinkingLevel": level, "isScoped": False}


@_takes(_Fields)
async def get_available_models(workbench: Workbench, given: _Fields) -> Record:
    return {"models": [shapes.model(each) for each in await workbench.models.available()]}


@_takes(_Level)
async def set_thinking_level(workbench: Workbench, given: _Level) -> None:
    await workbench.agent.select(pb.Selection(thinking="none" if given.level == "off" else given.level))


@_takes(_Fields)
async def cycle_thinking_level(workbench: Workbench, given: _Fields) -> Record:
    now = _LEVELS.index(shapes.thinking_level(workbench.agent.selection.thinking))
    level = _LEVELS[(now + 1) % len(_LEVELS)]
    await set_thinking_level(workbench, _Level(level=level))
    return {"level": level}


@_takes(_Fields)
async def get_available_thinking_levels(workbench: Workbench, given: _Fields) -> Record:
    return {"levels": _LEVELS}


@_takes(_Compact)
async def compact(workbench: Workbench, given: _Compact) -> Record:
    agent = workbench.agent
    done = await workbench.features.compaction.compact(agent, given.customInstructions or "")
    written = next(each.summary for each in reversed(agent.session.branch) if each.summary.compaction)
    sizes = {"tokensBefore": done.tokens_before, "estimatedTokensAfter": done.tokens_after}
    return shapes.summary(written) | sizes


@_takes(_Toggle)
async def set_auto_compaction(workbench: Workbench, given: _Toggle) -> None:
    settings = workbench.env.settings
    compaction = settings.compaction.model_copy(update={"automatic": given.enabled})
    workbench.env.settings = settings.model_copy(update={"compaction": compaction})


@_takes(_Toggle)
async def set_auto_retry(workbench: Workbench, given: _Toggle) -> None:
    workbench.models.retries.enabled = given.enabled


@_takes(_Fields)
async def abort_retry(workbench: Workbench, given: _Fields) -> None:
    workbench.models.retries.give_up()


@_takes(_Fields)
async def new_session(workbench: Workbench, given: _Fields) -> Record:
    return await _leave(workbench, Sessions.new)


@_takes(_Switch)
async def switch_session(workbench: Workbench, given: _Switch) -> Record:
    return await _leave(workbench, Sessions.switch, given.sessionId)


@_takes(_Fork)
async def fork(workbench: Workbench, given: _Fork) -> Record:
    text = text_of(workbench.agent.session.entry(given.entryId).message.content)
    return {"text": text} | await _leave(workbench, Sessions.fork, given.entryId, True)


@_takes(_Fields)
async def clone(workbench: Workbench, given: _Fields) -> Record:
    return await _leave(workbench, Sessions.fork)


async def _leave(workbench: Workbench, change: Callable[..., Awaitable[Agent]], *arguments: object) -> Record:
    if not workbench.agent.idle:
        raise UsageError("The agent is working. Wait for agent_settled, or send abort first.")
    try:
        await change(workbench.features.sessions, workbench.agent, *arguments)
    except Blocked as blocked:
        return {"cancelled": True, "reason": str(blocked)}
    return {"cancelled": False}


@_takes(_Fields)
async def get_fork_messages(workbench: Workbench, given: _Fields) -> Record:
    messages = (entry.message for entry in workbench.agent.session.branch)
    prompts = (each for each in messages if each.role == pb.ROLE_USER and not each.custom_type)
    return {"messages": [{"entryId": each.id, "text": text_of(each.content)} for each in prompts]}


@_takes(_Name)
async def set_session_name(workbench: Workbench, given: _Name) -> None:
    await workbench.features.sessions.update(workbench.agent, name=given.name)


@_takes(_Task)
async def start_task(workbench: Workbench, given: _Task) -> Record:
    task = await workbench.features.tasks.enter(given.name, like=workbench.agent)
    return {"sessionId": task.agents.lead.session.id, "cwd": str(task.env.workspace.root)}


@_takes(_Fields)
async def get_tasks(workbench: Workbench, given: _Fields) -> Record:
    return {
        "tasks": [
            {"name": each.name, "state": each.state, "sessionId": each.session_id, "cwd": str(each.folder)}
            for each in workbench.features.tasks.all()
        ]
    }


@_takes(_Task)
async def review_task(workbench: Workbench, given: _Task) -> Record:
    return asdict(await workbench.features.tasks.finishing.review(given.name))


@_takes(_Merge)
async def merge_task(workbench: Workbench, given: _Merge) -> Record:
    return {"text": await workbench.features.tasks.finishing.merge(given.name, given.commit)}


@_takes(_Task)
async def keep_task(workbench: Workbench, given: _Task) -> Record:
    return {"text": await workbench.features.tasks.finishing.keep(given.name)}


@_takes(_Task)
async def discard_task(workbench: Workbench, given: _Task) -> Record:
    return {"text": await workbench.features.tasks.finishing.discard(given.name)}
