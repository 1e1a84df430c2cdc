"""Drives the real terminal interface: in this process, or as the installed command in a pseudo-terminal."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time
from contextlib import asynccontextmanager, suppress

import anyio
import pyte
from textual import events
from textual.keys import _character_to_key

from stockade.frontends.terminal.app import TerminalApp
from stockade.frontends.terminal.decision import DecisionSheet
from support.host import Written

PATIENCE = 100


def key(name):
    return events.Key(_character_to_key(name), name) if len(name) == 1 else events.Key(name, None)


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def desk(self):
        return self.app.desk

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    def row(self, text):
        return next(row for row in self.text.split("\n") if text in row)

    def style_of(self, text):
        return next(part.style for strip in self.strips for part in strip if text in part.text)

    async def until(self, wanted):
        """Waits for a text to be on the screen, or for a function to give something true."""
        with anyio.move_on_after(PATIENCE):
            while not (wanted() if callable(wanted) else wanted in self.text):
                assert not self.app.failure, self.app.failure
                await anyio.sleep(0.03)
            return
        raise AssertionError(f"{wanted!r} never came:\n{self.text}")

    async def gone(self, text):
        await self.until(lambda: text not in self.text)

    async def send(self, *inputs):
        """Returns once the app has handled them."""
        handled = anyio.Event()
        for each in inputs:
            self.app.post_message(each)
        self.app.call_later(handled.set)
        await handled.wait()

    async def press(self, *names):
        await self.send(*map(key, names))

    async def paste(self, text):
        await self.send(events.Paste(text))

    async def enter(self, text):
        await self.press(*text, "enter")

    async def asked(self, text):
        """Waits until one of the host's questions is on the screen."""

        def ready():
            sheet = self.desk.top_sheet()
            return isinstance(sheet, DecisionSheet) and sheet.heeds(events.Event().time) and text in self.text

        await self.until(ready)

    async def answer(self, text, *keys):
        await self.asked(text)
        await self.press("shift+tab", *keys)

    async def idle(self):
        await self.until(lambda: self.desk.hosted and not self.desk.working and not self.desk.running)


@asynccontextmanager
async def terminal(bench, *extensions, size=(80, 24), started=True, **options):
    """With `started`, it waits for the host, which a grant question would hold up."""
    if server := getattr(bench, "_server", None):
        server.install(bench._monkeypatch)
    written = [each if isinstance(each, Written) else Written(str(each), []) for each in extensions]
    given = {
        "workspace": bench.workspace,
        "model": server.model if server else "openai/gpt-4.1",
        "extensions": [each.source for each in written],
        "grants": [flag for each in written for flag in each.grants],
    }
    app = TerminalApp(given | options)
    async with app.run_test(size=size) as pilot:
        driver = Driver(app, pilot)
        try:
            if started:
                await driver.idle()
            yield driver
        finally:
            app.desk.leave()
            with anyio.fail_after(PATIENCE):
                while not app._exit and not app.failure:
                    await anyio.sleep(0.03)
    assert not started or not app.failure, app.failure


class _Screen(pyte.Screen):
    def select_graphic_rendition(self, *attributes, private=False):
        """pyte fails on xterm's query about modified keys, which ends in the same letter as a style."""
        if not private:
            super().select_graphic_rendition(*attributes)


class Pty:
    """A command in a pseudo-terminal, and the screen that its output draws."""

    def __init__(self, start, columns=80, rows=24):
        """`start` takes Popen's keywords and gives the process."""
        self._fd, child = pty.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        self.screen, self.raw = _Screen(columns, rows), b""
        self._stream = pyte.ByteStream(self.screen)
        self.process = start(stdin=child, stdout=child, stderr=child, start_new_session=True)
        os.close(child)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)

    @property
    def text(self):
        return "\n".join(self.screen.display)

    def write(self, text):
        os.write(self._fd, text.encode())

    def read(self, seconds=0.05):
        """What has arrived; None once the command has closed the terminal."""
        if not select.select([self._fd], [], [], seconds)[0]:
            return b""
        with suppress(OSError):
            data = os.read(self._fd, 1 << 16)
            self.raw += data
            self._stream.feed(data)
            return data or None

    def until(self, text):
        deadline = time.monotonic() + PATIENCE
        while text not in self.text:
            assert self.read() is not None, f"it ended before {text!r}:\n{self.text}"
            assert time.monotonic() < deadline, f"{text!r} never came:\n{self.text}"

    def wait(self):
        deadline = time.monotonic() + PATIENCE
        while self.read() is not None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self.process.args, PATIENCE)
        return self.process.wait(PATIENCE)
