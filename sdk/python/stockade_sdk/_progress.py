"""A running tool's output, in batches: the host stops an extension that floods it with frames."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from stockade_protocol import pb
from stockade_sdk._codec import well_formed

if TYPE_CHECKING:
    from stockade_sdk._channel import Channel

_SECONDS_APART = 0.05
_MOST_CHARACTERS = 65_536


class Progress:
    def __init__(self, channel: Channel, id: int) -> None:
        self._channel = channel
        self._id = id
        self._lock = threading.Lock()
        self._texts: list[str] = []
        self._scheduled = False

    def add(self, text: str) -> None:
        """Safe from any thread."""
        with self._lock:
            self._texts.append(text)
            if not self._scheduled:
                self._scheduled = True
                self._channel.loop.call_soon_threadsafe(self.flush)

    def flush(self) -> None:
        with self._lock:
            text, self._texts = "".join(self._texts), []
            self._scheduled = bool(text)
        if text:
            update = pb.Progress(id=self._id, text=well_formed(text[-_MOST_CHARACTERS:]))
            self._channel.send(pb.AttachRequest(progress=update))
            self._channel.loop.call_later(_SECONDS_APART, self.flush)
