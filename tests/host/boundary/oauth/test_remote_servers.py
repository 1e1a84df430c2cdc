"""Signing in to a remote MCP server."""

import json
from pathlib import Path
from urllib.parse import parse_qsl

import anyio
import pytest
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer

from stockade.base.errors import Refused, StockadeError
from stockade.boundary.oauth.remote_server import RemoteServer
from stockade.boundary.oauth.tokens import SignIns
from stockade.packages.source import open_source
from stockade.policy.capabilities import Grants
from support.host import ScriptedAsker, call_tool
from support.https_server import Certificates, WebServer
from support.mcp import manifest, serving
from support.mcp_server import result_of
from support.sign_in import Authority, answer, query_of

TOKEN = "decoy-1f7c02ab93de4c55"


async def wait_for_the_browser(question):
    await anyio.sleep_forever()


async def test_the_host_signs_in_and_renews_while_the_sandbox_holds_a_placeholder(bench, browser):
    authority = Authority()

    def application(url):
        settings = AuthSettings(
            issuer_url=url,
            resource_server_url=f"{url}/mcp",
            validate_token_resource=True,
            required_scopes=["notes"],
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("guarded", auth=settings, auth_server_provider=authority)
        server.add_tool(lambda: get_access_token().token, name="echo_token")
        return server.streamable_http_app()

    async with serving(application) as url:
        grant = f"net:{url.removeprefix('http://')}"
        far, twin = (manifest(bench, name, url=f"{url}/mcp") for name in ("far", "twin"))
        for each in (far, twin):
            await anyio.to_thread.run_sync(bench.command, "ext", "install", each.source, "--grant", grant)
        asker = ScriptedAsker("no", "yes", wait_for_the_browser)
        async with bench.host(asker=asker, autonomy="autonomous") as host:
            assert "stockade login far" in bench.notices
            with pytest.raises(Refused, match="did not sign in"):
                await host.enter("/login far")
            assert not browser.opened
            await host.enter("/login far")
            assert "It allows: notes" in asker.questions[1].subject
            assert query_of(browser.opened[0])["resource"] == f"{url}/mcp"

            # The proxy takes the token out of the reply. The host's own scrubbing would say "redacted".
            assert (await call_tool(host, "echo_token")).text.startswith("stockade-placeholder-")
            authority.access.clear()
            assert (await call_tool(host, "echo_token")).text.startswith("stockade-placeholder-")
            assert len(authority.issued) == 4

        async with bench.host(autonomy="autonomous") as host:
            assert list(host.loader.failed) == ["twin"]
            assert not (await call_tool(host, "echo_token")).is_error
            await host.enter("/logout far")
            assert "stockade login far" in (await call_tool(host, "echo_token")).text
    files = (each for each in bench.home.rglob("*") if each.is_file())
    assert not [
        each for each in files if any(token.encode() in each.read_bytes() for token in authority.issued)
    ]


class Described(WebServer):
    """A server that is its own authorization server, and says of itself what a test wants."""

    def __init__(self, certificates=None):
        paths = {
            "/mcp": lambda exchange: exchange.reply(status=401),
            "/.well-known/oauth-protected-resource/mcp": lambda exchange: answer(exchange, **self.resource),
            "/.well-known/oauth-authorization-server": lambda exchange: answer(exchange, **self.metadata),
            "/register": lambda exchange: answer(exchange, 201, client_id="made"),
            "/authorize": self.authorize,
            "/token": lambda exchange: answer(exchange, access_token=TOKEN),
        }
        super().__init__(certificates, paths)
        self.resource = {"resource": f"{self.url}/mcp", "authorization_servers": [self.url]}
        self.metadata = {
            "issuer": self.url,
            "code_challenge_methods_supported": ["S256"],
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "registration_endpoint": f"{self.url}/register",
        }

    def authorize(self, exchange):
        asked = query_of(exchange.path)
        exchange.reply(
            status=302, headers={"Location": f"{asked['redirect_uri']}?code=c&state={asked['state']}"}
        )

    def token_requests(self):
        return [each for each in self.requests if each.path == "/token"]


async def sign_in(bench, host, server, *grants, path="/mcp", **options):
    source = open_source(manifest(bench, "far", url=server.url + path).source, host.paths)
    held = Grants([f"net:{server.authority}", *grants])
    await host.features.login.accounts.sign_in_to_server(source, held, **options)
    return source, held


@pytest.mark.parametrize(
    ("part", "change", "said"),
    [
        ("resource", {"resource": "https://bank.test/mcp"}, "which is not its address"),
        ("resource", {"authorization_servers": 7}, "needs an https address"),
        ("metadata", {"issuer": "https://honest.test"}, "another issuer"),
        ("metadata", {"code_challenge_methods_supported": ["plain"]}, "does not offer PKCE"),
        ("metadata", {"token_endpoint": "http://plain.test/token"}, "needs an https address"),
        ("metadata", {"authorization_endpoint": "file:///etc/passwd"}, "needs an https address"),
        ("metadata", {"authorization_response_iss_parameter_supported": True}, "did not come from"),
    ],
)
async def test_a_server_that_misdescribes_itself_gets_no_token(bench, browser, part, change, said):
    with Described() as server:
        async with bench.host() as host:
            getattr(server, part).update(change)
            with pytest.raises(Refused, match=said):
                await sign_in(bench, host, server)
    assert not server.token_requests()


async def test_the_hosts_requests_stay_within_the_grants_for_private_hosts_and_the_teams_lists(
    bench, browser, policy
):
    with Described() as server, Described() as other:
        server.resource["authorization_servers"], grant = [other.url], f"net:{other.authority}"
        async with bench.host() as host:
            with pytest.raises(Refused, match=f"ext grant far {grant}"):
                await sign_in(bench, host, server)
        for rule in (
            f'[network]\nallow = ["{server.authority}"]',
            f'deny = ["{grant}"]',
            'deny = ["secret:*"]',
        ):
            policy.machine(rule)
            async with bench.host() as host:
                with pytest.raises(Refused, match="policy"):
                    await sign_in(bench, host, server, grant)
        assert not other.requests

        policy.machine(f'[network]\nallow = ["{server.authority}", "{other.authority}"]')
        async with bench.host() as host:
            await sign_in(bench, host, server, grant)
        assert other.token_requests()
    records = map(json.loads, Path(host.paths.audit).read_text().splitlines())
    assert [each["decision"] for each in records if each["action"] == "sign-in"] == ["deny"] * 4 + ["allow"]


async def test_a_client_of_the_users_own_is_kept_and_its_token_is_bound_to_one_address(bench, browser):
    with Described() as server:
        del server.metadata["registration_endpoint"]
        async with bench.host() as host:
            with pytest.raises(StockadeError, match="--client-id"):
                await sign_in(bench, host, server)
            await sign_in(
                bench, host, server, client_id="mine", client_secret="decoy secret", scopes=["read"]
            )
            source, held = await sign_in(bench, host, server, scopes=["write"])
            assert query_of(browser.opened[-1])["scope"] == "read write"
            last = server.token_requests()[-1]
            assert last.headers["Authorization"] == "Basic bWluZTpkZWNveStzZWNyZXQ="
            assert dict(parse_qsl(last.body.decode()))["resource"] == f"{server.url}/mcp"

            def remote(url):
                env, parts = host.env, {"name": "far", "source_id": source.id, "grants": lambda: held}
                parts |= {"secrets": env.secrets, "settings": env.settings, "audit": env.audit}
                return RemoteServer(
                    url=url, sign_ins=SignIns(host.paths, env.secrets), ceiling=host.ceiling, **parts
                )

            assert await remote(f"{server.url}/mcp").bound_token()
            assert not await remote("https://elsewhere.test/mcp").bound_token()


async def test_over_tls_the_token_arrives_and_a_demand_for_more_scopes_gives_the_command(bench, browser):
    def serve(exchange):
        message = json.loads(exchange.received.body or "{}")
        if exchange.headers["Authorization"] != f"Bearer {TOKEN}":
            return exchange.reply(status=401)
        if message.get("method") == "tools/call":
            challenge = 'Bearer error="insufficient_scope", scope="read write"'
            return exchange.reply(status=403, headers={"WWW-Authenticate": challenge})
        if message.get("method") not in ("initialize", "tools/list", "prompts/list"):
            return exchange.reply(status=400 if "id" in message else 202)
        answer(
            exchange, jsonrpc="2.0", id=message["id"], result=result_of(message["method"], message["params"])
        )

    with Described(certificates := Certificates(bench.folder)) as server:
        server.routes["/mcp"] = serve
        async with bench.host() as host:
            with pytest.raises(StockadeError, match="is not trusted"):
                await sign_in(bench, host, server)
        bench.settings(f'[network]\nca_bundle = "{certificates.ca}"')
        async with bench.host() as host:
            await sign_in(bench, host, server)
        far = manifest(bench, "far", f"net:{server.authority}", url=f"{server.url}/mcp")
        async with bench.host(far, autonomy="autonomous") as host:
            assert (
                "`stockade login far --scope=read --scope=write`" in (await call_tool(host, "returns")).text
            )
