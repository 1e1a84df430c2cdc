"""Parses server-sent events."""

from typing import NamedTuple


class Event(NamedTuple):
    kind: str
    data: bytes


class EventParser:
    """What it knows of resuming outlasts one connection."""

    def __init__(self) -> None:
        self.last_id, self.retry_seconds = "", 1.0
        self.restart()

    def restart(self) -> None:
        self._line, self._after_return = bytearray(), False
        self._kind, self._id = "", self.last_id
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[Event]:
        events = []
        skip, self._after_return = self._after_return and chunk.startswith(b"\n"), chunk.endswith(b"\r")
        for piece in chunk[skip:].splitlines(keepends=True):
            self._line += piece.rstrip(b"\r\n")
            if piece.endswith((b"\r", b"\n")):
                if event := self._take(bytes(self._line)):
                    events.append(event)
                self._line.clear()
        return events

    def _take(self, line: bytes) -> Event | None:
        if not line:
            event = Event(self._kind or "message", b"\n".join(self._data))
            self.last_id, self._kind, self._data = self._id, "", []
            return event if event.data else None
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._data.append(value)
        elif field == b"event":
            self._kind = value.decode(errors="replace")
        elif field == b"id":
            self._id = value.decode("latin-1")
        elif field == b"retry" and value.isdigit():
            self.retry_seconds = max(int(value[:9]) / 1000, 0.1)
        return None
