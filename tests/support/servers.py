"""The proxy for `bash`, a user who answers its questions, and servers on this machine's loopback."""

import socket
import threading
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from stockade.base.questions import Answer
from stockade.base.settings import Settings
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.network import bash_egress
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from stockade.policy.ceiling import Ceiling
from support.proxy import no_names


class User:
    """Gives these answers in order, and then leaves each question open."""

    interactive = True

    def __init__(self, *choices):
        self.choices, self.questions = list(choices), []
        self.asked = anyio.Event()

    async def ask(self, question):
        self.questions.append(question)
        self.asked.set()
        if not self.choices:
            await anyio.sleep_forever()
        await anyio.lowlevel.checkpoint()
        return Answer(self.choices.pop(0))


@asynccontextmanager
async def bash(asker, hosts=(), resolver=no_names, *, ports=(), settings=None, **options):
    paths = Paths.locate()
    settings = settings or Settings(sandbox={"hosts": list(hosts), "ports": list(ports)})
    audit, store = AuditLog(paths.audit, str), Secrets(paths, {})
    options = {"project": Path("/project"), "ceiling": Ceiling(), **options}
    async with bash_egress(
        settings, paths, asker, audit, store=store, resolver=resolver, **options
    ) as egress:
        yield egress


@dataclass
class Greeter:
    port: int
    heard: list = field(default_factory=list)


@contextmanager
def greeter(host="127.0.0.1"):
    """A server that speaks first, as many databases do, and records what each client then sends."""

    def serve():
        with suppress(OSError):
            while True:
                with server.accept()[0] as client, suppress(OSError):
                    found.heard.append(b"")
                    client.sendall(b"outside\n")
                    found.heard[-1] = client.recv(100)

    with socket.create_server((host, 0)) as server:
        found = Greeter(server.getsockname()[1])
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield found
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join(10)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
