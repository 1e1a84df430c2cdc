"""The user's commands for sessions."""

import datetime
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from stockade.agent import usage
from stockade.agent.agent import Agent
from stockade.agent.environment import Command
from stockade.base.content import is_users, text_of, tool_calls
from stockade.base.errors import UsageError
from stockade.base.events import Notice
from stockade.base.questions import Asker, Choice, Question
from stockade.base.text import one_line
from stockade.sessions.export import export
from stockade.sessions.session import Session
from stockade.sessions.store import SessionStore, titles
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.features.sessions.changes import Sessions


class SlashCommands:
    def __init__(self, store: SessionStore, asker: Asker, sessions: "Sessions") -> None:
        self._store, self._asker, self._sessions = store, asker, sessions

    def all(self) -> list[Command]:
        return [
            _command(self._new, "new", "Start a new session"),
            _command(self._resume, "resume", "Switch to an earlier session", "its id"),
            _command(
                self._fork, "fork", "Copy this session, up to before one of its prompts", "an entry's id"
            ),
            _command(self._clone, "clone", "Carry on in a copy of this session"),
            _command(self._tree, "tree", "Go to another point of this session", "an entry's id"),
            _command(
                self._handoff, "handoff", "Continue in a new session, from a summary", "what to do next"
            ),
            _command(self._clear, "clear", "Empty the conversation"),
            _command(self._name, "name", "Name this session", "the name"),
            _command(self._export, "export", "Save the conversation", "a new .md or .html file"),
            _command(self._session, "session", "Show this session's id, size and cost"),
        ]

    async def _new(self, agent: Agent, arguments: str) -> None:
        agent.interrupt()
        _say(await self._sessions.new(agent), "This is a new session.")

    async def _resume(self, agent: Agent, session_id: str) -> None:
        if not session_id:
            names = titles(stored := self._store.all())
            choices = [
                Choice(info.id, f"{_when(info.updated)}  {names[info.id]}")
                for info in stored
                if (info.opening or info.name) and not (info.subagent or info.archived)
                if info.id != agent.session.id
            ]
            session_id = await self._pick("Resume which session?", choices, "There is no other session.")
        if session_id:
            self._store.info(session_id)
            agent.interrupt()
            agent = await self._sessions.switch(agent, session_id)
            _say(agent, f"Resumed {_title(agent.session)}.")

    async def _fork(self, agent: Agent, entry_id: str) -> None:
        choices = [Choice(each.id, _gist(each)) for each in agent.session.branch if _is_prompt(each)]
        if entry_id := entry_id or await self._pick(
            "Fork before which prompt?", choices[::-1], "There is no prompt to fork at yet."
        ):
            entry = agent.session.entry(entry_id)
            agent.interrupt()
            successor = await self._sessions.fork(agent, entry_id, before=_is_prompt(entry))
            _say(successor, f"This is a fork of {_title(agent.session)}.")
            _give_back(successor, entry)

    async def _clone(self, agent: Agent, arguments: str) -> None:
        agent.interrupt()
        _say(await self._sessions.fork(agent), f"This is a copy of {_title(agent.session)}.")

    async def _tree(self, agent: Agent, entry_id: str) -> None:
        session, summarize = agent.session, False
        picked = not entry_id
        entry_id = entry_id or await self._pick(
            "Go to where?", list(_outline(session)), "It is empty so far."
        )
        if not entry_id:
            return
        entry = session.entry(entry_id)
        target = entry.parent_id if _is_prompt(entry) else entry.id
        kept = {each.id for each in session.path_to(target)}
        if picked and any(each.HasField("message") and each.id not in kept for each in session.branch):
            choices = [Choice("no", "No"), Choice("yes", "Yes, have the model sum it up")]
            if not (answer := await self._pick("Keep a summary of what you leave?", choices, "")):
                return
            summarize = answer == "yes"
        agent.interrupt()
        await self._sessions.navigate(agent, pb.NavigateRequest(entry_id=target, summarize=summarize))
        _say(agent, "Moved. Files are as they were; /tree takes you back.")
        _give_back(agent, entry)

    async def _handoff(self, agent: Agent, focus: str) -> None:
        agent.interrupt()
        successor = await self._sessions.handoff(agent, focus)
        _say(successor, "This is a new session. The handoff goes to the model with your next prompt.")

    async def _clear(self, agent: Agent, arguments: str) -> None:
        agent.interrupt()
        async with agent.between_runs():
            await self._sessions.clear(agent)
        _say(agent, "The conversation is empty. /tree brings it back.")

    async def _name(self, agent: Agent, name: str) -> None:
        if name:
            await self._sessions.update(agent, name)
        name = agent.session.info.name
        _say(agent, f"This session is named {name}." if name else "It has no name. Give one: /name NAME.")

    async def _export(self, agent: Agent, name: str) -> None:
        session = agent.session
        if len(name) > 1 and name[0] == name[-1] in "\"'":
            name = name[1:-1]
        root, scrub = agent.env.workspace.root, agent.env.secrets.scrub
        _say(agent, f"Saved {export(session, root, name or f'session-{session.id}.md', scrub)}.")

    async def _session(self, agent: Agent, arguments: str) -> None:
        session, selection, spent = agent.session, agent.selection, usage.spent(agent.session)
        limit = await usage.context_limit(agent)
        cost = f", ${spent.cost:.4f}" if spent.HasField("cost") else ""
        facts = {
            "Session": session.id,
            "Name": session.info.name,
            "Comes from": session.info.parent_id,
            "Started": _when(session.info.created),
            "Model": selection.model,
            "Mode": selection.mode,
            "Profile": selection.profile,
            "Messages": str(len(session.messages)),
            "Context": f"{usage.context_tokens(session):,}{f' of {limit:,}' if limit else ''} tokens",
            "Used": f"{spent.input_tokens:,} tokens in, {spent.output_tokens:,} out{cost}",
        }
        _say(agent, "\n".join(f"{name}: {value}" for name, value in facts.items() if value))

    async def _pick(self, title: str, choices: Sequence[Choice], if_none: str) -> str:
        """Empty if the question was dismissed."""
        if not choices:
            raise UsageError(if_none)
        if not self._asker.interactive:
            listed = "".join(f"\n{choice.id}  {choice.label}" for choice in choices[:20])
            raise UsageError(f"{title} Give its id after the command:{listed}")
        answer = await self._asker.ask(Question(kind="select", title=title, choices=tuple(choices)))
        return answer.choice if answer else ""


def _command(
    run: Callable[[Agent, str], Awaitable[None]], name: str, description: str, argument: str = ""
) -> Command:
    arguments = [pb.CommandArgument(description=argument)] if argument else []
    spec = pb.CommandSpec(name=name, description=description, arguments=arguments)
    return Command(spec, lambda agent, text: run(agent, text.strip()))


def _give_back(agent: Agent, entry: pb.Entry) -> None:
    if is_users(entry.message) and not entry.extension:
        agent.give_back(entry.message)


def _say(agent: Agent, text: str) -> None:
    agent.publish(Notice(text))


def _title(session: Session) -> str:
    return session.info.name or f"session {session.id}"


def _when(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M")


def _is_prompt(entry: pb.Entry) -> bool:
    return entry.message.role == pb.ROLE_USER and not entry.message.custom_type


def _gist(entry: pb.Entry) -> str:
    speaker = entry.extension or ("you" if entry.message.role == pb.ROLE_USER else "agent")
    text = entry.summary.text or text_of(entry.message.content)
    label = f"[{entry.label}] " if entry.label else ""
    return f"{label}{'summary' if entry.HasField('summary') else speaker}: {one_line(text, 100)}"


def _outline(session: Session) -> Iterator[Choice]:
    """The places worth going to, depth first. A dot marks those on the current branch."""
    children = session.children()
    current = {entry.id for entry in session.branch}
    stack = [(entry, 0) for entry in reversed(children.get("", []))]
    while stack:
        entry, depth = stack.pop()
        below = children.get(entry.id, [])
        stack += [(each, depth + (len(below) > 1)) for each in reversed(below)]
        answer = entry.message.role == pb.ROLE_ASSISTANT and not tool_calls(entry.message)
        if answer or _is_prompt(entry) or entry.label or entry.HasField("summary"):
            yield Choice(entry.id, f"{'•' if entry.id in current else '◦'} {'│ ' * depth}{_gist(entry)}")
