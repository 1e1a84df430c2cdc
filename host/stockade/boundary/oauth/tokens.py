"""Keeps each sign-in, and renews its access token. Tokens lie where secrets do, in a list of their own."""

import base64
import fcntl
import json
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote_plus

import anyio

from stockade.base.errors import StockadeError, UsageError
from stockade.boundary.secrets import Secrets
from stockade.boundary.secrets.vault import Vault
from stockade.config.paths import Paths, private_folder

if TYPE_CHECKING:
    from stockade.boundary.oauth.http import Http, JsonReply

CHATGPT = "chatgpt"
# A token is renewed this long before it expires, or halfway through its life if that is later.
_EARLY_SECONDS = 120
_TOKEN = re.compile(r"[!-~]+")
# These say that the refresh token will never work again. After any other failure it is kept.
_SPENT = re.compile(
    r"invalid_(grant|client|refresh_token)|token_expired|refresh_token_(expired|invalidated|reused)"
)

OpenHttp = Callable[[], AbstractAsyncContextManager["Http"]]


class SignedOut(UsageError):
    """Only a new sign-in can help."""


@dataclass(frozen=True, kw_only=True)
class SignIn:
    """One registration with an authorization server, and its tokens while the user is signed in."""

    # The only address that the access token is for.
    server: str = ""
    issuer: str = ""
    token_endpoint: str = ""
    revocation_endpoint: str = ""
    resource: str = ""
    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    secret_in_header: bool = False
    port: int = 0  # of the redirect that the client was registered with
    scope: str = ""
    access_token: str = field(default="", repr=False)
    refresh_token: str = field(default="", repr=False)
    renew_at: float | None = None
    expires_at: float | None = None
    details: dict[str, Any] = field(default_factory=dict)  # what is particular to one service

    async def post(self, http: "Http", endpoint: str, form: Mapping[str, str]) -> "JsonReply":
        """Sends a form as this client."""
        form, headers = {**form, "client_id": self.client_id}, {}
        if self.client_secret and self.secret_in_header:
            login = f"{quote_plus(self.client_id)}:{quote_plus(self.client_secret)}".encode()
            headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        elif self.client_secret:
            form["client_secret"] = self.client_secret
        return await http.request("POST", endpoint, form=form, headers=headers)

    async def ask_for_tokens(self, http: "Http", **form: str) -> "JsonReply":
        return await self.post(http, self.token_endpoint, form | {"resource": self.resource})

    def with_tokens(self, reply: "JsonReply") -> "SignIn":
        """Raises StockadeError unless the token endpoint's reply holds a bearer token."""
        data, now = reply.data, time.time()
        if not reply.ok or reply.error:
            raise StockadeError(f"No token was given. {reply.explain()}")
        token, refresh, scope = (data.get(key) for key in ("access_token", "refresh_token", "scope"))
        bearer = str(data.get("token_type", "bearer")).lower() == "bearer"
        if not bearer or not isinstance(token, str) or not _TOKEN.fullmatch(token):
            raise StockadeError(f"The answer of {reply.host} holds no bearer token.")
        life = re.fullmatch(r"\d{1,10}(\.\d+)?", str(data.get("expires_in")))
        seconds = float(life[0]) if life else None
        return replace(
            self,
            access_token=token,
            refresh_token=refresh if isinstance(refresh, str) and refresh else self.refresh_token,
            scope=scope if isinstance(scope, str) else self.scope,
            expires_at=None if seconds is None else now + seconds,
            renew_at=None if seconds is None else now + max(seconds - _EARLY_SECONDS, seconds / 2),
        )

    def without_tokens(self) -> "SignIn":
        return replace(self, access_token="", refresh_token="", renew_at=None, expires_at=None)


class SignIns:
    """The stored sign-ins, each under a key. A token that passes through here is scrubbed from then on."""

    def __init__(self, paths: Paths, secrets: Secrets) -> None:
        self._vault, self._secrets = Vault(paths.state / "sign-ins.json"), secrets
        self._locks = paths.state / "locks"

    async def get(self, key: str) -> SignIn | None:
        if not (text := await anyio.to_thread.run_sync(self._vault.get, key)):
            return None
        try:
            return self._scrubbed(SignIn(**json.loads(text)))
        except (ValueError, TypeError):
            raise UsageError(f"{self._vault.path} is damaged. Delete it, and sign in again.") from None

    async def put(self, key: str, sign_in: SignIn) -> None:
        async with self._turn(key):
            await self._store(key, sign_in)

    def forget(self, key: str) -> bool:
        return key in self._vault.places() and self._vault.remove(key)

    async def current(self, key: str, open_http: OpenHttp, rejected: str = "") -> SignIn:
        """With a token that should work. `rejected` is one that was just refused. Raises SignedOut."""

        def is_due(sign_in: SignIn) -> bool:
            old = sign_in.renew_at is not None and time.time() >= sign_in.renew_at
            return bool(sign_in.refresh_token) and (old or sign_in.access_token == rejected)

        if is_due(sign_in := await self._signed_in(key)):
            # A refresh token may work only once, so one process at a time uses it.
            async with self._turn(key):
                if is_due(sign_in := await self._signed_in(key)):
                    # The new refresh token must be stored even if the caller has stopped waiting.
                    with anyio.CancelScope(shield=True):
                        sign_in = await self._renew(key, sign_in, open_http, rejected)
        return sign_in

    async def sign_out(self, key: str, open_http: OpenHttp) -> str:
        """Drops the tokens but not the registration. Returns why the server was not told, if it was not."""
        async with self._turn(key):
            sign_in = await self._signed_in(key)
            await self._store(key, sign_in.without_tokens())
        if not sign_in.revocation_endpoint:
            return "It offers no way to revoke a token."
        kind = "refresh_token" if sign_in.refresh_token else "access_token"
        form = {"token": sign_in.refresh_token or sign_in.access_token, "token_type_hint": kind}
        try:
            async with open_http() as http:
                reply = await sign_in.post(http, sign_in.revocation_endpoint, form)
        except StockadeError as error:
            return self._secrets.scrub(str(error))
        return "" if reply.ok else self._secrets.scrub(reply.explain())

    async def _signed_in(self, key: str) -> SignIn:
        if not (sign_in := await self.get(key)) or not sign_in.access_token:
            raise SignedOut("You are not signed in.")
        return sign_in

    async def _renew(self, key: str, old: SignIn, open_http: OpenHttp, rejected: str) -> SignIn:
        try:
            async with open_http() as http:
                reply = await old.ask_for_tokens(
                    http, grant_type="refresh_token", refresh_token=old.refresh_token
                )
            new = old.without_tokens() if _SPENT.fullmatch(reply.error) else old.with_tokens(reply)
        except StockadeError as error:
            if old.access_token != rejected and time.time() < (old.expires_at or 0):
                return old
            raise StockadeError(f"The sign-in was not renewed. {self._secrets.scrub(str(error))}") from None
        await self._store(key, new)
        if not new.access_token:
            raise SignedOut(f"Your sign-in has ended ({reply.error}).")
        return new

    async def _store(self, key: str, sign_in: SignIn) -> None:
        await anyio.to_thread.run_sync(self._vault.set, key, json.dumps(asdict(self._scrubbed(sign_in))))

    def _scrubbed(self, sign_in: SignIn) -> SignIn:
        for value in filter(None, (sign_in.access_token, sign_in.refresh_token, sign_in.client_secret)):
            self._secrets.remember(value)
        return sign_in

    @asynccontextmanager
    async def _turn(self, key: str) -> AsyncIterator[None]:
        descriptor = os.open(private_folder(self._locks) / f"sign-in-{key}", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            # Polled, because a thread that waits for a lock cannot be cancelled.
            while not _try_to_lock(descriptor):
                await anyio.sleep(0.05)
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
