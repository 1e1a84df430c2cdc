"""A scripted model on loopback, which speaks each format in `WIRES`.

    def after_reading(request):
        assert "hello" in request.result.text
        return "It says hello."

    with ModelServer(call("read", path="a.txt"), after_reading, wire="anthropic") as server:
        subprocess.run(["stockade", "--model", server.model, "-p", "Read it"], env=os.environ | server.env)
    assert server.requests[0].prompt == "Read it"

Each request takes the next step: a text, a `call(...)`, a list of calls, a `Reply`, a fault (`Status`, `Cut`,
`Hang`) or a function from the `Received` request to any of these. Leaving the `with` block fails the test if
a step raised, a request was one that the real API rejects, or requests and steps did not come out even.
"""

import json
import select
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.model_wires import WIRES, Call, Invalid, Received, Reply, Turn, wire_for
from support.model_wires.ollama import SHOWN

__all__ = ["WIRES", "Call", "Cut", "Hang", "ModelServer", "Received", "Reply", "Status", "Turn", "call"]

KEY = "sk-decoy-scripted-7f3a9c41d2e85b60"
PATIENCE = 120


def call(tool, /, **arguments):
    return Call(tool, arguments)


@dataclass
class Status:
    """Answers with an HTTP error."""

    code: int
    message: str = "scripted failure"
    retry_after: float | str | None = None
    headers: dict = field(default_factory=dict)
    # Sent in place of the wire's usual error.
    body: object = None


@dataclass
class Cut:
    """Streams the reply's content and stops before its end. `how` is drop, end (tidily) or error."""

    reply: object = "The answer is"
    how: str = "drop"


@dataclass
class Hang:
    """Holds the reply until `release()`: all of it, or with `midway` only its end."""

    reply: object = "Released."
    midway: bool = False
    reached: threading.Event = field(default_factory=threading.Event)
    abandoned: threading.Event = field(default_factory=threading.Event)
    _released: threading.Event = field(default_factory=threading.Event)

    def wait(self):
        """Blocks until a request is being held."""
        assert self.reached.wait(PATIENCE), "no request reached this step"

    def release(self):
        self._released.set()


class ModelServer:
    def __init__(self, *steps, wire="openai", name=None, key=KEY, default=None, tls=None):
        """`default` is the step for every request after the script. `tls` is a server's SSLContext."""
        self.wire, self.key, self.default = wire, key, default
        self.model = WIRES[wire].prefix + (name or WIRES[wire].default_model)
        # What the server tells of its models, by path. `asked` lists the requests that were no model calls.
        self.facts, self.asked = {"/api/show": SHOWN}, []
        self.connections = 0
        self.requests: list[Received] = []
        self._steps = deque(steps)
        self._failures = []
        self._signed = {}
        self._calls = 0
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.port = self._http.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.base_variable, self.key_variable = (f"{WIRES[wire].stem}_API_{what}" for what in ("BASE", "KEY"))
        self.env = {self.base_variable: self.url + WIRES[wire].base_path, self.key_variable: key}

    def script(self, *steps):
        """Adds steps."""
        self._steps.extend(steps)
        return self

    def install(self, monkeypatch):
        """Points this process, and the commands that it starts, at the server."""
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        return self

    def check(self):
        """Raises the first failure that the server has seen."""
        if self._failures:
            raise self._failures[0]

    def refusals(self):
        """The failures so far, for a test that expects them. They no longer fail it."""
        failures, self._failures = self._failures, []
        return failures

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind, error, traceback):
        self._closed.set()
        self._http.shutdown()
        self._http.server_close()
        # A failed step is the likelier cause of whatever else went wrong, so it is raised first.
        self.check()
        assert error or not self._steps, f"the model was never asked for {list(self._steps)}"

    def _answer(self, wire, path, headers, body):
        try:
            if wire.key_of(headers) != self.key:
                return Status(401, f"Incorrect API key provided: {wire.key_of(headers)}")
            with self._lock:
                request = wire.read(path, headers, body, self._signed)
                self.requests.append(request)
                step = self._steps.popleft() if self._steps else self.default
            assert step is not None, f"the script has no step for a request that ends {request.messages[-1]}"
            while callable(step):
                step = step(request)
            assert step is not None, "a function in the script returned no step"
            return step
        except BaseException as failure:  # pytest.fail raises no Exception
            self._failures.append(failure)
            kind = "invalid request" if isinstance(failure, Invalid) else "the script failed"
            return Status(400, f"{kind}: {failure!r}")

    def _reply(self, step):
        if isinstance(step, str):
            step = Reply(step)
        elif not isinstance(step, Reply):
            step = Reply(calls=[step] if isinstance(step, Call) else step)
        with self._lock:
            first, self._calls = self._calls, self._calls + len(step.all_calls)
            return step.numbered(first)


class _Server(ThreadingHTTPServer):
    block_on_close = False
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        self.server.owner.connections += 1
        with suppress(OSError):  # Clients are cancelled and killed on purpose.
            super().handle()

    def do_GET(self):
        owner = self.server.owner
        owner.asked.append((self.command, self.path, {k.lower(): v for k, v in self.headers.items()}))
        if self.command == "HEAD":
            return self._start(405, {"content-length": 0})
        self._json(200 if self.path in owner.facts else 404, owner.facts.get(self.path, {}), {})

    do_HEAD = do_GET

    def do_POST(self):
        owner = self.server.owner
        length = int(self.headers["content-length"])
        data = self.rfile.read(length)
        if len(data) < length:
            raise ConnectionResetError
        body = json.loads(data)
        if self.path.endswith("/api/show"):
            return self.do_GET()
        wire = wire_for(self.path, owner.wire)
        streams = wire.streams(self.path, body)
        step = owner._answer(wire, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        if isinstance(step, Status):
            retry = {} if step.retry_after is None else {"retry-after": str(step.retry_after)}
            return self._json(
                step.code, step.body or wire.error(step.code, step.message), retry | step.headers
            )

        reply = owner._reply(step.reply if isinstance(step, Cut | Hang) else step)
        if isinstance(step, Hang) and not (step.midway and streams):
            self._hold(step)
        if not streams:
            return self._json(200, wire.whole(reply, body, owner._signed), {}, cut=isinstance(step, Cut))

        content, ending = wire.stream(reply, body, owner._signed)
        self._start(200, {"content-type": wire.stream_type, "transfer-encoding": "chunked"})
        self._events(content)
        if isinstance(step, Hang) and step.midway:
            self._hold(step)
        if isinstance(step, Cut):
            if step.how == "drop":
                raise ConnectionAbortedError
            ending = [wire.stream_error("Overloaded")] if step.how == "error" else []
        self._events([*ending, ""])

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in ({"x-request-id": "scripted"} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def _json(self, status, value, headers, cut=False):
        data = json.dumps(value).encode()
        self._start(status, {"content-type": "application/json", "content-length": len(data)} | headers)
        self.wfile.write(data[: len(data) // 2] if cut else data)
        self.close_connection |= cut

    def _events(self, events):
        self.wfile.write(b"".join(b"%x\r\n%s\r\n" % (len(data), data) for data in map(str.encode, events)))

    def _hold(self, step):
        step.reached.set()
        while not step._released.wait(0.01):
            if select.select([self.connection], [], [], 0)[0]:  # A client sends nothing more but its close.
                step.abandoned.set()
                raise ConnectionAbortedError
            if self.server.owner._closed.is_set():
                self.connection.shutdown(socket.SHUT_RDWR)
                raise ConnectionAbortedError
