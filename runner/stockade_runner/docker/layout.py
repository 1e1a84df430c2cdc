"""Works out what to mount where for a launch, and as which user. It changes nothing."""

import os
import stat
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from stockade_runner.container.places import covers_image
from stockade_runner.interface import LaunchRefused
from stockade_runner.launch import Launch

_NOBODY = 65534

Kind = Literal["read", "write", "private", "code", "hidden"]
SHARED = ("read", "write")


@dataclass(frozen=True)
class Mount:
    """One path that a container is given, or that is hidden from it."""

    kind: Kind
    # This is the path on this machine, with its symlinks resolved.
    source: Path
    target: Path
    # This is set if a launch could replace the source with a symlink. It names the enclosing shared mount,
    # and the guest checks that what was mounted really is a part of that.
    above: Path | None = None


def plan(launch: Launch) -> list[Mount]:
    """Returns the mounts that a launch needs, with outer mounts before those inside them."""
    named: list[tuple[Kind, Path]] = [
        *(("read", path) for path in launch.read),
        *(("write", path) for path in launch.write),
        *(("private", path) for path in launch.private),
        *(("code", path) for path in launch.code),
    ]
    rules = {path.resolve(): kind for kind, path in named if os.path.exists(path)}
    # Grants add up: naming a part of a writable folder as readable takes nothing away.
    for path in sorted(rules):
        above = _enclosing(rules, path.parent)
        if (
            rules[path] == "read"
            and above
            and rules[above] == "write"
            and not _hidden_between(launch, above, path)
        ):
            del rules[path]
        elif rules[path] == "code" and above and rules[above] in SHARED:
            # The code is already visible through a shared folder, so it only needs to be made read-only.
            rules[path] = "read"
    _protect(rules, launch)
    _pin(rules)
    mounts = []
    for path, kind in sorted(rules.items()):
        above = None
        if kind in SHARED:
            _check_shareable(path)
            if any(rules.get(parent) == "write" for parent in path.parents):
                above = next(parent for parent in path.parents if rules.get(parent) in SHARED)
        mounts.append(Mount(kind, path, path, above))
    # A folder that was named through a symlink appears under that name too.
    aliases: dict[Path, Mount] = {}
    for _, given in sorted(named, key=lambda pair: pair[1]):
        real = given.resolve()
        if real in rules and not _enclosing(rules, given) and aliases.keys().isdisjoint(given.parents):
            _check_shareable(given)
            if rules[real] in SHARED and (launch.hidden_names or launch.frozen_names):
                raise LaunchRefused("docker", 4, f"{given} is reached through a symlink", f"Name {real}.")
            for mount in mounts:
                if mount.target.is_relative_to(real):
                    inside = mount.above and mount.above.is_relative_to(real)
                    above = given / mount.above.relative_to(real) if mount.above and inside else None
                    target = given / mount.target.relative_to(real)
                    aliases[target] = replace(mount, target=target, above=above)
    return sorted([*mounts, *aliases.values()], key=lambda mount: mount.target)


def _protect(rules: dict[Path, Kind], launch: Launch) -> None:
    """Adds rules for the launch's hidden and frozen paths."""
    hidden, frozen = (
        {path.resolve() for path in paths if os.path.exists(path)} for paths in (launch.hidden, launch.frozen)
    )
    for path in sorted(hidden | frozen):
        above = _enclosing(rules, path)
        kind = rules[above] if above else None
        if kind == "private":
            raise LaunchRefused(
                "docker", 4, f"{path} lies in a folder that the engine keeps", "Use the bwrap runner."
            )
        if path in hidden and kind not in (None, "hidden"):
            rules[path] = "hidden"
        elif kind == "write":
            rules[path] = "read"


def _pin(rules: dict[Path, Kind]) -> None:
    """Mounts each writable folder above a mount on itself.

    A mount point cannot be renamed, so the launch cannot move a protected path by renaming its parent.
    """
    for path in list(rules):
        for parent in path.parents:
            above = _enclosing(rules, parent)
            if above and rules[above] == "write":
                rules[parent] = "write"


def _enclosing(rules: dict[Path, Kind], path: Path) -> Path | None:
    return next((above for above in (path, *path.parents) if above in rules), None)


def _hidden_between(launch: Launch, above: Path, path: Path) -> bool:
    """Returns whether a hidden path lies between the folder `above` and `path`."""
    hidden = (each.resolve() for each in launch.hidden)
    return any(path.is_relative_to(each) and each.is_relative_to(above) for each in hidden)


def _check_shareable(path: Path) -> None:
    if covers_image(path):
        raise LaunchRefused(
            "docker",
            3,
            f"mounting {path} would cover a part of the image",
            "Name a narrower path, or use the bwrap runner.",
        )


def user(launch: Launch) -> tuple[int, int]:
    """Returns the user and group that the container runs as.

    That is the host's user, unless the host is root: a container never runs as root, and gets the owner of
    the shared folders.
    """
    if os.getuid() != 0:
        return os.getuid(), os.getgid()
    found = {path: path.stat() for path in (*launch.write, *launch.read) if os.path.exists(path)}
    owners = [(info.st_uid, info.st_gid or _NOBODY) for info in found.values() if info.st_uid]
    uid, gid = owners[0] if owners else (_NOBODY, _NOBODY)
    for path, info in found.items():
        if info.st_uid != uid and (path in launch.write or not info.st_mode & stat.S_IROTH):
            raise LaunchRefused(
                "docker",
                3,
                f"a container never runs as root, and as user {uid} it would not own {path}",
                "Run stockade as an ordinary user, give the folder to one, or use the bwrap runner.",
            )
    return uid, gid
