"""What the proxy changes in a request and in its reply. No I/O."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import h11

from stockade.boundary.network.binding import BoundSecret, basic_credentials
from stockade.boundary.secrets import Scrubber
from stockade.policy.destination import Destination, Target
from stockade.policy.proxy_failure import Failure, RefusedRequest
from stockade.policy.requests import JudgedRequest

Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = re.compile("connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|http2-settings")
# The proxy writes these headers itself, so that it and the server agree on where a request goes and ends.
_OURS = re.compile("host|content-length|expect")
# These headers could send a request to another site or path behind the same server.
_REROUTING = "forwarded|x-(forwarded|original|rewrite)-.*|x-host"
_UNSAFE_UNDER_RULES = re.compile(_REROUTING)
# The others here could have a secret echoed in pieces, or in an encoding that the scrubber would miss.
_UNSAFE_NEAR_SECRETS = re.compile(f"(.*-)?range|accept-(encoding|charset)|{_REROUTING}")
_METHOD_OVERRIDE = re.compile("x-(http-)?method(-override)?")
_ECHOING_METHODS = (b"TRACE", b"TRACK")
_PIECE = 64 * 1024


@dataclass(frozen=True)
class Outgoing:
    """A request as the proxy sends it on, with the secrets in place."""

    head: h11.Request = field(repr=False)
    used: tuple[str, ...]  # the names of the secrets in it
    scrubber: Scrubber | None  # for the reply
    # True for a GET or HEAD with no body. Only those share a connection, because a body that the server
    # leaves unread could swallow the next request's headers, and its secret.
    repeatable: bool


def is_reserved_header(name: str) -> bool:
    name = _plain(name.encode())
    return any(rule.fullmatch(name) for rule in (_HOP_BY_HOP, _OURS, _UNSAFE_NEAR_SECRETS, _METHOD_OVERRIDE))


def judged(request: h11.Request, target: Target) -> JudgedRequest:
    overrides = (value.decode("latin-1") for value in _method_overrides(request))
    return JudgedRequest.of(request.method.decode(), target.path, overrides)


def _method_overrides(request: h11.Request) -> list[bytes]:
    return [value for name, value in request.headers if _METHOD_OVERRIDE.fullmatch(_plain(name))]


def _check_rules(
    secret: BoundSecret, bound: Sequence[BoundSecret], to: Destination, asked: JudgedRequest | None
) -> None:
    """Refuses a request that carries a secret but fits none of the rules to which that secret is narrowed."""
    rules = [
        one.binding.requests
        for one in bound
        if one.placeholder == secret.placeholder and one.binding.requests
    ]
    if rules and not (asked and any(rule.admits(asked) for rule in rules)):
        allowed = ", ".join(f'"{rule.around(to.host)}"' for rule in rules)
        raise RefusedRequest(
            f"{asked.method if asked else ''} {to}",
            f"{secret.binding.name} may be sent only with: {allowed}.",
        )


def outgoing(
    request: h11.Request,
    target: Target,
    secrets: Sequence[BoundSecret],
    proxy_headers: Mapping[str, str] | None = None,
    asked: JudgedRequest | None = None,
) -> Outgoing:
    """`secrets` are those bound to the target. With `proxy_headers`, it is addressed to another proxy.

    `asked` is given if method and path rules apply to the request.
    """
    given, overrides = dict(request.headers), _method_overrides(request)
    if any(method.upper() in _ECHOING_METHODS for method in (request.method, *overrides)):
        raise Failure(403, "TRACE is refused, because it echoes credentials.")
    if request.method == b"CONNECT":
        raise Failure(400, "A tunnel cannot hold another.")
    if b"transfer-encoding" in given and (b"content-length" in given or request.http_version < b"1.1"):
        raise Failure(400, "The request is unclear about where its body ends.")
    if secrets and b"websocket" in given.get(b"upgrade", b"").lower():
        raise Failure(403, f"WebSockets to {target.to} are refused, because a secret is bound to it.")

    hidden = {secret.value: secret.placeholder for secret in secrets}
    hidden |= {value.partition(" ")[2]: "redacted" for value in (proxy_headers or {}).values()}
    unsafe = [_UNSAFE_NEAR_SECRETS] if hidden else [_UNSAFE_UNDER_RULES] if asked else []
    headers = _end_to_end(request, _OURS, *unsafe)
    path, used = target.path, []
    for secret in secrets:
        swapped = [(name, secret.in_header(name.lower().decode(), value)) for name, value in headers]
        if swapped == headers and secret.in_query(path) == path:
            continue
        if not secret.binding.granted():
            raise Failure(403, f"The grant of secret:{secret.binding.name}@{target.to} was revoked.")
        _check_rules(secret, secrets, target.to, asked)
        if not target.tls and not target.to.is_loopback:
            raise Failure(403, f"{secret.binding.name} is not sent over plain HTTP. Use https.")
        for (_, old), (_, new) in zip(headers, swapped, strict=True):
            if old != new and basic_credentials(old):
                # Scrub the whole base64 token, since the digits next to the secret hold some of its bits.
                hidden[new.split()[1].decode()] = old.split()[1].decode()
        headers, path = swapped, secret.in_query(path)
        used.append(secret.binding.name)

    framing = [(name, given[name]) for name in (b"content-length", b"transfer-encoding") if name in given]
    headers = [(b"Host", target.authority.encode()), *headers, *((n.title(), v) for n, v in framing)]
    repeatable = request.method in (b"GET", b"HEAD") and not framing
    if asked and not repeatable:
        # A server that left the body unread would take it for the next request, which no rule has judged.
        headers.append((b"Connection", b"close"))
    if hidden:
        headers.append((b"Accept-Encoding", b"identity"))
    if proxy_headers is not None:
        path = f"http://{target.authority}{path}"
        headers += [(name.encode(), value.encode()) for name, value in proxy_headers.items()]
    return Outgoing(
        head=h11.Request(method=request.method, target=path, headers=headers),
        used=tuple(used),
        scrubber=Scrubber(hidden) if hidden else None,
        repeatable=repeatable,
    )


class RewrittenReply:
    """A reply on its way to the client. Trailers are never passed on."""

    def __init__(self, response: h11.Response, request: Outgoing) -> None:
        given, scrubber = dict(response.headers), request.scrubber
        headers, reason = _end_to_end(response), response.reason
        dropped = {b"content-length"} if b"transfer-encoding" in given else set()
        self._inflater: _Inflater | None = None
        self._stream = scrubber.byte_stream() if scrubber else None
        if scrubber:
            if response.status_code == 206:
                raise Failure(502, "The server sent part of a reply, which cannot be checked for secrets.")
            self._inflater = _inflater(response)
            if self._inflater or request.head.method != b"HEAD":
                dropped = {b"content-length", b"content-encoding"}
            dropped |= {b"accept-ranges", b"alt-svc"}
            headers = [(name, scrubber.data(value)) for name, value in headers if scrubber.data(name) == name]
            reason = scrubber.data(reason)
        headers = [(name, value) for name, value in headers if name.lower() not in dropped]
        self.head = h11.Response(status_code=response.status_code, reason=reason, headers=headers)

    def body(self, chunk: bytes) -> Iterator[bytes]:
        for piece in self._inflater.inflate(chunk) if self._inflater else [chunk]:
            yield self._stream.feed(piece) if self._stream else piece

    def end(self) -> bytes:
        """The bytes held back. Call it only for a whole reply, since a cut one could end in half a secret."""
        if self._inflater and not self._inflater.finished:
            raise Failure(502, "The server's compressed reply was cut short.")
        return self._stream.flush() if self._stream else b""


class _Inflater:
    """Gzip or deflate, a bounded piece at a time."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 32)
        self.finished = True

    def inflate(self, data: bytes) -> Iterator[bytes]:
        full = False
        while data or full:
            try:
                piece = self._zlib.decompress(data, _PIECE)
            except zlib.error:
                raise Failure(502, "The server's compressed reply is damaged.") from None
            self.finished = self._zlib.eof
            data, full = self._zlib.unconsumed_tail, len(piece) == _PIECE
            if self.finished:  # gzip members may follow one another
                data, full = self._zlib.unused_data, False
                self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 32)
            yield piece


def _inflater(response: h11.Response) -> _Inflater | None:
    codings = [coding for coding in _listed(response, b"content-encoding") if coding != b"identity"]
    if not codings:
        return None
    if codings in ([b"gzip"], [b"x-gzip"], [b"deflate"]):
        return _Inflater()
    raise Failure(502, "The server compressed its reply in a way that cannot be checked for secrets.")


def _end_to_end(message: h11.Request | h11.Response, *without: re.Pattern[str]) -> Headers:
    named = set(_listed(message, b"connection"))
    return [
        (name, value)
        for name, value in message.headers.raw_items()
        if name.lower() not in named
        and not any(rule.fullmatch(_plain(name)) for rule in (_HOP_BY_HOP, *without))
    ]


def _listed(message: h11.Request | h11.Response, header: bytes) -> list[bytes]:
    values = b",".join(value for name, value in message.headers if name == header)
    return [item.strip() for item in values.lower().split(b",") if item.strip()]


def _plain(name: bytes) -> str:
    """Some servers read Content_Length as Content-Length."""
    return re.sub("[^a-z0-9]+", "-", name.decode("latin-1").lower()).strip("-")
