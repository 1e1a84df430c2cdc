"""The frames that the host and the guest exchange over the container's standard input and output."""

from __future__ import annotations

import struct

HEADER = struct.Struct("!BII")  # kind, channel, length
CHUNK = 1 << 17  # the longest payload that the guest sends
WINDOW = 1 << 21  # bytes of a channel that may be sent and not yet consumed
LEFTOVER = 1 << 20  # output that may follow beyond the window, from the pipe of a tree that was stopped
CHANNELS = 256
OUTPUT = 0  # the channel of the launch's standard output and error
REFEREE = "=referee"  # the name of the referee's socket, which no variable can have

# To the guest.
START = 1  # the launch, as JSON
STOP = 2
PROTECT = 14  # newer rules for the shared paths, as JSON
MEASURE = 16
# From the guest.
HELLO = 3  # "MACHINE PYTHON GLIBC"
STARTED = 4
UNCONFINED = 5  # why nothing was started
FAILED = 6  # why its folder could not be entered
OPEN = 7  # a new channel, with the name of the socket that was dialled
EXIT = 8  # "STATUS LIMIT OTHERS", where OTHERS is 1 if any other process is left
EMPTY = 9  # "LIMIT": no process and no channel is left
PROTECTED = 15
MEASURED = 17  # the bytes of memory in use, or 0 if that is not known
# Both ways.
DATA = 10
CREDIT = 11  # how many bytes were consumed
EOF = 12  # no more data this way
CLOSE = 13  # no more either way


def frame(kind: int, channel: int = 0, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, channel, len(payload)) + payload


class Parser:
    """Cuts a byte stream into (kind, channel, payload)."""

    def __init__(self, longest: int) -> None:
        self._longest = longest
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[tuple[int, int, bytes]]:
        self._buffer += data
        frames = []
        while len(self._buffer) >= HEADER.size:
            kind, channel, length = HEADER.unpack_from(self._buffer)
            if length > self._longest:
                raise ValueError(f"a frame of {length} bytes")
            end = HEADER.size + length
            if len(self._buffer) < end:
                break
            frames.append((kind, channel, bytes(self._buffer[HEADER.size : end])))
            del self._buffer[:end]
        return frames
