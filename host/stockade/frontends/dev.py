"""`stockade ext dev`: runs an extension afresh on each save, shows its log, and lets the author try it."""

import math
import re
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import anyio
from watchfiles import awatch

from stockade.authoring.lines import read_lines
from stockade.base.content import text_of
from stockade.base.errors import StockadeError, UsageError
from stockade.base.events import Event, Notice, RunResult, Surface
from stockade.base.questions import Answer, Choice, Question
from stockade.base.text import inert, one_line
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.calls.tool_call import ToolCall
from stockade.boundary.code import snapshot
from stockade.boundary.consent.grant_store import GrantStore
from stockade.boundary.consent.grants import ask_grant
from stockade.boundary.launch.confinement import granted_paths
from stockade.config.paths import Paths
from stockade.features.commands import ShellResult
from stockade.frontends.activity import activity, notices
from stockade.frontends.interrupts import Interrupts
from stockade.frontends.line_asker import render
from stockade.host import Options, Workbench, open_workbench
from stockade.packages.source import Source, open_source
from stockade.policy.capabilities import Grants
from stockade.policy.grants import Decision, assign, may_hold
from stockade.policy.spec import Spec
from stockade_protocol import pb

_CALL = re.compile(r"([\w.-]+)\s*(\{.*)?")
_USAGE = "Type TOOL {JSON}, a /command or a prompt. Saving reloads; /quit ends."


def run(options: Options) -> int:
    spec = Spec.parse(options.extensions[0])
    if spec.kind != "path" or not Path(spec.name).exists():
        raise UsageError(
            f"There is no extension at {spec}. Give a file or folder, or run `stockade ext new`."
        )
    interrupts = Interrupts()
    return interrupts.run(lambda: _Workshop(Path(spec.name), options, interrupts).run())


class _Author:
    """Each line answers the open question, or else waits its turn."""

    def __init__(self) -> None:
        self.interactive = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
        self._typed, self.lines = anyio.create_memory_object_stream[str](math.inf)
        self._next = self._typed  # where the next line goes
        self._turn = anyio.Lock()
        self.source_id = ""  # of the extension that is being written
        # Replayed, so that a save does not bring the same question again.
        self.decided: dict[str, Answer] = {}

    def hear(self, line: str) -> None:
        self._next.send_nowait(line)
        self._next = self._typed

    async def ask(self, question: Question) -> Answer | None:
        ours = question.kind == "grant" and f"Source: {self.source_id}" in question.notes
        if ours and question.subject in self.decided:
            return self.decided[question.subject]
        if not self.interactive:
            return None
        async with self._turn:
            _say(render(question))
            answer = await self._choose(question) if question.choices else Answer(text=await self._read("> "))
        if ours:
            # What was granted for good was granted to that code alone.
            self.decided[question.subject] = Answer("run") if answer.choice == "always" else answer
        return answer

    async def _choose(self, question: Question) -> Answer:
        numbered = {str(number): choice for number, choice in enumerate(question.choices, 1)}
        choices = numbered | {each.id: each for each in question.choices}
        while not (choice := choices.get((line := await self._read(f"Choose 1-{len(numbered)}: ")).strip())):
            if line.strip() and not line.strip().isdigit():
                self._typed.send_nowait(line)
                _say("stockade: That is not one of the choices, so it waits until you have answered.")
        return Answer(choice.id, await self._read("> ") if choice.takes_text else "")

    async def _read(self, prompt: str) -> str:
        # Before the prompt shows, since the answer may come before this task runs again.
        self._next, answers = anyio.create_memory_object_stream[str](1)
        with self._next, answers:
            try:
                print(prompt, end="", file=sys.stderr, flush=True)
                return await answers.receive()
            finally:
                self._next = self._typed


class _Workshop:
    """Each version of the code gets a host of its own, so a reload is exactly a first start."""

    def __init__(self, path: Path, options: Options, interrupts: Interrupts) -> None:
        self._path, self._options, self._interrupts = path, options, interrupts
        self._paths, self._author = Paths.locate(), _Author()
        self._kept = Grants()
        self._session: str | None = None
        self._source: Source | None = None
        self._logged: set[str] = set()
        self._digest, self._saved = self._digest_now(), anyio.Event()
        self._quitting = False
        self._last: tuple[Workbench, str] | None = None  # the last workbench, and the hash of the code it ran
        self._agent_ran = False

    async def run(self) -> int:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._listen, tasks.cancel_scope.cancel)
            tasks.start_soon(self._watch)
            await anyio.lowlevel.checkpoint()  # so that the watch begins before the first load
            while not self._quitting:
                self._saved = anyio.Event()
                self._logged.clear()
                try:
                    await self._serve()
                except StockadeError as error:
                    await self._wait_for_repair(error)
            tasks.cancel_scope.cancel()
        return 0

    async def _serve(self) -> None:
        source = self._source = open_source(str(self._path), self._paths)
        self._author.source_id = source.id
        if self._others_could_have_changed(source):
            await self._confirm_grants(source)
        self._last, self._agent_ran = None, False
        kept = Grants(each for each in self._kept if may_hold(source.manifest, each))
        options = replace(
            self._options, grants=[*self._options.grants, *map(str, kept)], session=self._session
        )
        async with open_workbench(
            options, asker=self._author, listener=self._draw, preload=False, attach=self._attach
        ) as workbench:
            extension = next((each for each in workbench.extensions.all if each.source.id == source.id), None)
            # From here on what it holds is what is kept, so that a revocation stands.
            self._author.decided = {k: v for k, v in self._author.decided.items() if v.choice != "run"}
            self._greet(workbench, source.manifest.name)
            while (line := await self._next_line()) is not None:
                await self._try(workbench, line)
            if extension:
                self._kept = Grants(self._kept - kept | extension.grants.sensitive)
            self._session = workbench.agent.session.id if workbench.agent.session.branch else None

    def _attach(self, workbench: Workbench) -> None:
        assert self._source
        self._last = workbench, self._source.digest

    def _others_could_have_changed(self, source: Source) -> bool:
        """Whether the code has changed, and the agent or another extension had the means to change it."""
        if not self._last or self._last[1] == source.digest:
            return False
        workspace, extensions = self._last[0].env.workspace, self._last[0].extensions.all
        others = (each.grants for each in extensions if each.source.id != source.id)
        writers = any(
            each.allows("tools:call") or granted_paths(each, workspace.root, "write") for each in others
        )
        return workspace.exposure.covers(self._path) and (self._agent_ran or writers)

    async def _confirm_grants(self, source: Source) -> None:
        """Takes back all that was granted so far, and asks whether the changed code may have it again."""
        held = Grants(each for each in self._kept if may_hold(source.manifest, each))
        self._kept, self._author.decided = Grants(), {}
        self._options = replace(
            self._options,
            grants=[each for each in self._options.grants if not assign([each], [source], None, None)[0]],
        )
        if not held:
            return
        why = "Its code has changed, and the agent or another extension could have made the change."
        audit, store = AuditLog(self._paths.audit, scrub=str), GrantStore(self._paths)
        asked = Decision(Grants(), held, held)
        choices = [Choice("run", "I have read the change; allow it"), Choice("no", "No")]
        if await ask_grant(source, asked, self._author, store, audit, choices=choices, notes=[why]) == "run":
            self._kept = held
        else:
            _say(f"stockade: {source.manifest.name} no longer holds {', '.join(map(str, held))}. {why}")
        self._author.decided = {}

    async def _wait_for_repair(self, error: StockadeError) -> None:
        # A refusal may be why it did not start, so that is asked again.
        self._author.decided = {k: v for k, v in self._author.decided.items() if v.choice == "run"}
        fresh = (line for line in str(error).split("\n") if line.removeprefix("  | ") not in self._logged)
        _say(inert("stockade: " + "\n".join(fresh)))
        while not self._saved.is_set() and not self._quitting:
            _say("stockade: Not running. Save a change, or type /reload, to try again.")
            await self._next_line()

    def _greet(self, workbench: Workbench, name: str) -> None:
        tools = [each for each, tool in workbench.agent.all_tools().items() if tool.extension == name]
        commands = [
            f"/{each.spec.name}" for each in workbench.features.commands.list() if each.extension == name
        ]
        offers = one_line(", ".join([*tools, *commands]), 1000) or "no tool or command"
        _say(f"stockade: {name} is running, and offers {offers}.")
        _say(f"stockade: {_USAGE}")

    async def _next_line(self) -> str | None:
        """None when it is time to reload, or to end."""
        line = None
        async with anyio.create_task_group() as tasks:

            async def unless_saved() -> None:
                await self._saved.wait()
                tasks.cancel_scope.cancel()

            if not self._saved.is_set():
                tasks.start_soon(unless_saved)
                line = await self._author.lines.receive()
                tasks.cancel_scope.cancel()
        if line and line.strip() in ("/quit", "/reload"):
            self._quitting = line.strip() == "/quit"
            self._saved.set()
            return None
        return line

    async def _try(self, workbench: Workbench, line: str) -> None:
        """Ctrl-C stops this line alone."""

        def stop() -> None:
            workbench.interrupt()
            scope.cancel()

        try:
            with anyio.CancelScope() as scope:
                self._interrupts.gently = stop
                await self._enter(workbench, line)
        except StockadeError as error:
            _say(inert(f"stockade: {error}"))
        finally:
            self._interrupts.gently = None
        if scope.cancel_called:
            self._quitting = self._interrupts.signal != signal.SIGINT
            if self._quitting:
                self._saved.set()
            else:
                self._interrupts.signal = 0
                _say("stockade: Stopped.")

    async def _enter(self, workbench: Workbench, line: str) -> None:
        found = _CALL.fullmatch(line.strip())
        if found and (found[2] or found[1] in workbench.agent.all_tools()):
            return await self._call(workbench, found[1], found[2] or "{}")
        if isinstance(entered := await workbench.enter(line), ShellResult):
            print(inert(entered.output), end="", flush=True)
        await workbench.agent.wait_idle(settled=True)

    async def _call(self, workbench: Workbench, name: str, arguments: str) -> None:
        """Typing a call approves it, as with `stockade call`."""
        call = pb.ToolCall(id="typed", name=name, arguments=arguments)
        agent = workbench.agent
        result = (await ToolCall(agent, call, agent.all_tools(), caller="user", typed=True).run()).result
        print(f"{'✗ ' * result.is_error}{inert(text_of(result.content))}", flush=True)

    def _draw(self, event: Event, session_id: str) -> None:
        self._agent_ran |= isinstance(event, pb.AgentStartEvent)
        match event:
            case Notice(level="debug"):
                self._logged.add(event.text)
                # A traceback should name the file that the author edits, not its snapshot.
                folder = self._path if self._path.is_dir() else self._path.parent
                text = event.text.replace(str(self._source.code), str(folder)) if self._source else event.text
                installed = rf"{re.escape(str(self._paths.cache))}/runtimes/npm-installed-\w+/package"
                text = re.sub(installed, lambda _: str(folder), text)
                notices(sys.stderr, Notice(f"| {text}", extension=event.extension))
            case Surface(lines=lines) if lines:
                notices(sys.stderr, Notice("\n".join(lines), extension=event.extension))
            case RunResult(error=error):
                print(inert(f"✗ {error}" if error else event.text), flush=True)
            case pb.ToolExecutionUpdateEvent():
                _say(f"… {one_line(event.text)}")
            case pb.ToolExecutionStartEvent() | pb.ToolExecutionEndEvent() if event.tool_call_id == "typed":
                pass
            case _:
                activity(sys.stderr, event)

    async def _listen(self, end: Callable[[], None]) -> None:
        await read_lines(self._author.hear)
        # With no terminal it goes on watching, so that it can run in the background.
        if self._author.interactive:
            end()

    async def _watch(self) -> None:
        try:
            await self._follow(polling=None)
        except (OSError, RuntimeError):
            await self._follow(polling=True)  # the system has run out of watches

    async def _follow(self, polling: bool | None) -> None:
        # Editors save by renaming, so a lone file is watched through its folder.
        whole = self._path.is_dir()
        folder = self._path if whole else self._path.parent
        async for _ in awatch(folder, watch_filter=None, recursive=whole, step=100, force_polling=polling):
            if (digest := await anyio.to_thread.run_sync(self._digest_now)) != self._digest:
                self._digest = digest
                self._saved.set()

    def _digest_now(self) -> str:
        try:
            return snapshot.digest_of(self._path, self._paths)
        except UsageError as error:
            return str(error)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
