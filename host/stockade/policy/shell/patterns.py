r"""Matches commands against rules. `*` stands for any text, `\*` for a star and `\\` for a backslash.

In an allow rule, `*` never stands for what changes the meaning of a command: a redirection, an assignment,
a folder in the program's name, or the step from a wrapper to what it runs. A rule has to spell those out.
They are written here as lone surrogates, which no line that gets this far can hold.
"""

import re
import shlex
from collections.abc import Callable, Sequence
from functools import lru_cache

from stockade.policy.shell.programs import CommandPart
from stockade.policy.shell.words import Word

_MARKS = {sign: chr(0xD800 + index) for index, sign in enumerate(" /=<>")}
_SIGNS = str.maketrans({mark: sign for sign, mark in _MARKS.items()})
_UNMARKED = "[^\ud800-\udfff]"


def allowing(rules: Sequence[str], chain: Sequence[CommandPart]) -> list[str]:
    """Gives rules that together allow every part of a command, or nothing if some part has no rule."""
    if "*" in rules:
        return ["*"]
    reached: dict[int, list[str]] = {0: []}
    for start in range(len(chain)):
        for end in range(start + 1, len(chain) + 1) if start in reached else ():
            spellings = {_spell(chain[start:end], form) for form in (_as_written, _canonical)}
            for rule in rules:
                if any(map(_compile(rule, _UNMARKED).fullmatch, spellings)):
                    reached.setdefault(end, [*reached[start], rule])
    return reached.get(len(chain), [])


def exact(chain: Sequence[CommandPart]) -> str:
    """The rule that matches this command and no other."""
    return re.sub(r"\*|\\(?=[*\\])", r"\\\g<0>", _spell(chain, _as_written).translate(_SIGNS))


def denies(rule: str, words: Sequence[Word]) -> bool:
    return any(map(_compile(rule, ".").fullmatch, _plain([word.text for word in words])))


def might_deny(rule: str, words: Sequence[Word]) -> bool:
    """Whether some value of the command's expansions could match."""
    at = next((at for at, word in enumerate(words) if not word.known), None)
    if at is None:
        return False
    if at == 0 and words[0].raw.startswith("~/"):
        return might_deny(rule, [Word(words[0].raw, words[0].text), *words[1:]])
    start, *rest = _pieces(rule)
    # An expansion can also vanish, and take the space before it along.
    return any(
        start.startswith(known) or start == known.rstrip() or (bool(rest) and known.startswith(start))
        for known in _plain([*(word.text for word in words[:at]), words[at].text[: words[at].fixed]])
    )


def _plain(words: Sequence[str]) -> set[str]:
    """Spells the command both with and without the folder of its program."""
    name = words[0] if " " in words[0] and len(words) == 1 else words[0].rpartition("/")[2]
    return {" ".join(words), " ".join([name, *words[1:]])}


def _as_written(word: Word) -> str:
    return word.raw


def _canonical(word: Word) -> str:
    return shlex.quote(word.text) if word.known else word.raw


def _spell(links: Sequence[CommandPart], form: Callable[[Word], str]) -> str:
    spelt = []
    for link in links:
        words = [form(word) for word in link.words]
        if link.is_assignment:
            words[0] = words[0].replace("=", _MARKS["="], 1)
        elif words:
            words[0] = words[0].replace("/", _MARKS["/"])
        for operator, target in link.redirections:
            words += ["".join(_MARKS.get(sign, sign) for sign in operator), form(target)]
        spelt.append(" ".join(words))
    return _MARKS[" "].join(spelt)


def _pieces(rule: str) -> list[str]:
    """The text between the wildcards."""
    pieces = [""]
    for token in re.findall(r"\\[*\\]|.", rule, re.DOTALL):
        if token == "*":
            pieces.append("")
        else:
            pieces[-1] += token[-1]
    return pieces


@lru_cache(maxsize=4096)
def _compile(rule: str, wild: str) -> re.Pattern[str]:
    first, *rest = (
        "".join(f"[{sign}{_MARKS[sign]}]" if sign in _MARKS else re.escape(sign) for sign in piece)
        for piece in _pieces(rule)
    )
    # Atomic groups keep the time linear, however many wildcards there are.
    middle = "".join(f"(?>{wild}*?{piece})" for piece in rest[:-1])
    return re.compile(first + middle + (f"{wild}*{rest[-1]}" if rest else ""), re.DOTALL)
