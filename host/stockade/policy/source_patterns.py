"""The patterns with which a policy allows and bans sources."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from stockade.base.errors import UsageError
from stockade.base.lazy import lazy_module
from stockade.base.text import one_line
from stockade.policy.spec import Spec

if TYPE_CHECKING:
    from packaging import utils as pep503
else:
    pep503 = lazy_module("packaging.utils")

# Stands in for a star while the pattern is read as a source, so that both are normalised alike.
_STAR = "0star0"
_GO_MODULE = re.compile(r"(go:[\w.~*/-]+)(?:@(\*|v[\w.*+-]+))?", re.ASCII)
_KIND = re.compile(r"(git|npm|pypi):|https?://|ssh://|/|~/|\.\.?/")


def matches(pattern: str, text: str) -> bool:
    """Matches text against a pattern with stars.

    A star at the end matches anything. Any other stops at a slash, so that a path cannot pass for a host.
    """
    body = "[^/]*".join(map(re.escape, pattern.removesuffix("*").split("*")))
    return bool(re.fullmatch(body + ".*" * pattern.endswith("*"), text, re.DOTALL))


def parse_source(text: str, base: Path | None) -> Spec:
    """Parses a source that says its kind. A bare name would be read as a path, and never match."""
    if not _KIND.match(text):
        raise ValueError(f"start '{one_line(text)}' with npm:, pypi:, git:, / or ./ to say what it is.")
    try:
        return Spec.parse(text, base)
    except UsageError as error:
        raise ValueError(str(error).replace(_STAR, "*")) from None


@dataclass(frozen=True)
class SourcePattern:
    """A source in a policy, in which a star stands for any text."""

    id: str
    ref: str = ""  # as a source writes it; empty is every version

    @classmethod
    def parse(cls, text: str, base: Path | None = None) -> "SourcePattern":
        if text in ("*", "git:*"):
            return cls(text)
        if text.startswith("go:"):
            if not (module := _GO_MODULE.fullmatch(text)):
                raise ValueError(f"'{one_line(text)}' is not a Go module. Write go:example.com/name@v1.2.3.")
            return cls(module[1], module[2] or "")
        spec = parse_source(text.replace("*", _STAR), base)
        if not re.fullmatch(r"[\w.+!/-]*", spec.ref.removeprefix("==")):
            raise ValueError(f"'{one_line(text)}' has a range. Name one version, or use a star, as in 1.2.*.")
        return cls(spec.id.replace(_STAR, "*"), spec.ref.replace(_STAR, "*"))

    def allows(self, spec: Spec) -> bool:
        return matches(self.id, spec.id) and self._has(spec.ref)

    def bans(self, spec: Spec, version: str = "") -> bool:
        """Whether this bans the source, whose manifest claims `version`.

        Forges ignore case, so a ban does too.
        """
        return matches(self.id.lower(), spec.id.lower()) and (self._has(spec.ref) or self._has(version))

    def _has(self, ref: str) -> bool:
        wanted, version = self.ref.removeprefix("=="), ref.removeprefix("==")
        if self.ref.startswith("==") and "*" not in wanted:
            return pep503.canonicalize_version(wanted) == pep503.canonicalize_version(version)
        return not wanted or matches(wanted, version)

    def __str__(self) -> str:
        return f"{self.id}{'@' * (self.ref[:1] not in ('', '='))}{self.ref}"
