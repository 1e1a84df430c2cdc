"""Reads plain text out of a terminal's bytes, whatever they are and however they are split."""

import codecs
import re
from collections.abc import Sequence

_KEPT = 60_000
_LONGEST_ESCAPE = 4096
_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]+[0-~]|[0-OQ-WYZ\\`-~])"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b]*\x1b?|[ -/]*)\Z")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Screen:
    def __init__(self, limit_phrases: Sequence[str]) -> None:
        self.limit_reached = False
        self._phrases = [_squeezed(phrase) for phrase in limit_phrases]
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = self._recent = self._text = ""

    def feed(self, data: bytes) -> str:
        """Gives the new text."""
        raw, self._held = self._held + self._decoder.decode(data), ""
        if unfinished := _UNFINISHED.search(raw, max(0, len(raw) - _LONGEST_ESCAPE)):
            raw, self._held = raw[: unfinished.start()], unfinished[0]
        text = _CONTROLS.sub("", _ESCAPE.sub(_movement, raw))
        self._text = (self._text + text)[-2 * _KEPT :]
        recent = self._recent + _squeezed(text)
        self.limit_reached |= any(phrase in recent for phrase in self._phrases)
        self._recent = recent[-max(map(len, self._phrases), default=1) :]
        return text

    def transcript(self) -> str:
        """The end of what was shown. Full-screen programs redraw their lines, so each stands once."""
        lines = dict.fromkeys(line.rstrip() for line in reversed(self._text.split("\n")) if line.strip())
        return "\n".join(reversed(lines))[-_KEPT:]


def without(text: str, phrases: Sequence[str]) -> str:
    """An agent shows its prompt, so a limit phrase in carried context would look like its own."""
    for phrase in phrases:
        text = re.sub(r"\s*".join(map(re.escape, "".join(phrase.split()))), "[…]", text, flags=re.IGNORECASE)
    return text


def _movement(escape: re.Match[str]) -> str:
    if not escape[0].startswith("\x1b["):
        return ""
    return " " if escape[0][-1] in "CG" else "\n" if escape[0][-1] in "BEHdf" else ""


def _squeezed(text: str) -> str:
    """Programs often draw a space by moving the cursor, so spaces do not count at all."""
    return "".join(text.split()).casefold()
