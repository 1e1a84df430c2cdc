"""An extension's log: what it prints, what it logs, and why it failed."""

import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stockade.base.text import inert
from stockade.boundary.calls.meter import Meter
from stockade.config.paths import private_folder

_LINE = 2000
_RECENT = 200
_STAMP = "%Y-%m-%d %H:%M:%S "
_STAMP_LENGTH = 20


class Log:
    """One extension's log file and its latest lines. Callers scrub the text. A failed write is ignored."""

    def __init__(
        self, path: Path, max_bytes: int, on_line: Callable[[str], None], on_flood: Callable[[], None]
    ) -> None:
        """`max_bytes` bounds both the file and what the extension may write in a minute."""
        self.path = path
        self.recent: deque[str] = deque(maxlen=_RECENT)
        self._max_bytes, self._on_line, self._on_flood = max_bytes, on_line, on_flood
        self.begin()

    def begin(self) -> None:
        """Starts afresh for a new process, so that the last one's output is not counted against it.

        The last one's lines stay in `recent`, since they tell why it ended.
        """
        self._own_lines = 0
        self._partial = ""
        self._volume = Meter(self._max_bytes)

    def feed(self, text: str) -> None:
        """Takes the extension's output in pieces of any size."""
        whole, newline, self._partial = (self._partial + text).rpartition("\n")
        if len(self._partial) > _LINE:
            whole, newline, self._partial = whole + newline + self._partial, "\n", ""
        if newline:
            self.write(whole.removesuffix("\r"))

    def flush(self) -> None:
        if self._partial:
            self.feed("\n")

    def write(self, text: str) -> None:
        """Logs text from the extension, unless that has passed its limit for this minute."""
        if self._volume.exceeded_by(len(text) + _STAMP_LENGTH * (text.count("\n") + 1)):
            self._on_flood()
        else:
            self.note(text)

    def note(self, text: str) -> None:
        """Logs text from the host, which no limit applies to."""
        lines = [line[:_LINE] for line in inert(text).split("\n")]
        self.recent.extend(lines)
        self._own_lines += len(lines)
        for line in lines[-_RECENT:]:
            self._on_line(line)
        stamp = time.strftime(_STAMP)
        with suppress(OSError):
            private_folder(self.path.parent)
            with self.path.open("a", encoding="utf-8") as file:
                file.writelines(f"{stamp}{line}\n" for line in lines)
                if file.tell() > self._max_bytes:
                    os.replace(self.path, self.path.with_suffix(".old"))

    def tail(self, lines: int = 15) -> str:
        """This process's last lines, each quoted with a bar so that none passes for the host's words."""
        start = len(self.recent) - min(lines, self._own_lines, len(self.recent))
        return "".join(f"\n  | {line}" for line in list(self.recent)[start:])
