"""The bash tool: what the model and the user are told about a sandboxed command."""

import re
from collections.abc import Callable
from dataclasses import replace

import anyio
from pydantic import BaseModel, Field

from stockade.base.content import text_block, to_json
from stockade.base.errors import StockadeError
from stockade.base.questions import Asker, Choice, Question
from stockade.base.settings import Settings
from stockade.base.text import well_formed
from stockade.base.tool import Call, Preview, Tool, ToolError
from stockade.boundary.launch.capture import KEPT_BYTES, Capture
from stockade.boundary.launch.shell import Shell
from stockade.config.load import save_setting
from stockade.config.paths import Paths
from stockade.tools.hints import hints, shared_machine_cause
from stockade.tools.native import declare
from stockade_protocol import pb

_MAX_COMMAND_BYTES = 120_000  # Linux allows 128 KB in one argument
_RAN_READ_ONLY = (
    "This command seemed only to look, so it ran without a question and could not write. If it must, put "
    "`env ` before it, and the user is asked."
)


class BashArguments(BaseModel):
    command: str = Field(description="The command line.")
    timeout: float | None = Field(None, ge=0, description="Seconds after which the command is stopped.")


class Bash:
    """The `bash` tool. It runs commands in the shell, and adds notes on what the sandbox did to them."""

    def __init__(
        self,
        shell: Shell,
        *,
        settings: Settings,
        paths: Paths,
        asker: Asker,
        notify: Callable[[str], None],
    ) -> None:
        self._shell, self._paths = shell, paths
        self._asker, self._notify = asker, notify
        self._default_seconds = settings.limits.tool_seconds
        self._accepted = settings.accept_unprotected_workspace
        self._offered = False
        self._offer_lock = anyio.Lock()

    def tool(self) -> Tool:
        tool = declare(
            "bash",
            BashArguments,
            self._run,
            description=(
                "Run a bash command in the workspace, and get its output and errors together. Each call is a "
                "new shell with no input. It runs in a sandbox: only the workspace, $HOME (private to this "
                "project) and $TMPDIR are writable, there are no credentials, and the network is closed but "
                "for hosts that the user allows. What is started with & goes on as a background job. "
                f"The default timeout is {self._default_seconds:g} s. The first and last "
                f"{KEPT_BYTES >> 20} MB of output are kept."
            ),
            snippet="Run a shell command in a sandbox",
            guidelines=[
                "The user's secret files are unreadable and cannot be changed or committed; a .env shows "
                "placeholders. Git's hooks and other files that run by themselves are read-only to bash. If "
                "the sandbox is in your way, tell the user; do not work round it.",
                "In bash, localhost is the sandbox's own, and commands can reach each other's servers there. "
                "Connect to other hosts, and to the user's local services such as a database, by TCP as "
                "usual: the user is asked unless sandbox.hosts lists them. There is no UDP or ping.",
                "Start a server with &. The user is offered its port for their browser, or can type "
                "/ports open PORT. Each command has a cap on memory and processes.",
            ],
            approval="ask",
            preview=_preview,
        )
        return replace(tool, must_ask=self._must_ask)

    async def _must_ask(self) -> str | None:
        runner = await self._shell.runner()
        if not runner.unprotected:
            return None
        reason = (
            f"The {runner.name} runner cannot protect paths inside the workspace, so a command could read "
            "credential files there, such as .env, or change git's hooks and config."
        )
        async with self._offer_lock:
            if not self._accepted and not self._offered and self._asker.interactive:
                await self._offer(reason, runner.report.findings["protected_paths"].fix)
        return None if self._accepted else f"{reason} {runner.how_to_protect}"

    async def _offer(self, reason: str, fix: str) -> None:
        question = Question(
            kind="unprotected",
            title="Let bash run without protection inside the workspace?",
            notes=(reason, "The rest of this machine stays out of reach.", fix),
            choices=(Choice("no", "No, ask me about each command"), Choice("always", "Yes, from now on")),
        )
        answer = await self._asker.ask(question)
        self._offered = True
        if answer and answer.choice == "always":
            self._accepted = True
            try:
                await anyio.to_thread.run_sync(
                    save_setting, self._paths, "accept_unprotected_workspace", True
                )
            except StockadeError as error:
                self._notify(f"Accepted for this session only. {error}")

    async def _run(self, arguments: BashArguments, call: Call) -> pb.ToolResult:
        command = well_formed(arguments.command)
        if "\0" in command:
            raise ToolError("A command cannot contain a NUL character.")
        if len(command.encode()) > _MAX_COMMAND_BYTES:
            raise ToolError(
                f"The command is over {_MAX_COMMAND_BYTES:,} bytes. Write it to a file and run that."
            )
        seconds = arguments.timeout or self._default_seconds
        capture = Capture(call.progress)
        await self._shell.runner()
        try:
            ran = await self._shell.run(command, capture, seconds, read_only=call.looks_only)
        except StockadeError as error:
            raise ToolError(f"The command was not run: {error}") from None
        outcome, output, notes = ran.exit, capture.text(), list(ran.notes)
        private = (await self._shell.runner()).report.findings["own_tmp"].holds
        if call.looks_only and re.search("Read-only file system|Permission denied", output):
            notes.append(_RAN_READ_ONLY)
        else:
            notes += hints(output, ran.prepared.launch, shares_machine=not private)
        if not private and (cause := shared_machine_cause(output, ran.prepared.launch)):
            notes.append(f"{cause} {await self._shell.how_to_get_own_tmp()}")
        if outcome is None:
            notes.append(f"The command timed out after {seconds:g} s and was stopped.")
        elif outcome.status:
            notes.append(f"The command exited with status {outcome.status}.")
        footer = "\n".join(f"[{note}]" for note in notes)
        if output and footer:
            output = output.removesuffix("\n") + "\n\n"
        return pb.ToolResult(
            content=[text_block(output + footer or "[No output.]")],
            details=to_json({"status": outcome.status if outcome else None}),
            is_error=outcome is None or outcome.status != 0,
        )


async def _preview(arguments: BashArguments, call: Call) -> Preview:
    return Preview(arguments.command, "bash")
