"""Markdown files that become prompts, with Pi's syntax for arguments."""

import re
from dataclasses import dataclass

from stockade.base.errors import UsageError
from stockade.features.resources import front_matter
from stockade.features.resources.reading import Document
from stockade_protocol import pb

# A quote opens only at the start of a word and only if it closes, so that "don't" stays a word.
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_PLACE = re.compile(
    r"\$\{(?P<braced>\d{1,3}|@|ARGUMENTS)(?::-(?P<default>[^}\n]{0,1000}))?\}"
    r"|\$\{@:(?P<start>\d{1,3})(?::(?P<length>\d{1,3}))?\}"
    r"|\$(?P<bare>\d{1,3}(?!\d)|@|ARGUMENTS)"
)
_HINT = re.compile(r"<([^<>]*)>|\[([^\[\]]*)\]|(\S+)")
_MAX_CHARACTERS = 10_000_000


@dataclass(frozen=True)
class Template:
    name: str
    owner: str
    description: str
    hint: str
    body: str

    @property
    def spec(self) -> pb.CommandSpec:
        arguments = (
            pb.CommandArgument(description=required or optional or word, required=bool(required))
            for required, optional, word in _HINT.findall(self.hint)
        )
        return pb.CommandSpec(name=self.name, description=self.description, arguments=arguments)

    def filled(self, arguments: str) -> str:
        """In one pass, so that an argument is never itself filled in."""
        words, places = split_words(arguments), len(_PLACE.findall(self.body))
        if not places:
            return f"{self.body}\n\n{arguments}".rstrip()
        if places * len(arguments) > _MAX_CHARACTERS:
            raise UsageError(f"/{self.name} would be over {_MAX_CHARACTERS:,} characters. Give it less.")

        def value(place: re.Match[str]) -> str:
            if place["start"]:
                rest = words[max(int(place["start"]) - 1, 0) :]
                return " ".join(rest[: int(place["length"])] if place["length"] else rest)
            which = place["braced"] or place["bare"]
            chosen = words[int(which) - 1 : int(which)] if which.isdecimal() else words
            return " ".join(chosen) or place["default"] or ""

        return _PLACE.sub(value, self.body)


def split_words(arguments: str) -> list[str]:
    """At spaces, but for those in quotes. It never fails: people type prose here."""
    return ["".join(parts) for parts in _WORD.findall(arguments)]


def parse(document: Document) -> Template:
    keys, body = front_matter.split(document.text, document.path)
    if not body:
        raise UsageError(f"{document.path} has no prompt. Write one below the front matter.")
    if isinstance(hint := keys.get("argument-hint"), list):
        keys["argument-hint"] = " ".join(f"[{each}]" for each in hint)
    description = front_matter.text_at(keys, "description", document.path) or body.partition("\n")[0]
    return Template(
        name=front_matter.checked_name(document.path.stem, document.path),
        owner=document.owner,
        description=description.strip()[:200],
        hint=front_matter.text_at(keys, "argument-hint", document.path),
        body=body,
    )
