"""The user's own `!` commands. They are theirs, so they run unconfined, and are labelled so."""

import os
import secrets
import shutil
import signal
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import TaskStatus

from stockade.agent.agent import Agent
from stockade.agent.prompts import Prompt
from stockade.base.content import text_block, to_json
from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.events import USER_SHELL, Notice
from stockade.base.hooks import Outcome
from stockade.base.text import one_line, well_formed
from stockade.boundary.files.user_programs import user_environment
from stockade.boundary.launch.capture import Capture
from stockade_protocol import pb

UNCONFINED_LABEL = "Running unconfined, as you"
_PIPE_BYTES = 1 << 20
_GRACE_SECONDS = 1
# Leaves a watcher in the command's process group. Its input ends when the host does, even by SIGKILL, and it
# then kills the group. It is started from a subshell, so that the command's `wait` does not wait for it.
_WRAPPER = 'exec 3<&0 </dev/null; ( (read _ <&3; kill -s KILL 0) >/dev/null 2>&1 & ); exec "$0" -c "$1" 3<&-'


@dataclass(frozen=True)
class ShellResult:
    output: str
    status: int | None  # None if it was interrupted
    answered_by: str = ""  # the extension that answered, so that nothing ran here


async def hold_lifeline(task_status: TaskStatus[int]) -> None:
    """Keeps a pipe open until the workbench ends, and gives its reading end."""
    reading, writing = os.pipe()
    try:
        task_status.started(reading)
        await anyio.sleep_forever()
    finally:
        os.close(reading)
        os.close(writing)


async def run_typed(
    agent: Agent, command: str, private: bool, scope: anyio.CancelScope, lifeline: int
) -> ShellResult:
    """Cancelling `scope` stops the command, and keeps what it wrote.

    `lifeline` is the reading end of a pipe. The command and its background jobs end when the pipe does.
    """
    if not command or "\0" in command:
        raise UsageError("Give a command after !, as in !git status. With !!, only you see it.")
    env, call_id, shown = agent.env, f"user-{secrets.token_hex(6)}", agent.env.secrets.scrub(command)
    event = pb.UserBashEvent(command=shown)
    outcome = Outcome(event) if private else await agent.emit(event)
    if outcome.blocked_by:
        raise Refused(f"The extension {outcome.blocked_by} blocked the command: {outcome.reason}")
    stand_in, stream = next(iter(outcome.changed_by), ""), env.secrets.scrub_stream()

    def progress(text: str) -> None:
        if text := stream.feed(text):
            update = pb.ToolExecutionUpdateEvent(tool_call_id=call_id, tool_name=USER_SHELL, text=text)
            agent.publish(update, to_extensions=False)

    env.audit.record(
        "shell",
        "allow",
        actor="user",
        subject=USER_SHELL,
        rule=f"answered by {stand_in}" if stand_in else "unconfined",
        session=agent.session.id,
        input={"command": command},
    )
    label = f"{stand_in} answered in the shell's place" if stand_in else UNCONFINED_LABEL
    agent.publish(Notice(f"{label}: {one_line(shown)}"))
    given = {"command": shown, "private": private, "unconfined": not stand_in}
    start = pb.ToolExecutionStartEvent(tool_call_id=call_id, tool_name=USER_SHELL, input=to_json(given))
    agent.publish(start, to_extensions=False)
    capture, status = Capture(progress), None
    try:
        if stand_in:
            capture.feed(outcome.result.user_bash.output.encode())
            status = outcome.result.user_bash.exit_status
        else:
            with scope:
                status = await _execute(command, env.workspace.root, capture.feed, lifeline)
    finally:
        capture.end()
        output = env.secrets.scrub(capture.text())
        details = to_json(given | {"status": status})
        shortened = env.overflow.truncate(output, save=not private)
        result = pb.ToolResult(content=[text_block(shortened)], details=details, is_error=status != 0)
        end = pb.ToolExecutionEndEvent(tool_call_id=call_id, tool_name=USER_SHELL, result=result)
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
        if agent.idle and not env.hooks.required_rewriter(pb.MessageEndEvent):
            agent.record(pb.Entry(message=message, extension=stand_in))
        else:
            # Stored now, it could come between a tool call and its result, or miss a required review.
            agent.submit(Prompt(message, pb.DELIVERY_NEXT_TURN))
    return ShellResult(output, status, stand_in)


async def _execute(command: str, folder: Path, feed: Callable[[bytes], None], lifeline: int) -> int:
    shell = os.environ.get("SHELL") or "/bin/sh"
    if not shutil.which(shell):
        raise StockadeError(f"Cannot run the command with {shell}: there is no such program. Check SHELL.")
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
                ["/bin/sh", "-c", _WRAPPER, shell, command],
                stdin=lifeline,
                stdout=writing,
                stderr=writing,
                cwd=folder,
                env=user_environment(),
                start_new_session=True,
            )
        except OSError as error:
            raise StockadeError(f"Cannot run the command: {error.strerror}.") from None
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
