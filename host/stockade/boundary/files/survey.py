"""Works out what must be protected in some folders, and keeps that answer until a change bears on it."""

import glob
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Literal

from stockade.boundary.files import automatic, gitconfig
from stockade.boundary.files.credentials import Credentials, glob_pattern
from stockade.boundary.files.descriptors import peek, real
from stockade.boundary.files.git import Repository
from stockade.boundary.files.installation import Installation
from stockade.boundary.files.links import hard_links, shared_inodes, statuses, through_links, with_members
from stockade.boundary.files.openings import Openings
from stockade.boundary.files.origins import Origins
from stockade.boundary.files.protection import KERNEL_FOLDERS, Protection, is_kernel, outermost
from stockade.boundary.files.scan import FolderListing, Scanner
from stockade.boundary.files.tampering import marks_of
from stockade.config.paths import Paths
from stockade.policy import env_files, git_config, source_secrets
from stockade.policy.credential_files import is_usual_name

MAX_FOLDERS = 200_000
_MARKERS = {".git", "head", "commondir", "site-packages", *automatic.FIRST_NAMES}
_MAX_SECRET_BYTES = 1 << 20
_TOOLCHAIN_DEPTH = 2


@dataclass
class _Findings:
    """The half of a survey that saving a secret does not change. `Protection` explains most fields."""

    # Hidden wherever their content came from: the user's logins, stockade's state, and sockets. These paths
    # may lead through links and may not exist. `always` gives the real path of each.
    hidden: set[Path]
    # What git, an editor or an agent would run or trust, whoever made it.
    trusted: set[Path]
    always: dict[Path, Path] = field(default_factory=dict)
    packages: list[Path] = field(default_factory=list)
    listings: dict[str, FolderListing] = field(default_factory=dict)
    configs: dict[Path, str] = field(default_factory=dict)
    stand_ins: dict[Path, str] = field(default_factory=dict)
    git_folders: frozenset[Path] = frozenset()
    frozen: set[Path] = field(default_factory=set)
    absent: frozenset[Path] = frozenset()
    own_code: set[Path] = field(default_factory=set)
    links: dict[Path, Path] = field(default_factory=dict)
    marks: dict[Path, object] = field(default_factory=dict)
    complete: bool = True


class _Inputs:
    """The paths that an answer relies on, and the folders on the way to them."""

    def __init__(self) -> None:
        self._whole, self._ways = set[str](), set[str]()

    def add(self, whole: Iterable[Path], present: Iterable[Path]) -> set[str]:
        """A change at or below `whole` counts, as does `present` coming or going. Gives what to watch."""
        inputs, ways = set(map(str, whole)), set[str]()
        for path in (*inputs, *map(str, present)):
            while path and path not in ways:
                ways.add(path)
                path = path.rpartition("/")[0]
        self._whole |= inputs
        self._ways |= ways
        return {way.rpartition("/")[0] or "/" for way in ways} | inputs

    def touched_by(self, path: str, came_or_went: bool) -> bool:
        if came_or_went and path in self._ways:
            return True
        while path and path not in self._whole:
            path = path.rpartition("/")[0]
        return bool(path)


class Surveyor:
    """Surveys for one workspace. Its methods block, and any thread may call them.

    A survey lists the folders once. After that the kernel announces each change, and the survey is made again
    only if one of them touches something that it found or relied on.
    """

    def __init__(
        self,
        root: Path,
        paths: Paths,
        hidden: Sequence[str],
        origins: Origins,
        openings: Openings,
        scrub: Callable[[str], None],
    ) -> None:
        """`hidden` is the setting sandbox.hidden, and `scrub` is given each value in a secret file."""
        self._root, self._paths, self.origins, self._scrub = root, paths, origins, scrub
        self._openings = openings
        # A trial or a test runs with folders of its own, and must not see the user's usual ones either.
        self._own = {folder for each in (paths, Paths.locate()) for folder in (each.config, each.state)}
        entries = [os.path.expanduser(entry).rstrip("/") for entry in hidden if entry.strip("/")]
        self._patterns = [entry for entry in entries if "/" in entry]
        self._names = [entry for entry in entries if "/" not in entry]
        self._credentials = Credentials(self._names)
        self._scanner = Scanner(_MARKERS, self._credentials)
        # These are remembered, so that one command cannot disguise something for the next to read or change.
        self._linked_credentials: set[Path] = set()
        self._repositories: set[Repository] = set()
        self._remote_names: dict[Path, set[str]] = {}
        self._installation = Installation(root)
        self._answers: dict[object, Protection] = {}
        self._layouts: dict[object, _Findings] = {}
        # What each half of a survey relies on, and the inodes of the protected files.
        self._of_layout, self._of_secrets = _Inputs(), _Inputs()
        self._inodes: set[int] = set()
        self._skip: set[str] = set()
        # For each changed path, the moment at which that was noticed. Changes were missed at `_missed`.
        self._changes: dict[str, int] = {}
        self._moment = self._missed = 0
        self.lock = threading.RLock()

    @property
    def descriptor(self) -> int:
        """Becomes readable when something has changed. It is negative if this machine cannot tell."""
        return self._scanner.kernel.descriptor

    def survey(self, roots: Sequence[Path], toolchains: Sequence[Path] = ()) -> Protection:
        """Gives the same object for as long as it holds. Only the top of a toolchain is looked through."""
        with self.lock:
            self.origins.mark_journals()
            self._catch_up()
            if (key := (outermost(roots), tuple(toolchains))) not in self._answers:
                self._answers[key] = self._survey(*key)
            return self._answers[key]

    def changed_since(self, moment: int) -> tuple[set[Path] | None, int]:
        """The surveyed paths that changed after a moment, or None if that is not known, and the moment now.

        A folder that was made, moved or removed is named in place of its files. Installed dependencies and
        git's objects are not watched.
        """
        with self.lock:
            self._catch_up()
            paths = {Path(path) for path, when in self._changes.items() if when > moment}
            return (paths if moment >= self._missed else None), self._moment

    def close(self) -> None:
        """Ends the watching. A later survey lists the folders again."""
        with self.lock:
            self._scanner.kernel.close()

    def forget(self) -> None:
        """Has the next survey made afresh, after a change that no file shows."""
        with self.lock:
            self._layouts.clear()
            self._answers.clear()

    def end_claims(self) -> bool:
        """From now on a change is the user's, unless a sandbox announces a new write.

        Returns whether the last survey must be made again.
        """
        with self.lock:
            if provisional := self.origins.end_claims():
                self.forget()
            return provisional

    def _catch_up(self) -> None:
        self._moment += 1
        changes = self._scanner.kernel.changes()
        if changes is None:
            self._scanner.distrust()
            self._missed = self._moment
            self.forget()
        elif changes:
            self.origins.read_journals()
        for (folder, name), came_or_went in (changes or {}).items():
            path, listed = os.path.join(folder, name), self._scanner.knows(folder)
            self.origins.changed(path)
            effect = self._scanner.update(folder, name, came_or_went, self._skip, self._inodes.__contains__)
            if listed:
                self._changes[path] = self._moment
            # A glob in sandbox.hidden could match any new path.
            unbounded = listed and came_or_went and (self._patterns or len(self._scanner) > MAX_FOLDERS)
            if effect == "layout" or unbounded or self._of_layout.touched_by(path, came_or_went):
                self.forget()
            elif (
                effect or self._of_secrets.touched_by(path, came_or_went) or self.origins.is_users_index(path)
            ):
                self._answers.clear()

    def _rely_on(self, inputs: _Inputs, whole: Iterable[Path], present: Iterable[Path] = ()) -> None:
        for folder in inputs.add(whole, present):
            if not self._scanner.knows(folder):
                self._scanner.kernel.watch(folder)

    def _lay_out(self, roots: Sequence[Path], toolchains: Sequence[Path]) -> _Findings:
        """The slow half of a survey: everything but the verdicts on files that look like credentials."""
        found = _Findings({*self._credentials.of_user(), *self._own, *self._users_hidden()}, set(_policies()))
        # Only a folder that will be hidden may go unsearched. A link to the workspace hides nothing.
        unseen = (*self._follow(found.hidden).values(), *map(real, KERNEL_FOLDERS))
        self._skip = {str(path) for path in unseen if os.path.isdir(path)}
        self._skip.add(str(self._paths.cache))
        self._sift(self._walk(roots, (), found), found)
        self._note_markers(found)
        self._sift(self._walk((), toolchains, _Findings(set(), set())), found)
        for root in roots:
            self._repositories.update(Repository.around(root))
        self._note_git(found)
        found.git_folders = frozenset(each for one in self._repositories for each in (one.folder, one.common))
        found.always = self._follow(found.hidden)
        for path, text in found.configs.items():
            if (shown := git_config.stand_in(text)) != text and self.origins.is_users(path, runs=True):
                found.stand_ins[path] = shown
                for value in git_config.tokens(text):
                    self._scrub(value)

        targets = {path: real(path) for path in with_members(found.trusted)}
        # The watches come before the verdicts, so that a file which appears after its verdict is announced.
        # Only the top of a folder of packages is watched, which is where one is added.
        whole = {*targets, *targets.values(), *found.packages}
        self._rely_on(self._of_layout, whole, (*found.always, *found.always.values()))
        verdicts = {path: self._verdict(path, to) for path, to in targets.items()}
        guarded = {path: to for path, to in targets.items() if verdicts[path] != "ordinary"}
        found.links = through_links(guarded)
        found.own_code = {
            real(self._paths.cache),
            *self._installation.places,
            *self._installation.shared_packages(found.packages),
        }
        found.frozen = {to for path, to in guarded.items() if verdicts[path] == "users"} | found.own_code
        found.frozen.update(hard_links(shared_inodes(found.frozen), found.listings))
        found.absent = frozenset(guarded.values()) - found.frozen
        found.frozen |= found.absent
        found.marks = dict(marks_of(set(targets.values()), found.configs, found.git_folders, self.origins))
        found.marks |= through_links(targets)
        self._inodes.update(status.st_ino for status in statuses(found.frozen))
        return found

    def _walk(
        self, roots: Sequence[Path], toolchains: Sequence[Path], found: _Findings
    ) -> Iterator[tuple[str, FolderListing | None]]:
        walk = self._scanner.walk(map(str, roots), self._skip)
        yield from islice(walk, MAX_FOLDERS)
        found.complete = next(walk, None) is None
        yield from self._scanner.walk(map(str, toolchains), self._skip, _TOOLCHAIN_DEPTH)

    def _survey(self, roots: tuple[Path, ...], toolchains: tuple[Path, ...]) -> Protection:
        self.origins.begin_survey()
        if (found := self._layouts.get((roots, toolchains))) is None:
            found = self._layouts[roots, toolchains] = self._lay_out(roots, toolchains)
        listings = {folder: each for folder, each in self._walk(roots, toolchains, found) if each}
        suspects = {Path(folder, name) for folder, each in listings.items() for name in each.credentials}
        suspects -= found.configs.keys()

        # The times are taken first, so that a file which changes while it is judged does not pass.
        times = dict(_times_of_change(suspects))
        users = set(filter(self._is_secret, suspects))
        # What the user saves through a link with a credential's name is a secret, whoever made the link.
        reached = self._follow({path for path in suspects if path in users or path.is_symlink()})
        # A sandbox's link that was removed just now seems to lead to itself, and is no secret for that.
        others = suspects - users
        secrets = {
            path: to
            for path, to in reached.items()
            if (path == to and path not in others) or self.origins.is_users(to)
        }
        self._linked_credentials.update(
            filter(os.path.isfile, through_links(found.always | secrets).values())
        )
        hidden = {*secrets.values(), *self._linked_credentials}
        files = hidden - {*found.always.values(), *found.configs}
        revealable = {path for path in files if not self._is_named_in_settings(path)}
        revealed = revealable & self._openings.revealed
        # A revealed file's values are still scrubbed from output, so its stand-in is made and then dropped.
        made, masked = self._stand_ins(files)
        stand_ins = {path: text for path, text in made.items() if path not in revealed}
        stand_ins |= found.stand_ins
        secrets = {path: to for path, to in secrets.items() if to not in revealed}
        links = through_links(found.always | secrets)
        hidden = (hidden - revealed) | {*found.always.values(), *stand_ins}
        hidden_inodes = shared_inodes(hidden)
        hidden.update(hard_links(hidden_inodes, listings))
        self._rely_on(self._of_secrets, {*suspects, *reached.values()})
        self._rely_on(_Inputs(), (), self.origins.indexes_read)
        self._inodes.update(status.st_ino for status in statuses(hidden))
        return Protection(
            credentials=self._credentials,
            hidden=frozenset(path for path in hidden if not is_kernel(path)),
            hidden_globs=tuple(
                glob_pattern(os.path.normpath(Path(glob.escape(str(self._root)), pattern)))
                for pattern in self._patterns
            ),
            hidden_inodes=frozenset(hidden_inodes),
            stand_ins=stand_ins,
            revealable=frozenset(revealable),
            masked=frozenset(masked - revealed),
            ordinary={path: times[path] for path in times.keys() - hidden - secrets.keys()},
            harmless={
                Path(folder, name): changed
                for folder, each in listings.items()
                for name, (changed, is_secret) in each.verdicts.items()
                if not is_secret and is_usual_name(name) and Path(folder, name) not in hidden
            },
            frozen=frozenset(found.frozen),
            absent=found.absent,
            own_code=frozenset(found.own_code),
            links=found.links,
            hidden_links={path: to for path, to in links.items() if path in users or path not in suspects},
            git_folders=found.git_folders,
            configs=frozenset(found.configs),
            # What the survey could not look into may hold a repository with hooks of its own.
            marks=found.marks | dict.fromkeys(filter(os.path.isdir, found.always.values())),
            complete=found.complete,
        )

    def _is_secret(self, path: Path) -> bool:
        return self._is_named_in_settings(path) or self.origins.is_users(path)

    def _is_named_in_settings(self, path: Path) -> bool:
        return any(fnmatchcase(path.name.lower(), pattern.lower()) for pattern in self._names)

    def _verdict(self, path: Path, target: Path) -> Literal["users", "ordinary", "absent"]:
        """Whose something that runs by itself is.

        One look decides whether it is absent, because a running command can make or remove it between two.
        """
        entry = real(path.parent) / path.name
        if not os.path.lexists(entry):
            return "absent"
        users = any(self.origins.is_users(each, runs=True) for each in dict.fromkeys((entry, target)))
        return "users" if users else "ordinary"

    def _stand_ins(self, secrets: Iterable[Path]) -> tuple[dict[Path, str], set[Path]]:
        """The stand-ins of the files that have one, and which are source code. Their values are scrubbed."""
        stand_ins, masked = {}, set()
        for path in secrets:
            if (text := peek(path, _MAX_SECRET_BYTES)) is None:
                continue
            keys = source_secrets.keys_in_source(path.name, text)
            for value in keys or env_files.secret_values(text):
                self._scrub(value)
            if self._is_named_in_settings(path):
                continue  # A stand-in would show part of a file that somebody asked to hide.
            if keys:
                stand_ins[path] = source_secrets.masked(text, keys)
                masked.add(path)
            elif (shown := self._openings.stand_in(path, text)) is not None:
                stand_ins[path] = shown
        return stand_ins, masked

    def _follow(self, hidden: set[Path]) -> dict[Path, Path]:
        """Where each hidden path, and each link in one, leads."""
        # Extensions write in the folders below these, so their links count for nothing.
        own = self._own & hidden
        members = (*with_members(hidden - own), *with_members(own, nested=False))
        targets = {path: real(path) for path in members}
        # Only the user's own paths may hide the whole workspace; a stray link in or to it may not.
        return {
            path: target
            for path, target in targets.items()
            if not self._root.is_relative_to(target) or (path in hidden and self._root not in path.parents)
        }

    def _sift(self, walk: Iterable[tuple[str, FolderListing | None]], found: _Findings) -> None:
        for folder, listing in walk:
            if listing is None:
                # A command could make the folder listable again, and read what the survey missed.
                found.hidden.add(Path(folder))
                continue
            found.listings[folder] = listing
            if listing.sockets:
                found.hidden.update(Path(folder, name) for name in listing.sockets)

    def _note_markers(self, found: _Findings) -> None:
        """Notes the repositories, the folders of Python packages, and the files that run by themselves."""
        for folder, listing in found.listings.items():
            for name in listing.markers:
                marker = name.lower()
                if marker == ".git":
                    self._repositories.add(Repository.at(Path(folder)))
                elif marker == "site-packages":
                    found.packages.append(Path(folder, name))
                elif marker == "head" and _is_git_folder(folder):
                    self._repositories.add(Repository(Path(folder)))
                else:
                    found.trusted.update(automatic.places_in(Path(folder, name)))

    def _note_git(self, found: _Findings) -> None:
        """Notes git's config files, and the hooks and programs that they name."""
        user = gitconfig.user_config()
        files = dict(user.files)
        shared = (*user.values("core.hookspath"), *user.values("init.templatedir"))
        found.trusted.update(Path(path) for path in map(os.path.expanduser, shared) if os.path.isabs(path))
        self._repositories = {
            repository
            for repository in self._repositories
            if os.path.lexists(repository.top / ".git" if repository.top else repository.folder)
        }
        for repository in list(self._repositories):
            self._note_local_remotes(repository, found)
        for repository in self._repositories:
            config = repository.config()
            config.entries += user.entries
            files |= config.files
            found.trusted.update(repository.trusted(config))
        found.trusted.update(files)
        found.configs = {real(file): text for file, text in files.items()}

    def _note_local_remotes(self, repository: Repository, found: _Findings) -> None:
        """Adds the repositories that a push reaches, which may be behind a link or among the dependencies."""
        names = self._remote_names.setdefault(repository.common, set())
        for folder in repository.local_remotes(repository.config(), names):
            signs = folder / "HEAD", folder / ".git"
            self._rely_on(self._of_layout, (), (*signs, *map(real, signs)))
            for sign, other in zip(
                signs, (Repository(real(folder)), Repository.at(real(folder))), strict=True
            ):
                if os.path.lexists(sign):
                    self._repositories.add(other)
                    # By the path that git would take, so that a link on the way is reported.
                    found.trusted.add(folder / ("hooks" if other.top is None else ".git/hooks"))

    def _users_hidden(self) -> Iterator[Path]:
        for pattern in self._patterns:
            yield self._root / pattern
            if "**" not in pattern or os.path.isabs(pattern):
                found = glob.iglob(pattern, root_dir=self._root, recursive=True, include_hidden=True)
                yield from (self._root / path for path in found)
                continue
            # glob would follow links, and one that leads to / would have it list the whole machine.
            wanted = re.compile(glob_pattern(os.path.normpath(pattern)), re.DOTALL)
            for folder, folders, files in os.walk(self._root):
                below = os.path.join(folder, "")[len(os.path.join(self._root, "")) :]
                yield from (
                    Path(folder, name) for name in (*folders, *files) if wanted.fullmatch(below + name)
                )


def _policies() -> Iterator[Path]:
    yield Path("/etc/stockade")
    if named := os.environ.get("STOCKADE_POLICY"):
        yield Path(named).expanduser().absolute()


def _is_git_folder(folder: str) -> bool:
    def has(name: str) -> bool:
        return os.path.lexists(os.path.join(folder, name))

    return has("commondir") or (has("objects") and has("refs"))


def _times_of_change(paths: Iterable[Path]) -> Iterator[tuple[Path, int]]:
    for path in paths:
        with suppress(OSError):
            yield path, os.lstat(path).st_ctime_ns
