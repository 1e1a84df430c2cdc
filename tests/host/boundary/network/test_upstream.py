"""The user's own proxy and CA bundle."""

import base64
import select
import socket

import pytest

from support.https_server import WebServer
from support.proxy import KEY, proxied

TOKEN = base64.b64encode(b"me:decoy p@ssword").decode()


@pytest.fixture
def corporate(api):
    """A proxy that wants a password, and alone knows where api.test is."""

    def tunnel(exchange):
        exchange.close_connection = True
        if exchange.headers["Proxy-Authorization"] != f"Basic {TOKEN}":
            return exchange.reply(status=407)
        with socket.create_connection(api.server_address) as server:
            exchange.start(chunked=False)
            other = {server: exchange.connection, exchange.connection: server}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)

    with WebServer(routes={"api.test:443": tunnel}) as server:
        server.with_password = f"http://me:decoy%20p%40ssword@{server.authority}"
        yield server


@pytest.mark.parametrize("grant", ["net:api.test", "secret:KEY@api.test"])
def test_tls_goes_through_the_proxy_and_bundle_that_the_variables_name(corporate, api, certificates, grant):
    environ = {"HTTPS_PROXY": corporate.with_password, "REQUESTS_CA_BUNDLE": str(certificates.ca)}
    with proxied(grant, environ=environ) as proxy:
        reply = proxy.get("https://api.test/", headers={"Authorization": proxy.egress.env.get("KEY", KEY)})
        assert "decoy" not in str(proxy.egress.env)
    assert api.requests[0].headers["Authorization"] == KEY
    assert TOKEN not in reply.text
    assert [request.method for request in corporate.requests] == ["CONNECT"]
    assert KEY not in corporate.requests[0].text


def test_plain_http_goes_through_the_proxy_of_the_settings_and_its_password_is_not_echoed(corporate):
    with proxied("net:api.test", network={"proxy": corporate.with_password}) as proxy:
        reply = proxy.get("http://api.test/a?b", headers={"Proxy-Authorization": "Basic mine"})
    assert corporate.requests[0].path == "http://api.test/a?b"
    assert corporate.requests[0].headers.get_all("Proxy-Authorization") == [f"Basic {TOKEN}"]
    assert "Proxy-Authorization: Basic redacted" in reply.text


def test_a_proxy_may_itself_be_reached_over_tls(api, certificates):
    with proxied("net:api.test", network={"proxy": api.url}, trust=certificates) as proxy:
        assert proxy.get("http://api.test/").text.startswith("GET http://api.test/")


def test_a_proxy_that_wants_a_password_is_explained(corporate):
    with proxied("net:api.test", network={"proxy": corporate.url}) as proxy:
        answer = proxy.raw("CONNECT api.test:443 HTTP/1.1\r\nHost: x\r\n\r\n")
    assert b"Your proxy answered 407" in answer


def test_an_unusable_proxy_url_is_not_repeated_to_the_sandbox():
    with proxied("net:api.test", environ={"ALL_PROXY": "socks5://me:decoy-password@proxy.test"}) as proxy:
        reply = proxy.get("http://api.test/")
    assert "not an http or https URL" in reply.text
    assert "decoy" not in reply.text


def test_the_users_proxy_opens_nothing_that_grants_do_not(corporate):
    options = {"network": {"proxy": corporate.url}, "resolver": lambda host: ["127.0.0.1"]}
    with proxied("net:api.test", **options) as proxy:
        assert proxy.get("http://other.test/").status_code == 403
        assert proxy.get("http://api.test/").status_code == 403
    assert corporate.connections == 0


def test_a_private_key_in_the_users_bundle_is_not_copied(tmp_path, certificates):
    bundle = tmp_path / "café bundle.pem"
    key = "-----BEGIN PRIVATE KEY-----\nZGVjb3k=\n-----END PRIVATE KEY-----\n"
    bundle.write_text(key + certificates.ca.read_text(), encoding="utf-8-sig", newline="\r\n")
    with proxied(network={"ca_bundle": str(bundle)}) as proxy:
        assert proxy.egress.files[0].read_text() == certificates.ca.read_text()
