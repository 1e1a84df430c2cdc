"""An extension's log: what it prints, what it logs, and why it failed."""

import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stockade.config.paths import private_folder
from stockade.text import inert

_LINE = 2000


class Log:
    """Takes text that is already scrubbed. A log that cannot be written never stops anything."""

    def __init__(self, path: Path, max_bytes: int, on_line: Callable[[str], None]) -> None:
        self.path = path
        self.recent: deque[str] = deque(maxlen=200)
        self._max_bytes = max_bytes
        self._on_line = on_line
        self._partial = ""

    def feed(self, text: str) -> None:
        """Takes output in pieces of any size."""
        whole, newline, self._partial = (self._partial + text).rpartition("\n")
        if len(self._partial) > _LINE:
            whole, newline, self._partial = whole + newline + self._partial, "\n", ""
        if newline:
            self.write(whole.removesuffix("\r"))

    def flush(self) -> None:
        if self._partial:
            self.feed("\n")

    def write(self, text: str) -> None:
        lines = [line[:_LINE] for line in inert(text).split("\n")][-self.recent.maxlen :]  # type: ignore[operator]
        self.recent.extend(lines)
        for line in lines:
            self._on_line(line)
        stamp = time.strftime("%Y-%m-%d %H:%M:%S")
        with suppress(OSError):
            private_folder(self.path.parent)
            with self.path.open("a", encoding="utf-8") as file:
                file.writelines(f"{stamp} {line}\n" for line in lines)
                if file.tell() > self._max_bytes:
                    os.replace(self.path, self.path.with_suffix(".old"))

    def tail(self, lines: int = 15) -> str:
        """Indented, so that none of it can pass for the host's own words."""
        return "".join(f"\n  | {line}" for line in list(self.recent)[-lines:])
