"""Signs in to a remote MCP server: finds its authorization server, registers there, and gets the tokens."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.text import one_line
from stockade.boundary.oauth.http import Http, checked
from stockade.boundary.oauth.redirect import Redirect, Visit, listening
from stockade.boundary.oauth.remote_server import RemoteServer
from stockade.boundary.oauth.tokens import SignIn
from stockade.policy.capabilities import LOCAL_HOSTS

_PARAMETER = re.compile(r'(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]+))')
_AUTH_METHODS = ("none", "client_secret_basic", "client_secret_post")


@dataclass(frozen=True)
class Wishes:
    """What the manifest and the user say about the sign-in."""

    client_id: str = ""
    client_secret: str = ""
    port: int = 0
    scopes: Sequence[str] = ()  # in place of those that the server suggests
    more_scopes: Sequence[str] = ()


@dataclass(frozen=True)
class _Discovery:
    resource: str
    scopes: list[str]
    metadata: dict[str, Any]  # the authorization server's


async def sign_in(
    server: RemoteServer, wishes: Wishes, confirm: Callable[[str, str], Awaitable[None]], visit: Visit
) -> None:
    """`confirm` is given the authorization server's host and the scopes, and raises if the user declines."""
    if reason := server.forbidden():
        raise Refused(f"{server.name} cannot be signed in to. {reason}")
    if "${" in server.url:
        raise UsageError(f"The url of {server.name} holds a variable, so it takes a key and no sign-in.")
    async with server.open_http() as http:
        found = await _discover(http, server.url)
        metadata, old = found.metadata, await server.sign_ins.get(server.key)
        if old and (old.server, old.issuer) != (server.url, metadata["issuer"]):
            if wishes.client_id and wishes.client_id == old.client_id and old.issuer != metadata["issuer"]:
                raise Refused(
                    f"The client of {server.name} was registered with {one_line(old.issuer)}, but the server "
                    f"now names {one_line(metadata['issuer'])}. Register a client there, and give its id."
                )
            old = None
        scope = _scope(found, wishes, old)
        # Both are shown, since the second is sent the code that the first gives out.
        ends = (checked(metadata[name]) for name in ("authorization_endpoint", "token_endpoint"))
        await confirm(" and ".join(dict.fromkeys(each.netloc.decode("ascii") for each in ends)), scope)
        port = wishes.port or (old.port if old else 0)
        async with listening("/callback", port=port, must_be_port=bool(wishes.port)) as redirect:
            client = replace(
                await _client(http, metadata, wishes, old, redirect, scope),
                server=server.url,
                issuer=metadata["issuer"],
                token_endpoint=metadata["token_endpoint"],
                revocation_endpoint=str(metadata.get("revocation_endpoint") or ""),
                resource=found.resource,
                scope=scope,
                port=redirect.port,
            )
            parameters = {
                "response_type": "code",
                "client_id": client.client_id,
                "redirect_uri": redirect.uri,
            }
            parameters |= {"scope": scope, "state": redirect.state, "resource": found.resource}
            await visit(redirect.address(metadata["authorization_endpoint"], parameters), redirect)
        _check_issuer(redirect, metadata)
        proof = {"code": redirect.code(), "code_verifier": redirect.verifier, "redirect_uri": redirect.uri}
        reply = await client.ask_for_tokens(http, grant_type="authorization_code", **proof)
    await server.sign_ins.put(server.key, client.with_tokens(reply))


async def _discover(http: Http, url: str) -> _Discovery:
    parts, challenge = urlsplit(url), await _challenge(http, url)
    origin, path = f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")
    usual = [f"{origin}/.well-known/oauth-protected-resource{end}" for end in dict.fromkeys([path, ""])]
    described = await _first(
        http, [challenge["resource_metadata"]] if "resource_metadata" in challenge else usual
    )
    # A server of 2025-03-26 has no such document, and is its own authorization server.
    resource, issuers = (
        described.get("resource", origin + path),
        described.get("authorization_servers", [origin]),
    )
    if not _covers(resource, url):
        # Otherwise a server could get a token that was meant for another.
        raise Refused(f"The server says that it is {one_line(str(resource))}, which is not its address.")
    issuer = next(iter(_texts(issuers)), "")
    at = checked(issuer)
    root, tenant = f"{at.scheme}://{at.netloc.decode('ascii')}", urlsplit(issuer).path.rstrip("/")
    places = [
        f"{root}/.well-known/{kind}{tenant}"
        for kind in ("oauth-authorization-server", "openid-configuration")
    ]
    metadata = await _first(
        http, [*dict.fromkeys([*places, f"{root}{tenant}/.well-known/openid-configuration"])]
    )
    if not metadata:
        raise UsageError(
            f"{at.host} does not describe a sign-in. If it takes a key, put that in the headers."
        )
    if not isinstance(named := metadata.get("issuer"), str) or named.rstrip("/") != issuer.rstrip("/"):
        raise Refused(
            f"The description of {one_line(issuer)} is that of another issuer, {one_line(str(named))}."
        )
    if "S256" not in _texts(metadata.get("code_challenge_methods_supported")):
        raise Refused(f"{at.host} does not offer PKCE, without which a sign-in could be intercepted.")
    for name in ("authorization_endpoint", "token_endpoint"):
        if checked(metadata.get(name)).host in LOCAL_HOSTS and parts.hostname not in LOCAL_HOSTS:
            raise Refused(
                f"The {name} of {at.host} is on this machine, where a remote server has no business."
            )
    scopes = challenge.get("scope", "").split() or _texts(described.get("scopes_supported"))
    return _Discovery(resource, scopes, metadata)


async def _challenge(http: Http, url: str) -> dict[str, str]:
    """What the server tells a client that has no token."""
    probe, accept = {"jsonrpc": "2.0", "id": 0, "method": "ping"}, "application/json, text/event-stream"
    reply = await http.request("POST", url, body=probe, headers={"Accept": accept})
    if reply.status in (404, 405):  # The older transport takes only a GET at this address.
        reply = await http.request("GET", url, headers={"Accept": accept})
    found = _PARAMETER.findall(reply.headers.get("www-authenticate", ""))
    return {name.lower(): quoted or plain for name, quoted, plain in found}


async def _first(http: Http, urls: Sequence[str]) -> dict[str, Any]:
    for url in urls:
        if (reply := await http.request("GET", url)).ok and reply.data:
            return reply.data
    return {}


def _covers(resource: object, url: str) -> bool:
    named, own = checked(resource), checked(url)
    within = f"{own.path.rstrip('/')}/".startswith(f"{named.path.rstrip('/')}/")
    return within and (named.scheme, named.host, named.port) == (own.scheme, own.host, own.port)


def _scope(found: _Discovery, wishes: Wishes, old: SignIn | None) -> str:
    """Asking for more keeps what was given before."""
    kept = old.scope.split() if old and wishes.more_scopes else []
    scopes = [*(wishes.scopes or found.scopes), *kept, *wishes.more_scopes]
    lasting = scopes and "offline_access" in _texts(found.metadata.get("scopes_supported"))
    return " ".join(dict.fromkeys([*scopes, *["offline_access"] * bool(lasting)]))


async def _client(
    http: Http, metadata: dict[str, Any], wishes: Wishes, old: SignIn | None, redirect: Redirect, scope: str
) -> SignIn:
    """The user's own client, or else a new registration, since a server may have forgotten an earlier one."""
    methods = _texts(metadata.get("token_endpoint_auth_methods_supported")) or ["client_secret_basic"]
    given = wishes.client_id or (old.client_id if old and old.details.get("own_client") else "")
    if given:
        secret = wishes.client_secret or (old.client_secret if old and old.client_id == given else "")
        in_header = "client_secret_basic" in methods
        return SignIn(
            client_id=given, client_secret=secret, secret_in_header=in_header, details={"own_client": True}
        )
    if "registration_endpoint" not in metadata:
        raise UsageError(
            f"{one_line(metadata['issuer'])} does not let clients register themselves. Register one there "
            f"with the redirect {redirect.uri}, and run `stockade login` with "
            f"--client-id ID --port {redirect.port}."
        )
    asked = {
        "client_name": "stockade",
        "application_type": "native",
        "redirect_uris": [redirect.uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": next((each for each in _AUTH_METHODS if each in methods), "none"),
    } | ({"scope": scope} if scope else {})
    reply = await http.request("POST", metadata["registration_endpoint"], body=asked)
    made = asked | reply.data
    if not reply.ok or not isinstance(client_id := made.get("client_id"), str):
        raise StockadeError(f"stockade could not register as a client. {reply.explain()}")
    method, secret = made["token_endpoint_auth_method"], str(made.get("client_secret") or "")
    return SignIn(
        client_id=client_id,
        client_secret="" if method == "none" else secret,
        secret_in_header=method == "client_secret_basic",
    )


def _check_issuer(redirect: Redirect, metadata: dict[str, Any]) -> None:
    """Without this, one authorization server could pass the browser on to another, and be sent its code."""
    promised = metadata.get("authorization_response_iss_parameter_supported") is True
    if redirect.answer.get("iss", "" if promised else metadata["issuer"]) != metadata["issuer"]:
        raise Refused(f"The answer did not come from {one_line(metadata['issuer'])}, so it was not used.")


def _texts(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []
