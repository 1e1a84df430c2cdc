"""The installed command, in a pseudo-terminal."""

import re
import signal
from functools import partial

from support.model_server import call
from support.terminal import Pty

XTERM = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"}
COLOUR = rb"\x1b\[(?:\d+;)*(?:[34][0-8]|9[0-7])[;m]"


def test_a_run_shows_escape_sequences_harmlessly_and_gives_the_terminal_back(bench):
    hostile = "\x1b]0;owned\x07 \u202e &#x202e; \x1b[2J [link](http://x)"
    write = call("write", path="\x1b]0;owned\x07.txt", content=hostile)
    server = bench.model(write, f"Wrote {hostile}")
    with server, Pty(partial(bench.popen, "--model", server.model, env=XTERM)) as pty:
        pty.until("F1 keys")
        pty.write("Write it\r")
        pty.until("1. Allow once")
        pty.write("\x1b[Z1")
        pty.until(r"Wrote \x1b]0;owned\x07 \u202e \u202e \x1b[2J link (http://x)")
        pty.write("\x11")
        assert pty.wait() == 0
    assert [file.read_text() for file in bench.workspace.iterdir()] == [hostile]
    assert not re.search(b"\x1b]0;|\x1b]8;|" + "\u202e".encode(), pty.raw)
    assert re.search(COLOUR, pty.raw)
    assert b"To continue: stockade --session " in pty.raw.rpartition(b"\x1b[?1049l")[2]


def test_no_color_draws_no_colour_and_a_signal_gives_the_terminal_back(bench):
    with Pty(partial(bench.popen, env=XTERM | {"NO_COLOR": "1"})) as pty:
        pty.until("Choose a model provider")
        pty.process.send_signal(signal.SIGTERM)
        assert pty.wait() == 128 + signal.SIGTERM
    assert not re.search(COLOUR, pty.raw)
    assert b"\x1b[?1049l" in pty.raw


def test_a_bad_start_is_explained_after_the_screen_has_closed(bench):
    with Pty(partial(bench.popen, "-e", "missing.py", env=XTERM)) as pty:
        assert pty.wait() == 2
    last = pty.raw.rpartition(b"\x1b[?1049l")[2]
    assert b"missing.py" in last
    assert b"Traceback" not in last


def test_without_a_terminal_it_says_to_use_p(bench):
    done = bench.command()
    assert done.returncode == 2
    assert "-p" in done.stderr
