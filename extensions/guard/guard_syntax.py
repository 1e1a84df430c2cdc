"""Reads enough of bash's grammar to find each command. It accepts anything, as far as it makes sense."""

from __future__ import annotations

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Expansion:
    source: str | Script
    """A variable's name, or the commands whose output it stands for."""
    quoted: bool


Word = list[str | Expansion]


@dataclass
class Command:
    words: list[Word] = field(default_factory=list)
    inputs: list[Word] = field(default_factory=list)
    """What is redirected into it: files, here-documents and here-strings."""
    outputs: list[Word] = field(default_factory=list)
    subshells: list[Script] = field(default_factory=list)


Pipeline = list[Command]
Script = list[Pipeline]

_BLANK = re.compile(r"(?:[ \t\r]|\\\n)+|#[^\n]*")
_REDIRECT = re.compile(r"\d{0,3}(<<<|<<-?|<[&>]?|&?>[>|&]?)(?!\()[ \t]*")
_SEPARATOR = re.compile(r"\|\||\|&?|&&?|[;\n)]")
_PLAIN = re.compile(r"[^ \t\r\n;&|()<>'\"\\$`]+")
_PLAIN_QUOTED = re.compile(r'[^"\\$`]+|"')
_HOME = re.compile(r"~[\w.-]*(?=[/\s;&|)]|$)")
_SINGLE = re.compile(r"'([^']*)'?")
_ANSI = re.compile(r"\$'((?>(?:[^'\\]|\\.)*))'?", re.DOTALL)
_BACKTICKS = re.compile(r"`((?>(?:[^`\\]|\\.)*))`?", re.DOTALL)
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?$!-])")
_BRACED = re.compile(r"\$\{(\w*)(:?[-?=]|(?=\}))?")


def parse(text: str) -> Script:
    return _Reader(text).script()


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.documents: list[tuple[Command, str, bool]] = []

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def skip(self, *prefixes: str) -> bool:
        found = self.text.startswith(prefixes, self.at)
        self.at += len(prefixes[0]) * found
        return found

    def script(self, nested: bool = False, arithmetic: bool = False) -> Script:
        script = [[command := Command()]]
        while self.at < len(self.text):
            if self.take(_BLANK):
                continue
            if redirect := self.take(_REDIRECT):
                # In arithmetic, << is a shift.
                self.redirect(command, "<" if arithmetic else redirect[1])
            elif self.skip("("):
                command.subshells.append(self.parenthesised(arithmetic))
                if command.words and command.subshells[-1] == [[Command()]]:
                    # It names a function, whose body is judged as if it ran.
                    script.append([command := Command()])
            elif separator := self.take(_SEPARATOR):
                if separator[0] == ")" and nested:
                    break
                if separator[0] == "\n":
                    self.read_documents()
                    if command == Command():
                        continue
                if separator[0] not in ("|", "|&"):
                    script.append([])
                script[-1].append(command := Command())
            else:
                command.words.append(self.word())
        return script

    def parenthesised(self, arithmetic: bool = False) -> Script:
        return self.script(True, arithmetic or self.text.startswith("(", self.at))

    def redirect(self, command: Command, operator: str) -> None:
        start = self.at
        target = self.word()
        if operator in ("<<", "<<-"):
            written = self.text[start : self.at]
            delimiter = re.sub(r"['\"\\]", "", written)
            self.documents.append((command, delimiter, delimiter == written))
        else:
            (command.outputs if ">" in operator else command.inputs).append(target)

    def read_documents(self) -> None:
        for command, delimiter, expands in self.documents:
            last_line = re.compile(rf"^\t*{re.escape(delimiter)}\r?$", re.MULTILINE)
            end = last_line.search(self.text, self.at)
            body = self.text[self.at : end.start() if end else None]
            command.inputs.append(_Reader(body).quoted(closer=None) if expands else [body])
            self.at = end.end() if end else len(self.text)
        self.documents = []

    def word(self) -> Word:
        word: Word = [Expansion("HOME", True)] if self.take(_HOME) else []
        while True:
            if plain := self.take(_PLAIN):
                word.append(plain[0])
            elif single := self.take(_SINGLE):
                word.append(single[1])
            elif ansi := self.take(_ANSI):
                word.append(_unescaped(ansi[1]))
            elif self.skip('$"') or self.skip('"'):
                word += self.quoted(closer='"')
            elif self.skip("<(", ">("):
                word.append(Expansion(self.script(nested=True), True))
            elif self.text.startswith(("\\", "$", "`"), self.at):
                word += self.special(quoted=False)
            else:
                return word

    def quoted(self, closer: str | None) -> Word:
        word: Word = [""]
        while self.at < len(self.text) and not (closer and self.skip(closer)):
            plain = self.take(_PLAIN_QUOTED)
            word += [plain[0]] if plain else self.special(quoted=True)
        return word

    def special(self, quoted: bool) -> Word:
        """Reads what starts with a backslash, a dollar or a backtick."""
        if self.skip("\\"):
            escaped = self.text[self.at : self.at + 1]
            self.at += 1
            return ["" if escaped == "\n" else "\\" * (quoted and escaped not in '$`"\\') + escaped]
        if backticks := self.take(_BACKTICKS):
            return [Expansion(parse(re.sub(r"\\([$`\\])", r"\1", backticks[1])), quoted)]
        if self.skip("$("):
            return [Expansion(self.parenthesised(), quoted)]
        if braced := self.take(_BRACED):
            # What follows the name may hold commands, which are kept as a value that nobody knows.
            inner: Word = []
            while self.at < len(self.text) and not self.skip("}"):
                if self.text.startswith(("\\", "$", "`"), self.at):
                    inner += self.special(quoted)
                else:
                    self.at += 1
            commands = [
                part for part in inner if isinstance(part, Expansion) and isinstance(part.source, list)
            ]
            return [Expansion("" if braced[2] is None else braced[1], quoted), *commands]
        if variable := self.take(_VARIABLE):
            return [Expansion(variable[1], quoted)]
        self.at += 1
        return ["$"]


def _unescaped(text: str) -> str:
    try:
        return text.encode("latin-1", "backslashreplace").decode("unicode_escape")
    except UnicodeDecodeError:
        return text
