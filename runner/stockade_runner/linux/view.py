"""Turns a launch's paths into what it may do where, with every symlink resolved."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from stockade_runner.interface import RunnerError
from stockade_runner.launch import Launch
from stockade_runner.linux import system
from stockade_runner.scratch import scratch_folder

Access = Literal["hidden", "read", "write"]
_MAX_LINKS = 40


@dataclass(frozen=True)
class LaunchView:
    """What one launch may do with each path of this machine. Paths have their symlinks resolved."""

    # The access at each path where it differs from the folder above. Parents come first.
    rules: Mapping[str, Access]
    # The symlinks on the way to what was granted, each with its target.
    links: Mapping[str, str]
    # The symlinks and folders, inside writable folders, that lead to a protected path. Renaming one would
    # move that path away from its protection.
    pins: tuple[str, ...]
    # The launch's `read` and `write` paths. The value is True where files are judged by name, and False for a
    # file that was granted by itself and for the launch's own code and data.
    shared: Mapping[str, bool]
    # For a hidden file, the file that is shown in its place.
    stand_ins: Mapping[str, str]
    # The launch's interpreters and toolchains.
    runtime: Set[str]

    def access(self, path: str) -> Access:
        return access(self.rules, path)


def above(path: str) -> Iterator[str]:
    """The folders above a path, nearest first."""
    while path != "/":
        path = path.rpartition("/")[0] or "/"
        yield path


def access(rules: Mapping[str, Access], path: str) -> Access:
    return next((rules[place] for place in (path, *above(path)) if place in rules), "hidden")


def combine(read: Set[str], write: Set[str], frozen: Set[str], hidden: Set[str]) -> dict[str, Access]:
    """Merges grants and exceptions into one rule for each path.

    Grants add up, and a frozen or hidden path takes access away from everything beneath it, down to the next
    grant.
    """
    rules: dict[str, Access] = {}
    for path in sorted({*read, *write, *frozen, *hidden}):
        inherited = own = access(rules, path)
        if path in write:
            own = "write"
        elif path in read and own == "hidden":
            own = "read"
        if path in hidden:
            own = "hidden"
        elif path in frozen and own == "write":
            own = "read"
        if own != inherited:
            rules[path] = own
    return rules


def view(launch: Launch) -> LaunchView:
    links: dict[str, str] = {}
    guarded_links: dict[str, str] = {}
    # Each path is resolved only once, because a running launch could swap a symlink in between two lookups.
    given_read, given_write = _resolve(launch.read, links), _resolve(launch.write, links)
    shared = given_read | given_write
    moved = shared - set(map(str, (*launch.read, *launch.write)))
    if moved and (launch.hidden_names or launch.frozen_names):
        raise RunnerError(f"{min(moved)} is reached through a symlink. Name it by that path.")
    runtime = _resolve(launch.runtime, links)
    read = given_read | runtime | _resolve((*system.visible(), *launch.code), links)
    write = given_write | _resolve(launch.private, links)
    _resolve([launch.cwd], links)
    frozen = _resolve((*launch.code, *launch.frozen), guarded_links)
    # The keeper judges each connection, and a mount over a server's own socket would stop its removal.
    covered = [each for each in launch.hidden if write.isdisjoint(above(str(each))) or not _is_socket(each)]
    hidden = _resolve(covered, guarded_links)

    hidden |= _hard_links(hidden, shared)
    frozen |= _hard_links(frozen, shared & write)
    hidden |= _resolve(system.secrets(), {}) - read - write
    hidden |= {*system.KERNEL, *(system.kernel_mounts() if shared else ()), scratch_folder()}
    read, write = ({path for path in paths if not path.startswith("/proc/")} for paths in (read, write))

    rules = combine(read, write, frozen, hidden)
    ways = {place for path in (*frozen, *hidden, *guarded_links) for place in (path, *above(path))}
    pins = (path for path in ways - rules.keys() if access(rules, path) == "write")
    own = _resolve((*system.visible(), *launch.runtime, *launch.code, *launch.private), {}) if shared else ()
    scope = {path: False for path in own if not shared.isdisjoint(above(path))}
    # A single file was granted by its name, so the patterns for hidden names do not apply to it.
    scope |= {path: os.path.isdir(path) for path in shared}
    stand_ins = {str(path): os.path.realpath(source) for path, source in launch.stand_ins.items()}
    return LaunchView(rules, links, tuple(sorted(pins)), scope, stand_ins, runtime)


def _resolve(paths: Iterable[str | Path], links: dict[str, str]) -> set[str]:
    """Returns the real path of each path that exists, and records in `links` every symlink on the way."""
    found = set()
    for path in paths:
        real, rest, followed = "", os.fspath(path).split("/"), 0
        while rest and followed <= _MAX_LINKS:
            name = rest.pop(0)
            if name == "..":
                real = real.rpartition("/")[0]
            elif name not in ("", "."):
                step = f"{real}/{name}"
                try:
                    target = os.readlink(step) if stat.S_ISLNK(os.lstat(step).st_mode) else None
                except OSError:
                    break
                if target is None:
                    real = step
                else:
                    links[step], followed = target, followed + 1
                    real, rest = "" if target.startswith("/") else real, target.split("/") + rest
        else:
            if followed <= _MAX_LINKS:
                found.add(real or "/")
    return found


def _hard_links(files: Set[str], folders: Set[str]) -> set[str]:
    """Finds hard links to these files inside `folders`.

    The search is slow, so it runs only if one of the files has more than one link.
    """
    wanted: dict[int, os.stat_result] = {}
    for path in files:
        try:
            found = os.lstat(path)
        except OSError:
            continue
        if stat.S_ISREG(found.st_mode) and found.st_nlink > 1:
            wanted[found.st_ino] = found
    names = set()
    pending = list(folders) if wanted else []
    while pending:
        try:
            for entry in list(os.scandir(pending.pop())):
                if entry.is_dir(follow_symlinks=False):
                    if entry.path not in system.KERNEL:
                        pending.append(entry.path)
                elif entry.inode() in wanted and os.path.samestat(os.lstat(entry), wanted[entry.inode()]):
                    names.add(entry.path)
        except OSError:
            continue
    return names


def _is_socket(path: Path) -> bool:
    try:
        return stat.S_ISSOCK(os.lstat(path).st_mode)
    except OSError:
        return False
