"""Which single commands are destructive."""

import posixpath
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise

HOME = "/home/~"
"""Stands for the user's home folder, whose path an extension is not told."""

_HOMES = re.compile(r"/root|/(home|Users)/[^/]+")
_SYSTEM = re.compile(r"/(bin|boot|dev|etc|home|lib\w*|opt|sbin|srv|usr(/(bin|lib|local))?|var|Users|System)")
_HISTORY = re.compile(r".*/\.git(/objects|/refs)?")
_DISK = re.compile(r"/dev/(sd|hd|vd|xvd|nvme|mmcblk|r?disk|md|dm-|mapper/).*")
_DISK_WRITERS = re.compile(r"mkfs(\..+)?|mke2fs|mkswap|wipefs|blkdiscard|shred|tee|[cs]?[fg]disk|parted")
_FIND_FILTER = re.compile(
    r"-(i?(name|path|regex|wholename)|[acm](time|min)|newer.*|size|empty|user|perm|xtype)"
)
_GIT_OPTIONS_WITH_VALUES = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")


@dataclass(frozen=True)
class Place:
    workspace: str
    folder: str

    def resolve(self, path: str) -> str:
        return posixpath.normpath("/" + posixpath.join(self.folder, path).lstrip("/"))

    def precious(self, path: str) -> str | None:
        """What would be lost with this path and all beneath it."""
        full = self.resolve(path)
        while posixpath.basename(full) in ("*", "**"):
            full = posixpath.dirname(full)
        folder, name = posixpath.split(full)
        if not path:
            return None
        if full == "/":
            return "the root folder"
        if _HOMES.fullmatch(full):
            return "a home folder"
        if _matches(self.workspace, full):
            return "the workspace"
        if _SYSTEM.fullmatch(full):
            return f"the system folder {full}"
        hides_history = folder == self.workspace and name.startswith(".") and fnmatchcase(".git", name)
        return "git's history" if hides_history or _HISTORY.fullmatch(full) else None


def _matches(path: str, pattern: str) -> bool:
    """Whether the pattern names the path or a folder above it."""
    names, patterns = path.split("/"), pattern.split("/")
    pairs = zip(names, patterns, strict=False)
    return len(patterns) <= len(names) and all(
        name == each or fnmatchcase(name, each) for name, each in pairs
    )


class _Arguments:
    def __init__(self, words: list[str]) -> None:
        end = words.index("--") if "--" in words else len(words)
        self.options = [word for word in words[:end] if word.startswith("-")]
        self.operands = [word for word in words[:end] if not word.startswith("-")] + words[end + 1 :]

    def has(self, letters: str, *names: str) -> bool:
        """Short options may be bundled, and long ones cut short."""
        return any(
            any(f"--{name}".startswith(option.partition("=")[0]) for name in names)
            if option.startswith("--")
            else not set(letters).isdisjoint(option)
            for option in self.options
        )


def harm(program: str, words: list[str], place: Place) -> str | None:
    """What the command would do, if that is destructive."""
    given = _Arguments(words)
    if program == "rm" and given.has("rR", "recursive"):
        return _deletes(given.operands, place)
    if program == "find":
        return _find(words, place)
    if program == "git":
        return _git(words)
    if program in ("chmod", "chown", "chgrp") and given.has("R", "recursive"):
        found = filter(None, map(place.precious, given.operands))
        return next((f"changes every file in {what}" for what in found if "folder" in what), None)
    if program == "dd":
        return disk_write([word[3:] for word in words if word.startswith("of=")], place)
    if program == "cp":
        return disk_write(given.operands[-1:], place)
    if _DISK_WRITERS.fullmatch(program) and not {"-l", "--list", "print"}.intersection(words):
        return disk_write(given.operands, place)
    return None


def disk_write(paths: list[str], place: Place) -> str | None:
    return next(
        (f"overwrites the disk {path}" for path in paths if _DISK.fullmatch(place.resolve(path))), None
    )


def _deletes(paths: list[str], place: Place) -> str | None:
    return next((f"deletes {what}" for what in map(place.precious, paths) if what), None)


def _find(words: list[str], place: Place) -> str | None:
    pairs = list(pairwise(words))
    runs_rm = any(
        first in ("-exec", "-execdir") and posixpath.basename(then) == "rm" for first, then in pairs
    )
    if not runs_rm and "-delete" not in words:
        return None
    if ("-name", ".git") in pairs and {"-prune", "-not", "!"}.isdisjoint(words):
        return "deletes git's history"
    if ("-type", "l") in pairs or any(_FIND_FILTER.fullmatch(word) for word in words):
        return None
    words = [word for word in words if word not in ("-H", "-L", "-P")]
    end = next((at for at, word in enumerate(words) if word.startswith(("-", "(", "!"))), len(words))
    return _deletes(words[:end] or ["."], place)


def _git(words: list[str]) -> str | None:
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in _GIT_OPTIONS_WITH_VALUES else 1
    # The letters of a value, as in -bfix, are not options.
    rest = [re.sub(r"^(-[a-zA-Z]*?[bBcCeo]).*", r"\1", word) for word in words[at + 1 :]]
    action, given = "".join(words[at : at + 1]), _Arguments(rest)
    everything = not {".", "./", "*", ":/"}.isdisjoint(given.operands)
    match action:
        case "push" if not given.has("n", "dry-run"):
            marks = {operand[:1] for operand in given.operands}
            if given.has("f", "force-with-lease", "mirror") or "+" in marks:
                return "is a force push, which overwrites the remote's history"
            if given.has("d", "delete") or ":" in marks:
                return "deletes a branch or a tag from the remote"
        case "reset" if given.has("", "hard"):
            return "discards every uncommitted change"
        case "clean" if given.has("f", "force") and not given.has("n", "dry-run"):
            return "deletes untracked files, which git cannot bring back"
        case "checkout" | "switch" if everything or given.has("f", "force", "discard-changes"):
            return "discards every uncommitted change"
        case "restore" if everything and (given.has("W", "worktree") or not given.has("S", "staged")):
            return "discards every uncommitted change"
        case "stash" if given.operands[:1] == ["clear"]:
            return "deletes every stash"
    return None
