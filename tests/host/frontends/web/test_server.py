"""Who may talk to `stockade web`, and what it does with no browser."""

import json
import re
import socket
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from support.browser import module_bench, serving  # noqa: F401

pytestmark = pytest.mark.xdist_group("web")
PATIENCE = 120
ASKING = """\
# /// script
# [tool.stockade]
# name = "asking"
# capabilities = ["tools", "workspace:read"]
# ///
from stockade_sdk import Extension
ext = Extension()
"""


@pytest.fixture(scope="module")
def web(module_bench):  # noqa: F811
    """It has no model, and stays at a question until a test answers."""
    with serving(module_bench, module_bench.extension("asking", "", preamble=ASKING)) as web:
        yield web
    assert web.process.returncode == 130


def get(web, path="/", method="GET", **headers):
    return httpx.request(method, web.origin + path, headers=headers, trust_env=False, timeout=PATIENCE)


@contextmanager
def dial(web, token=None, host=None, **changed):
    """`host` is only named in the request: the connection is always to our own server."""
    place = urlsplit(web.origin)
    protocols = ["stockade.1", *filter(None, [web.token if token is None else token])]
    options = {"origin": web.origin, "subprotocols": protocols, "open_timeout": PATIENCE} | changed
    with (
        socket.create_connection((place.hostname, place.port)) as line,
        connect(f"ws://{host or place.netloc}/socket", sock=line, **options) as connection,
    ):
        yield connection


def until(connection, found):
    while not (result := found(json.loads(connection.recv(PATIENCE)))):
        pass
    return result


def section(connection, name):
    return until(connection, lambda message: message.get("state", {}).get(name))


def ask(connection, name, /, **fields):
    connection.send(json.dumps({"id": 1, "name": name, "fields": fields}))
    return until(connection, lambda message: "id" in message and message)


@pytest.fixture(scope="module")
def first_question(web):
    """Answers it, so that the host starts."""
    with dial(web) as connection:
        question = section(connection, "question")
        early = ask(connection, "extensions")
        wrong = ask(connection, "answer", question=question["id"], choice=99)
        ask(connection, "answer", question=question["id"], choice=0)
    with dial(web) as connection:
        section(connection, "session")
    return question, early, wrong


def test_the_address_is_on_loopback_and_holds_a_long_token(web):
    port = int(re.fullmatch(r"http://127\.0\.0\.1:(\d+)/#token=[\w-]{43}", web.address)[1])
    tables = [each for each in map(Path, ("/proc/net/tcp", "/proc/net/tcp6")) if each.exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    listening = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{port:04X}")]
    assert listening == [f"0100007F:{port:04X}"]
    assert web.token not in web.stderr.read_text()


def test_only_the_token_opens_the_socket(web):
    with dial(web) as connection:
        assert "state" in json.loads(connection.recv(PATIENCE))
    for token in ("", "x" * 43, web.token[:-1], web.token + "x"):
        with dial(web, token) as connection, pytest.raises(ConnectionClosed, match="1008"):
            connection.recv(PATIENCE)


@pytest.mark.parametrize("origin", [None, "null", "http://other.example", "http://127.0.0.1:1"])
def test_another_origin_is_refused_even_with_the_token(web, origin):
    with pytest.raises(InvalidStatus, match="403"), dial(web, origin=origin):
        pass
    assert get(web, Origin=web.origin).status_code == 200
    assert origin is None or get(web, Origin=origin).status_code == 403


def test_a_rebound_name_is_refused_even_with_the_token(web):
    port = urlsplit(web.origin).port
    ours, rebound = f"localhost:{port}", f"other.example:{port}"
    assert [get(web, Host=host).status_code for host in (ours, rebound)] == [200, 403]
    with dial(web, host=ours, origin=f"http://{ours}") as connection:
        assert connection.recv(PATIENCE)
    with pytest.raises(InvalidStatus, match="403"), dial(web, host=rebound, origin=f"http://{rebound}"):
        pass


def test_the_page_has_a_strict_policy_and_names_no_other_server(web):
    reply = get(web)
    policy = dict(each.split(" ", 1) for each in reply.headers["content-security-policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == policy["form-action"] == "'none'"
    assert policy["script-src"] == policy["style-src"] == "'self'"
    assert policy["img-src"] == "data:"
    assert reply.headers["referrer-policy"] == "no-referrer"
    assert "set-cookie" not in reply.headers
    files = re.findall(r'(?:src|href)="(?!data:)([^"]+)', reply.text)
    assert sorted(files) == ["/main.css", "/main.js"]
    assert all(web.token not in get(web, each).raise_for_status().text for each in ["/", *files])


@pytest.mark.parametrize(
    "path", ["/%2e%2e/%2e%2e/etc/passwd", "//frame/index.html", "/frame", "/%00", "/socket"]
)
def test_only_the_built_files_are_served(web, path):
    assert get(web, path).status_code == 404


def test_a_grant_is_asked_in_the_page_before_the_host_has_started(web, first_question):
    question, early, wrong = first_question
    assert (question["kind"], question["extension"]) == ("grant", "")
    assert "workspace:read" in question["subject"]
    assert early["error"] == "stockade is still starting."
    assert wrong["error"] == "That is not one of the choices."
    with dial(web) as connection:
        (extension,) = ask(connection, "extensions")["result"]["cards"]
        assert "no longer open" in ask(connection, "answer", question=question["id"], choice=1)["error"]
    assert "workspace:read" in [each["name"] for each in extension["holds"]]


@pytest.mark.usefixtures("first_question")
@pytest.mark.parametrize(
    ("name", "fields", "error"),
    [
        ("_idle", {}, "There is no request named _idle."),
        ("enter", {"text": 1}, "The request enter has the wrong fields."),
        ("enter", {"text": "hi", "images": [], "steer": False}, "There is no model"),
        ("enter", {"text": "hi", "images": ["bm8="], "steer": False}, "An image must be"),
        ("enter", {"text": "/nonsense", "images": [], "steer": False}, "There is no command /nonsense"),
        ("open_session", {"session": "absent"}, "absent"),
        ("tick", {"todo": 3, "completed": True}, "That todo is gone."),
        ("add_file", {"path": "absent é.txt"}, "absent é.txt"),
        ("grant", {"extension": "asking", "capabilities": ["nett:x"]}, "nett"),
        ("revoke", {"extension": "absent", "capability": "ui"}, "absent"),
    ],
)
def test_a_bad_request_is_told_why(web, name, fields, error):
    with dial(web) as connection:
        assert error in ask(connection, name, **fields)["error"]


@pytest.mark.usefixtures("first_question")
@pytest.mark.parametrize("noise", ["{", "[]", "[" * 100_000, b"\xff"], ids=["cut", "list", "deep", "bytes"])
def test_noise_ends_only_its_own_connection(web, noise):
    with dial(web) as bystander, dial(web) as connection:
        connection.send(noise)
        with pytest.raises(ConnectionClosed):
            until(connection, lambda message: False)
        assert ask(bystander, "audit")["result"]["verified"]


def test_a_port_in_use_is_named(web, module_bench):  # noqa: F811
    port = urlsplit(web.origin).port
    done = module_bench.command("web", "--port", port)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"Cannot listen on port {port}" in done.stderr
