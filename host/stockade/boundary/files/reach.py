"""Turns granted paths into the paths of a launch, less what no grant hands over."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stockade.base.errors import Refused
from stockade.boundary.files import automatic
from stockade.boundary.files.descriptors import real
from stockade.boundary.files.protection import Protection, is_kernel, outermost, within
from stockade.boundary.files.scan import DEPENDENCIES
from stockade.boundary.files.survey import MAX_FOLDERS

# Shown to every launch, so a hidden path in one needs naming too.
_SYSTEM = tuple(map(Path, ("/usr", "/etc", "/opt", "/nix")))
# What git or stockade would trust in any repository or project, even one that is made later.
_TRUSTED_NAMES = (
    rf"/(?:{'|'.join(map(re.escape, automatic.PLACES))})(?:/|\Z)",
    # As a link, a folder such as .vscode would lead to a file under another name.
    rf"/(?:{'|'.join(map(re.escape, sorted(automatic.FIRST_NAMES)))})\Z",
    r"/\.git(?:/|/modules|/worktrees)?\Z",
    r"\A(?!.*/\.git/).*/(?-i:HEAD)\Z",  # it would make a folder a repository
    r"/\.git/(?:(?:modules|worktrees)/.*/)?(?:hooks/|(?:config|config\.worktree|commondir|gitdir)(?:\.lock)?\Z)",
)
_AND_BELOW = r"(?:\.lock)?(?:/|\Z)"  # git writes the next version of a file under its name and ".lock"
# Where sed, GNOME's editors, Sublime Text and mktemp's kin write the next version of any file.
_UNNAMED_DRAFTS = r"/(?:sed[a-z0-9]{6}|\.goutputstream-\w+|\.subl\w+\.tmp|\.?tmp[._]?\w{6,10})\Z"


@dataclass(frozen=True)
class Reach:
    """What a launch is given of the shared folders. The fields are explained in the runner's Launch."""

    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    frozen: tuple[Path, ...] = ()
    hidden_names: tuple[str, ...] = ()
    frozen_names: tuple[str, ...] = ()
    unhidden: Mapping[Path, int] = field(default_factory=dict)
    stand_in_texts: Mapping[Path, str] = field(default_factory=dict)

    def fields(self, folder: Path) -> dict[str, Any]:
        """The keyword arguments for a Launch. The stand-ins are stored in `folder`. Blocks."""
        fields, stand_ins = dict(vars(self)), {}
        for path, text in fields.pop("stand_in_texts").items():
            stand_ins[path] = folder / hashlib.sha256(os.fsencode(path)).hexdigest()[:32]
            store(stand_ins[path], text)
        return {**fields, "stand_ins": stand_ins}


def store(file: Path, text: str) -> None:
    """Writes into the file itself, because running launches may have that very file mounted."""
    with open(os.open(file, os.O_RDWR | os.O_CREAT, 0o644), "r+b") as opened:
        if opened.read() != (data := os.fsencode(text)):
            opened.seek(0)
            opened.write(data)
            opened.truncate()


def refuse_unsafe(path: Path) -> None:
    """A survey sees only what exists, and sockets, stockade's own among them, keep appearing in these."""
    session = [Path("/run/user"), real(Path(os.environ.get("XDG_RUNTIME_DIR") or "/run/user"))]
    shared = [real(Path(folder)) for folder in ("/tmp", "/run", tempfile.gettempdir())]
    if is_kernel(path) or within(path, session) or any(f.is_relative_to(path) for f in (*shared, *session)):
        raise Refused(
            f"{path} cannot be opened to a sandbox, because other programs' processes or sockets are in it. "
            "Use a narrower folder."
        )


def plan(
    read: Sequence[Path], write: Sequence[Path], toolchains: Sequence[Path], protection: Protection
) -> Reach:
    """Takes real paths. Raises Refused for one that cannot be made safe."""
    if not protection.complete:
        names = ", ".join(map(str, outermost([*read, *write])))
        raise Refused(
            f"There are more than {MAX_FOLDERS:,} folders in {names}, too many to check for credentials. "
            "Use a narrower folder, or list the big ones under sandbox.hidden in settings."
        )
    for path in (*read, *write):
        if protection.hides(path):
            raise Refused(f"{path} holds credentials or stockade's state, which no grant opens. Use another.")
    for path in write:
        if protection.freezes(path) or automatic.is_automatic(path):
            raise Refused(f"git or stockade would run or trust what is in {path}, so it can only be read.")
    writable = outermost(write)
    readable = outermost(path for path in read if not within(path, writable))
    visible = (*readable, *writable, *toolchains, *_SYSTEM)
    hidden = outermost(path for path in protection.hidden if os.path.lexists(path) and within(path, visible))
    judged = protection.frozen - protection.absent
    frozen = (path for path in judged if os.path.lexists(path) and within(path, writable))
    # The deepest rule wins, so a frozen path inside a hidden one would show it.
    shown = tuple(path for path in outermost(frozen) if not within(path, hidden))

    def is_kept(target: Path, paths: tuple[Path, ...]) -> bool:
        return within(target, paths) or not within(target, visible)

    def with_links(paths: tuple[Path, ...], links: Mapping[Path, Path]) -> tuple[Path, ...]:
        """Naming the way through a link has the runner hold that link in place."""
        loose = (link for link in links if within(link, writable) and not within(link, (*hidden, *shown)))
        return (
            *paths,
            *sorted(link for link in loose if os.path.exists(link) and is_kept(links[link], paths)),
        )

    return Reach(
        readable,
        writable,
        with_links(hidden, protection.hidden_links),
        with_links(shown, protection.links),
        stand_in_texts={path: protection.stand_ins[path] for path in hidden if path in protection.stand_ins},
    )


def lasting(reach: Reach, protection: Protection) -> Reach:
    """Adds the names that keep the protection whole while files are saved, replaced and made."""
    hidden = outermost(path for path in protection.hidden if within(path, (*reach.read, *reach.write)))
    frozen = outermost(path for path in protection.frozen if within(path, reach.write))
    ways = {step for path in (*hidden, *frozen) for step in path.parents if within(step, reach.write)}

    def any_of(paths: Iterable[Path], end: str, *others: str) -> tuple[str, ...]:
        choices = [*(re.escape(str(path)) for path in paths), *others]
        return (rf"\A(?:{'|'.join(choices)}){end}",) if choices else ()

    return replace(
        reach,
        unhidden={**protection.harmless, **protection.ordinary},
        hidden_names=(
            rf"\A(?!.*/(?:{'|'.join(DEPENDENCIES)})/).*(?:{'|'.join(protection.credentials.patterns())})",
            *any_of(hidden, _AND_BELOW, *protection.hidden_globs),
            # A launch that writes needs such names for its own drafts.
            *(() if reach.write else (_UNNAMED_DRAFTS,)),
        ),
        # The way to a protected path may be made of folders, but not of links that lead elsewhere.
        frozen_names=(*_TRUSTED_NAMES, *any_of(frozen, _AND_BELOW), *any_of(sorted(ways), r"\Z")),
    )
