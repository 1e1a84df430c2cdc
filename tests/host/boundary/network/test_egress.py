"""Where a sandbox may connect, and what it costs the host."""

import os
import signal
import stat
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stockade.base.errors import UsageError
from stockade.boundary.network.egress import MAX_CONNECTIONS
from stockade.boundary.network.folder import socket_folder
from stockade.policy.capabilities import Grants
from support.proxy import KEY, Proxied, audited, egress_for, proxied, read_all


def test_a_host_is_refused_by_capability_and_command_until_it_is_granted(plain):
    with proxied() as proxy:
        refusal = proxy.get(plain.url)
        assert refusal.status_code == 403
        assert f"weather lacks the capability net:{plain.authority}" in refusal.text
        assert f"stockade ext grant weather net:{plain.authority}" in refusal.text
        assert plain.connections == 0
        proxy.grants = Grants([f"net:{plain.authority}"])
        assert proxy.get(f"{plain.url}/a?private=1").status_code == 200
    records = [(one["actor"], one["decision"], one["subject"]) for one in audited("net")]
    assert records == [("weather", "deny", plain.authority), ("weather", "allow", plain.authority)]
    assert "private" not in str(audited())


def test_a_refused_tunnel_says_why_in_the_line_that_clients_show(api):
    with proxied() as proxy, pytest.raises(httpx.ProxyError, match=r"403 .*stockade ext grant weather net:"):
        proxy.get(api.url)


def test_one_connection_cannot_move_on_to_a_host_that_is_not_granted(plain, api):
    with proxied(f"net:{plain.authority}") as proxy:
        urls = (plain.url, f"http://{api.authority}")
        answers = proxy.raw(
            "".join(f"GET {url}/ HTTP/1.1\r\nHost: {plain.authority}\r\n\r\n" for url in urls)
        )
    assert answers.startswith(b"HTTP/1.1 200")
    assert b"HTTP/1.1 403" in answers
    assert api.connections == 0


def test_tls_is_tunnelled_untouched_where_no_secret_is_bound(api, certificates):
    with proxied(f"net:{api.authority}", trust=certificates) as proxy:
        assert proxy.egress.files[0].read_text() == certificates.ca.read_text()
        assert proxy.get(api.url, headers={"Range": "bytes=1-"}).status_code == 200
    assert api.requests[0].headers["Range"] == "bytes=1-"


def test_a_name_is_resolved_once_and_that_answer_is_dialled(plain):
    asked = []

    def resolver(host):
        asked.append(host)
        return ["127.0.0.1"]

    grants = ("net:*.test", f"net:{plain.authority}")
    with proxied(*grants, resolver=resolver) as proxy, proxy.client() as client:
        for _ in range(2):
            assert client.post(f"http://API.test.:{plain.port}/", content="x").status_code == 200
    assert asked == ["api.test"]
    assert plain.requests[0].headers["Host"] == f"api.test:{plain.port}"


def test_a_name_that_does_not_resolve_is_audited_too():
    with proxied("net:*.test") as proxy:
        assert proxy.get("http://message.test").status_code == 502
    assert [(one["decision"], one["subject"]) for one in audited("net")] == [("deny", "message.test:80")]


def test_a_connection_that_cannot_be_audited_is_not_made(plain, home):
    (home / "audit.jsonl").mkdir()
    with proxied(f"net:{plain.authority}") as proxy:
        assert (proxy.get(plain.url).status_code, plain.connections) == (502, 0)


def test_revoking_a_grant_cuts_an_open_tunnel(plain):
    with proxied(f"net:{plain.authority}") as proxy, proxy.tunnel(plain.authority) as tunnel:
        tunnel.sendall(b"HEAD /before HTTP/1.1\r\nHost: x\r\n\r\n")
        assert tunnel.recv(4096).startswith(b"HTTP/1.1 200")
        proxy.grants = Grants()
        tunnel.sendall(b"HEAD /after HTTP/1.1\r\nHost: x\r\n\r\n")
        assert read_all(tunnel) == b""
    assert [request.path for request in plain.requests] == ["/before"]


@pytest.mark.parametrize("which", ["api", "plain"])
def test_events_stream_as_they_happen_until_the_grant_is_revoked(bound, request, which):
    server, step = request.getfixturevalue(which), threading.Semaphore(0)

    def events(exchange):
        exchange.start(headers={"Content-Type": "text/event-stream"})
        for number in range(3):
            exchange.chunk(b"data: %d\n\n" % number)
            step.acquire(timeout=60)

    server.routes["/events"] = events
    with bound.client() as client, client.stream("GET", f"{server.url}/events") as reply:
        chunks = reply.iter_bytes()
        assert next(chunks) == b"data: 0\n\n"
        step.release()
        assert next(chunks) == b"data: 1\n\n"
        bound.grants = Grants()
        step.release(2)
        with pytest.raises(httpx.TransportError):
            next(chunks)


@pytest.mark.parametrize("which", ["api", "plain"])
def test_connections_are_kept_alive_on_both_sides(bound, request, which):
    server = request.getfixturevalue(which)
    with bound.client() as client:
        assert [client.get(server.url).status_code for _ in range(3)] == [200] * 3
    assert server.connections == 1
    assert len(audited("net")) == 1


def test_a_server_that_closed_an_idle_connection_is_dialled_again(bound, plain):
    def last(exchange):
        exchange.reply("bye")
        exchange.close_connection = True

    plain.routes["/last"] = last
    with bound.client() as client:
        assert [client.get(f"{plain.url}/last").text for _ in range(3)] == ["bye"] * 3


def test_large_bodies_cross_whole_in_both_directions(bound, api):
    data = os.urandom(3 << 20)
    api.routes["/copy"] = lambda exchange: exchange.reply(exchange.received.body)
    with bound.client() as client:
        assert client.post(f"{api.url}/copy", content=data).content == data
        assert client.post(f"{api.url}/copy", content=iter([data[:9], data[9:]])).content == data


def test_a_server_that_is_down_is_a_502_that_says_so(plain):
    plain.shutdown()
    plain.socket.shutdown(2)  # still bound, so that nobody else takes the port
    with proxied(f"net:{plain.authority}") as proxy:
        reply = proxy.get(plain.url)
    assert (reply.status_code, "Cannot connect" in reply.text) == (502, True)


def test_connections_past_the_cap_are_turned_away_and_cost_no_other_sandbox(plain):
    with proxied() as flooded, proxied(f"net:{plain.authority}") as other, ExitStack() as stack:
        for _ in range(MAX_CONNECTIONS):
            stack.enter_context(flooded.connect())
        assert flooded.raw("").startswith(b"HTTP/1.1 503")
        assert other.get(plain.url).status_code == 200


@pytest.mark.parametrize("size", [70_000, 500_000])
def test_oversized_headers_are_refused(bound, plain, size):
    answer = bound.raw(f"GET {plain.url}/ HTTP/1.1\r\nHost: x\r\nX: {'a' * size}\r\n\r\n")
    assert answer.startswith(b"HTTP/1.1 431")
    assert not plain.requests


def test_damaged_requests_never_break_the_proxy_or_leak(plain):
    with proxied(f"secret:KEY@{plain.authority}") as proxy:
        # Damage never touches the address, so nothing but the test's own server can be named.
        start = f"POST {plain.url}/".encode()
        rest = (
            f" HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {proxy.placeholder}\r\n"
            "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n"
        ).encode()
        pieces = st.sampled_from([b"\r\n", b"\n", b"\0", b":", b" ", b"Content-Length: 1\r\n"])
        edits = st.tuples(st.integers(0, len(rest)), st.integers(0, 4), pieces | st.binary(max_size=4))

        @settings(max_examples=120)
        @given(st.lists(edits, max_size=3))
        def survives(changes):
            request = rest
            for at, length, new in changes:
                request = request[:at] + new + request[at + length :]
            answer = proxy.raw(start + request)
            assert KEY.encode() not in answer
            assert b"The proxy failed" not in answer

        survives()
        assert proxy.get(plain.url).status_code == 200


def test_the_socket_is_private_short_and_gone_afterwards(tmp_path, monkeypatch):
    (long := tmp_path / ("x" * 120)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    with proxied() as proxy:
        assert len(str(proxy.egress.socket)) < 100
        assert stat.S_IMODE(proxy.egress.socket.parent.stat().st_mode) == 0o700
        assert proxy.raw("nonsense\r\n\r\n").startswith(b"HTTP/1.1 400")
    assert not proxy.egress.socket.parent.exists()


def test_a_killed_hosts_folder_is_reclaimed_and_a_live_ones_is_not():
    script = (
        "import sys; from stockade.boundary.network.folder import socket_folder\n"
        "with socket_folder() as folder: print(folder, 'cryptography' in sys.modules, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as host:
        folder, loaded_cryptography = host.stdout.readline().split()
        with socket_folder():
            assert os.path.isdir(folder)
        host.send_signal(signal.SIGKILL)
    with socket_folder():
        assert not os.path.exists(folder)
    assert loaded_cryptography == "False"


async def test_the_callers_own_error_passes_through_unwrapped():
    with pytest.raises(UsageError, match="mine"):
        async with egress_for(Proxied([])):
            raise UsageError("mine")
