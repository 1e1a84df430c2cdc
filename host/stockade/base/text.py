"""Makes untrusted text safe to show and to store."""

import json
import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

# Control codes other than tab and newline, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Spells out whatever a terminal would act on."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], well_formed(text).replace("\r\n", "\n"))


def one_line(text: str, limit: int = 200) -> str:
    """Inert text that cannot start a line of its own."""
    line = " ".join(inert(text[: limit * 4]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which neither protobuf nor SQLite accepts."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def decode_typed(data: bytes) -> str:
    """A file that somebody typed, with LF line ends. Raises UnicodeError unless it is Unicode text.

    Windows tools save UTF-16 unasked, and Python's JSON reader already tells the Unicode encodings apart.
    """
    text = data.decode(json.detect_encoding(data))
    if "\0" in text:
        raise UnicodeError("it is binary")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def pasting_fix(culprit: str) -> str:
    """What to do if the character at a syntax error is one that pasted text brings; otherwise empty."""
    if culprit == "`":
        return "Remove the backticks, which are Markdown."
    if not culprit.isascii():
        return f"Retype the {unicodedata.name(culprit, 'character').lower()} there in plain ASCII."
    return ""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known name; empty if none is near."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""
