"""A web server on loopback, with or without TLS, that records what it is sent."""

import ssl
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from stockade.boundary.network.authority import CertificateAuthority


@dataclass
class Received:
    method: str
    path: str
    headers: Message
    body: bytes
    connection: int  # the client's port

    @property
    def text(self):
        return f"{self.method} {self.path}\n{self.headers}{self.body.decode(errors='replace')}"


class Certificates:
    """A CA, in the file `ca`, and a server context for these names."""

    def __init__(self, folder, names=("127.0.0.1", "api.test")):
        authority = CertificateAuthority()
        self.context = authority.server_context(names, folder)
        self.ca = folder / "ca.pem"
        self.ca.write_text(authority.pem)


class Exchange(BaseHTTPRequestHandler):
    """What a route is given. It answers with `reply`, or with `start`, `chunk` and `finish_chunks`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        route = self.server.routes.get(self.path.partition("?")[0], echo)
        body = b"" if getattr(route, "ignores_body", False) else self._body()
        self.received = Received(self.command, self.path, self.headers, body, self.client_address[1])
        self.server.requests.append(self.received)
        route(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_TRACE = do_CONNECT = answer

    def reply(self, body=b"", status=200, headers=()):
        body = body.encode() if isinstance(body, str) else body
        self.start(status, {"Content-Length": len(body), **dict(headers)}, chunked=False)
        if self.command != "HEAD":
            self.wfile.write(body)

    def start(self, status=200, headers=(), chunked=True):
        self.send_response(status)
        for name, value in (dict(headers) | ({"Transfer-Encoding": "chunked"} if chunked else {})).items():
            self.send_header(name, value)
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def finish_chunks(self, trailers=b""):
        self.wfile.write(b"0\r\n%s\r\n" % trailers)

    def _body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def log_message(self, *arguments):
        pass


def echo(exchange):
    exchange.reply(exchange.received.text)


class WebServer(ThreadingHTTPServer):
    """`routes` maps a path to a function of an Exchange. Any other path echoes the request."""

    request_queue_size = 256

    def __init__(self, certificates=None, routes=(), port=0):
        super().__init__(("127.0.0.1", port), Exchange)
        self.certificates, self.routes, self.requests = certificates, dict(routes), []
        self.connections = 0
        self.port = self.server_address[1]
        self.authority = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if certificates else 'http'}://{self.authority}"

    def finish_request(self, request, client_address):
        self.connections += 1
        if not self.certificates:
            return super().finish_request(request, client_address)
        with self.certificates.context.wrap_socket(request, server_side=True) as secured:
            return super().finish_request(secured, client_address)

    def handle_error(self, request, client_address):
        try:
            raise
        except (ssl.SSLError, ConnectionError):  # tests cut connections on purpose
            pass

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
