"""Asks whether a project is trusted. The host then reads only the snapshot of .stockade/ that was shown."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict

from stockade.base.errors import UsageError
from stockade.base.questions import Asker, Choice, Question
from stockade.base.settings import ProjectTrust
from stockade.base.text import one_line
from stockade.boundary.code import snapshot
from stockade.config import toml_file
from stockade.config.paths import Paths

if TYPE_CHECKING:
    from stockade.boundary.audit.log import AuditLog

FOLDER = ".stockade"
_SHOWN_FILES = 40
_CHOICES = (
    Choice("always", "Trust these files"),
    Choice("run", "Trust until stockade exits"),
    Choice("no", "No"),
    Choice("never", "Never trust this project"),
)


@dataclass(frozen=True)
class Project:
    """A snapshot of a project's .stockade folder."""

    folder: Path  # the workspace's own .stockade
    digest: str
    copy: Path


class _Word(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    digest: str = ""
    never: bool = False


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    version: Literal[1] = 1
    projects: dict[str, _Word] = {}


class Trust:
    """What the user has said about one project, as kept in trust.toml."""

    def __init__(self, workspace: Path, paths: Paths) -> None:
        self.folder = workspace.resolve() / FOLDER
        self._paths, self._file = paths, paths.config / "trust.toml"
        self._key = os.fsencode(self.folder.parent).decode(errors="backslashreplace")

    def present(self) -> Project | None:
        """Takes a snapshot of the project's folder, trusted or not. Gives None if it is missing or empty."""
        real = self.folder.resolve()
        if not os.path.isdir(real) or real in (self._paths.config, self._paths.state):
            return None
        if not real.is_relative_to(self.folder.parent):
            raise UsageError(
                f"{self.folder} is a link that leads out of the project. Replace it with a copy."
            )
        digest, copy = snapshot.take(real, self._paths)
        return Project(self.folder, digest, copy) if any(copy.iterdir()) else None

    def holds(self, project: Project, default: ProjectTrust) -> bool:
        word = self._word()
        return word.digest == project.digest or (default == "always" and not word.never)

    def remember(self, project: Project | None, *, never: bool = False) -> None:
        """Stores that this snapshot is trusted. With no project, it forgets what was trusted before."""

        def change(document: Any) -> None:
            document.setdefault("version", 1)
            table = {"digest": project.digest} if project else {"never": never}
            if "projects" in document:
                document["projects"][self._key] = table
            else:
                document["projects"] = {self._key: table}

        toml_file.edit(self._file, _File, change)

    async def settle(
        self,
        flag: bool | None,
        default: ProjectTrust,
        asker: Asker,
        audit: "AuditLog",
        notify: Callable[[str], None],
    ) -> Project | None:
        """Gives the project if it is trusted, and asks if need be. `flag` comes from the command line."""
        word = self._word() if os.path.lexists(self.folder) else _Word()
        if flag is False or (word.never and not flag):
            return None
        try:
            project = self.present()
        except UsageError as error:
            if flag:
                raise
            notify(f"This project's {FOLDER} was not loaded: {error}")
            return None
        if project is None or (default == "never" and not flag and not word.digest):
            return None
        trusted, rule = True, "trust.toml" if word.digest == project.digest else "default_project_trust"
        if flag:
            rule = "--trust-project"
        elif not self.holds(project, default):
            trusted, rule = await self._ask(project, word, asker, notify), "question"
        audit.record(
            "trust",
            "allow" if trusted else "deny",
            actor="user",
            subject=self._key,
            rule=rule if trusted or asker.interactive else "not trusted",
            digest=project.digest,
        )
        return project if trusted else None

    def question(self, project: Project) -> Question:
        now, before = files_of(project.copy), None
        if (digest := self._word().digest) and (old := snapshot.stored(digest, self._paths)):
            before = files_of(old)
        if before is None:
            lines = list(now)
        else:
            lines = [f"{'changed' if n in before else 'new'}: {n}" for n in now if now[n] != before.get(n)]
            lines += [f"removed: {name}" for name in before if name not in now]
        shown = [one_line(line) for line in sorted(lines, key=lambda line: line.count("/"))[:_SHOWN_FILES]]
        if len(lines) > _SHOWN_FILES:
            shown.append(f"and {len(lines) - _SHOWN_FILES} more")
        return Question(
            kind="trust",
            title=f"{FOLDER} has changed. Trust this project again?" if digest else "Trust this project?",
            subject="\n".join(shown),
            notes=(
                f"Folder: {self.folder}",
                "Its instructions reach the model, and its extensions are installed and run in the sandbox. "
                "It cannot grant a sensitive capability or loosen a setting.",
            ),
            choices=_CHOICES,
        )

    async def _ask(self, project: Project, word: _Word, asker: Asker, notify: Callable[[str], None]) -> bool:
        if not asker.interactive:
            state = "has changed since you trusted it" if word.digest else "is not trusted"
            notify(
                f"This project's {FOLDER} {state}, so none of it was loaded. "
                "Run `stockade trust`, or for one run add --trust-project."
            )
            return False
        answer = await asker.ask(self.question(project))
        choice = answer.choice if answer else "no"
        if choice in ("always", "never"):
            self.remember(project if choice == "always" else None, never=choice == "never")
        return choice in ("always", "run")

    def _word(self) -> _Word:
        return toml_file.read(self._file, _File).projects.get(self._key, _Word())


def files_of(copy: Path) -> dict[str, bytes]:
    """The content of each file of a snapshot, and the target of each link."""
    return {
        path.relative_to(copy).as_posix(): os.fsencode(path.readlink())
        if path.is_symlink()
        else path.read_bytes()
        for path in sorted(copy.rglob("*"))
        if path.is_symlink() or path.is_file()
    }
