"""What an extension has registered, and which registrations the host has yet to answer."""

import asyncio
import itertools
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from stockade_protocol import pb
from stockade_sdk._errors import CapabilityDenied, HostError, log
from stockade_sdk._handlers import Handler


class _Entry(NamedTuple):
    registration: pb.Registration
    subject: object
    name: str
    handler: Handler | None


class Registry:
    """Safe from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self._entries: dict[int, _Entry] = {}
        self._named: dict[str, int] = {}
        self._send: Callable[[pb.AttachRequest], None] | None = None
        self._unanswered: dict[int, deque[Future[HostError | None]]] = {}
        self._late: list[Future[HostError | None]] = []

    def add(self, registration: pb.Registration, subject: object, name: str, handler: Handler | None) -> None:
        """A name is unique within its kind. Once connected, registering it again replaces it."""
        name = name and f"{registration.WhichOneof('kind')} {name!r}"
        with self._lock:
            if name in self._named and not self._send:
                raise ValueError(f"The {name} is registered twice. Rename one of them.")
            registration.id = self._named.get(name) or next(self._ids)
            self._announce(registration)
            self._entries[registration.id] = _Entry(registration, subject, name, handler)
            if name:
                self._named[name] = registration.id

    def remove(self, subject: object) -> None:
        with self._lock:
            for id in [id for id, entry in self._entries.items() if entry.subject == subject]:
                self._named.pop(self._entries.pop(id).name, None)
                self._announce(pb.Registration(id=id))

    def handler(self, id: int) -> Handler | None:
        entry = self._entries.get(id)
        return entry.handler if entry else None

    def connect(self, send: Callable[[pb.AttachRequest], None]) -> None:
        with self._lock:
            self._send = send
            for entry in self._entries.values():
                self._announce(entry.registration)
            self._late.clear()
            send(pb.AttachRequest(ready=pb.Empty()))

    def answer(self, registered: pb.Registered) -> None:
        error: HostError | None = None
        if registered.HasField("failure"):
            message, capability = registered.failure.message, registered.failure.capability
            log(f"A registration was refused: {message}")
            error = (
                CapabilityDenied(message, capability)
                if capability
                else HostError(message, "invalid_argument")
            )
        with self._lock:
            if waiting := self._unanswered.get(registered.id):
                answered = waiting.popleft()
                answered.set_result(error)
                if not waiting:
                    del self._unanswered[registered.id]
                if error is None and answered in self._late:
                    self._late.remove(answered)

    async def settled(self) -> None:
        with self._lock:
            late = list(self._late)
        errors = [await asyncio.shield(asyncio.wrap_future(answer)) for answer in late]
        with self._lock:
            self._late = [answer for answer in self._late if answer not in late]
        for error in filter(None, errors):
            raise error

    def _announce(self, registration: pb.Registration) -> None:
        if self._send:
            self._send(pb.AttachRequest(registration=registration))
            answer: Future[HostError | None] = Future()
            self._unanswered.setdefault(registration.id, deque()).append(answer)
            self._late.append(answer)
