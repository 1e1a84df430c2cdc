"""One run of a native agent, which is kept as a session so that any agent can carry on from it."""

import shlex
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stockade.base.content import text_block, to_json
from stockade.base.errors import Refused, UsageError
from stockade.base.events import Notice
from stockade.base.questions import Choice, Question
from stockade.base.text import inert, one_line
from stockade.boundary.network.folder import socket_folder
from stockade.native import launching
from stockade.native.adapter import Adapter, Carried, Plan, Start
from stockade.native.console import Console
from stockade.native.policy import Policy, Request
from stockade.native.screen import Screen, without
from stockade.sessions.markdown import markdown
from stockade.sessions.session import Session
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.host import Workbench

# Linux takes no longer argument.
_MAX_PROMPT_BYTES = 128_000
_CARRIED_BYTES = 90_000
_SCRAPED = "text read off its terminal, which may be partial or garbled"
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


def under_team_policy(host: "Workbench", request: Request) -> Request:
    team = host.ceiling
    if team.native_agents == "forbidden":
        raise Refused("The team's policy forbids native agents. Ask who maintains it.")
    changes: dict[str, object] = {"confined": request.confined or team.native_agents == "confined"}
    if team.max_autonomy == "manual":
        changes["approval"] = "ask_every_action"
    return request.model_copy(update=changes)


def handoff_prompt(session: Session, prompt: str | None, to: Adapter) -> str:
    """The session's conversation, cut to what one argument can hold."""
    if not session.messages:
        raise UsageError(f"Session {session.id} has nothing to hand off.")
    whole = without(inert(markdown("", session.messages)), to.limit_phrases).encode()
    context = whole[-_CARRIED_BYTES:].decode(errors="ignore")
    fidelity = "as it was stored, without images" if len(whole) <= _CARRIED_BYTES else "only its end"
    opening = f"You are taking over from another agent. This is the work so far ({fidelity}):"
    return "\n\n".join([opening, context, prompt or "Carry on."])


class NativeRun:
    def __init__(self, host: "Workbench", adapter: Adapter, request: Request, start: Start) -> None:
        self._host, self._adapter, self._request, self._start = host, adapter, request, start
        self._native_id = ""

    async def execute(
        self,
        typed: str | None,
        *,
        stop_at_limit: bool,
        approved: bool,
        on_launch: Callable[[Callable[[], None]], None],
    ) -> Ended:
        """`typed` is the user's own part of the prompt. `on_launch` is given what stops the agent gently."""
        host, adapter, request = self._host, self._adapter, self._request
        argv, plan = await self._command(approved)
        effective = request.effective(plan.declared)
        how = (
            "in the sandbox, which enforces the last two"
            if request.confined
            else "unconfined, as it declares"
        )
        self._say(f"Running {adapter.name} with {effective}; {how}. {plan.note}".strip())
        if typed:
            host.agent.record(pb.Entry(message=pb.Message(role=pb.ROLE_USER, content=[text_block(typed)])))
        self._note("start", policy=effective.model_dump(), confined=request.confined)
        self._identified(self._start.session_id)
        screen, scrubber = Screen(adapter.limit_phrases), host.env.secrets.scrub_stream()
        with socket_folder() as folder, closing(Console(folder / "terminal")) as console:

            async def on_output(data: bytes) -> None:
                signs = await adapter.decode(scrubber.feed(screen.feed(data)))
                self._identified(signs.session_id)
                screen.limit_reached |= signs.limit_reached
                if screen.limit_reached and stop_at_limit:
                    console.stopping.set()

            path = folder / "terminal"
            async with (
                launching.confined(host, adapter.id, argv, request, path)
                if request.confined
                else launching.unconfined(argv, host.env.workspace.root, path)
            ) as wait:
                on_launch(console.stopping.set)
                try:
                    status = await console.attend(wait, on_output, adapter.stop)
                except BaseException:
                    self._keep(Carried(screen.transcript(), _SCRAPED))
                    raise
        self._identified(await adapter.capture(self._native_id))
        self._keep(await adapter.carry(self._native_id) or Carried(screen.transcript(), _SCRAPED))
        self._note("end", status=status, limit_reached=screen.limit_reached)
        if screen.limit_reached:
            self._say(f"{adapter.name} is out of quota, as inferred from its terminal's text.")
        return Ended(status, screen.limit_reached)

    async def _command(self, approved: bool) -> tuple[list[str], Plan]:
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

    async def _approve(self, argv: list[str], declared: Policy) -> None:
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

    def _keep(self, carried: Carried) -> None:
        text = f"What {self._adapter.name} did. Fidelity: {carried.fidelity}.\n\n{carried.text}"
        content = [text_block(self._host.env.secrets.scrub(text))]
        message = pb.Message(role=pb.ROLE_USER, content=content, extension=self._adapter.extension)
        self._host.agent.record(pb.Entry(message=message))
        known = f" Its own session is {self._native_id}." if self._native_id else ""
        self._say(f"Kept as session {self._host.agent.session.id}. Fidelity: {carried.fidelity}.{known}")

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
