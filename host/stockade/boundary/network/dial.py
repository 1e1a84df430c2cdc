"""Opens the connection that a route allows."""

import os
import ssl

import anyio
import h11
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from stockade.boundary.network.gate import AdmittedRoute
from stockade.boundary.network.trust import client_context
from stockade.boundary.network.upstream import Upstream
from stockade.boundary.network.wire import BROKEN, Peer
from stockade.policy.destination import Destination
from stockade.policy.proxy_failure import Failure

_CONNECT_SECONDS = 10
_HANDSHAKE_SECONDS = 30
_ADDRESSES_TRIED = 4


async def dial(
    route: AdmittedRoute, roots: str, *, tls: bool, tunnel: bool, authority: str = ""
) -> ByteStream:
    """Without `tls` or `tunnel`, a route through another proxy ends at that proxy.

    `authority` takes the place of `roots` for the destination, and never for that proxy.
    """
    upstream = route.upstream
    if upstream:
        stream = await _connect((upstream.at.host,), upstream.at.port, "your proxy")
    else:
        stream = await _connect(route.addresses, route.to.port, str(route.to))
    try:
        with anyio.move_on_after(_HANDSHAKE_SECONDS):
            if upstream and upstream.tls:
                stream = await _secure(stream, upstream.at, roots)
            if upstream and (tls or tunnel):
                stream = await _tunnel(stream, upstream, route.to)
            return await _secure(stream, route.to, authority or roots) if tls else stream
        raise Failure(504, f"{route.to} did not answer in time.")
    except BaseException:
        await anyio.aclose_forcefully(stream)
        raise


def proxy_refusal(status: int, to: Destination) -> Failure:
    fix = " Put the user name and password in its URL." if status == 407 else ""
    return Failure(502, f"Your proxy answered {status} for {to}.{fix}")


async def _connect(addresses: tuple[str, ...], port: int, name: str) -> ByteStream:
    reason = "no answer in time"
    for address in addresses[:_ADDRESSES_TRIED]:
        try:
            with anyio.move_on_after(_CONNECT_SECONDS):
                return await anyio.connect_tcp(address, port)
        except OSError as error:
            number = getattr(error.__cause__, "errno", None)
            reason = os.strerror(number) if number and number > 0 else "it cannot be reached"
    raise Failure(502, f"Cannot connect to {name}: {reason}.")


async def _secure(stream: ByteStream, to: Destination, roots: str) -> ByteStream:
    try:
        context = await anyio.to_thread.run_sync(client_context, roots)
        return await TLSStream.wrap(stream, hostname=to.host, ssl_context=context, standard_compatible=False)
    except ssl.SSLCertVerificationError as error:
        fix = "If your network inspects TLS, set network.ca_bundle."
        raise Failure(
            502, f"The certificate of {to.host} is not trusted: {error.verify_message}. {fix}"
        ) from None
    except BROKEN:
        raise Failure(502, f"The TLS handshake with {to} failed.") from None


async def _tunnel(stream: ByteStream, upstream: Upstream, to: Destination) -> ByteStream:
    proxy = Peer(stream, is_server=True)
    headers = [("Host", str(to)), *upstream.headers.items()]
    await proxy.send(h11.Request(method="CONNECT", target=str(to), headers=headers), h11.EndOfMessage())
    status = (await proxy.response()).status_code
    if status // 100 != 2:
        raise proxy_refusal(status, to)
    return proxy.detach()
