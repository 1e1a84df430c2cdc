"""One run of a native agent, which is kept as a session so that any agent can carry on from it."""

import os
import shlex
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from stockade.base.content import text_block, to_json
from stockade.base.errors import Refused, UsageError
from stockade.base.events import Notice
from stockade.base.questions import Choice, Question
from stockade.base.text import inert, one_line
from stockade.boundary.network.folder import socket_folder
from stockade.boundary.secrets.drawn import DrawnTextScrubber
from stockade.config.paths import private_folder
from stockade.native import launching
from stockade.native.adapter import Adapter, PlannedCommand, Start
from stockade.native.console import Console
from stockade.native.needs import Needs
from stockade.native.policy import AgentPolicy, AgentRequest
from stockade.native.screen import AgentScreen, without
from stockade.native.transcript import SCRAPED, StoredTranscript
from stockade.sessions.markdown import markdown
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.host import Workbench

# Linux takes no longer argument.
_MAX_PROMPT_BYTES = 128_000
# An agent that shows a limit phrase is stopped once it has drawn nothing new for this long.
_QUIET_SECONDS = 2
_WAYS = {
    "prompt": "a prompt or a handoff",
    "chosen": "--session-id",
    "resume": "--resume",
    "continue": "--continue",
}


@dataclass(frozen=True)
class Ended:
    status: int
    limit_reached: bool


def under_team_policy(host: "Workbench", request: AgentRequest) -> AgentRequest:
    team = host.ceiling
    if team.native_agents == "forbidden":
        raise Refused("The team's policy forbids native agents. Ask who maintains it.")
    if team.native_agents == "confined" and not request.confined:
        raise Refused("The team's policy allows native agents only in the sandbox. Leave out --unconfined.")
    return request.model_copy(
        update={"approval": "ask_every_action"} if team.max_autonomy == "manual" else {}
    )


class NativeRun:
    """Plans an agent's command, runs it on the user's terminal, and records it in the session."""

    def __init__(self, host: "Workbench", adapter: Adapter, request: AgentRequest, start: Start) -> None:
        self._host, self._adapter, self._request, self._start = host, adapter, request, start
        self._native_id = ""
        self._screen = AgentScreen(adapter.limit_phrases)
        self._limit_reached = False
        given = Needs.of(host.paths, adapter.id).variables() if request.confined else os.environ
        self._scrub = DrawnTextScrubber(host.env.secrets.scrubber, given).text
        self._transcript = StoredTranscript(host.agent, adapter, self._screen, self._scrub)

    async def execute(
        self,
        *,
        hand_off: bool,
        stop_at_limit: bool,
        approved: bool,
        on_launch: Callable[[Callable[[], None]], None],
    ) -> Ended:
        """With `hand_off` the agent is given the session so far. `on_launch` gets what stops it gently."""
        adapter, request, typed = self._adapter, self._request, self._start.prompt
        with socket_folder() as folder, closing(Console(folder / "terminal", request.confined)) as console:
            if hand_off:
                self._write_handoff(folder / "handoff")
            argv, plan = await self._command(approved)
            async with self._launch(argv, folder / "terminal") as wait:
                self._begin(typed, plan)
                on_launch(console.stopping.set)
                status = await self._attend(console, wait, stop_at_limit)
        self._identified(await adapter.capture(self._native_id))
        if carried := await adapter.carry(self._native_id):
            self._transcript.save(carried)
        known = f" Its own session is {self._native_id}." if self._native_id else ""
        fidelity = carried.fidelity if carried else SCRAPED
        self._say(f"Kept as session {self._host.agent.session.id}. Fidelity: {fidelity}.{known}")
        limit_reached = self._limit_reached or self._screen.shows_limit
        self._note("end", status=status, limit_reached=limit_reached)
        if limit_reached:
            self._say(f"{adapter.name} is out of quota, as inferred from its terminal's text.")
        return Ended(status, limit_reached)

    def _write_handoff(self, folder: Path) -> None:
        """Puts the conversation in a private file, since any user of the machine can list a prompt."""
        session = self._host.agent.session
        if not session.messages:
            raise UsageError(f"Session {session.id} has nothing to hand off.")
        file = private_folder(folder) / "conversation.md"
        text = inert(markdown("The work so far", session.messages))
        file.write_text(without(text, self._adapter.limit_phrases), encoding="utf-8")
        opening = f"You are taking over from another agent. First read the work so far, in {file}"
        prompt = f"{opening}\n\n{self._start.prompt or 'Then carry on.'}"
        self._start = replace(self._start, prompt=prompt, folder=str(folder))

    def _launch(self, argv: list[str], socket: Path) -> AbstractAsyncContextManager[launching.Wait]:
        host, request = self._host, self._request
        if request.confined:
            return launching.confined(host, self._adapter.id, argv, request, socket, self._start.folder)
        return launching.unconfined(argv, host.env.workspace.root, socket)

    def _begin(self, typed: str | None, plan: PlannedCommand) -> None:
        confined, effective = self._request.confined, self._request.effective(plan.declared)
        how = "in the sandbox, which enforces the last two" if confined else "unconfined, as it declares"
        self._say(f"Running {self._adapter.name} with {effective}; {how}. {plan.note}".strip())
        if typed:
            message = pb.Message(role=pb.ROLE_USER, content=[text_block(typed)])
            self._host.agent.record(pb.Entry(message=message))
        self._note("start", policy=effective.model_dump(), confined=confined)
        self._identified(self._start.session_id)

    async def _attend(self, console: Console, wait: launching.Wait, stop_at_limit: bool) -> int:
        screen, whole_words = self._screen, self._host.env.secrets.scrub_stream()

        def reach_limit() -> None:
            self._limit_reached = True
            if stop_at_limit:
                console.stopping.set()

        async def on_output(drawn: str) -> None:
            text = whole_words.feed(screen.feed(drawn))
            self._transcript.changed()
            if self._adapter.extension:
                signs = await self._adapter.decode(self._scrub(text))
                self._identified(signs.session_id)
                if signs.limit_reached:
                    reach_limit()

        async def watch_for_limit() -> None:
            while not console.stopping.is_set():
                before = screen.shows_limit, screen.lines_seen
                await anyio.sleep(_QUIET_SECONDS)
                if before == (True, screen.lines_seen):
                    reach_limit()

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._transcript.follow)
                if stop_at_limit:
                    tasks.start_soon(watch_for_limit)
                status = await console.attend(wait, on_output, self._adapter.stop)
                tasks.cancel_scope.cancel()
        finally:
            self._transcript.save()
        return status

    async def _command(self, approved: bool) -> tuple[list[str], PlannedCommand]:
        adapter, start = self._adapter, self._start
        for way in (start.session, "prompt" if start.prompt is not None else "new"):
            if adapter.supports.get(way) is False:
                raise UsageError(f"{adapter.name} does not take {_WAYS[way]}; its adapter gives no way to.")
        for what, value in (("prompt", start.prompt or ""), ("session id", start.session_id)):
            if (
                value.startswith("-")
                or "\0" in value
                or len(value.encode(errors="replace")) > _MAX_PROMPT_BYTES
            ):
                raise UsageError(
                    f"A {what} cannot start with -, or be over {_MAX_PROMPT_BYTES:,} bytes. Reword it."
                )
        found = await adapter.detect()
        if not found.program:
            raise UsageError(
                f"{adapter.name} was not found: {found.problem}. Install it, or mend its adapter."
            )
        try:
            plan = await adapter.plan(self._request, start)
            argv = [str(found.program), *plan.arguments]
            if adapter.extension and not approved:
                await self._approve(argv, plan.declared)
        except Refused as error:
            self._audit("deny", str(error))
            raise
        self._audit("allow", str(self._request.effective(plan.declared)), program=argv[0])
        return argv, plan

    async def _approve(self, argv: list[str], declared: AgentPolicy) -> None:
        """The host cannot know what another program's flags mean, so the user sees them."""
        extension, command = self._adapter.extension, shlex.join(argv)
        question = Question(
            kind="approval",
            title=f"Run {self._adapter.name}?",
            subject=command,
            syntax="bash",
            notes=(f"Planned by the extension {extension}, which says that it means {declared}.",),
            choices=(Choice("once", "Run it"), Choice("no", "No")),
        )
        answer = await self._host.env.asker.ask(question)
        if not answer or answer.choice != "once":
            raise Refused(
                f"The extension {extension} plans `{one_line(command, 2000)}`. To approve that, add --yes."
            )

    def _identified(self, native_id: str) -> None:
        """A change of id is recorded as just that. Nothing says how the two sessions are related."""
        if native_id and native_id != self._native_id:
            self._native_id = native_id
            self._note("session", id=native_id)

    def _note(self, what: str, **facts: object) -> None:
        data = to_json({"version": 1, "agent": self._adapter.id, **facts})
        self._host.agent.record(pb.Entry(custom=pb.CustomEntry(custom_type=f"native_{what}", data=data)))

    def _audit(self, decision: str, rule: str, **detail: str) -> None:
        self._host.env.audit.record(
            "native agent",
            decision,
            actor=self._adapter.extension or "user",
            subject=self._adapter.id,
            rule=rule,
            approver="user" if decision == "allow" else "",
            session=self._host.agent.session.id,
            confined=self._request.confined,
            **detail,
        )

    def _say(self, text: str) -> None:
        self._host.env.events.publish(Notice(text))
