"""Sign in with ChatGPT, in the form that OpenAI documents for open-source clients.

There is no client id to ship. The first sign-in registers a client for that user, and later ones reuse it.
"""

import os
import secrets
import uuid
from dataclasses import replace
from typing import Any

import jwt

from stockade.base.errors import Refused, StockadeError
from stockade.boundary.oauth.http import Http, checked
from stockade.boundary.oauth.redirect import Visit, listening
from stockade.boundary.oauth.tokens import CHATGPT, SignIn, SignIns

_ISSUER, _RESOURCE = "https://auth.openai.com", "https://api.openai.com/v1"
_REGISTER = "dynamic_agent_client"
_PLAN_SCOPE = "chatgpt.tokens.use.direct"
_SCOPE = f"openid profile email offline_access resource.invoke {_PLAN_SCOPE}"
_CLOCK_SECONDS = 120


async def sign_in(sign_ins: SignIns, http: Http, visit: Visit, api: str, *, another: bool = False) -> SignIn:
    """`api` is the address of the models. With `another`, the account need not be the one from last time.

    The result's details hold the account's `email` and the plan's `models`.
    """
    issuer = os.environ.get("CHATGPT_AUTH_BASE", "").strip().rstrip("/") or _ISSUER
    metadata = await _describe(http, issuer)
    if not (stored := await sign_ins.get(CHATGPT)):
        # OpenAI wants one id for this installation, chosen before its first sign-in and never changed.
        await sign_ins.put(CHATGPT, stored := SignIn(details={"host": f"urn:uuid:{uuid.uuid4()}"}))
    known = (
        stored
        if stored.issuer == issuer and not another
        else SignIn(details={"host": stored.details["host"]})
    )
    nonce = secrets.token_urlsafe(32)
    async with listening("/auth/callback") as redirect:
        parameters = {
            "client_id": known.client_id or _REGISTER,
            "agent_name_hint": "" if known.client_id else "stockade",
            "ext_agent_host_id": known.details["host"],
            "login_hint": known.details.get("email", ""),
            "prompt": "consent" if known.details.get("plan_declined") else "",
            "response_type": "code",
            "redirect_uri": redirect.uri,
            "scope": _SCOPE,
            "resource": _RESOURCE,
            "state": redirect.state,
            "nonce": nonce,
        }
        await visit(redirect.address(metadata["authorization_endpoint"], parameters), redirect)
    code, issued = redirect.code(), redirect.answer.get("client_id", known.client_id)
    if issued in ("", _REGISTER) or known.client_id not in ("", issued):
        raise Refused("ChatGPT's answer does not name this client, so it was not used. Sign in again.")
    client = replace(
        known.without_tokens(),
        server=_RESOURCE,
        issuer=issuer,
        token_endpoint=metadata["token_endpoint"],
        revocation_endpoint=str(metadata.get("revocation_endpoint") or ""),
        resource=_RESOURCE,
        client_id=issued,
        scope="",
    )

    async def keep_registration(**details: object) -> None:
        """So that another try registers no second client. A sign-in that works is never replaced by it."""
        if not stored.access_token:
            await sign_ins.put(CHATGPT, replace(client, details=client.details | details))

    await keep_registration()
    proof = {"code": code, "code_verifier": redirect.verifier, "redirect_uri": redirect.uri}
    reply = await client.ask_for_tokens(http, grant_type="authorization_code", **proof)
    if reply.error == "invalid_grant":
        raise Refused(f"{reply.explain()} Check that your plan may be used in other apps, and sign in again.")
    signed_in = client.with_tokens(reply)
    claims = await _identity(http, metadata, str(reply.data.get("id_token")), issued, nonce)
    if known.details.get("subject", claims["sub"]) != claims["sub"]:
        raise Refused("That is not the account from last time. Sign in again, and choose another account.")
    if _PLAN_SCOPE not in signed_in.scope.split():
        await keep_registration(plan_declined=True)
        raise Refused("You did not allow stockade to use your ChatGPT plan. Sign in again, and allow that.")
    details = {"host": known.details["host"], "subject": claims["sub"], "email": str(claims.get("email", ""))}
    signed_in = replace(signed_in, details=details | {"models": await _models(http, api, signed_in)})
    await sign_ins.put(CHATGPT, signed_in)
    return signed_in


async def _describe(http: Http, issuer: str) -> dict[str, Any]:
    reply = await http.request("GET", f"{issuer}/.well-known/openid-configuration")
    if not reply.ok or reply.data.get("issuer") != issuer:
        raise StockadeError(f"ChatGPT's sign-in is not available. {reply.explain()}")
    for name in ("authorization_endpoint", "token_endpoint", "jwks_uri"):
        checked(reply.data.get(name))
    return reply.data


async def _identity(
    http: Http, metadata: dict[str, Any], token: str, client: str, nonce: str
) -> dict[str, Any]:
    keys = (await http.request("GET", metadata["jwks_uri"])).data
    try:
        claims: dict[str, Any] = jwt.decode(
            token,
            jwt.PyJWKSet.from_dict(keys)[jwt.get_unverified_header(token)["kid"]].key,
            algorithms=["RS256"],
            audience=client,
            issuer=metadata["issuer"],
            leeway=_CLOCK_SECONDS,
            options={"require": ["exp", "sub", "nonce"]},
        )
    except (jwt.PyJWTError, KeyError) as error:
        raise Refused(
            f"ChatGPT's proof of who you are is not valid ({type(error).__name__}). Check your clock."
        ) from None
    if claims["nonce"] != nonce:
        raise Refused("ChatGPT's proof of who you are belongs to another sign-in, so it was not used.")
    return claims


async def _models(http: Http, api: str, signed_in: SignIn) -> list[str]:
    """Those that the plan offers, in OpenAI's order."""
    headers = {"Authorization": f"Bearer {signed_in.access_token}"}
    reply = await http.request("GET", f"{api.rstrip('/')}/models", headers=headers)
    listed = reply.data.get("models")
    offered = (each for each in listed if isinstance(each, dict)) if isinstance(listed, list) else ()
    if not (names := [str(each.get("slug")) for each in offered if each.get("visibility") == "list"]):
        raise StockadeError(f"Your plan offers no model to other apps. {reply.explain()}")
    return names
