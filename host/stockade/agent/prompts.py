"""The prompts that wait for an agent."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from stockade.base.cause import Cause
from stockade.base.content import is_users
from stockade.base.errors import StockadeError
from stockade.base.events import RunResult
from stockade.sessions.session import Session
from stockade_protocol import pb


@dataclass(eq=False)
class Prompt:
    """A message that waits its turn. With no message, the run carries on from where it stopped."""

    message: pb.Message | None
    delivery: pb.Delivery = pb.DELIVERY_FOLLOW_UP
    mode: str | None = None
    cause: Cause = field(default_factory=Cause)
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    result: RunResult = field(default_factory=lambda: RunResult(pb.STOP_REASON_ABORTED))
    done: anyio.Event = field(default_factory=anyio.Event)

    @property
    def starts_a_run(self) -> bool:
        return self.delivery != pb.DELIVERY_NEXT_TURN


class PromptQueue:
    """Holds an agent's waiting prompts, and keeps a copy of each in the database until it is in the session.

    A prompt leaves the queue when a run takes it, but its copy stays until the run has stored the message.
    So a prompt is in the database at every moment, wherever the host is killed.
    """

    def __init__(self, session: Session, give_back: Callable[[pb.Message], None]) -> None:
        """`give_back` receives each message of the user's that is withdrawn before the model has seen it."""
        self._session, self._give_back = session, give_back
        self._waiting: list[Prompt] = []
        self._taken: list[Prompt] = []  # by the run under way
        self._unstored: list[Prompt] = []  # those of them whose message is not in the session yet
        self._closed = False

    def __iter__(self) -> Iterator[Prompt]:
        return iter(list(self._waiting))

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, prompt: Prompt) -> None:
        if prompt.message:
            self._session.store_queued(prompt.id, prompt.message)
        self._waiting.append(prompt)

    def restore(self) -> int:
        """Queues what was left waiting when the session was last open, to go with the next prompt."""
        known = {each.id for each in (*self._waiting, *self._taken)}
        left = {key: each for key, each in self._session.queued().items() if key not in known}
        self._waiting[:0] = [Prompt(each, pb.DELIVERY_NEXT_TURN, id=key) for key, each in left.items()]
        return len(left)

    def next(self) -> Prompt | None:
        """The prompt that the next run starts with. Steering goes before follow-ups."""
        starting = (each for each in self._waiting if each.starts_a_run)
        return min(starting, key=lambda each: each.delivery != pb.DELIVERY_STEER, default=None)

    def take(self, prompts: Iterable[Prompt]) -> list[pb.Message]:
        """Hands the prompts to the run under way, and gives their messages."""
        taken = list(prompts)
        self._waiting = [each for each in self._waiting if each not in taken]
        self._taken += taken
        self._unstored += taken
        return [each.message for each in taken if each.message]

    def of(self, delivery: pb.Delivery) -> list[Prompt]:
        return [each for each in self._waiting if each.delivery == delivery]

    def store(self, message: pb.Message, entry: pb.Entry) -> None:
        """Appends the entry. If its message was a prompt, the same transaction removes the queue's copy."""
        prompt = next((each for each in self._unstored if each.message is message), None)
        self._session.append(entry, dequeued=prompt.id if prompt else "")
        if prompt:
            self._unstored.remove(prompt)

    def finish(self, result: RunResult) -> None:
        """Tells those who wait how the run ended, and gives back any prompt that it never stored."""
        taken, unstored, self._taken, self._unstored = self._taken, self._unstored, [], []
        for prompt in taken:
            prompt.result = result
            prompt.done.set()
        for prompt in unstored:
            self._forget(prompt, give_back=True)

    def withdraw(self, prompt: Prompt, give_back: bool = True) -> None:
        self._waiting.remove(prompt)
        prompt.done.set()
        self._forget(prompt, give_back)

    def move_to(self, other: "PromptQueue", prompt: Prompt) -> None:
        other.add(prompt)
        self._waiting.remove(prompt)
        self._forget(prompt, give_back=False)

    def close(self) -> None:
        """From now on a withdrawn prompt stays stored, because nobody is left to give it back to."""
        self._closed = True

    def _forget(self, prompt: Prompt, give_back: bool) -> None:
        if prompt.message and not self._closed:
            if give_back and is_users(prompt.message):
                self._give_back(prompt.message)
            # If this write fails, the message comes back with the session, which loses nothing.
            with suppress(StockadeError):
                self._session.remove_queued(prompt.id)
