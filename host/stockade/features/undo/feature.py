"""Undo in a workbench: records each prompt's calls, and offers /diff, /undo and /redo."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from typing import TypeVar

from stockade.agent.agent import Agent
from stockade.agent.agents import Agents
from stockade.agent.environment import Command, Environment, Feature
from stockade.base.content import is_users, text_block
from stockade.base.errors import UsageError
from stockade.base.events import Notice
from stockade.base.text import one_line, well_formed
from stockade.base.tool import Call, Tool
from stockade.boundary.launch.confinement import granted_paths
from stockade.boundary.launch.shell import Shell
from stockade.extensions.extension import Extension
from stockade.features.sessions import Sessions
from stockade.features.undo.history import ChangeHistory, Restored, changed_files, gist, is_prompt
from stockade.features.undo.recorder import Recorder
from stockade.tools.native import expand_path
from stockade_protocol import pb

T = TypeVar("T")
_MAX_SHOWN = 200_000


class Undo(Feature):
    def __init__(
        self, env: Environment, agents: Agents, sessions: Sessions, shell: Shell, recorder: Recorder
    ) -> None:
        self._env, self._agents, self._sessions = env, agents, sessions
        self._shell, self._recorder = shell, recorder
        self._turns = 0
        self._checked_runs: dict[str, object] = {}

    def recorded(self, tool: Tool) -> Tool:
        """A built-in tool whose calls are recorded, if it is one that changes the workspace."""

        async def run(call: Call) -> pb.ToolResult:
            if not (prompt_id := self._running_prompt(call.session_id)) or call.looks_only:
                return await tool.run(call)
            if tool.spec.name == "bash":
                witnessed = not (await self._shell.runner()).unprotected
                recording = self._recorder.recording(prompt_id, "bash", witnessed=witnessed)
            else:
                recording = self._recorder.recording(
                    prompt_id, tool.spec.name, only=expand_path(call.input["path"])
                )
            async with recording:
                return await tool.run(call)

        return replace(tool, run=run) if tool.spec.name in ("bash", "write", "edit") else tool

    def around_call(self, extension: Extension, handle: str) -> AbstractAsyncContextManager[None]:
        """Records a call of an extension's tool or hook, if it can write and a prompt is running."""
        writes = granted_paths(extension.grants, self._env.workspace.root, "write")
        prompt_id = self._running_prompt(handle.partition(":")[0]) if writes else None
        return self._recorder.recording(prompt_id, extension.name) if prompt_id else nullcontext()

    async def before_turn(self, agent: Agent) -> None:
        # A run that answers in one turn, with nobody there, never needs the snapshot.
        self._turns += 1
        if self._turns == (1 if self._env.asker.interactive else 2):
            self._env.tasks.start_soon(self._recorder.prepare)
        if not agent.parent and self._checked_runs.get(agent.session_id) is not agent.current_run:
            self._checked_runs[agent.session_id] = agent.current_run
            if sum(map(is_prompt, agent.session.branch)) > 1:
                await self._tell_model(agent)

    def commands(self) -> Sequence[Command]:
        number = [pb.CommandArgument(description="a prompt's number; -1 is the last")]
        return [
            Command(
                pb.CommandSpec(name="diff", description="Show what this session changed", arguments=number),
                self._diff,
            ),
            Command(
                pb.CommandSpec(name="undo", description="Take back the last prompt and its changes"),
                self._undo,
            ),
            Command(pb.CommandSpec(name="redo", description="Bring back what /undo took"), self._redo),
        ]

    async def diff(self, agent: Agent, number: int | None = None) -> dict[str, str]:
        """The diff of each file that the session, or one of its prompts, changed. It is fit to show."""
        found = await self._with_history(agent, lambda history: history.diff(number))
        return {well_formed(path): self._env.secrets.scrub(well_formed(text)) for path, text in found.items()}

    async def undo(self, agent: Agent) -> Restored:
        """Takes back the last prompt's changes, rewinds the conversation, and returns the prompt."""
        agent.interrupt()
        async with agent.between_runs():
            last = await self._with_history(agent, ChangeHistory.last)
            # A prompt on another branch is no longer in the conversation.
            rewinding = any(entry.id == last.id for entry in agent.session.branch)
            done = await self._with_history(agent, lambda history: history.undo(rewinding=rewinding))
        done.audit(self._env.audit, "undo", agent.session_id)
        if rewinding:
            await self._sessions.navigate(agent, pb.NavigateRequest(entry_id=done.prompt.parent_id))
            if is_users(done.prompt.message):
                agent.give_back(done.prompt.message)
        return done

    async def redo(self, agent: Agent) -> Restored:
        agent.interrupt()
        async with agent.between_runs():
            done = await self._with_history(agent, ChangeHistory.redo)
        done.audit(self._env.audit, "redo", agent.session_id)
        if done.rewound_from:
            ahead = {entry.id for entry in agent.session.path_to(done.rewound_from)}
            # If the conversation has gone on in another direction, it stays there.
            if all(entry.id in ahead for entry in agent.session.branch if entry.HasField("message")):
                await self._sessions.navigate(agent, pb.NavigateRequest(entry_id=done.rewound_from))
        return done

    async def _diff(self, agent: Agent, arguments: str) -> None:
        if arguments and not arguments.removeprefix("-").isdecimal():
            raise UsageError(
                f"/diff takes a prompt's number, such as 1 or -1, not {one_line(arguments, 40)}."
            )
        text = "".join((await self.diff(agent, int(arguments) if arguments else None)).values())
        if len(text) > _MAX_SHOWN:
            text = f"{text[:_MAX_SHOWN]}\n[It is cut short here. `stockade diff` prints all of it.]"
        agent.publish(
            Notice(text.rstrip("\n"), syntax="diff") if text else Notice("No file has been changed.")
        )

    async def _undo(self, agent: Agent, arguments: str) -> None:
        agent.publish(Notice(f"{(await self.undo(agent)).report}\n/redo brings it back."))

    async def _redo(self, agent: Agent, arguments: str) -> None:
        agent.publish(Notice((await self.redo(agent)).report))

    async def _with_history(self, agent: Agent, work: Callable[[ChangeHistory], T]) -> T:
        return await self._recorder.use(
            lambda view: work(ChangeHistory(view, self._recorder.store, agent.session))
        )

    def _running_prompt(self, session_id: str) -> str | None:
        """The prompt that a session is working for. A sub-agent works for its parent's."""
        agent = self._agents.open.get(session_id)
        while agent and agent.parent:
            agent = agent.parent
        if not agent or not agent.current_run:
            return None
        return next((entry.id for entry in reversed(agent.session.branch) if is_prompt(entry)), None)

    async def _tell_model(self, agent: Agent) -> None:
        """`stockade undo` leaves the conversation alone, so the model would go on trusting its old work."""
        branch = {entry.id: entry for entry in agent.session.branch}

        def take_news(view: object) -> list[str]:
            store, news = self._recorder.store, []
            for record in store.untold():
                if record.id in branch:
                    store.note_told(record)
                    if files := changed_files(store.changes(record.id)):
                        verb = "undid" if record.undone_in else "brought back"
                        names = one_line(", ".join(files), 2000)
                        news.append(
                            f"The user {verb} your changes for {gist(branch[record.id])}, in: {names}."
                        )
            return news

        if news := await self._recorder.attempt(take_news):
            message = pb.Message(role=pb.ROLE_USER, content=[text_block("\n".join(news))], custom_type="undo")
            agent.record(pb.Entry(message=message))
