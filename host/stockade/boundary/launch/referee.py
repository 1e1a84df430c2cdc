"""Makes, for git in a sandbox, those changes to read-only files that are harmless or that the user allows.

The sandbox's mounts stay read-only throughout, and the keeper hands over each change that git attempts. Any
program in the sandbox can pose as git, so a request is judged only by its path and its content:

- A repository's config takes a change to keys that run nothing. Its tokens are kept.
- A file that runs by itself takes content that it has in a commit that the user already had.
- Above a workspace that is a subfolder, the repository's ordinary files take any content.

Every other change to the first two needs the user's word. A secret is never changed.
"""

import difflib
import errno
import os
import re
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from stockade.base.errors import Refused
from stockade.base.questions import Asker, Choice, Question
from stockade.base.text import one_line, well_formed
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.files import Workspace, replacing
from stockade.boundary.files.automatic import PLACES
from stockade.boundary.files.descriptors import open_folder, open_regular, real
from stockade.boundary.files.git import users_settings
from stockade.boundary.files.origins import blob_ids, content
from stockade.boundary.files.protection import Protection, within
from stockade.boundary.files.view import FileView
from stockade.config.paths import private_folder
from stockade.policy import git_config

_QUESTIONS_PER_COMMAND = 10
_MAX_SHOWN_BYTES = 100_000
# A line of `git log --raw`: the old and new modes and hashes, the kind of change, and the path.
_RAW_CHANGE = re.compile(rb":\d+ \d+ (\w+) (\w+) \w+\0([^\0]+)\0")


@dataclass(frozen=True)
class _Change:
    """What the referee would do for a request, and what the user must see and allow first, if anything."""

    apply: Callable[[], object] = lambda: None
    shown: str = ""
    why: str = ""


class Referee:
    """Judges and carries out the requests of one workbench's launches. `notes` explains each refusal."""

    def __init__(self, workspace: Workspace, asker: Asker, audit: AuditLog | None) -> None:
        self._workspace, self._asker, self._audit = workspace, asker, audit
        self._origins = workspace.surveyor.origins
        self._turn, self._asking = anyio.Lock(), anyio.CancelScope()
        self._questions = 0
        self.notes: dict[str, None] = {}

    def end_command(self) -> list[str]:
        """Withdraws an open question, and gives the notes."""
        notes, self.notes, self._questions = list(self.notes)[:20], {}, 0
        self._asking.cancel()
        return notes

    async def answer(self, view: FileView, verb: str, path: Path, data: bytes) -> int:
        """Returns 0 if the request was granted, and otherwise the error number for its system call."""
        name = one_line(os.path.relpath(path, self._workspace.root))
        async with self._turn:
            try:
                change = await anyio.to_thread.run_sync(self._judge, view, verb, path, data)
                if change.shown and not await self._allowed(name, change):
                    raise Refused(
                        f"{change.why} That needs the user's word. They can make the change themselves."
                    )
                await anyio.to_thread.run_sync(self._apply, change)
            except Refused as refusal:
                self.notes[f"The sandbox left {name} as it was. {refusal}"] = None
                return errno.EACCES
            except OSError as error:
                if verb in ("put", "remove"):  # Git has already been told that these succeeded.
                    self.notes[f"The sandbox could not change {name}: {error.strerror}."] = None
                return error.errno or errno.EIO
        return 0

    def history_command(self, protection: Protection, top: Path) -> tuple[str, ...] | None:
        """The git command that lists each committed version of the files that run by themselves.

        It is None after the first time in a project, because by then a sandbox may have made commits.
        """
        if self._origins.facts.has("history"):
            return None
        named = (path for path in protection.frozen - protection.own_code if top in path.parents)
        paths = [f":(literal){path.relative_to(top)}" for path in named if ".git" not in path.parts]
        paths += [f":(glob)**/{place}{below}" for place in PLACES for below in ("", "/**")]
        options = "--all --full-history -m --root --raw --no-abbrev --no-renames --format= -z".split()  # noqa: SIM905
        return ("git", "-C", str(top), "log", *options, "--", *paths[:2000])

    def learn_history(self, output: bytes, protection: Protection, top: Path) -> None:
        """Takes that command's output, and adds the versions that are in the working tree now. Blocks."""
        with self._workspace.surveyor.lock:
            for old, new, name in _RAW_CHANGE.findall(output):
                for blob in (old, new):
                    self._origins.note_version(top / os.fsdecode(name), blob.decode(), committed=True)
            self._origins.facts.add("history")
            for path in _files(protection.marks):
                if protection.freezes(path) and (data := content(path)) is not None:
                    committed = self._origins.git_holds(path, data)
                    self._origins.note_version(path, blob_ids(data)[0], committed=committed)
            if output or protection.marks:
                self._workspace.surveyor.forget()

    def _apply(self, change: _Change) -> None:
        # No survey may see the file half written, or before it is known whose it is.
        with self._workspace.surveyor.lock:
            change.apply()

    def _judge(self, view: FileView, verb: str, path: Path, data: bytes) -> _Change:
        changeable = view.changeable
        if not path.is_absolute() or real(path.parent) / path.name != path or not within(path, changeable):
            raise OSError(errno.EROFS, "It is read-only")
        protection = self._workspace.surveyor.survey([*view.read, *view.write], view.toolchains.runtime)
        if verb == "replace" and path in protection.configs and path.parent in protection.git_folders:
            return self._config_change(path, os.fsdecode(data))
        if protection.hides(path):
            raise Refused("It holds the user's secrets, which no command may change. Ask the user.")
        if verb == "replace" or protection.belongs_to_git(path) or within(path, protection.own_code):
            raise OSError(errno.EBUSY if verb == "replace" else errno.EROFS, "It is read-only")
        runs = protection.runs_by_itself(path)
        old = content(path) if runs else None
        if verb == "may-change":
            # What the user has in the file now may come back, as it does after `git stash pop`.
            if old is not None:
                self._note_version(path, old)
            return _Change()
        if verb == "put":
            return self._new_content(path, old, data, runs=runs)
        if runs and (
            verb == "symlink" or (verb == "mkdir" and not self._origins.facts.has("committed", path))
        ):
            raise Refused("What is there runs by itself, so only the user may add to it.")
        if verb == "remove":
            needs_word = runs and not self._origins.facts.has("committed", path)
            shown = _diff(path, old or b"", b"") or "(The file is empty.)" if needs_word else ""
            return _Change(
                lambda: _remove(path, changeable), shown, "It runs by itself, and git does not hold it."
            )
        if verb in ("mkdir", "symlink"):
            return _Change(lambda: _make(path, os.fsdecode(data) if verb == "symlink" else None))
        raise OSError(errno.EINVAL, "Unknown request")

    def _config_change(self, path: Path, proposed: str) -> _Change:
        before = os.fsdecode(content(path) or b"")
        merged = self._origins.merge_config(
            path.parent, before, proposed, users_settings(self._workspace.root)
        )
        after, keys = merged.text, merged.risky

        def unchanged_since() -> bytes:
            if os.fsdecode(content(path) or b"") != before:
                raise OSError(errno.EBUSY, "It changed meanwhile")
            return os.fsencode(after)

        def apply() -> None:
            replacing.update(path, unchanged_since, (), in_place=True)
            for entry in set(git_config.parse(after)) - set(git_config.parse(before)) if keys else ():
                self._origins.facts.add("setting", path, *entry)

        if git_config.UNREADABLE in keys:
            raise Refused("The new text, or the old, is not a config that git can read.")
        # What is shown is what would be written, less the tokens.
        old, new = (os.fsencode(git_config.stand_in(text)) for text in (before, after))
        shown = (
            (_diff(path, old, new) or _diff(path, old, os.fsencode(proposed)) or "\n".join(keys))
            if keys
            else ""
        )
        names = one_line(", ".join(keys))
        return _Change(
            apply, shown, f"Changing {names} could run a program or redirect the user's credentials."
        )

    def _new_content(self, path: Path, old: bytes | None, request: bytes, *, runs: bool) -> _Change:
        facts, _, data = request.partition(b"\0")
        if not re.fullmatch(rb"\d{1,7} \d{1,19}", facts):
            raise OSError(errno.EINVAL, "Unknown request")
        mode, time = map(int, facts.split())

        def apply() -> None:
            if runs:
                self._note_version(path, data)
            if path.is_symlink():
                _remove(path, [path.parent])
            staging = [private_folder(self._workspace.files.staging)]
            replacing.update(path, lambda: data, staging, in_place=runs)
            with open_regular(path) as file:
                readable = os.fstat(file.fileno()).st_mode & 0o666
                os.fchmod(file.fileno(), readable | (readable >> 2 & 0o111 if mode & stat.S_IXUSR else 0))
                # Git's index has the time of the draft that git wrote.
                os.utime(file.fileno(), ns=(time, time))
            self._origins.note_written(path, data)

        if not runs or self._origins.had_version(path, data):
            return _Change(apply)
        why = (
            "It runs by itself, and the user has not had this version of it, so git now shows it as changed."
        )
        return _Change(apply, _diff(path, old or b"", data) or "(The file is empty.)", why)

    def _note_version(self, path: Path, data: bytes) -> None:
        with self._workspace.surveyor.lock:
            self._origins.note_version(path, blob_ids(data)[0])

    async def _allowed(self, name: str, change: _Change) -> bool:
        answer, self._questions = None, self._questions + 1
        fits = len(change.shown) <= _MAX_SHOWN_BYTES and self._questions <= _QUESTIONS_PER_COMMAND
        if self._asker.interactive and fits:
            question = Question(
                kind="protected",
                title=f"Let a command change {name}?",
                subject=change.shown,
                syntax="diff",
                notes=(change.why, "What this file names runs outside the sandbox, with all your rights."),
                choices=(Choice("no", "No"), Choice("once", "Yes, make this change")),
            )
            with anyio.CancelScope() as self._asking:
                answer = await self._asker.ask(question)
        allowed = answer is not None and answer.choice == "once"
        if self._audit:
            decision, approver = "allow" if allowed else "deny", "user" if answer else ""
            rule = "It would run outside the sandbox, so it needs the user's word."
            self._audit.record("file", decision, actor="bash", subject=name, rule=rule, approver=approver)
        return allowed


def _files(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if os.path.isfile(path)]


def _diff(path: Path, old: bytes, new: bytes) -> str:
    lines = (os.fsdecode(text).splitlines(keepends=True) for text in (old, new))
    changes = difflib.unified_diff(next(lines), next(lines), path.name, path.name)
    return well_formed("".join(line.removesuffix("\n") + "\n" for line in changes))


def _make(path: Path, link: str | None) -> None:
    with open_folder(path.parent) as folder:
        if link is None:
            os.mkdir(path.name, dir_fd=folder)
        else:
            os.symlink(link, path.name, dir_fd=folder)


def _remove(path: Path, roots: Iterable[Path]) -> None:
    """Removes a file and, as git would, the folders that this leaves empty."""
    with open_folder(path.parent) as folder:
        os.unlink(path.name, dir_fd=folder)
    with suppress(OSError):
        for parent in path.parents:
            if parent in roots:
                break
            with open_folder(parent.parent) as folder:
                os.rmdir(parent.name, dir_fd=folder)
