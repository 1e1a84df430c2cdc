"""The methods and path to which a network rule is narrowed, and the HTTP requests that fit them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote, unquote

from stockade.base.text import did_you_mean, one_line
from stockade.policy.source_patterns import matches

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")

_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")
_DOT_SEGMENT = re.compile(r"/\.\.?\s*([/?#\0]|$)")
# More than one star between two slashes would let a long path keep the matcher busy.
_TWO_STARS = re.compile(r"\*[^/]*\*")
_MOST_DECODINGS = 3


@dataclass(frozen=True)
class JudgedRequest:
    """What the rules look at in one HTTP request."""

    # The request's own method comes first. The others are those that it asks a server to use in its place.
    methods: tuple[str, ...]
    path: str  # normalised, and without the query
    query: str = ""  # with its question mark

    @classmethod
    def of(cls, method: str, target: str, overrides: Iterable[str] = ()) -> "JudgedRequest":
        path, mark, query = target.partition("?")
        pairs = (unquote(each).partition("=") for each in re.split("[&;]", query))
        # Rails, Laravel and Express can take the method from this parameter.
        asked = (value for name, _, value in pairs if name.strip(" +").lower() in ("_method", ".method"))
        others = (each.strip().upper() for each in (*overrides, *asked))
        return cls((method, *others), normal_path(path), mark + query)

    @property
    def method(self) -> str:
        """The method, safe to quote: the sandbox chose the text."""
        return " as ".join(each if each in METHODS else "another method" for each in self.methods[:3])


@dataclass(frozen=True)
class RequestPattern:
    """The requests that a rule allows. It is false if it allows them all."""

    methods: tuple[str, ...] = ()  # empty is any
    path: str = ""  # empty is any

    @classmethod
    def parse(cls, methods: str, path: str) -> "RequestPattern":
        """Raises ValueError with the reason."""
        named = methods.upper().replace(",", " ").split()
        for method in named:
            if method not in METHODS:
                hint = did_you_mean(method, METHODS).rstrip("?") or f" Use {', '.join(METHODS)}"
                raise ValueError(f"'{one_line(method)}' is not a method.{hint}")
        if "?" in path or "#" in path:
            raise ValueError("a rule judges the path, and not the query or fragment")
        path = quote(path, safe="/%*!$&'()+,;=:@")
        if (loose := _loosest_reading(path)) is None:
            raise ValueError("a path cannot hold . or .. as a folder")
        if _TWO_STARS.search(loose) or _TWO_STARS.search(path):
            raise ValueError("use one star between two slashes; a star at the end matches all that follows")
        return cls(tuple(each for each in METHODS if each in named), path and normal_path(path))

    def __bool__(self) -> bool:
        return bool(self.methods or self.path)

    def admits(self, request: JudgedRequest) -> bool:
        """Servers read a path in different ways, so it must fit under the strictest and the loosest."""
        if self.methods and not set(request.methods) <= set(self.methods):
            return False
        if not self.path:
            return True
        loose, pattern = _loosest_reading(request.path), _loosest_reading(self.path)
        return matches(self.path, request.path) and bool(loose and pattern and matches(pattern, loose))

    def contains(self, other: "RequestPattern") -> bool:
        """Whether this allows every request that the other does."""
        methods = not self.methods or (bool(other.methods) and set(other.methods) <= set(self.methods))
        return methods and (not self.path or matches(self.path, other.path))

    def around(self, host: str) -> str:
        """The rule as it is written."""
        return f"{','.join(self.methods)} {host}{self.path}".lstrip()

    def describe(self) -> str:
        methods = f" with {' or '.join(self.methods)}" * bool(self.methods)
        return f", only{methods}{f' for {self.path}' * bool(self.path)}" * bool(self)


def normal_path(path: str) -> str:
    """The one spelling of a path under RFC 3986: plain letters are decoded, and . and .. are resolved."""

    def decoded(escape: re.Match[str]) -> str:
        character = chr(int(escape[1], 16))
        return character if _UNRESERVED.fullmatch(character) else escape[0].upper()

    # A percent sign that starts no escape is encoded first. Otherwise decoding could make a new escape.
    path = re.sub("%([0-9A-Fa-f]{2})", decoded, re.sub("%(?![0-9A-Fa-f]{2})", "%25", path))
    given = path.split("/")[1:]
    kept: list[str] = []
    for segment in given:
        if segment == "..":
            kept[-1:] = []
        elif segment != ".":
            kept.append(segment)
    if given[-1:] in (["."], [".."]):
        kept.append("")
    return "/" + "/".join(kept)


def _loosest_reading(path: str) -> str | None:
    """The path as the most forgiving server would read it, or None if it could then climb to a parent.

    Such a server decodes more than once, takes a backslash for a slash, drops `;parameters`, merges slashes,
    and stops at a question mark, a hash or a NUL.
    """
    for _ in range(_MOST_DECODINGS):
        path = unicodedata.normalize("NFKC", unquote(path))
    if unquote(path) != path:
        return None
    path = re.sub("/+", "/", re.sub(";[^/]*", "", path.replace("\\", "/")))
    return None if _DOT_SEGMENT.search(path) else re.split("[?#\0]", path)[0]
