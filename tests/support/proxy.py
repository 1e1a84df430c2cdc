"""An extension's proxy, reachable on loopback as a runner would make it, for plain blocking tests."""

import json
import os
import pwd
import socket
import ssl
import subprocess
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio
import httpx
from anyio.from_thread import start_blocking_portal

from stockade.base.settings import Settings
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.network import extension_egress
from stockade.boundary.network.listener import UnixStream
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from stockade.policy.capabilities import Grants
from stockade.policy.ceiling import Ceiling

ME = f"{pwd.getpwuid(os.getuid()).pw_name}@{os.uname().nodename}"
KEY = "decoy-7Qx2mVb9Lr4Tz8Kc1Hn6Wd3F"


def no_names(host):
    raise socket.gaierror(socket.EAI_NONAME, host)


def audited(action=None):
    path = Paths.locate().audit
    records = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return [record for record in records if action in (None, record["action"])]


class Proxied:
    """Assign to `grants` to grant or revoke."""

    def __init__(self, grants):
        self.grants = Grants(grants)

    @property
    def placeholder(self):
        return self.egress.env["KEY"]

    @property
    def bearer(self):
        return {"Authorization": f"Bearer {self.placeholder}"}

    @property
    def tls(self):
        return ssl.create_default_context(cafile=self.egress.env.get("SSL_CERT_FILE"))

    def client(self):
        return httpx.Client(proxy=self.url, verify=self.tls, trust_env=False, timeout=60)

    def get(self, url, **options):
        with self.client() as client:
            return client.get(url, **options)

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(60)
        connection.connect(str(self.egress.socket))
        return connection

    def raw(self, request):
        """All that the proxy answers to these bytes."""
        with self.connect() as connection:
            with suppress(BrokenPipeError):
                connection.sendall(request.encode() if isinstance(request, str) else request)
                connection.shutdown(socket.SHUT_WR)
            return read_all(connection)

    def tunnel(self, authority):
        connection = self.connect()
        connection.sendall(f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n".encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")
        return connection

    def run(self, *argv, cwd):
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), self.url)
        env = {"PATH": os.environ["PATH"], "HOME": str(cwd), **proxies, **self.egress.env}
        return subprocess.run(argv, env=env, cwd=cwd, capture_output=True, text=True, check=False)


def connect(egress):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(egress.socket))
    return UnixStream(connection)


def read_all(connection):
    data = b""
    with suppress(ConnectionResetError):
        while chunk := connection.recv(65536):
            data += chunk
    return data


def egress_for(proxy, *, trust=None, environ=(), placements=(), network=(), resolver=no_names, ceiling=None):
    paths = Paths.locate()
    store = Secrets(paths, {"KEY": KEY, **dict(environ)})
    bundle = {"ca_bundle": str(trust.ca)} if trust else {}
    return extension_egress(
        "weather",
        lambda: proxy.grants,
        dict(placements),
        lambda capability: f"Run: stockade ext grant weather {capability}",
        ceiling=ceiling or Ceiling(),
        store=store,
        settings=Settings(network=bundle | dict(network)),
        audit=AuditLog(paths.audit, store.scrub),
        resolver=resolver,
    )


@contextmanager
def proxied(*grants, **options):
    proxy = Proxied(grants)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(_serve(proxy, options)):
        yield proxy


@asynccontextmanager
async def _serve(proxy, options):
    async def copy(source, sink):
        with suppress(anyio.BrokenResourceError, OSError):
            async for data in source:
                await sink.send(data)
        with suppress(anyio.BrokenResourceError, OSError):
            await sink.send_eof()

    async def relay(outer):
        inner = connect(proxy.egress)
        async with outer, inner, anyio.create_task_group() as both:
            both.start_soon(copy, outer, inner)
            both.start_soon(copy, inner, outer)

    async with egress_for(proxy, **options) as proxy.egress:
        listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
        proxy.url = f"http://127.0.0.1:{listener.extra(anyio.abc.SocketAttribute.local_port)}"
        async with listener, anyio.create_task_group() as tasks:
            tasks.start_soon(listener.serve, relay)
            yield
            tasks.cancel_scope.cancel()
