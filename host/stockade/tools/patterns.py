"""Patterns from the model and the workspace, matched under a deadline."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

import anyio

from stockade.base.lazy import lazy_module
from stockade.base.tool import ToolError

if TYPE_CHECKING:
    import regex
    from pathspec.patterns.gitignore import spec as gitignore
else:
    regex = lazy_module("regex")
    gitignore = lazy_module("pathspec.patterns.gitignore.spec")

_MAX_PATTERN = 4096
_MAX_UNROLLED = 1_000_000
_MAX_ALTERNATIVES = 256
# Recursion takes memory faster than a deadline can stop it, and verbose mode would disguise a count.
_UNSUPPORTED = re.compile(r"(?<!\\)(?:\\\\)*\(\?(?:[R&]|[-+]?\d|P[>&]|[a-zA-Z01]*x)")
# The parts of a pattern that `sieve_for` can translate.
_PART = re.compile(
    r"""(?P<anchor>[\^$]|\\[bBAZ]|\A\(\?i\)) | (?P<repeat>[*+?]|\{\d+(?:,\d*)?\})[?+]?
    | (?P<structure>\(\?:|\((?![?*])|[)|])
    | (?P<character>\\[wWdDsSt]|\\[^A-Za-z0-9]|\[\^?+(?:[^\]\[\\]|\\.)+\]|[^\\\[({])""",
    re.VERBOSE | re.DOTALL,
)
_NOT_ASCII = r"[\x80-\xff]"


class Deadline:
    """For work in a thread. Raises TimeoutError once passed, and notices cancellation."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def left(self) -> float:
        anyio.from_thread.check_cancelled()
        if (left := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def search(self, pattern: regex.Pattern[str], text: str) -> regex.Match[str] | None:
        return pattern.search(text, timeout=self.left(), concurrent=True)


def compile_search(pattern: str, *, literal: bool, ignore_case: bool) -> regex.Pattern[str]:
    if len(pattern) > _MAX_PATTERN:
        raise ToolError(f"The pattern is longer than {_MAX_PATTERN} characters. Shorten it.")
    if literal:
        pattern = regex.escape(pattern)
    elif _UNSUPPORTED.search(pattern):
        raise ToolError("Recursive and verbose patterns are not supported. Simplify the pattern.")
    # Compiling unrolls counted repeats, and cannot be given a deadline. Assume that they all nest.
    elif len(pattern) * math.prod(int(n) or 1 for n in re.findall(r"\{(\d+)", pattern)) > _MAX_UNROLLED:
        raise ToolError("The pattern's repeat counts are too large. Use + or * in their place.")
    try:
        return regex.compile(pattern, regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0))
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        raise ToolError(f"Bad pattern: {error}. Set literal to search for the text as it is.") from None


def sieve_for(pattern: regex.Pattern[str]) -> str | None:
    """A pattern over bytes, in ripgrep's syntax, that matches wherever this one does, or else None.

    The two engines differ on line ends, Unicode and bad UTF-8. So anchors are dropped, and each character
    becomes the ASCII characters that it matches here, or any other character. The sieve also passes the files
    that grep must report: those with a zero byte, and for a pattern that is not ASCII, those that are not.
    """
    text, parts, at = pattern.pattern, [], 0
    while at < len(text):
        if not (found := _PART.match(text, at)):
            return None
        if found["character"]:
            parts.append(_sieve_for_character(found[0], pattern.flags))
        else:
            parts.append(found["repeat"] or found["structure"] or ".{0}")
        at = found.end()
    return "".join(parts) + r"|\x00" + ("" if text.isascii() else f"|{_NOT_ASCII}")


def _sieve_for_character(part: str, flags: int) -> str:
    character = regex.compile(part, flags)
    codes = "".join(f"\\x{code:02x}" for code in range(128) if code != 10 and character.fullmatch(chr(code)))
    is_class = part[0] in ".[" or (part[0] == "\\" and part[1].isalpha())
    # Unicode has other forms of I, K and S, such as the sign for kelvin.
    folds = flags & regex.IGNORECASE and part in "iksIKS"
    if codes and not is_class and not folds:
        return f"[{codes}]"
    return f"(?:[{codes}]|{_NOT_ASCII}{{1,4}})" if codes else f"(?:{_NOT_ASCII}{{1,4}})"


class Globs:
    """Lines in the syntax of .gitignore. Those that git would reject match nothing."""

    def __init__(self, lines: Iterable[str], deadline: Deadline) -> None:
        self._deadline = deadline
        self._rules: list[tuple[regex.Pattern[str], bool]] = []
        # For each positive line that can match a file: some text that the file's name must contain.
        self._hints: set[str] = set()
        for line in lines:
            deadline.left()
            # pathspec has `dir/**` match the folder itself, which git does not.
            line = line[:_MAX_PATTERN] + "/*" * line.endswith("/**")
            try:
                expression, positive = gitignore.GitIgnoreSpecPattern.pattern_to_regex(line)
                if isinstance(expression, str):
                    self._rules.append((regex.compile(expression, regex.DOTALL), bool(positive)))
                    if positive and not line.rstrip().endswith("/"):
                        self._hints.add(_hint(line))
            except (ValueError, regex.error):
                continue

    def possible(self, names: list[str]) -> list[str]:
        """Those of a folder's file names for which `verdict` could be true. It is far quicker than that."""
        if "" in self._hints:
            return names
        joined = "/".join(names)
        hints = [hint for hint in self._hints if hint in joined]
        return list({name: None for hint in hints for name in names if hint in name})

    def verdict(self, path: str) -> bool | None:
        """Whether the last line about this very path is positive. A folder's path ends in a slash."""
        left = self._deadline.left()
        for pattern, positive in reversed(self._rules):
            found = pattern.search(path, timeout=left)
            # pathspec also matches all that is below a matching folder; its group marks that folder's slash.
            if found and (found.lastgroup is None or found.end() == len(path)):
                return positive
        return None


def _hint(line: str) -> str:
    """The longest plain text in the last part of a glob."""
    if "\\" in line:
        return ""
    last = re.sub(r"\[.*\]", "*", line.strip()).rpartition("/")[2]
    return max(re.split(r"[*?]", last), key=len)


def file_filter(glob: str, deadline: Deadline) -> Globs:
    """A shell-like glob that may start at any depth. With a leading `!`, all that it does not match."""
    if len(glob) > _MAX_PATTERN or glob.count("{") > 32:
        raise ToolError("The glob is too long. Shorten it.")
    negated = glob.startswith("!")
    globs = list(islice(_alternatives(glob.removeprefix("!")), _MAX_ALTERNATIVES + 1))
    if len(globs) > _MAX_ALTERNATIVES:
        raise ToolError(f"The glob has more than {_MAX_ALTERNATIVES} alternatives. Use fewer.")
    lines = [one.removeprefix(".") if one.startswith(("./", "/")) else f"**/{one}" for one in globs]
    if negated:
        lines = ["*", *(f"!{line.rstrip('/')}{below}" for line in lines for below in ("", "/**"))]
    return Globs(lines, deadline)


def _alternatives(glob: str) -> Iterator[str]:
    if found := re.search(r"\{([^{},]*,[^{}]*)\}", glob):
        for choice in found[1].split(","):
            yield from _alternatives(glob[: found.start()] + choice + glob[found.end() :])
    else:
        yield glob
