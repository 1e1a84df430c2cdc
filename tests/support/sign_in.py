"""A browser, and loopback servers that sign a user in. Each refuses what its documents say it does."""

import base64
import hashlib
import json
import secrets
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from mcp.server.auth import provider
from mcp.shared.auth import OAuthToken

from support.https_server import WebServer

JSON = {"Content-Type": "application/json"}
PLAN_SCOPE = "openid profile email offline_access resource.invoke chatgpt.tokens.use.direct"
REFUSED_FIELDS = {"max_output_tokens", "temperature", "top_p", "previous_response_id", "metadata", "user"}


class Browser:
    """Agrees at once. `tamper` may change the address that it is sent back to."""

    def __init__(self):
        self.opened, self.tamper, self.page = [], lambda url: url, None

    async def ends_at(self, url):
        async with httpx.AsyncClient(trust_env=False, verify=False) as client:
            response = await client.get(url)
        assert response.is_redirect, response.text
        return self.tamper(response.headers["location"])

    async def open(self, url, workspace=None):
        self.opened.append(url)
        if back := await self.ends_at(url):
            async with httpx.AsyncClient(trust_env=False, verify=False) as client:
                self.page = await client.get(back)


@pytest.fixture
def browser(monkeypatch):
    monkeypatch.setattr("stockade.features.desktop.open_", (made := Browser()).open)
    return made


def decoy(kind):
    return f"decoy-{kind}-{secrets.token_hex(12)}"


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def proves(verifier, challenge):
    return (
        base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
        == challenge
    )


def answer(exchange, status=200, **body):
    exchange.reply(json.dumps(body), status, JSON)


class OpenRouter(WebServer):
    def __init__(self):
        super().__init__(routes={"/auth": self.authorize, "/api/v1/auth/keys": self.exchange})
        self.codes, self.key, self.env = {}, decoy("key"), {"OPENROUTER_API_BASE": f"{self.url}/api/v1"}

    def authorize(self, exchange):
        asked = query_of(exchange.path)
        if (
            urlsplit(asked["callback_url"]).hostname != "localhost"
            or asked["code_challenge_method"] != "S256"
        ):
            return answer(exchange, 400)
        self.codes[code := decoy("code")] = asked["code_challenge"]
        exchange.reply(status=302, headers={"Location": f"{asked['callback_url']}?code={code}"})

    def exchange(self, exchange):
        given = json.loads(exchange.received.body)
        if given["code_challenge_method"] != "S256":
            return answer(exchange, 400, error={"message": "Invalid code_challenge_method"})
        if not proves(given["code_verifier"], self.codes.pop(given["code"], None)):
            return answer(exchange, 403, error={"message": "Invalid code or code_verifier"})
        answer(exchange, key=self.key)


class ChatGpt(WebServer):
    """`claims` go into the ID token, `scope` is what the user allows, and `outputs` are the replies."""

    signing_key = None

    def __init__(self):
        paths = {
            "/.well-known/openid-configuration": self.describe,
            "/.well-known/jwks.json": self.keys,
            "/api/accounts/authorize": self.authorize,
            "/api/accounts/oauth/token": self.token,
            "/api/accounts/oauth/revoke": self.revoke,
            "/v1/models": self.models,
            "/v1/responses": self.respond,
        }
        super().__init__(routes=paths)
        ChatGpt.signing_key = ChatGpt.signing_key or rsa.generate_private_key(65537, 2048)
        self.env = {"CHATGPT_AUTH_BASE": self.url, "CHATGPT_API_BASE": f"{self.url}/v1"}
        self.clients, self.hosts, self.codes, self.access, self.refresh = [], set(), {}, set(), set()
        self.claims, self.scope, self.life, self.outputs, self.is_down = {}, PLAN_SCOPE, 3600, [], False
        self.issued = []

    def describe(self, exchange):
        accounts = f"{self.url}/api/accounts"
        answer(
            exchange,
            issuer=self.url,
            authorization_endpoint=f"{accounts}/authorize",
            token_endpoint=f"{accounts}/oauth/token",
            revocation_endpoint=f"{accounts}/oauth/revoke",
            jwks_uri=f"{self.url}/.well-known/jwks.json",
        )

    def keys(self, exchange):
        key = jwt.algorithms.RSAAlgorithm.to_jwk(self.signing_key.public_key(), as_dict=True)
        answer(exchange, keys=[key | {"kid": "one", "alg": "RS256"}])

    def authorize(self, exchange):
        asked = query_of(exchange.path)
        back, registers = urlsplit(asked["redirect_uri"]), asked["client_id"] == "dynamic_agent_client"
        valid = (
            (back.scheme, back.hostname, back.path) == ("http", "127.0.0.1", "/auth/callback")
            and (registers or asked["client_id"] in self.clients)
            and ("agent_name_hint" in asked) == registers
            and asked["ext_agent_host_id"].startswith("urn:uuid:")
            and (asked["resource"], asked["scope"]) == ("https://api.openai.com/v1", PLAN_SCOPE)
            and (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        )
        if not valid:
            return answer(exchange, 400, error="invalid_request")
        self.hosts.add(asked["ext_agent_host_id"])
        issued = {"client_id": f"oaiapp_{len(self.clients)}"} if registers else {}
        self.clients += issued.values()
        self.codes[code := decoy("code")] = asked | issued
        location = f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state'], **issued})}"
        exchange.reply(status=302, headers={"Location": location})

    def token(self, exchange):
        form, nonce = dict(parse_qsl(exchange.received.body.decode())), None
        if self.is_down:
            return answer(exchange, 503)
        if form["client_id"] not in self.clients or form["resource"] != "https://api.openai.com/v1":
            return answer(exchange, 400, error="invalid_client")
        if form["grant_type"] == "refresh_token":
            if form["refresh_token"] not in self.refresh or "scope" in form:
                return answer(exchange, 400, error="refresh_token_reused")
            self.refresh.remove(form["refresh_token"])
        else:
            asked = self.codes.pop(form["code"])
            same = all(form[name] == asked[name] for name in ("client_id", "redirect_uri"))
            if not same or not proves(form["code_verifier"], asked["code_challenge"]):
                return answer(exchange, 400, error="invalid_grant")
            nonce = asked["nonce"]
        claims = {"iss": self.url, "aud": form["client_id"], "exp": time.time() + 3600, "nonce": nonce}
        claims |= {"sub": "user-1", "email": "ada@example.com", **self.claims}
        self.access.add(access := decoy("access"))
        self.refresh.add(refresh := decoy("refresh"))
        self.issued += [access, refresh]
        identity = jwt.encode(claims, self.signing_key, "RS256", {"kid": "one"})
        tokens = {"access_token": access, "refresh_token": refresh, "id_token": identity}
        answer(exchange, token_type="Bearer", expires_in=self.life, scope=self.scope, **tokens)

    def revoke(self, exchange):
        self.refresh.discard(dict(parse_qsl(exchange.received.body.decode()))["token"])
        exchange.reply()

    def admits(self, exchange):
        if not (known := exchange.headers["Authorization"].removeprefix("Bearer ") in self.access):
            answer(exchange, 401, error={"code": "subscription_sharing_invalid_user"})
        return known

    def models(self, exchange):
        if self.admits(exchange):
            shown = {"slug": "gpt-plan", "visibility": "list", "context_window": 272_000}
            answer(exchange, models=[{"slug": "gpt-hidden", "visibility": "hide"}, shown])

    def respond(self, exchange):
        if not self.admits(exchange):
            return None
        body = json.loads(exchange.received.body)
        calls = [item for item in body["input"] if item["type"] == "function_call"]
        grouped = all(each["type"] == "namespace" for each in body.get("tools", ()))
        grouped = grouped and all("namespace" in each for each in calls)
        if body.keys() & REFUSED_FIELDS or body["store"] or not body["stream"] or not grouped:
            return answer(exchange, 400, error={"code": "subscription_sharing_unsupported_capability"})
        if isinstance(output := self.outputs.pop(0), int):
            return answer(exchange, output, error={"code": "subscription_sharing_usage_limit_exceeded"})
        if isinstance(output, str):
            output = {"type": "message", "content": [{"type": "output_text", "text": output}]}
        exchange.reply(
            f"data: {json.dumps({'type': 'response.completed', 'response': {'output': [output]}})}\n\n"
        )


class Authority:
    """The storage behind the official MCP library's authorization server, which does the checking."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh, self.issued = {}, {}, {}, {}, []

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        self.codes[code] = provider.AuthorizationCode(
            code=(code := decoy("code")),
            client_id=client.client_id,
            expires_at=time.time() + 600,
            **params.model_dump(exclude={"state", "scopes"}),
            scopes=params.scopes or [],
        )
        return provider.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        self.resource = code.resource
        return self._issue(client, code.scopes)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def exchange_refresh_token(self, client, token, scopes):
        return self._issue(client, token.scopes)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()

    def _issue(self, client, scopes):
        access, refresh, common = (
            decoy("access"),
            decoy("refresh"),
            {"client_id": client.client_id, "scopes": scopes},
        )
        self.access[access] = provider.AccessToken(token=access, resource=self.resource, **common)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **common)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600, scope=" ".join(scopes))
