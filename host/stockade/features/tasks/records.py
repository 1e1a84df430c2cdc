"""Where a project's tasks are on disk, and what is remembered about each."""

import hashlib
import json
import os
import re
import shutil
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from stockade.base.errors import StockadeError, UsageError, write_remedy
from stockade.base.text import did_you_mean, one_line
from stockade.config.paths import Paths, private_folder
from stockade.sessions.claim import SessionClaim

MAIN = "main"  # what the project's own folder is called in a list of tasks
KEPT_DAYS = 14
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}", re.ASCII | re.IGNORECASE)


@dataclass
class TaskRecord:
    """What stockade knows of one task. It is kept in the host's state, where no sandbox can change it."""

    name: str
    base: str  # the project's commit that the task started from
    subfolder: str  # the workspace, relative to the top of the repository
    sessions: list[str] = field(default_factory=list)  # the one that was open last is at the end
    published: str = ""  # the commit at which stockade last left the task's branch in the project
    version: int = 1

    @property
    def branch(self) -> str:
        return f"stockade/{self.name}"


class TaskRecords:
    """The tasks of one project."""

    def __init__(self, paths: Paths, project: Path) -> None:
        key = hashlib.sha256(os.fsencode(project)).hexdigest()[:12]
        self._records = paths.state / "tasks" / key
        self._removed = paths.tasks / ".removed"
        self._folders = paths.tasks / f"{re.sub(r'[^A-Za-z0-9_-]', '', project.name)[:30]}-{key}"

    def all(self) -> list[TaskRecord]:
        return [self.get(file.stem) for file in sorted(self._records.glob("*.json"))]

    def find(self, name: str) -> TaskRecord | None:
        """Raises UsageError for a name that no task can have."""
        if not _NAME.fullmatch(name) or name.lower() == MAIN:
            raise UsageError(
                f"'{one_line(name, 60)}' cannot name a task. Use up to 40 letters, digits, - and _, "
                f"as in fix-login, and not {MAIN}."
            )
        try:
            return TaskRecord(**json.loads((file := self._records / f"{name}.json").read_bytes()))
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError):
            raise StockadeError(
                f"{file} is damaged. Remove it. The task's files are in {self.folder_of(name)}."
            ) from None

    def get(self, name: str) -> TaskRecord:
        if record := self.find(name):
            return record
        names = sorted(file.stem for file in self._records.glob("*.json"))
        hint = did_you_mean(name, names) or f" There are: {', '.join(names) or 'none'}."
        raise UsageError(f"This project has no task {name}.{hint}")

    def sessions(self) -> dict[str, str]:
        """The id of each session that is a task's, with the name of that task."""
        return {session: record.name for record in self.all() for session in record.sessions}

    def folder_of(self, name: str) -> Path:
        """The top of the task's working tree."""
        return self._folders / name

    def claim(self, name: str) -> SessionClaim:
        """Keeps any other stockade from opening or removing the task, until the claim is released."""
        if not (claim := SessionClaim(self._records / f"{name}.lock")).take():
            raise UsageError(f"The task {name} is open in another stockade. Close it there first.")
        return claim

    def save(self, record: TaskRecord) -> None:
        draft = private_folder(self._records) / f"{record.name}.new"
        try:
            draft.write_text(json.dumps(asdict(record)), "utf-8")
            draft.replace(draft.with_suffix(".json"))
        except OSError as error:
            raise StockadeError(f"Cannot write {draft}: {error.strerror}. {write_remedy(error)}") from None

    def make_folder(self, name: str) -> Path:
        """Gives an empty folder for a new task. What a start that failed left there is set aside."""
        self.remove(name)
        try:
            return private_folder(self.folder_of(name))
        except OSError as error:
            raise StockadeError(
                f"Cannot make {self.folder_of(name)}: {error.strerror}. {write_remedy(error)}"
            ) from None

    def remove(self, name: str) -> Path:
        """Forgets the task, and gives the place where its whole folder waits for `KEPT_DAYS`. Blocks.

        The folder is moved and not deleted, because git knows nothing of ignored files, and a merge leaves
        stashes and other branches behind.
        """
        now = time.time_ns()
        for old in self._removed.glob("*.*"):
            with suppress(ValueError):
                if now - int(old.suffix[1:]) * 10**6 > KEPT_DAYS * 86400 * 10**9:
                    shutil.rmtree(old, ignore_errors=True)
        aside = self._removed / f"{name}.{now // 10**6}"
        try:
            if os.path.lexists(folder := self.folder_of(name)):
                private_folder(self._removed)
                folder.rename(aside)
            (self._records / f"{name}.json").unlink(missing_ok=True)
        except OSError as error:
            raise StockadeError(f"Cannot move {folder}: {error.strerror}. {write_remedy(error)}") from None
        return aside
