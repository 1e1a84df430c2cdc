"""Reads one word as bash does. Where that disagrees with the grammar's reading, the line is not trusted."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

# Expansions that evaluate nothing. Bash runs code that it finds in subscripts, offsets and arithmetic.
INERT_EXPANSION = re.compile(
    rb"\$([A-Za-z_]\w*|[\d@*#?$!-]"
    rb"|\{#?(\w+|[@*?])\}|\{\w+(:?[-+]|[#%/^,])[\w./*?:,@%#=+ -]*\}|\{PIPESTATUS\[[\d@]\]\}"
    rb"|\(\([\d +*/%-]+\)\))"
)
BREAKS = b" \t\n;&|<>()"
_ANSI_C = re.compile(rb"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
_ANSI_C_ASCII = re.compile(rb"([ -\[\]-~]|\\([abfnrtv\\'\"]|x[0-7][0-9a-fA-F]|[01][0-7]{2}))*")
_WILDCARD = re.compile(rb"[*?]|\[.*\]|\{(?>.*?(,|\.\.)).*\}|(?<![^=:])~", re.DOTALL)


class Unreadable(Exception):
    """The message completes "cannot be checked: …"."""


@dataclass(frozen=True)
class Word:
    """One word of a command, as it was written and as bash would read it."""

    raw: str
    text: str  # without its quotes; expansions are left as written
    fixed: int | None = None  # how much of the text comes before its first expansion, if it has one

    @property
    def known(self) -> bool:
        return self.fixed is None


def read_word(raw: bytes, substitutions: Mapping[int, int]) -> Word:
    """`substitutions` maps the start of each command or process substitution to its end."""
    text, at, quoted = bytearray(), 0, False
    expansions: list[int] = []
    pending = dict(substitutions)
    while at < len(raw):
        char, following = raw[at : at + 1], raw[at + 1 : at + 2]
        inert = INERT_EXPANSION.match(raw, at)
        if end := pending.pop(at, None) or (inert and inert.end()):
            expansions.append(len(text))
            text += raw[at:end]
        elif char == b"\\" and following:
            end = at + 2
            if following != b"\n":
                text += raw[at:end] if quoted and following not in b'$`"\\' else following
        elif char == b'"':
            end, quoted = at + 1, not quoted
        elif char == b"'" and not quoted and (end := raw.find(b"'", at + 1) + 1):
            text += raw[at + 1 : end - 1]
        elif not quoted and (ansi := _ANSI_C.match(raw, at)):
            end = ansi.end()
            if not _ANSI_C_ASCII.fullmatch(ansi[1]) or b"\0" in (
                value := ansi[1].decode("unicode_escape").encode()
            ):
                raise Unreadable("it has an unusual escape in $'…'")
            text += value
        elif char == b"$" and following and following in (b"{([" if quoted else b"{([\"'"):
            raise Unreadable("it has an expansion that can run code")
        elif char in (b"`\\" if quoted else b"`\\'" + BREAKS) or raw.startswith(b"$\\\n", at):
            raise Unreadable("its quoting is unusual")
        else:
            end = at + 1
            if not quoted and not expansions and _WILDCARD.match(raw, at):
                expansions.append(len(text))
            text += char
        at = end
    if quoted or pending:
        raise Unreadable("its quoting is unusual")
    fixed = len(text[: expansions[0]].decode()) if expansions else None
    return Word(raw.decode(), text.decode(), fixed)
