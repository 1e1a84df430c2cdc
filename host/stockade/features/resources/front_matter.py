"""Markdown with YAML at its top."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from stockade.base.errors import UsageError
from stockade.base.lazy import lazy_module
from stockade.base.text import one_line

_yaml = lazy_module("stockade.features.resources.plain_yaml")

_OPENING = re.compile(r"\s*---[^\S\n]*\n")
_CLOSING = re.compile(r"^---[^\S\n]*$", re.MULTILINE)
_MAX_CHARACTERS = 16_000
# A key at the top level, with its value and the indented lines that continue it.
_ENTRY = re.compile(r"^(?P<key>[\w-]+):(?!\S)(?P<value>.*(?:\n+[ \t].*)*)", re.MULTILINE)
# A value that YAML reads as its writer meant it: in quotes, perhaps before a comment, or a block of text.
_DELIBERATE = re.compile(r"""(?s)(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')(?:\s+#[^\n]*)?|[|>][-+\d]*(?:\s.*)?""")
_PROSE_KEYS = {"description", "argument-hint", "label", "system_prompt"}
_NAME = re.compile(r"\w[\w.-]{0,63}")


def split(text: str, path: Path) -> tuple[dict[str, Any], str]:
    """The keys, if there are any, and the body."""
    if not (opening := _OPENING.match(text)):
        return {}, text.strip()
    if not (closing := _CLOSING.search(text, opening.end())):
        raise UsageError(f"{path}: the front matter never ends. Close it with a line of ---.")
    if len(head := text[opening.end() : closing.start()]) > _MAX_CHARACTERS:
        raise UsageError(f"{path}: the front matter is over {_MAX_CHARACTERS:,} characters. Shorten it.")
    keys = _yaml.load(_ENTRY.sub(_quote_prose, head), path, first_line=opening[0].count("\n") + 1)
    if not isinstance(keys, dict):
        raise UsageError(f"{path}: the front matter must be lines of `key: value`.")
    return keys, text[closing.end() :].strip()


def _quote_prose(entry: re.Match[str]) -> str:
    """People type sentences here without quotes, and YAML would trip over a colon or stop at a #.

    Other keys may be lists that limit tools, so a mistake in one must stay an error. Their value is taken
    as text only if it starts with a word and holds a colon, as in `allowed-tools: Bash(echo a: b)`.
    """
    value = entry["value"].strip()
    is_sentence = re.match(r"[ \t]+\w[^#\n]*:(?!\S)", entry["value"]) and "\n" not in value
    is_list = re.match(r"[ \t]*\n\s*- ", entry["value"])
    if _DELIBERATE.fullmatch(value) or is_list or not (entry["key"] in _PROSE_KEYS or is_sentence):
        return entry[0]
    # The empty lines keep the line numbers in later errors right.
    quoted = json.dumps(" ".join(value.split()), ensure_ascii=False)
    return f"{entry['key']}: {quoted}" + "\n" * entry[0].count("\n")


def text_at(keys: dict[str, Any], key: str, path: Path) -> str:
    if not isinstance(value := keys.get(key, ""), str):
        raise UsageError(f"{path}: {key} must be text. Put it in quotes.")
    return " ".join(value.split())


def checked_name(name: str, path: Path) -> str:
    """A name that can be typed after a slash. One with spaces gets hyphens."""
    if not _NAME.fullmatch(name := "-".join(unicodedata.normalize("NFC", name).split())):
        raise UsageError(
            f"{path}: '{one_line(name, 80)}' cannot be a name. Use up to 64 letters, digits and -."
        )
    return name
