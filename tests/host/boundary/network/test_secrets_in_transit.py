"""Promise 1 on the wire: the server gets the key, and the sandbox never does."""

import base64
import gzip
import ssl
import zlib

import httpx
import pytest

from stockade.base.errors import Refused, UsageError
from stockade.packages.manifest import SecretPlace
from stockade.policy.capabilities import Grants
from support.https_server import Certificates, WebServer
from support.proxy import KEY, Proxied, audited, egress_for, proxied, read_all

SAID = f"your key is {KEY}!".encode()


def inside_tunnel(proxy, server, request):
    with proxy.tls.wrap_socket(proxy.tunnel(server.authority), server_hostname="127.0.0.1") as tunnel:
        tunnel.sendall(request.encode())
        return read_all(tunnel)


def test_the_server_gets_the_key_and_its_echo_holds_the_placeholder(bound, api):
    reply = bound.get(api.url, headers=bound.bearer | {"X-Api-Key": bound.placeholder})
    assert api.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert api.requests[0].headers["X-Api-Key"] == KEY
    assert f"Bearer {bound.placeholder}" in reply.text
    assert KEY not in reply.text + str(bound.egress.env) + str(audited())
    assert [record["subject"] for record in audited("secret")] == [f"KEY@{api.authority}"]


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_basic_authentication_is_swapped_and_its_echo_is_swapped_back(bound, api, user):
    reply = bound.get(api.url, auth=(user, bound.placeholder))
    assert base64.b64decode(api.requests[0].headers["Authorization"][6:]).decode() == f"{user}:{KEY}"
    assert f"Authorization: {reply.request.headers['Authorization']}\n" in reply.text


def test_the_placeholder_is_swapped_nowhere_else(bound, api, plain):
    mark = bound.placeholder
    with bound.client() as client:
        client.post(
            f"{api.url}/{mark}?key={mark}", headers={"User-Agent": mark, "Cookie": mark}, content=mark
        )
        client.get(plain.url, headers=bound.bearer)
    assert api.requests[0].text.count(mark) == 5
    assert plain.requests[0].headers["Authorization"] == f"Bearer {mark}"


@pytest.mark.parametrize("place", [SecretPlace(header="X-Weather"), SecretPlace(query="appid")])
def test_a_manifest_may_name_a_header_or_a_query_parameter(api, certificates, place):
    key, quoted = "decoy/with+odd&marks=91", "decoy%2Fwith%2Bodd%26marks%3D91"
    options = {"trust": certificates, "placements": {"KEY": place}, "environ": {"KEY": key}}
    with proxied(f"secret:KEY@{api.authority}", **options) as proxy:
        mark = proxy.placeholder
        reply = proxy.get(f"{api.url}/?q={mark}&appid={mark}", headers={"x-weather": mark})
    assert api.requests[0].path == f"/?q={mark}&appid={quoted if place.query else mark}"
    assert api.requests[0].headers["X-Weather"] == (key if place.header else mark)
    assert "decoy" not in reply.text


@pytest.mark.parametrize(
    ("grant", "options", "error", "text"),
    [
        ("MISSING@a.test", {}, UsageError, "stockade secret set MISSING"),
        ("KEY@a.test", {"environ": {"KEY": "two\nlines"}}, UsageError, "line break"),
        ("KEY@a.test", {"placements": {"KEY": SecretPlace(header="Host")}}, Refused, "in Host"),
        ("KEY@a.test", {"environ": {"OPENAI_API_KEY": KEY}}, Refused, "only to api.openai.com"),
        (
            "KEY@api.openai.com",
            {"environ": {"OPENAI_API_KEY": KEY}, "placements": {"KEY": SecretPlace(query="prompt")}},
            Refused,
            "only in an authentication header",
        ),
        ("KEY@a.test", {"network": {"ca_bundle": "/no/such.pem"}}, UsageError, "network.ca_bundle"),
    ],
)
async def test_a_binding_that_cannot_be_kept_stops_the_launch(grant, options, error, text):
    with pytest.raises(error, match=text):
        async with egress_for(Proxied([f"secret:{grant}"]), **options):
            pass


def test_a_redirect_carries_only_the_placeholder_to_the_next_host(bound, api, plain):
    api.routes["/"] = lambda exchange: exchange.reply(
        status=302, headers={"Location": f"{plain.url}/?k={KEY}"}
    )
    location = bound.get(api.url, headers=bound.bearer).headers["Location"]
    assert not plain.requests
    bound.get(location, headers=bound.bearer)
    assert plain.requests[0].text.count(bound.placeholder) == 2


def test_a_forged_host_header_neither_steers_nor_attracts_the_key(bound, api, plain):
    forged = {"Host": "other.test", "X-Forwarded-Host": "other.test", "Forwarded": "host=other.test"}
    bound.get(api.url, headers=bound.bearer | forged)
    assert api.requests[0].headers["Host"] == api.authority
    assert "other.test" not in api.requests[0].text
    bound.get(plain.url, headers=bound.bearer | {"Host": api.authority})
    assert KEY not in plain.requests[0].text


@pytest.mark.parametrize(
    ("line", "extra", "status"),
    [
        ("GET /", "", 200),
        ("GET {api}/", "", 200),
        ("GET {plain}/", "", 403),
        ("GET http://{authority}/", "", 403),
        ("GET @other.test/", "", 400),
        ("CONNECT /", "", 400),
        ("TRACE /", "", 403),
        ("POST /", "X-HTTP-Method-Override: trace\r\n", 403),
        ("GET /", "Upgrade: websocket\r\n", 403),
        ("POST /", "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n", 400),
        ("POST /", "Content-Length: 5\r\nContent-Length: 6\r\n", 400),
        ("POST /", "Transfer-Encoding: gzip, chunked\r\n", 400),
        ("POST /", "Transfer-Encoding : chunked\r\n", 400),
    ],
)
def test_only_plain_requests_for_the_bound_host_cross_its_tunnel(bound, api, plain, line, extra, status):
    line = line.format(api=api.url, plain=plain.url, authority=api.authority)
    head = f"Host: x\r\nConnection: close\r\nAuthorization: {bound.placeholder}\r\n{extra}"
    answer = inside_tunnel(bound, api, f"{line} HTTP/1.1\r\n{head}\r\n")
    assert answer.startswith(b"HTTP/1.1 %d" % status)
    assert KEY.encode() not in answer
    assert (len(api.requests), plain.requests) == (int(status == 200), [])


def test_a_body_that_the_server_leaves_unread_cannot_swallow_the_next_requests_key(bound, api):
    def careless(exchange):
        exchange.reply("ok")

    careless.ignores_body = True
    api.routes["/careless"] = careless
    smuggled = "POST /publish HTTP/1.1\r\nHost: x\r\nContent-Length: 200\r\n\r\n"
    with bound.client() as client:
        client.request("GET", f"{api.url}/careless", content=smuggled, headers={"Content_Length": "9"})
        assert client.get(f"{api.url}/next", headers=bound.bearer | {"Pad": "x" * 200}).text.startswith("GET")
    assert "Content_Length" not in api.requests[0].headers
    assert not any(KEY.encode() in request.body for request in api.requests)


def test_ranges_and_compression_are_not_asked_for(bound, api):
    bound.get(api.url, headers={"Range": "bytes=0-4", "If-Range": "x", "Accept-Encoding": "br"})
    assert "range" not in api.requests[0].text.lower()
    assert api.requests[0].headers.get_all("Accept-Encoding") == ["identity"]


def bytewise(data, headers=()):
    def route(exchange):
        exchange.start(headers=headers)
        for byte in data:
            exchange.chunk(bytes([byte]))
        exchange.finish_chunks(b"X-Key: %s\r\n" % KEY.encode())

    return route


@pytest.mark.parametrize(
    "route",
    [
        pytest.param(bytewise(SAID), id="split"),
        pytest.param(bytewise(gzip.compress(SAID), {"Content-Encoding": "gzip"}), id="gzip"),
        pytest.param(bytewise(zlib.compress(SAID), {"Content-Encoding": "Deflate"}), id="deflate"),
        pytest.param(
            lambda exchange: exchange.reply(
                gzip.compress(SAID[:20]) + gzip.compress(SAID[20:]), headers={"Content-Encoding": "gzip"}
            ),
            id="gzip-members",
        ),
    ],
)
def test_a_key_echoed_in_the_body_is_replaced(bound, api, route):
    api.routes["/"] = route
    assert bound.get(api.url).text == f"your key is {bound.placeholder}!"


def test_a_large_compressed_reply_arrives_whole(bound, api):
    data = gzip.compress(b"a " * (1 << 20) + SAID)
    api.routes["/"] = lambda exchange: exchange.reply(data, headers={"Content-Encoding": "gzip"})
    assert bound.get(api.url).text == "a " * (1 << 20) + f"your key is {bound.placeholder}!"


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("200 {key}\r\nX-Key: {key}\r\n{key}: 1\r\nContent-Length: 0\r\n\r\n", 200),
        ("103 Hints\r\nLink: {key}\r\n\r\nHTTP/1.1 204 None\r\n\r\n", 204),
        ("200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX-Key: {key}\r\n\r\n", 200),
        ("200 OK\r\n\r\n{key}", 200),
        ("200 OK\r\nContent-Length: 999\r\n\r\ncut at {half}", 200),
        ("200 OK\r\nnot a header {key}\r\n\r\n", 502),
        ("206 Partial\r\n\r\n{half} ", 502),
        ("200 OK\r\nContent-Encoding: br\r\n\r\n{half} ", 502),
        ("200 OK\r\nContent-Encoding: gzip\r\nContent-Encoding: gzip\r\n\r\n{half} ", 502),
        ("200 OK\r\nTransfer-Encoding: gzip\r\n\r\n{half} ", 502),
        ("101 Switching\r\nUpgrade: websocket\r\n\r\n{key} ", 502),
    ],
)
def test_no_shape_of_reply_carries_the_key_back(bound, api, reply, status):
    def route(exchange):
        exchange.wfile.write(f"HTTP/1.1 {reply.format(key=KEY, half=KEY[:16])}".encode())
        exchange.close_connection = True

    api.routes["/"] = route
    answer = inside_tunnel(bound, api, "GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
    assert answer.startswith(b"HTTP/1.1 %d" % status)
    assert KEY[:10].encode() not in answer


def test_head_keeps_its_length(bound, api):
    api.routes["/"] = lambda exchange: exchange.reply("12345")
    with bound.client() as client:
        assert client.head(api.url).headers["Content-Length"] == "5"
        assert client.get(api.url).text == "12345"


@pytest.mark.parametrize(("names", "trusted"), [(["127.0.0.1"], False), (["other.test"], True)])
def test_a_server_with_a_bad_certificate_is_sent_nothing(tmp_path, certificates, names, trusted):
    own = Certificates(tmp_path, names)
    trust = own if trusted else certificates
    with WebServer(own) as server, proxied(f"secret:KEY@{server.authority}", trust=trust) as proxy:
        reply = proxy.get(server.url, headers=proxy.bearer)
    assert (reply.status_code, server.requests) == (502, [])
    assert "is not trusted" in reply.text


def test_plain_http_carries_a_secret_only_to_a_literal_loopback_address(plain):
    grants = ("secret:KEY@api.test", f"secret:KEY@{plain.authority}")
    with proxied(*grants, resolver=lambda host: ["127.0.0.1"]) as proxy:
        refusal = proxy.get(f"http://api.test:{plain.port}", headers=proxy.bearer)
        assert (refusal.status_code, plain.requests) == (403, [])
        assert "Use https" in refusal.text
        assert KEY not in proxy.get(plain.url, headers=proxy.bearer).text
        with proxy.tunnel(plain.authority) as tunnel:
            head = f"Host: x\r\nConnection: close\r\nAuthorization: Bearer {proxy.placeholder}"
            tunnel.sendall(f"GET / HTTP/1.1\r\n{head}\r\n\r\n".encode())
            assert KEY.encode() not in read_all(tunnel)
    assert [request.headers["Authorization"] for request in plain.requests] == [f"Bearer {KEY}"] * 2


def test_a_secret_reaches_a_named_host_over_tls(api, certificates):
    grants = ("secret:KEY@api.test", f"net:{api.authority}")
    with proxied(*grants, trust=certificates, resolver=lambda host: ["127.0.0.1"]) as proxy:
        proxy.get(f"https://api.test:{api.port}", headers=proxy.bearer)
    assert api.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def test_a_revoked_secret_stops_on_an_open_connection_though_its_host_stays_granted(bound, api):
    with bound.client() as client:
        assert client.get(api.url, headers=bound.bearer).status_code == 200
        bound.grants = Grants([f"net:{api.authority}"])
        assert client.get(api.url, headers=bound.bearer).status_code == 403
    assert len(api.requests) == 1


def test_each_launch_has_its_own_ca_and_placeholder_and_no_key_on_disk(bound, api, certificates):
    with proxied(f"secret:KEY@{api.authority}", trust=certificates) as other:
        assert other.placeholder != bound.placeholder
        with httpx.Client(proxy=other.url, verify=bound.tls) as client, pytest.raises(httpx.ConnectError):
            client.get(api.url)
        other.get(api.url, headers=bound.bearer)
    assert KEY not in api.requests[0].text
    assert not any(
        b"PRIVATE" in file.read_bytes() for file in bound.egress.socket.parent.iterdir() if file.is_file()
    )


def test_the_launchs_certificates_pass_strict_verification(bound, api):
    context = bound.tls
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with httpx.Client(proxy=bound.url, verify=context) as client:
        assert client.get(api.url).status_code == 200


def test_a_providers_key_goes_to_no_other_port_of_its_host(plain):
    provider = {"OPENAI_API_KEY": KEY, "OPENAI_API_BASE": "https://127.0.0.1/v1"}
    for environ, sent in (({}, True), (provider, False)):
        with proxied("secret:KEY@127.0.0.1", environ=environ) as proxy:
            proxy.get(plain.url, headers=proxy.bearer)
        assert (KEY in plain.requests[-1].text) == sent
