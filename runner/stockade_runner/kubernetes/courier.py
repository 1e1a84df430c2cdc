"""How the host's code and connection get into a pod.

A pod has two containers. The launch runs in the first, which mounts the code read-only. The second, the
courier, mounts the same volumes for writing. The host runs `DELIVER` there, which unpacks the code and then
hands its own standard streams to the first container's process 1, which becomes the guest.

The host does not simply attach to the first container, because the node writes a container's own output to
a log, and this output carries the user's conversations. It does not log the streams of an `exec`.
"""

import gzip
import socket
import tarfile
from collections.abc import Container, Iterable
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from websockets.client import ClientProtocol
from websockets.exceptions import InvalidState
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from stockade_runner.container import contents
from stockade_runner.container.link import BOOTSTRAP
from stockade_runner.container.places import OURS
from stockade_runner.container.streams import Streams

INBOX = OURS / "inbox"
_STDIN, _STDOUT = b"\0", b"\1"
_MESSAGE_BYTES = 1 << 18

# The containers of a pod share their abstract sockets. The door closes before any of the launch's code runs.
RECEIVE = f"""
import os, socket
lifeline, door = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
for listener, name in ((lifeline, "lifeline"), (door, "door")):
    listener.bind("\\0stockade-" + name)
    listener.listen()
with door, door.accept()[0] as courier:
    for number, stream in enumerate(socket.recv_fds(courier, 1, 3)[1]):
        os.dup2(stream, number)
        os.close(stream)
{BOOTSTRAP}"""
_DIAL = """
import os, socket, sys, time
def dial(name):
    connection = socket.socket(socket.AF_UNIX)
    while connection.connect_ex("\\0stockade-" + name):
        time.sleep(0.02)
    return connection
def wait(lifeline):
    try:
        lifeline.recv(1)
    finally:
        os._exit(0)
"""
# Nobody accepts a connection to the lifeline, so it breaks when the guest ends. Then the whole pod ends.
WAIT = _DIAL + 'wait(dial("lifeline"))'
# This reads exactly the archive's bytes, because what follows them is for the guest.
DELIVER = f"""{_DIAL}
import tarfile
class Archive:
    left = int(sys.argv[1])
    def read(self, size):
        data = os.read(0, min(size, self.left)) if self.left else b""
        self.left -= len(data)
        return data
lifeline, source = dial("lifeline"), Archive()
with tarfile.open(fileobj=source, mode="r|gz", bufsize=65536) as archive:
    archive.extraction_filter = lambda member, path: member
    archive.extractall("{INBOX}")
while source.read(65536):
    pass
socket.send_fds(dial("door"), [b"."], [0, 1, 2])
wait(lifeline)
"""


def python(program: str, *arguments: str) -> list[str]:
    return ["python3", "-I", "-S", "-X", "utf8", "-c", program, *arguments]


def parcel(code: Iterable[tuple[Path, str]], left_out: Container[Path]) -> bytes:
    """Returns the archive for `DELIVER`. Each path comes with its name under `INBOX`."""
    data = BytesIO()
    with (
        gzip.GzipFile(fileobj=data, mode="wb", compresslevel=1) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        for source, name in code:
            contents.add_code(archive, source, name, left_out)
    return data.getvalue()


class ExecStreams(Streams):
    """The streams of an `exec`: WebSocket messages, each of which starts with the number of its stream."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection)
        self._websocket = ClientProtocol(parse_uri("ws://opened"), state=State.OPEN, max_size=1 << 24)
        self._stream = b""

    async def send(self, data: bytes) -> None:
        for start in range(0, len(data), _MESSAGE_BYTES):
            self._queue(data[start : start + _MESSAGE_BYTES])
        await super().send(b"".join(self._websocket.data_to_send()))

    async def keep_alive(self) -> None:
        """Sends an empty message, because load balancers and nodes close a connection that is idle."""
        self._queue(b"")
        await self.send(b"")

    def _queue(self, data: bytes) -> None:
        with suppress(InvalidState):  # the reader will find the stream closed
            self._websocket.send_binary(_STDIN + data)

    async def receive(self) -> bytes:
        output = b""
        while not output and self._websocket.state is State.OPEN and (data := await self._read()):
            self._websocket.receive_data(data)
            for frame in self._websocket.events_received():
                if isinstance(frame, Frame) and frame.opcode in (Opcode.BINARY, Opcode.CONT):
                    output += self._output_of(frame)
        return output

    def _output_of(self, frame: Frame) -> bytes:
        data = bytes(frame.data)
        if frame.opcode is Opcode.BINARY:
            self._stream, data = data[:1], data[1:]
        if self._stream == _STDOUT:
            return data
        self._keep_error(data)
        return b""
