"""One extension: its grants, its registrations, and the supervision of its process."""

import hashlib
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal

import anyio

from stockade.base.cause import current_cause
from stockade.base.content import text_block, text_of
from stockade.base.errors import CapabilityDenied, Refused, StockadeError, UsageError, leaves
from stockade.base.events import EventStream, Notice, RegistrationsChanged
from stockade.base.text import one_line, well_formed
from stockade.boundary.calls.attendance import Attendance
from stockade.boundary.calls.link import PROTOCOL, ExtensionFailed, Link, Receiver
from stockade.boundary.calls.meter import Meter
from stockade.boundary.calls.offers import authority_for
from stockade.boundary.calls.registry import Registry, needed_for
from stockade.boundary.launch import Launch, Process
from stockade.boundary.launch.attempts import Attempts
from stockade.boundary.launch.confinement import Confinement, fixed_at_launch
from stockade.boundary.launch.launcher import ChosenRunner
from stockade.boundary.oauth.remote_server import RemoteServer
from stockade.boundary.oauth.tokens import SignIns
from stockade.config.paths import Paths
from stockade.extensions import dormancy, patience, refused_files
from stockade.extensions.log import Log
from stockade.extensions.storage import Storage
from stockade.extensions.variables import Variables
from stockade.extensions.watch import watch
from stockade.packages import runtimes
from stockade.packages.source import Source
from stockade.policy.capabilities import Grants
from stockade.policy.declarations import EVENTS
from stockade.policy.grants import remedy
from stockade.sessions.database import Database
from stockade_protocol import pb

# An extension is `off` after repeated failures, and its guards then go on blocking. It is `disabled` when the
# user says so. While it is `idle` it has no process, until one of its tools is called.
State = Literal["idle", "starting", "running", "off", "disabled"]
# Listens on a socket for the calls of one process of one extension.
Serve = Callable[["Extension", Link, Path], AbstractAsyncContextManager[None]]
# Takes the extension that is called, and the handle of the session that it is called for.
AroundCall = Callable[["Extension", str], AbstractAsyncContextManager[None]]
_FORGIVEN_AFTER_SECONDS = 600
_FIRST_BACK_OFF_SECONDS = 0.25
_LONGEST_BACK_OFF_SECONDS = 30
_REFUSALS_PER_MINUTE = 600
_MAX_WANTS = 20
_MAX_HINTS = 3
_KINDS_WITH_TOOL_DEADLINE = ("tool", "command", "shortcut", "component_action")


def folder_for(paths: Paths, source_id: str) -> Path:
    """The folder that holds the extension's log and, under `home`, its data."""
    return paths.state / "extension-data" / hashlib.sha256(source_id.encode()).hexdigest()[:20]


class Extension:
    """One extension in one workbench. It outlives its processes, and keeps one running while it is wanted."""

    def __init__(
        self,
        source: Source,
        grants: Grants,
        *,
        confinement: Confinement,
        serve: Serve,
        around_call: AroundCall,
        paths: Paths,
        database: Database,
        events: EventStream,
        front_end: str,
        has_ui: bool,
        may_idle: bool,
    ) -> None:
        self.source, self.name, self.front_end, self.has_ui = source, source.manifest.name, front_end, has_ui
        self._confinement, self._serve, self._paths, self._events = confinement, serve, paths, events
        self._audit, self._secrets = confinement.audit, confinement.secrets
        ceiling, self.workspace_root = confinement.launcher.ceiling, confinement.workspace.root
        self.limits = ceiling.limits_of(source.id, confinement.launcher.settings.limits)
        self.attendance = Attendance() if ceiling.requires(source.id) else None
        self._around_call = around_call
        self._ever_held: set[str] = set()
        self._set_grants(grants)
        folder, limits = folder_for(paths, source.id), self.limits
        self.home, self.variables = folder / "home", Variables(folder)
        flood = f"it flooded its log with over {limits.log_mb} MB in a minute (limits.log_mb)"
        self.log = Log(
            folder / "log.txt",
            limits.log_mb << 20,
            on_line=lambda line: self.notify(line, "debug"),
            on_flood=lambda: self._fail_process(flood),
        )
        self.storage = Storage(database, source.id, limits.storage_mb)
        self.state: State = "starting"
        self.runner = ""
        # Where its code runs from: the snapshot, or a copy of that beside its dependencies.
        self.code = source.code
        self.start_reason = "startup"
        self.process: Process | None = None
        self.attempts: Attempts | None = None
        self.error: StockadeError | None = None
        # What the last ready process registered. It is kept so that a crashed guard still blocks calls.
        self.registry = Registry()
        # The session handles that the extension has been given, which are the only ones it may use.
        self.handles: set[str] = set()
        self.refusals: deque[CapabilityDenied] = deque(maxlen=20)
        # Capabilities that the extension tried to use and lacked, less any that were revoked in this run.
        self.wants: list[str] = []
        self.on_want: Callable[[Extension], None] = lambda extension: None
        # While the user is being asked about its `wants`: an event that is set once they have answered.
        self.asking: anyio.Event | None = None
        self.last_failure = ""  # It stays after a restart, so that a crash does not go unseen.
        self.hook_seconds, self.hook_calls = 0.0, 0
        self.link: Link | None = None
        self._changed = anyio.Event()
        self._failures: list[float] = []
        self._greetings = 0
        self._refusal_rate = Meter(_REFUSALS_PER_MINUTE)
        self._has_run = self._closing = self._started_idle = False
        self._may_idle = may_idle
        if may_idle and (remembered := dormancy.recall(self)):
            self.registry, self.state, self._started_idle = remembered, "idle", True

    @property
    def running(self) -> bool:
        return self.state == "running"

    @property
    def available(self) -> bool:
        return self.state in ("idle", "running")

    @property
    def known_guard(self) -> bool:
        return self.source.manifest.guard or self.storage.get("host", "guard") is not None

    def allows(self, capability: str) -> bool:
        return self._allows(capability) if len(capability) < 200 else self.grants.allows(capability)

    def remedy(self, capability: str) -> str:
        return remedy(self.source, capability)

    def want(self, capability: str) -> str:
        """Notes that the extension lacked this capability, and returns the sentence on how to grant it."""
        if capability not in {*self.wants, *self._ever_held} and len(self.wants) < _MAX_WANTS:
            self.wants.append(capability)
            self.on_want(self)
        return self.remedy(capability)

    def require(self, capability: str) -> None:
        if not self.allows(capability):
            raise self.refuse(capability)

    async def granted_meanwhile(self, capability: str) -> bool:
        """Waits for the answer if the user is being asked. Gives whether the capability is held now."""
        if self.asking:
            await self.asking.wait()
        return self.allows(capability)

    def refuse(self, capability: str) -> CapabilityDenied:
        """Audits and logs that the extension lacks this capability, and returns the error to raise."""
        capability = one_line(capability, 300)
        error = CapabilityDenied(self.name, capability, self.want(capability))
        self.count_refusal()
        self._audit.record("capability", "deny", actor=self.name, subject=capability, rule="not granted")
        if all(earlier.capability != capability for earlier in self.refusals):
            self.log.note(f"[refused] {self._secrets.scrub(str(error))}")
        self.refusals.append(error)
        return error

    def count_refusal(self) -> None:
        """Stops an extension that floods us with refused calls, which would push older audit records out."""
        if self._refusal_rate.exceeded_by():
            self._fail_process("it flooded the host with calls that were refused")

    def notify(self, text: str, level: Literal["debug", "info", "warning", "error"] = "info") -> None:
        self._events.publish(Notice(self._secrets.scrub(text), level, self.name))

    def blame(self, problem: str) -> None:
        """Reports a fault of the extension's to the user, and writes it to the extension's log."""
        self.log.note(f"[failure] {self._secrets.scrub(problem)}")
        self.notify(problem, "warning")

    async def restarted(self) -> None:
        """Waits until the extension is no longer starting or restarting, and has rebuilt its state."""
        # Work for an extension cannot wait for a session_start hook, which may be what asked for that work.
        patient = not current_cause().extensions
        while self.state == "starting" or (
            self.running and self.link and (self.link.ending.is_set() or (patient and self._greetings))
        ):
            await self._changed.wait()

    def greeting(self) -> Callable[[], None]:
        """Holds calls back while a new process hears session_start. Returns the way to let them through."""

        def end() -> None:
            self._greetings -= 1
            self._changed.set()
            self._changed = anyio.Event()

        self._greetings += 1
        return end

    async def wake(self) -> None:
        """Starts the extension if it is idle, and waits until it has started."""
        if self.state == "idle":
            self.restart("startup")
        await self.restarted()

    async def invoke(
        self,
        invocation: pb.Invocation,
        *,
        progress: Callable[[str], None] | None = None,
        history: Sequence[pb.Message] | None = None,
    ) -> pb.Reply:
        """Raises ExtensionFailed, or Refused if the extension failed for lack of a capability."""
        link, limits = self.link, self.limits
        if not self.running or not link:
            raise ExtensionFailed(self._why_not_running())
        kind = invocation.WhichOneof("kind")
        slow = kind in _KINDS_WITH_TOOL_DEADLINE
        seconds, setting = (limits.tool_seconds, "tool") if slow else (limits.hook_seconds, "hook")
        if invocation.event.HasField("session_start"):
            # Much of an extension's loading is put off until this hook.
            seconds *= patience.slowdown()
        self.handles.add(invocation.session)
        began, mark = time.monotonic(), self.attempts.mark() if slow and self.attempts else 0
        # Streamed events come all through a run. Recording each would take two snapshots for every word of a
        # reply, and credit the prompt with what the user saves meanwhile.
        event = EVENTS.get(invocation.event.WhichOneof("kind") or "")
        recorded = event.merge != pb.MERGE_STREAM if event else kind == "tool"
        async with self._around_call(self, invocation.session) if recorded else nullcontext():
            reply = await link.invoke(invocation, seconds, progress, history)
        if kind == "event":
            self.hook_seconds += time.monotonic() - began
            self.hook_calls += 1
        if reply is None:
            # End the process, because only a restart is sure to clear whatever is stuck.
            problem = f"it did not answer within {seconds:g} s (limits.{setting}_seconds)"
            link.fail(problem)
            raise ExtensionFailed(problem)
        if reply.HasField("failure"):
            lacked = any(refusal.capability == reply.failure.capability for refusal in self.refusals)
            message = reply.failure.message
            if slow and not lacked:
                message += self._path_hint(mark, invocation.tool.input.text, message)
            raise (Refused if lacked else ExtensionFailed)(message)
        if kind == "tool":
            failure = text_of(reply.tool.content) if reply.tool.is_error else None
            if hint := self._path_hint(mark, invocation.tool.input.text, failure):
                reply.tool.content.append(text_block(hint.lstrip()))
        return reply

    async def stream(
        self, invocation: pb.Invocation, silence: float, history: Sequence[pb.Message], receiver: Receiver
    ) -> pb.Reply | None:
        """Returns None after `silence` seconds with no chunk. The process stays: its server may be slow."""
        if not self.running or not self.link:
            raise ExtensionFailed(self._why_not_running())
        self.handles.add(invocation.session)
        return await self.link.invoke(invocation, silence, history=history, receiver=receiver)

    def tell(self, invocation: pb.Invocation) -> None:
        if self.running and self.link:
            self.handles.add(invocation.session)
            self.link.tell(invocation)

    def regrant(self, grants: Grants) -> None:
        """Replaces the grants at once, and restarts the process if its sandbox has to change."""
        reshaped = fixed_at_launch(grants) != fixed_at_launch(self.grants)
        self._set_grants(grants)
        if self.state == "idle":
            self.restart()  # It may offer other tools under the new grants.
        elif reshaped and self.state in ("starting", "running"):
            self.restart()
            if self.link:
                self.link.cut_short()  # The old sandbox may still reach what was just revoked.

    async def reload(self, source: Source, grants: Grants | None = None) -> None:
        """Lets the calls in flight finish, then starts this code in place of the old."""
        with anyio.move_on_after(self.limits.tool_seconds):
            while self.link and (pending := next(iter(self.link.pending.values()), None)):
                await pending.done.wait()
                await anyio.lowlevel.checkpoint()
        self.source = source
        # Read the grants only after the wait, so that a revocation made during it is kept.
        self._set_grants(self.grants if grants is None else grants)
        self.restart("reload")
        await self.restarted()

    def restart(self, reason: str = "restart") -> None:
        self.start_reason = reason
        self._failures.clear()
        if not self._closing:
            self._retire("starting")

    def disable(self) -> None:
        self.registry = Registry()
        self._retire("disabled")

    def close(self) -> None:
        self.attempts = None  # This closes their file.
        self._closing = True
        self._retire("off")

    async def supervise(self, on_restart: Callable[["Extension"], None]) -> None:
        """Starts a process whenever the state is `starting`, until the extension is closed."""
        while not self._closing:
            if self.state != "starting":
                await self._changed.wait()
            elif error := await self._run_one_process(on_restart):
                await self._after_failure(error)

    def confined(self, link: Link) -> AbstractAsyncContextManager[Process]:
        """Starts one sandboxed process, which talks to the host over `link`."""
        manifest, code, settings = self.source.manifest, self.source.code, self._confinement.launcher.settings

        async def prepare(runner: ChosenRunner) -> Launch:
            self.runner = runner.name
            launch = await runtimes.prepare(manifest, code, runner, self._paths, settings, self.notify)
            self.code = launch.cwd if any(map(launch.cwd.is_relative_to, launch.code)) else code
            return launch

        def authority(host: str) -> str:
            providers = (spec for _, spec in link.registry.granted("provider", self.grants))
            return authority_for(host, providers, settings.network)

        return self._confinement.start(
            self,
            code=code,
            prepare=prepare,
            serve=partial(self._serve, self, link),
            placements=manifest.secrets,
            stored_variables=self.variables.values,
            authority=authority,
            causes=lambda: [each.cause for each in link.pending.values()],
            needs=["images"] if manifest.needs_image else [],
            # A published server does not know that it is in a sandbox, so its errors say nothing of grants.
            note_reads=manifest.runtime == "mcp",
            server=self._remote_server(manifest.url) if manifest.url else None,
        )

    def _remote_server(self, url: str) -> RemoteServer:
        launcher = self._confinement.launcher
        return RemoteServer(
            name=self.name,
            source_id=self.source.id,
            url=url,
            grants=lambda: self.grants,
            sign_ins=SignIns(self._paths, self._secrets),
            secrets=self._secrets,
            settings=launcher.settings,
            ceiling=launcher.ceiling,
            audit=self._audit,
        )

    async def _run_one_process(self, on_restart: Callable[["Extension"], None]) -> StockadeError | None:
        """Runs one process until it ends. Returns why it failed, or None if it was stopped on purpose."""
        link = self.link = Link(
            welcome=self._welcome(),
            limits=self.limits,
            scrub=self._secrets.scrub_message,
            register=self._register,
        )

        def on_ready() -> None:
            self.registry, self.error = link.registry, None
            self._set_state("running")
            if self._has_run or self._started_idle:
                on_restart(self)
            self._has_run = True

        async def stop_when_idle() -> None:
            if await dormancy.until_idle(self, link) and self.running:
                self._retire("idle")

        launched_as = dormancy.key(self)
        self.log.begin()
        self._refusal_rate = Meter(_REFUSALS_PER_MINUTE)
        try:
            async with self.confined(link) as self.process, anyio.create_task_group() as tasks:
                if self._may_idle:
                    tasks.start_soon(stop_when_idle)
                await watch(
                    self.process,
                    link,
                    log=self.log,
                    home=self.home,
                    limits=self.limits,
                    secrets=self._secrets,
                    on_ready=on_ready,
                )
                tasks.cancel_scope.cancel()
        except* Exception as group:
            # Catch every error, because one that an extension provokes must not take the host down.
            error = leaves(group)[0]
            logging.getLogger("stockade").debug("supervising %s failed", self.name, exc_info=error)
            link.fail(error if isinstance(error, StockadeError) else str(error) or type(error).__name__)
        finally:
            self.process = None
            link.close(ExtensionFailed(str(link.error or "it was stopped")))
        if self._may_idle:
            dormancy.remember(self, link, launched_as)
        return link.error if self.state in ("starting", "running") else None

    async def _after_failure(self, error: StockadeError) -> None:
        now, tail = time.monotonic(), self.log.tail()
        self._failures = [*(at for at in self._failures if now - at < _FORGIVEN_AFTER_SECONDS), now]
        problem = self._secrets.scrub(str(error)).rstrip(".")
        self._audit.record("extension", "fail", actor=self.name, subject=problem)
        self.log.note(f"[failure] {problem}")
        self.last_failure = problem
        if not self._has_run:
            kind = next((kind for kind in (Refused, UsageError) if isinstance(error, kind)), ExtensionFailed)
            hint = self._path_hint(0, "", tail)
            self.error = kind(f"The extension {self.name} could not start: {problem}.{tail}{hint}")
            return self._set_state("off")
        self.error = ExtensionFailed(problem)
        if len(self._failures) > self.limits.restarts:
            self._set_state("off")
            return self.notify(f"{self._why_not_running()}{tail}", "error")
        self.start_reason = "restart"
        self._set_state("starting")
        pause = min(_FIRST_BACK_OFF_SECONDS * 2 ** (len(self._failures) - 1), _LONGEST_BACK_OFF_SECONDS)
        self.notify(f"{problem}. Restarting it in {pause:g} s.{tail}", "warning")
        with anyio.move_on_after(pause):
            await self._changed.wait()

    def _register(self, link: Link, registration: pb.Registration) -> pb.Failure | None:
        error: StockadeError
        told = False
        guards = registration.hook.event in EVENTS and EVENTS[registration.hook.event].fails_closed
        try:
            # Keep a registration even if its capability is lacking. It takes effect once that is granted, and
            # a guard blocks until then.
            link.registry.put(registration)
        except ValueError as invalid:
            error, fatal = UsageError(one_line(str(invalid), 600)), True
            self.count_refusal()
        else:
            if guards and not self.known_guard:
                self.storage.set("host", "guard", "true")
            if link.ready.is_set():
                self._announce_change()
            if not (capability := needed_for(registration, self.grants)):
                return None
            told = not guards and any(each.capability == capability for each in self.refusals)
            error, fatal = self.refuse(capability), guards
        if fatal and not link.ready.is_set():
            link.fail(error)
        elif not told:
            self.notify(f"its {registration.WhichOneof('kind')} was refused: {error}", "warning")
        return pb.Failure(message=str(error), capability=getattr(error, "capability", ""))

    def _welcome(self) -> pb.Welcome:
        return pb.Welcome(
            protocol=PROTOCOL,
            name=self.name,
            capabilities=map(str, self.grants),
            max_message_bytes=self.limits.message_mb << 20,
            workspace=well_formed(str(self.workspace_root)),
            front_end=self.front_end,
            has_ui=self.has_ui,
        )

    def _why_not_running(self) -> str:
        if self.state != "off" or not self.error:
            return f"it is {self.state}"
        if not self._has_run:
            return str(self.error)
        blocks = (
            " What it guards stays blocked until you fix it and reload, or disable it." * self.registry.guards
        )
        return f"it is switched off after repeated failures; the last time, {self.error}.{blocks}"

    def _path_hint(self, mark: int, arguments: str, failure: str | None) -> str:
        """Says what the sandbox has refused since the mark, and which grant would allow it."""
        lacks = refused_files.explain(
            failure,
            self.attempts,
            mark,
            manifest=self.source.manifest,
            workspace=self.workspace_root,
            home=self.home,
            reads_workspace=self.allows(refused_files.READ),
            arguments=arguments,
        )
        return "".join(
            f"\n{self.name} was refused {what}, which needs {capability}. {self.want(capability)}"
            for capability, what in lacks[:_MAX_HINTS]
            if not self.allows(capability)
        )

    def _announce_change(self) -> None:
        """Tells the front ends to list this extension's tools and commands again."""
        self._events.publish(RegistrationsChanged(self.name))

    def _fail_process(self, problem: str) -> None:
        if self.link:
            self.link.fail(problem)

    def _set_grants(self, grants: Grants) -> None:
        # Each hook asks the same few questions.
        self.grants, self._allows = grants, lru_cache(64)(grants.allows)
        self._ever_held.update(map(str, grants))
        self._announce_change()

    def _retire(self, state: State) -> None:
        self._set_state(state)
        if self.link:
            self.link.retire()

    def _set_state(self, state: State) -> None:
        self.state = state
        self._announce_change()
        self._changed.set()
        self._changed = anyio.Event()
