"""How a source is written: a path, git:URL@ref, npm:name@version or pypi:name==version."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from stockade.base.errors import UsageError
from stockade.base.text import one_line

_NPM = re.compile(
    r"(?P<name>(@[a-z0-9][\w.-]*/)?[A-Za-z0-9][\w.-]*)(@(?P<ref>[\w^~<>=*][\w.+^~<>=*| -]*))?", re.ASCII
)
_PYPI = re.compile(r"(?P<name>[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?)(?P<ref>[=<>~!][\w.*+!<>=~,-]+)?", re.ASCII)
_GIT = re.compile(
    r"""(?P<name>
        (?P<place>(https?|ssh|git)://(\w[\w.-]*@)?(\w[\w.-]*|\[[0-9a-f:]+\])(:\d+)?/
            | (?P<local>file:///|/|\.\.?/|~/)
            | (\w[\w.-]*@)?\w[\w.-]*:(?!:|//)
            | (?P<bare>\w[\w-]*(\.[\w-]+)+(:\d+)?/)
        )[^@-][^@]*
    )(@(?P<ref>\w[\w./+@-]*))?""",
    re.VERBOSE | re.ASCII,
)
# npm would take these for a file, whether as the name or as the version.
_TARBALL = re.compile(r"\.(tgz|tar|tar\.gz)(@|$)", re.IGNORECASE)
_EXACT = {
    "git": r"[0-9a-f]{40}",
    "npm": r"\d+\.\d+\.\d+([-+][\w.+-]+)?",
    "pypi": r"==[\w.+!]+",
    "go": r"v.+",
}


@dataclass(frozen=True)
class Spec:
    """Where an extension's code comes from, and which version is wanted."""

    kind: Literal["path", "git", "npm", "pypi", "go"]  # a Go module is only ever a dependency
    name: str  # a real path, a repository's address or a package's name
    ref: str = ""  # a git ref, an npm version, range or tag, or a Python version specifier

    @classmethod
    def parse(cls, text: str, base: Path | None = None) -> "Spec":
        """A relative path starts at `base`, or at the current folder. The source need not exist."""
        if not text or not text.isprintable() or len(text) > 4096:
            raise UsageError(f"'{one_line(text)}' is not a source. Give an extension's folder or file.")
        # With no colon it is a name or a path, even if that is `git`.
        kind, rest = text.split(":", 1) if ":" in text else ("", text)
        if rest.startswith("//") and kind in ("https", "http", "ssh", "git"):
            return _git(text, base)
        if kind == "git":
            return _git(rest, base)
        if kind == "npm":
            if not (found := _NPM.fullmatch(rest)) or _TARBALL.search(rest):
                raise UsageError(f"'{_shown(text)}' is not an npm package. Write npm:name@1.2.3.")
            return cls("npm", found["name"], found["ref"] or "")
        if kind == "pypi":
            if not (found := _PYPI.fullmatch(rest)):
                raise UsageError(f"'{_shown(text)}' is not a Python package. Write pypi:name==1.2.3.")
            return cls("pypi", re.sub(r"[-_.]+", "-", found["name"]).lower(), found["ref"] or "")
        if os.path.basename(text) == "stockade.toml":
            text = os.path.dirname(text)
        return cls("path", _real(text, base))

    @property
    def id(self) -> str:
        """Names the source without its version. Grants and storage are kept under this name."""
        if self.kind == "git":
            return f"git:{self.name.removesuffix('.git')}"
        return self.name if self.kind == "path" else f"{self.kind}:{self.name}"

    @property
    def exact(self) -> bool:
        """Whether the source names one version that can never change."""
        return self.kind != "path" and bool(re.fullmatch(_EXACT[self.kind], self.ref))

    def at(self, ref: str) -> "Spec":
        return replace(self, ref=ref)

    def __str__(self) -> str:
        if self.kind == "path":
            return self.name
        return f"{self.kind}:{self.name}{'@' * (bool(self.ref) and self.kind != 'pypi')}{self.ref}"


def _git(text: str, base: Path | None) -> Spec:
    if re.match(r"\w+://[^/]*:[^/]*@|https?://[^/]*@", text):
        raise UsageError(
            f"{_shown(text)} holds a user name or password, which would be saved. "
            "Leave it out, and let git's credential helper supply it."
        )
    found = _GIT.fullmatch(text)
    if not found or ".." in (found["ref"] or "") or not (found["local"] or _plain(found["name"])):
        raise UsageError(
            f"'{_shown(text)}' is not a git repository. Write git:https://HOST/PATH@REF, "
            "git:git@HOST:PATH@REF or git:/FOLDER@REF."
        )
    name = found["name"].rstrip("/")
    if found["local"] and not name.startswith("file:"):
        name = _real(name, base)
    return Spec("git", f"https://{name}" if found["bare"] else name, found["ref"] or "")


def _plain(address: str) -> bool:
    """Whether the address is free of `..` and escapes, which could make it pass for an allowed one."""
    return not re.search(r"[\s%?#\\]|/\.\.?(/|$)", address)


def _real(path: str, base: Path | None) -> str:
    return os.path.realpath(os.path.join(base or "", os.path.expanduser(path)))


def _shown(text: str) -> str:
    return one_line(re.sub(r"(?<=://)[^/]*@", "…@", text))
