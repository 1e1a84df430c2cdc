"""Shortens long tool output, and keeps the whole where `read` can page through it."""

import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

from stockade.base.text import well_formed
from stockade.config.paths import Paths, private_folder

MAX_LINES = 1000
MAX_BYTES = 50 * 1024
_KEEP_SECONDS = 14 * 24 * 3600
_KEEP_BYTES = 512 << 20
_FOLD = 10_000  # characters; even at four bytes each, a line fits in one page of `read`


class Overflow:
    def __init__(self, paths: Paths, folder: Path | None = None) -> None:
        """`folder` is one project's, inside the folder for all. That project's commands can read it."""
        self.all = paths.state.resolve() / "overflow"
        self.folder = folder or self.all

    def truncate(
        self, text: str, max_lines: int = MAX_LINES, max_bytes: int = MAX_BYTES, save: bool = True
    ) -> str:
        """The text if it fits; otherwise its head, a notice and its tail, together within the limits.

        The notice is never cut, so limits too small for it give the notice alone.
        """
        text = well_formed(text)
        data = text.encode()
        count = data.count(b"\n") + (not data.endswith(b"\n"))
        if count <= max_lines and len(data) <= max_bytes:
            return text
        saved = self._save(text) if save else ""
        notice = f"[Cut here: the whole is {count:,} lines, {len(data):,} bytes.{saved}]"
        lines, room = max(max_lines - 1, 0), max(max_bytes - len(notice.encode()) - 2, 0)
        head = _first_lines(data[: room // 2], lines - lines // 2)
        tail = _first_lines(data.removesuffix(b"\n")[::-1][: room // 2], lines // 2)[::-1]
        # A character that the cut went through is dropped.
        parts = (head.decode(errors="ignore"), notice, tail.decode(errors="ignore"))
        return "\n".join(part for part in parts if part)

    def _save(self, text: str) -> str:
        lines = text.split("\n")
        folded = [line[at : at + _FOLD] for line in lines for at in range(0, len(line) or 1, _FOLD)]
        # The name cannot be guessed, and the file tools cannot list the folder.
        file = self.folder / f"{secrets.token_hex(12)}.txt"
        try:
            private_folder(self.all)
            self.folder.mkdir(exist_ok=True)
            self._prune()
            file.write_bytes("\n".join(folded).encode())
        except OSError as error:
            return f" It could not be saved: {error.strerror}."
        return f" Page through it with read{', long lines folded' * (len(folded) > len(lines))}: {file} "

    def _prune(self) -> None:
        files: list[tuple[os.stat_result, Path]] = []
        for file in self.all.rglob("*.txt"):
            with suppress(FileNotFoundError):  # another process prunes too
                files.append((file.stat(), file))
        total = 0
        for status, file in sorted(files, key=lambda found: -found[0].st_mtime):
            total += status.st_size
            if total > _KEEP_BYTES or time.time() - status.st_mtime > _KEEP_SECONDS:
                file.unlink(missing_ok=True)


def _first_lines(data: bytes, count: int) -> bytes:
    """Up to `count` lines. The last, which was cut, is dropped unless it is much of what there is."""
    lines = data.split(b"\n", count)
    return b"\n".join((lines if len(lines[-1]) > len(data) // 4 else lines[:-1])[:count])
