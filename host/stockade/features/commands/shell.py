"""The user's own `!` commands. They are theirs, so they run unconfined, and are labelled so."""

import os
import secrets
import signal
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from stockade.agent.agent import Agent, Prompt
from stockade.base.content import text_block, to_json
from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.events import Notice
from stockade.base.text import one_line, well_formed
from stockade.boundary.files.user_programs import user_environment
from stockade.boundary.launch.capture import Capture
from stockade_protocol import pb

# The name under which front ends see it run. No tool can have it.
TOOL_NAME = "!"
_PIPE_BYTES = 1 << 20
_GRACE_SECONDS = 1


@dataclass(frozen=True)
class ShellResult:
    output: str
    status: int | None  # None if it was interrupted
    answered_by: str = ""  # the extension that answered, so that nothing ran here


async def run_typed(agent: Agent, command: str, private: bool, scope: anyio.CancelScope) -> ShellResult:
    """Cancelling `scope` stops the command, and keeps what it wrote."""
    if not command or "\0" in command:
        raise UsageError("Give a command after !, as in !git status. With !!, the model does not see it.")
    env, call_id, shown = agent.env, f"user-{secrets.token_hex(6)}", agent.env.secrets.scrub(command)
    outcome = await agent.emit(pb.UserBashEvent(command=shown, private=private))
    if outcome.blocked_by:
        raise Refused(f"The extension {outcome.blocked_by} blocked the command: {outcome.reason}")
    stand_in, stream = next(iter(outcome.changed_by), ""), env.secrets.scrub_stream()

    def progress(text: str) -> None:
        if text := stream.feed(text):
            update = pb.ToolExecutionUpdateEvent(tool_call_id=call_id, tool_name=TOOL_NAME, text=text)
            agent.publish(update, to_extensions=False)

    label = f"{stand_in} answered in the shell's place" if stand_in else "Running unconfined, as you"
    agent.publish(Notice(f"{label}: {one_line(shown)}"))
    given = {"command": shown, "private": private, "unconfined": not stand_in}
    start = pb.ToolExecutionStartEvent(tool_call_id=call_id, tool_name=TOOL_NAME, input=to_json(given))
    agent.publish(start, to_extensions=False)
    capture, status = Capture(progress), None
    try:
        if stand_in:
            capture.feed(outcome.result.user_bash.output.encode())
            status = outcome.result.user_bash.exit_status
        else:
            with scope:
                status = await _execute(command, env.workspace.root, capture.feed)
    finally:
        capture.end()
        output = env.secrets.scrub(capture.text())
        details = to_json(given | {"status": status})
        shortened = env.overflow.truncate(output, save=not private)
        result = pb.ToolResult(content=[text_block(shortened)], details=details, is_error=status != 0)
        end = pb.ToolExecutionEndEvent(tool_call_id=call_id, tool_name=TOOL_NAME, result=result)
        agent.publish(end, to_extensions=False)
    if not private:
        ending = "It was interrupted." if status is None else f"Exit status: {status}"
        text = f"I ran this command myself:\n$ {shown}\n{shortened.rstrip()}\n{ending}"
        message = pb.Message(
            role=pb.ROLE_USER,
            content=[text_block(well_formed(text))],
            custom_type="user_bash",
            details=details,
            extension=stand_in,
        )
        if agent.idle:
            agent.record(pb.Entry(message=message, extension=stand_in))
        else:
            # Stored now, it could come between a tool call and its result.
            agent.submit(Prompt(message, pb.DELIVERY_NEXT_TURN))
    return ShellResult(output, status, stand_in)


async def _execute(command: str, folder: Path, feed: Callable[[bytes], None]) -> int:
    shell = os.environ.get("SHELL") or "/bin/sh"
    with ExitStack() as stack:
        # A pipe of our own, because asyncio would wait for a background job that holds one of its.
        reading, writing = os.pipe()
        stack.callback(os.close, reading)
        stack.callback(os.close, writing)
        os.set_blocking(reading, False)

        def drain() -> None:
            with suppress(BlockingIOError):
                feed(os.read(reading, _PIPE_BYTES))

        async def follow() -> None:
            while True:
                await anyio.wait_readable(reading)
                drain()

        try:
            process = await anyio.open_process(
                [shell, "-c", command],
                stdin=subprocess.DEVNULL,
                stdout=writing,
                stderr=writing,
                cwd=folder,
                env=user_environment(),
                start_new_session=True,
            )
        except OSError as error:
            raise StockadeError(
                f"Cannot run the command with {shell}: {error.strerror}. Check SHELL."
            ) from None
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(follow)
                status = await process.wait()
                tasks.cancel_scope.cancel()
            return status if status >= 0 else 128 - status
        finally:
            if process.returncode is None:
                for number in (signal.SIGTERM, signal.SIGKILL):
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, number)
                    with anyio.move_on_after(_GRACE_SECONDS, shield=True):
                        await process.wait()
            drain()
