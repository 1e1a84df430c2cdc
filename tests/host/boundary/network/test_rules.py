"""Method and path rules, and the team's ceiling, as the proxy enforces them."""

import json
import ssl

import pytest

from stockade.policy.capabilities import Grants
from support.host import ScriptedAsker, call_tool
from support.https_server import Certificates, WebServer
from support.model_server import call
from support.proxy import KEY, audited, proxied, read_all


def loopback(host):
    return ["127.0.0.1"]


@pytest.mark.parametrize("server", ["api", "plain"])
def test_each_request_on_one_connection_is_judged_and_the_judged_path_is_sent(server, certificates, request):
    server = request.getfixturevalue(server)
    rule = f"GET {server.authority}/allowed/*"
    with proxied(f"net:{rule}", trust=certificates) as proxy, proxy.client() as client:
        headers = {"X-Original-URL": "/other"}
        assert client.get(f"{server.url}/other/%2e%2e/allowed/%61?b=/../", headers=headers).status_code == 200
        refused = client.post(f"{server.url}/allowed/a")
        assert (refused.status_code, f'"{rule}"' in refused.text) == (403, True)
        assert client.get(f"{server.url}/allowed/%2e%2e/other").status_code == 403
        override = {"X-HTTP-Method-Override": "DELETE"}
        assert client.get(f"{server.url}/allowed/a", headers=override).status_code == 403
    [received] = server.requests
    assert (received.path, received.headers["X-Original-URL"]) == ("/allowed/a?b=/../", None)
    assert [(each["decision"], each["subject"].split()[0]) for each in audited("request")][:2] == [
        ("allow", "GET"),
        ("deny", "POST"),
    ]
    with proxied(f"net:{server.authority}", trust=certificates) as proxy, proxy.client() as client:
        assert client.post(f"{server.url}/allowed/a").status_code == 200


def test_a_body_cannot_pass_for_a_second_request(plain):
    def ignoring(exchange):
        exchange.reply("ok")

    ignoring.ignores_body = True
    plain.routes["/allowed"] = ignoring
    hidden = "DELETE /other HTTP/1.1\r\nHost: x\r\n\r\n"
    head = f"GET {plain.url}/allowed HTTP/1.1\r\nHost: x\r\nContent-Length: {len(hidden)}\r\n\r\n"
    with proxied(f"net:GET {plain.authority}/allowed") as proxy:
        assert proxy.raw(head + hidden).startswith(b"HTTP/1.1 200")
    assert [(each.method, each.headers["Connection"]) for each in plain.requests] == [("GET", "close")]


@pytest.mark.parametrize("host", ["api.test", "127.0.0.1", "localhost", "other.test"])
@pytest.mark.parametrize("ruled", [True, False])
def test_no_name_or_address_tunnels_to_a_ruled_host_unread(plain, host, ruled):
    grants = ["net:localhost", "net:other.test", "net:GET api.test/allowed" if ruled else "net:api.test"]
    with proxied(*grants, resolver=loopback) as proxy, proxy.tunnel(f"{host}:{plain.port}") as tunnel:
        tunnel.sendall(b"DELETE /x HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n")
        read_all(tunnel)
    hosts = [each.headers["Host"] for each in plain.requests]
    if not ruled:
        assert hosts == ["api.test"]
    else:
        # Another name at the same address is another site, and the server is told so.
        assert hosts == [f"other.test:{plain.port}"] * (host == "other.test")


def test_a_host_with_no_rule_is_still_tunnelled(api, certificates):
    with proxied(f"net:{api.authority}", "net:GET elsewhere.test", trust=certificates) as proxy:
        own_roots = ssl.create_default_context(cafile=certificates.ca)
        with own_roots.wrap_socket(proxy.tunnel(api.authority), server_hostname="127.0.0.1") as secured:
            assert secured.getpeercert()


def test_narrowing_a_grant_ends_an_open_tunnel(plain):
    with proxied(f"net:{plain.authority}") as proxy, proxy.tunnel(plain.authority) as tunnel:
        proxy.grants = Grants([f"net:GET {plain.authority}"])
        tunnel.sendall(b"DELETE /x HTTP/1.1\r\nHost: x\r\n\r\n")
        assert read_all(tunnel) == b""
    assert not plain.requests


@pytest.mark.parametrize("open_host", [False, True])
def test_a_narrowed_key_reads_one_repository_and_deletes_nothing(api, certificates, open_host):
    grants = [f"secret:KEY@GET {api.authority}/repos/shop/*", *[f"net:{api.authority}"] * open_host]
    with proxied(*grants, trust=certificates) as proxy, proxy.client() as client:
        assert client.get(f"{api.url}/repos/shop/a", headers=proxy.bearer).status_code == 200
        assert client.delete(f"{api.url}/repos/shop/a", headers=proxy.bearer).status_code == 403
        assert client.get(f"{api.url}/repos/other/a", headers=proxy.bearer).status_code == 403
        assert client.get(f"{api.url}/repos/other/a").status_code == (200 if open_host else 403)
    assert [each.path for each in api.requests if KEY in each.text] == ["/repos/shop/a"]


def test_the_ceiling_is_not_a_grant_and_a_name_beyond_it_is_never_looked_up(plain, policy):
    ceiling, asked = policy.machine('network.allow = ["mirror.test", "unlisted.test"]'), []

    def resolver(host):
        asked.append(host)
        return ["127.0.0.1"]

    grants = "net:mirror.test", "net:other.test", "net:localhost"
    with proxied(*grants, ceiling=ceiling, resolver=resolver) as proxy:
        hosts = "mirror.test", "other.test", "127.0.0.1", "unlisted.test"
        replies = [proxy.get(f"http://{host}:{plain.port}/") for host in hosts]
    assert [each.status_code for each in replies] == [200, 403, 403, 403]
    assert 'allows only: "mirror.test", "unlisted.test"' in replies[1].text
    assert asked == ["mirror.test"]


FETCHER = """
import urllib.request

@ext.tool
def send(method: str, url: str) -> int:
    "Send a request."
    try:
        return urllib.request.urlopen(urllib.request.Request(url, method=method)).status
    except urllib.error.HTTPError as error:
        return error.code
"""


@pytest.mark.parametrize("capped", [True, False])
async def test_the_ceiling_binds_bash_and_extensions_whatever_the_user_lists(bench, policy, plain, capped):
    certificates = Certificates(bench.folder)
    with WebServer(certificates) as api:
        policy.machine(f'network.allow = ["GET {api.authority}/repos/acme/*"]' * capped)
        bench.settings(f'network.ca_bundle = "{certificates.ca}"\nsandbox.hosts = ["localhost"]')
        fetcher = bench.extension("fetcher", FETCHER, "net:localhost")
        tries = [
            ("GET", f"{api.url}/repos/acme/a"),
            ("DELETE", f"{api.url}/repos/acme/a"),
            ("GET", plain.url),
        ]
        async with bench.host(fetcher, asker=ScriptedAsker(), allow=["bash", "send"]) as host:
            sent = [(await call_tool(host, "send", method=method, url=url)).json for method, url in tries]
            script = "; ".join(f"curl -so /dev/null -w '%{{http_code}} ' -X {m} {url}" for m, url in tries)
            result = (await call_tool(host, "bash", command=script)).text
    assert sent == ([200, 403, 403] if capped else [200] * 3)
    assert result.startswith("200 403 000" if capped else "200 200 200")
    assert ("may not send this DELETE request" in result) == capped
    assert (len(api.requests), len(plain.requests)) == ((2, 0) if capped else (4, 2))
    assert {each["detail"].get("call") for each in audited("net")} == {"call"}


def test_the_users_own_list_can_be_narrowed(bench, plain):
    script = f"curl -s {plain.url}/a > /dev/null; curl -s -X DELETE {plain.url}/a"
    with bench.model(call("bash", command=script), "Done.") as model:
        bench.settings(f'model = "{model.model}"\nsandbox.hosts = ["GET,HEAD {plain.authority}"]')
        done = bench.command("-p", "Go", "--allow=bash", "--fail-on-refusal")
    assert (done.returncode, [each.method for each in plain.requests]) == (3, ["GET"])
    assert f'allows only: "GET,HEAD {plain.authority}"' in done.stderr


def test_policy_explain_tests_a_request(bench, policy):
    policy.extra('[network]\nallow = ["mirror.test", "GET api.test/repos/acme/*"]')
    bench.settings('sandbox.hosts = ["api.test"]')

    def explain(*request):
        done = bench.command("policy", "explain", *request)
        return done.returncode, done.stdout + done.stderr

    status, text = explain("GET", "https://api.test/repos/acme/shop")
    assert (status, 'has "GET api.test/repos/acme/*"' in text, 'has "api.test"' in text) == (0, True, True)
    status, text = explain("DELETE api.test/repos/acme/shop")
    assert (status, 'allows only: "GET api.test/repos/acme/*"' in text) == (3, True)
    answer = json.loads(explain("--json", "mirror.test")[1])
    assert (answer["allowed"], answer["bash"]["allowed"]) == (True, False)
    assert explain("ftp://a b c")[0] == 2
    assert 'network.allow = ["mirror.test", "GET api.test/repos/acme/*"]' in explain()[1]
