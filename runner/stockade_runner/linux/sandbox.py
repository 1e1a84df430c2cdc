"""The host's end of a supervisor and its keepers."""

import marshal
import os
import select
import signal
import socket
import subprocess
import sys
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream

from stockade_runner.interface import Exit, Limit, RunnerError
from stockade_runner.launch import Launch
from stockade_runner.linux.supervisor.plan import HEADER_BYTES, LaunchPlan
from stockade_runner.linux.view import above
from stockade_runner.scratch import scratch_folder

# The supervisor is imported as a top-level package, so that its process loads none of the packages above it.
_BOOT = "import sys; sys.path.append(sys.argv.pop(1)); from supervisor.main import main; main()"
_GONE = "the sandbox's supervisor has ended"

Planner = Callable[[Launch, str], Awaitable[LaunchPlan]]


class _Descriptor(ByteReceiveStream):
    """A pipe or socket that closes itself at the end of its data, or when it is garbage-collected."""

    def __init__(self, number: int) -> None:
        os.set_blocking(number, False)
        self.number = number
        self._close = weakref.finalize(self, os.close, number)
        self._ended = False

    async def receive(self, max_bytes: int = 65536) -> bytes:
        await anyio.lowlevel.checkpoint()
        while self._close.alive:
            try:
                if data := os.read(self.number, max_bytes):
                    return data
            except BlockingIOError:
                await anyio.wait_readable(self.number)
                continue
            except ConnectionResetError:
                pass
            self._ended = True
            self.close()
        raise anyio.EndOfStream if self._ended else anyio.ClosedResourceError

    async def message(self) -> tuple[Any, ...] | None:
        try:
            message: tuple[Any, ...] = marshal.loads(await self.receive())
        except (anyio.EndOfStream, anyio.ClosedResourceError):
            return None
        return message

    async def send(self, data: bytes) -> None:
        """Drops the data if the other end has closed. The caller learns of that from its next read."""
        rest = memoryview(data)
        with suppress(ConnectionError):
            while rest and self._close.alive:
                try:
                    rest = rest[os.write(self.number, rest) :]
                except BlockingIOError:
                    await anyio.wait_writable(self.number)

    def is_readable(self) -> bool:
        poll = select.poll()
        poll.register(self.number, select.POLLIN)
        return self._close.alive and bool(poll.poll(0))

    def close(self) -> None:
        if self._close.alive:
            anyio.notify_closing(self.number)
            self._close()

    async def aclose(self) -> None:
        self.close()


class KeptProcess:
    """The host's handle on one launch. It talks to the keeper that watches the launch's processes."""

    def __init__(
        self,
        planner: Callable[[Launch], Awaitable[LaunchPlan]],
        control: int,
        status: int,
        output: int,
        feed: int | None = None,
    ) -> None:
        self._unprotected = False
        self._planner, self._feed = planner, None if feed is None else _Descriptor(feed)
        self._control, self._status, self.output = map(_Descriptor, (control, status, output))
        self._asking, self._waiting = anyio.Lock(), anyio.Lock()
        self._exit: Exit | None = None

    async def begin(self, plan: LaunchPlan, *, unprotected: bool) -> None:
        self._unprotected = unprotected
        self._grants = _grants(plan)
        try:
            await self._control.send(_packed(plan))
        except BaseException:
            self._control.close()
            raise
        try:
            with anyio.CancelScope(shield=True):
                kind, *detail = await self._status.message() or ("failed", _GONE)
            if kind != "started":
                raise RunnerError(f"cannot start {plan.argv[0]}: {detail[0]}")
            await anyio.lowlevel.checkpoint_if_cancelled()
        except BaseException:
            await self.stop()
            self._status.close()
            self.output.close()
            raise

    def release_if_gone(self) -> None:
        """Closes the control channel if the keeper has ended.

        A keeper never sends on it unasked, so a channel that is readable between requests has been closed.
        """
        if not self._asking.locked() and self._control.is_readable():
            self._control.close()
            if self._exit and not self._waiting.locked():
                self._status.close()

    async def wait(self) -> Exit:
        async with self._waiting:
            while self._exit is None:
                match await self._status.message():
                    case ("exited", status, limit):
                        self._exit = Exit(status, limit)
                    case None:
                        self._exit = Exit(128 + signal.SIGKILL)
            return self._exit

    async def gone(self) -> Limit | None:
        limit = (await self.wait()).limit
        async with self._waiting:
            while message := await self._status.message():
                limit = message[1] if message[0] == "gone" else limit
        return limit

    async def stop(self) -> None:
        if self._feed:
            self._feed.close()
        with anyio.CancelScope(shield=True):
            async with self._asking:
                await self._control.send(b"k")
                while await self._control.message():
                    pass
            if self._exit:
                self._status.close()

    async def memory(self) -> int | None:
        answer = await self._ask(b"m")
        return answer[0] if answer else None

    async def send(self, data: bytes) -> None:
        if self._feed and data:
            await self._feed.send(data)
        elif self._feed:
            self._feed.close()

    async def alone(self) -> bool:
        return await self._ask(b"a") == (True,)

    async def protect(self, launch: Launch) -> bool:
        plan = await self._planner(replace(launch, accept_unprotected=self._unprotected))
        # Only a mount that takes access away is added: one inside a folder that this launch was given.
        plan.mounts = [
            (kind, target, source)
            for kind, target, source in plan.mounts
            if kind in ("hidden", "blank", "read") and not self._grants.isdisjoint(above(target))
        ]
        answer = await self._ask(b"p" + _packed(plan))
        if answer and answer[0]:
            raise RunnerError(answer[0])
        return answer is not None

    async def _ask(self, request: bytes) -> tuple[Any, ...] | None:
        """Returns the keeper's answer, or None if it has ended.

        This cannot be cancelled, because an answer that was left unread would be taken for the answer to the
        next request.
        """
        with anyio.CancelScope(shield=True):
            async with self._asking:
                await self._control.send(request)
                answer = await self._control.message()
        return answer


def _packed(plan: LaunchPlan) -> bytes:
    data = marshal.dumps(vars(plan))
    return len(data).to_bytes(HEADER_BYTES) + data


def _grants(plan: LaunchPlan) -> set[str]:
    return {at for kind, at, source in plan.mounts if kind in ("read", "write") and at == source != "/proc"}


class SupervisedSandbox:
    """The host's handle on a supervisor, through which it starts launches.

    It keeps no strong reference to them. A keeper ends when its processes do, and the host's descriptors
    close when the last user of a `KeptProcess` drops it.
    """

    def __init__(self, channel: socket.socket, temporary: str, planner: Planner) -> None:
        self._channel, self._temporary, self._planner = channel, temporary, planner
        self._sending = anyio.Lock()
        self._started: weakref.WeakSet[KeptProcess] = weakref.WeakSet()
        # The supervisor removes this folder when the sandbox ends.
        self.folder = os.path.dirname(temporary)

    async def start(self, launch: Launch) -> KeptProcess:
        def planner(version: Launch) -> Awaitable[LaunchPlan]:
            return self._planner(version, self._temporary)

        plan = await planner(launch)
        async with self._sending:
            try:
                await anyio.wait_writable(self._channel)
                process = self._fork_keeper(planner, launch.takes_input)
            except (OSError, ValueError, anyio.ClosedResourceError) as error:
                raise RunnerError(f"cannot start {launch.argv[0]}: {_GONE} ({error})") from error
        await process.begin(plan, unprotected=launch.accept_unprotected)
        for earlier in self._started:
            earlier.release_if_gone()
        self._started.add(process)
        return process

    def _fork_keeper(self, planner: Callable[[Launch], Awaitable[LaunchPlan]], feed: bool) -> KeptProcess:
        # Input is a socket because, unlike a pipe, no other process can open it again through /proc.
        kinds = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET, *[socket.SOCK_STREAM] * feed)
        pairs = [[end.detach() for end in socket.socketpair(type=kind)] for kind in kinds]
        ours, theirs = zip(*pairs[:2], os.pipe(), *pairs[2:], strict=True)
        process = KeptProcess(planner, *ours)
        try:
            socket.send_fds(self._channel, [b"."], theirs)
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        return process


@asynccontextmanager
async def supervise(planner: Planner, *arguments: str) -> AsyncIterator[SupervisedSandbox]:
    """Starts a supervisor, and on leaving waits until it has ended every launch and cleaned up."""
    channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with channel:
        with theirs, anyio.CancelScope(shield=True):
            supervisor = await anyio.open_process(
                [
                    sys.executable,
                    "-I",
                    "-S",
                    "-X",
                    "utf8",
                    "-c",
                    _BOOT,
                    Path(__file__).parent,
                    scratch_folder(),
                    *arguments,
                ],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                start_new_session=True,
            )
        try:
            await anyio.wait_readable(channel)
            kind, detail = marshal.loads(data) if (data := channel.recv(65536)) else ("failed", _GONE)
            if kind != "ready":
                raise RunnerError(detail)
            yield SupervisedSandbox(channel, detail, planner)
        finally:
            channel.shutdown(socket.SHUT_RDWR)
            with anyio.CancelScope(shield=True):
                await supervisor.wait()
                await supervisor.aclose()
