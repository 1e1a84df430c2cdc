"""One open task, and what a front end and the host give it."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

import anyio

from stockade.agent.agents import Agents
from stockade.agent.environment import Environment
from stockade.base.events import Listener
from stockade.base.questions import Answer, Asker, Question
from stockade.base.settings import Autonomy
from stockade.features.tasks.checkout import Checkout
from stockade.features.tasks.records import TaskRecord

if TYPE_CHECKING:
    from stockade.features.record import Features

TaskState = Literal["starting", "needs an answer", "working", "idle", "kept"]


class Bench(Protocol):
    """The parts of a workbench that tasks use. A workbench itself belongs to a higher layer."""

    @property
    def env(self) -> Environment: ...

    @property
    def agents(self) -> Agents: ...

    @property
    def features(self) -> "Features": ...


@dataclass(frozen=True, kw_only=True)
class Seat:
    """A task's place in a front end. `attach` and `serve` are given its workbench."""

    asker: Asker
    listener: Listener
    attach: Callable[[Any], None] = lambda workbench: None
    # Runs once the task has started. When it returns, the task is closed.
    serve: Callable[[Any], Awaitable[None]] = lambda workbench: anyio.sleep_forever()
    vacate: Callable[[], None] = lambda: None


class TaskDisplay(Protocol):
    """A front end that gives each task a place of its own, as the terminal does."""

    def seat(self, name: str) -> Seat: ...

    def show(self, name: str) -> None: ...


@dataclass(frozen=True, kw_only=True)
class TaskOpening:
    """What the host needs to open a task's workbench."""

    workspace: Path
    objects: Path  # the project's git objects, which the task may read
    session: str | None
    model: str | None
    autonomy: Autonomy
    seat: Seat


Opener = Callable[[TaskOpening], AbstractAsyncContextManager[Bench]]


@dataclass(eq=False)
class OpenTask:
    """A task whose workbench is running, or about to. It is also the asker that counts its questions."""

    name: str
    seat: Seat
    record: TaskRecord | None = None
    bench: Bench | None = None
    error: Exception | None = None
    questions: int = 0
    started: anyio.Event = field(default_factory=anyio.Event)  # also set if the start failed
    closing: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    closed: anyio.Event = field(default_factory=anyio.Event)
    finishing: anyio.Lock = field(default_factory=anyio.Lock)

    @property
    def state(self) -> TaskState:
        if self.questions:
            return "needs an answer"
        return "starting" if not self.bench else "idle" if self.bench.agents.lead.idle else "working"

    @property
    def interactive(self) -> bool:
        return self.seat.asker.interactive

    async def ask(self, question: Question) -> Answer | None:
        self.questions += 1
        try:
            return await self.seat.asker.ask(replace(question, task=self.name))
        finally:
            self.questions -= 1


def checkout_of(bench: Bench) -> Checkout:
    return Checkout(bench.features.git, bench.env.workspace)
