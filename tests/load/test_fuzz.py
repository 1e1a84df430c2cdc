"""Feeds each parser damaged copies of good input. FUZZ_ROUNDS sets how many, and FUZZ_SEED which."""

import json
import os
import random
import re
import unicodedata
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import anyio
import h11
from anyio.abc import ByteStream

from stockade.base.errors import UsageError
from stockade.base.settings import NetworkSettings, Settings
from stockade.base.styling import styled
from stockade.base.text import inert, one_line
from stockade.boundary.network import connection
from stockade.boundary.network.gate import NetworkAccess, NetworkGate
from stockade.config import toml_file
from stockade.frontends.stdio import Lines
from stockade.native.escapes import WholeSequences
from stockade.native.screen import AgentScreen
from stockade.packages import manifest
from stockade.policy.capabilities import Capability
from stockade.policy.ceiling import Ceiling
from stockade.policy.shell import judge

ROUNDS, SEED = int(os.environ.get("FUZZ_ROUNDS", 500)), int(os.environ.get("FUZZ_SEED", 1))
NOISE = [
    *"\0\a\b\t\n\r\x1b\x7f\x85\x9b\xa0ßé٣\u0131\u200d\u202e\u2028\u3002\ufeff\uff0a\U0001f600\udc80",
    *" \"'`\\/.,:;@*#%$&|~!?=+-_()[]{}<>019",
    *("\r\n", "..", "::", "**", "[[", "]]", '"""', "\\u0000", "\\ud800", "\\u001b", "xn--", "9" * 4400),
    *("true", "nan", "inf", "1e999", "-1", "[]", "{}", '""', "[1]", "{a=1}", "1979-05-27", "null"),
]


def mutants(*samples):
    rng = random.Random(SEED)
    yield from samples
    for _ in range(ROUNDS):
        text = rng.choice(samples)
        for _ in range(rng.choice([1, 1, 1, 2, 3, 6])):
            # Half of the changes take a whole word or value, since few that split one get far.
            spans = [found.span() for found in re.finditer(r'(?<== ).+|"[^"\n]*"|\w+', text)]
            at = rng.randint(0, len(text))
            start, end = rng.choice(spans) if spans and rng.random() < 0.5 else (at, at + rng.randrange(3))
            other = rng.choice(samples)
            splice = other[rng.randrange(len(other)) :][: rng.randrange(30)]
            new = rng.choices([rng.choice(NOISE), splice, "", text[start:end] * 70], [12, 4, 2, 1])[0]
            text = text[:start] + new + text[end:]
        yield text


@contextmanager
def reporting(text):
    try:
        yield
    except Exception as error:
        error.add_note(f"The input was {text[:600]!a}")
        raise


def raw(text):
    return text.encode(errors="surrogateescape")


def pieces(data):
    size = len(data) % 7 + 1 + len(data) // 50
    return [data[at : at + size] for at in range(0, len(data), size)]


def is_plain(text):
    return all(char in "\n\t" or unicodedata.category(char) not in ("Cc", "Cs") for char in text)


def test_a_capability_is_refused_or_reads_back_as_itself():
    samples = (
        *(
            "tools",
            "tools:approve:bash",
            "fs:read:/a/b/../c",
            "fs:write:~/é x",
            "env:A_B",
            "settings:read:a.b",
        ),
        *("net:*", "net:*.example.test:443", "net:[2001:db8::1]:80", "secret:KEY@bücher.test.:8443"),
    )
    for text in mutants(*samples):
        with reporting(text), suppress(UsageError):
            held = Capability.parse_denial(text)
            assert is_plain(held.describe())
            assert held.touches(held)
            with mock.patch("stockade.policy.capabilities.UsageError", AssertionError):
                assert Capability.parse_denial(str(held)) == held


TERMINAL = (
    "\x1b[1;38;5;200mbold\x1b[0m \x1b[48;2;1;2;3mé\x1b[8m\x1b[2J\x1b[?1049h\r\nnext\x1b[3;1H",
    "\x1b]8;;file:///a\x1b\\link\x1b]8;;\x07 \x1bPq#0\x1b\\ \x1b(B\x1bc \x9b31m \x1b[5C",
)


def test_terminal_text_keeps_no_control_code_but_styling():
    for text in mutants(*TERMINAL):
        with reporting(text):
            assert is_plain(inert(text))
            assert inert(inert(text)) == inert(text)
            assert len(one_line(text, 40)) <= 40
            assert len(one_line(text).splitlines()) <= 1
            assert is_plain(rest := re.sub(r"\x1b\[[0-9;]*m", "", styled(text)))
            assert "\n" not in rest


def test_a_screen_reads_the_same_however_its_bytes_are_split():
    for text in mutants(*TERMINAL):
        with reporting(text):
            whole = AgentScreen(["limit"]).feed(WholeSequences().feed(raw(text)))
            drawn = map(WholeSequences().feed, pieces(raw(text)))
            shown = "".join(map(AgentScreen(["limit"]).feed, drawn))
            assert is_plain(whole + shown)
            assert shown == whole or len(text) > 4096  # a longer escape is not waited for


MANIFESTS = (
    'name = "a"\nversion = "1.0"\nruntime = "python"\nentry = "main.py"\nguard = true\n'
    'dependencies = ["httpx[a]>=0.28; python_version > \'3\'"]\noptional = ["ui"]\n'
    'capabilities = ["tools", "secret:K@a.test"]\n[secrets.K]\nheader = "X-Key"\n',
    'name = "b"\nruntime = "exec"\ncommand = ["./b", "x"]\nimage = "a/b:1"\ndescription = "é"\n',
    'name = "c"\nruntime = "none"\n[resources]\nskills = ["a/**", "!b"]\n',
)


def test_a_manifest_is_read_or_refused_by_its_files_name(tmp_path):
    (tmp_path / "main.py").touch()
    for text in mutants(*MANIFESTS):
        (tmp_path / manifest.FILE_NAME).write_bytes(raw(text))
        with reporting(text), explained("mine/stockade.toml"):
            found = manifest.read_folder(tmp_path, "mine")
            assert not found.entry or (tmp_path / found.entry).resolve().is_relative_to(tmp_path)


def test_a_scripts_metadata_is_read_or_refused_by_its_files_name(tmp_path):
    script = (
        '# /// script\n# dependencies = ["a==1"]\n# [tool.stockade]\n# name = "a"\n'
        '# capabilities = ["tools", "net:a.test"]\n# secrets = {}\n# ///\nprint(1)\n'
    )
    for text in mutants(script):
        (tmp_path / "a.py").write_bytes(raw(text))
        with reporting(text), explained("mine.py"):
            assert manifest.read_script(tmp_path / "a.py", Path("mine.py")).entry == "a.py"


def test_settings_are_read_or_refused_by_their_files_name(tmp_path):
    samples = (
        'model = "a/b"\nthinking = "low"\n[approval]\nautonomy = "manual"\ntools = { bash = "ask" }\n'
        'bash_allow = ["ls*"]\n[limits]\nhook_seconds = 10\nmemory_mb = 64\n',
        'extensions = ["npm:a@1", { source = "./b", skills = ["x"] }]\n[sandbox]\nhosts = ["a.test"]\n'
        'read = ["/a"]\nenv = ["A"]\n[network]\nproxy = "http://u:p@a.test:1"\n[config.a]\nb = 1\n',
    )
    for text in mutants(*samples):
        (tmp_path / "mine.toml").write_bytes(raw(text))
        with reporting(text), explained("mine.toml"):
            toml_file.read(tmp_path / "mine.toml", Settings).model_dump(mode="json")


@contextmanager
def explained(file):
    try:
        yield
    except UsageError as error:
        problem = str(error)
    else:
        return
    assert file in problem
    assert is_plain(problem)
    assert len(problem) < 10_000


def test_each_json_line_is_a_record_or_an_error_and_the_next_is_unharmed():
    samples = (
        '{"type": "prompt", "id": 1, "message": "é \\ud83d\\ude00", "images": [{"a": [1.5e3, null]}]}',
    )
    for text in mutants(*samples):
        with reporting(text):
            lines = Lines(limit=6000)
            *found, last = (
                each for piece in pieces(raw(text) + b'\n{"next": 1}\n') for each in lines.feed(piece)
            )
            assert last == {"next": 1}
            assert len(found) <= text.count("\n") + 1
            for record in found:
                if not isinstance(record, ValueError):
                    assert json.dumps(record, ensure_ascii=False, allow_nan=False).encode().startswith(b"{")


def test_the_shell_judge_answers_for_any_line_and_allows_none_in_doubt():
    samples = (
        "A=1 env -i B=2 ok 'a b' \"$(ok `ok`)\" 2>&1 >> f <<< x | xargs -n1 ok && (ok; { ok; }) &",
        "for i in a b; do if [ -f $i ]; then ok ${i:-x} $'\\x41'; fi; done; case a in a) ok;; esac",
        "ok <<-'E' | timeout 5 sh -c 'ok é'\n\tbody\n\tE\nfind . -exec ok {} \\; ; export A=$((1 + 2))",
    )
    for text in mutants(*samples):
        with reporting(text):
            found = judge(text, ["ok*"], ["bad*"])
            assert not (found.allowed and (found.doubt or found.unresolved or found.denied_by))


class Canned(ByteStream):
    """A peer in memory, so that no request, however it is damaged, reaches a socket."""

    def __init__(self, chunks):
        self.chunks, self.sent = iter(chunks), b""

    async def receive(self, max_bytes=0):
        await anyio.lowlevel.checkpoint()
        if chunk := next(self.chunks, b""):
            return chunk
        raise anyio.EndOfStream

    async def send(self, item):
        self.sent += item

    async def send_eof(self):
        pass

    async def aclose(self):
        pass


REQUESTS = (
    "GET http://good.test/a?b=c HTTP/1.1\r\nHost: evil.test\r\nConnection: keep-alive, x\r\nX: 1\r\n\r\n" * 2,
    "POST http://good.test:80 HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 3\r\n\r\nabc",
    "PUT https://GOOD.test./ HTTP/1.1\r\nHost: a\r\n"
    "Transfer-Encoding: chunked\r\n\r\n1;x\r\na\r\n0\r\nT: 1\r\n\r\n",
    "HEAD http://good.test@evil.test/ HTTP/1.0\r\nProxy-Authorization: Basic YTpi\r\n\r\n",
    "CONNECT good.test:443 HTTP/1.1\r\nHost: good.test\r\n\r\nhello",
)


async def test_the_proxy_refuses_a_request_or_sends_it_well_formed_to_the_granted_host(monkeypatch):
    servers, forwarded = [], 0

    async def dial(route, roots, tunnel, **options):
        servers.append((route.to.host, tunnel, Canned([b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"])))
        return servers[-1][2]

    monkeypatch.setattr(connection, "dial", dial)
    gate = NetworkGate(
        actor="fuzz",
        access=NetworkAccess(
            lambda to: to.host in ("good.test", "192.0.2.1"), mock.AsyncMock(return_value="not granted")
        ),
        ceiling=Ceiling(),
        resolver=lambda host: ["192.0.2.1"],
        settings=NetworkSettings(),
        environ={},
        audit=None,
    )
    monkeypatch.setattr(gate, "record", lambda *fields, **detail: anyio.lowlevel.checkpoint())
    proxy = connection.Proxy(gate, tuple, "", None, lambda host: "", None, lambda: None)
    for text in mutants(*REQUESTS):
        servers.clear()
        with reporting(text), anyio.fail_after(60):
            await connection.Connection(proxy, client := Canned(pieces(raw(text)))).serve()
            assert client.sent.startswith(b"HTTP/1.1 ") or not client.sent
            assert b"The proxy failed" not in client.sent
            for host, tunnel, server in servers:
                assert host == "good.test"
                if not tunnel:
                    (reader := h11.Connection(h11.SERVER)).receive_data(server.sent)
                    assert dict(reader.next_event().headers)[b"host"].split(b":")[0] == b"good.test"
                    forwarded += 1
    assert forwarded > ROUNDS // 20
