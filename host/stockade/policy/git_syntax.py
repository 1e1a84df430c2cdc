"""Reads and edits the text of a git config file, without running git, which would obey it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

_SECTION = re.compile(r'\[([\w.-]*+)(?:[ \t\r]++"((?>(?:[^"\\\n]|\\.)*))")?\]')
_ENTRY = re.compile(
    r"([A-Za-z][\w-]*+)[ \t]*+"
    r'(?:=((?>(?:[^"\\\n#;]|\\\r\n|\\[\s\S]|"(?>(?:[^"\\\n]|\\\r\n|\\[\s\S])*)")*)))?',
)
_BETWEEN = re.compile(r"(?>(?:[\s\ufeff]++|[#;].*+)*)")
_PIECE = re.compile(r"\\[\s\S]|[\s\S]")
_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\b": "\b", "\\\n": ""}


@dataclass(frozen=True)
class ConfigItem:
    """A section's header, or an entry, and where it is in the text."""

    section: str  # with its subsection, as in `remote.origin`
    name: str  # as it is spelt; empty for a header
    value: str | None  # None for a name with no `=`, which git takes as true
    start: int
    end: int

    @property
    def key(self) -> str:
        return f"{self.section}.{self.name.lower()}"


def items(text: str) -> Iterator[ConfigItem]:
    """Stops at a syntax error, as git does."""
    section, at = "", 0
    while between := _BETWEEN.match(text, at):
        if found := _SECTION.match(text, between.end()):
            section = found[1].lower()
            if found[2] is not None:
                section += "." + re.sub(r"\\(.)", r"\1", found[2])
            yield ConfigItem(section, "", None, *found.span())
        elif found := _ENTRY.match(text, between.end()):
            value = None if found[2] is None else _unquote(found[2].replace("\r\n", "\n"))
            # The spaces before a comment are no part of the entry.
            before_comment = text.startswith(("#", ";"), found.end())
            end = found.start() + len(found[0].rstrip(" \t") if before_comment else found[0])
            yield ConfigItem(section, found[1], value, found.start(), end)
        else:
            return
        at = found.end()


def parse(text: str) -> Iterator[tuple[str, str]]:
    """Each `section.subsection.key` and its value."""
    return ((item.key, item.value or "") for item in items(text) if item.name)


def is_well_formed(text: str) -> bool:
    end = max((item.end for item in items(text)), default=0)
    return "\0" not in text and _BETWEEN.fullmatch(text, end) is not None


def entry_text(name: str, value: str | None) -> str:
    if value is None:
        return name
    escaped = re.sub(r'["\\]', r"\\\g<0>", value).replace("\n", "\\n").replace("\t", "\\t")
    needs_quotes = value != value.strip() or re.search(r"[#;]|[^\S \n\t]", value)
    return f'{name} = "{escaped}"' if needs_quotes else f"{name} = {escaped}"


def header_text(section: str) -> str:
    name, dot, subsection = section.partition(".")
    escaped = re.sub(r'["\\]', r"\\\g<0>", subsection)
    return f'[{name} "{escaped}"]' if dot else f"[{name}]"


def edit(text: str, replaced: Mapping[ConfigItem, str], added: Mapping[str, Sequence[str]]) -> str:
    """Replaces some items, or removes them if their new text is empty, and adds entries to sections.

    Every other byte stays, comments included.
    """
    last = {item.section: item for item in items(text)}
    changes = [(item.start, item.end, new) for item, new in replaced.items() if new]
    for item in (item for item, new in replaced.items() if not new):
        line_start = text.rfind("\n", 0, item.start) + 1
        alone = not text[line_start : item.start].strip() and text[item.end : item.end + 1] == "\n"
        changes.append((line_start, item.end + 1, "") if alone else (item.start, item.end, ""))
    tail = ""
    for section, entries in added.items():
        lines = "".join(f"\t{entry}\n" for entry in entries)
        end = last[section].end if section in last else len(text)
        if rest_of_line := re.compile(r"[ \t\r]*(?:[#;].*)?\n").match(text, end):
            changes.append((rest_of_line.end(), rest_of_line.end(), lines))
        else:
            tail += f"{header_text(section)}\n{lines}"
    for start, end, new in sorted(changes, reverse=True):
        text = text[:start] + new + text[end:]
    return text + ("\n" if tail and text and not text.endswith("\n") else "") + tail


def _unquote(raw: str) -> str:
    value: list[str] = []
    spaces, quoted = "", False
    for piece in _PIECE.findall(raw):
        if piece in " \t\r" and not quoted:
            spaces += piece if value else ""
            continue
        quoted ^= piece == '"'
        if text := spaces + ("" if piece == '"' else _ESCAPES.get(piece, piece[-1])):
            value.append(text)
        spaces = ""
    return "".join(value)
