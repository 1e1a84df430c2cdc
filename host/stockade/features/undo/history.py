"""Shows, takes back and brings back what a session's prompts did to the workspace."""

import stat
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stockade.base.content import text_of
from stockade.base.errors import StockadeError, UsageError
from stockade.base.text import one_line, well_formed
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.files.files import View
from stockade.features.undo.patch import patches
from stockade.features.undo.restore import backwards, by_path, play
from stockade.features.undo.store import KEEP_DAYS, FileChange, PromptRecord, UndoStore
from stockade.sessions.session import Session
from stockade_protocol import pb

_MAX_NAMED = 10


@dataclass(frozen=True)
class Restored:
    """What an undo or a redo did."""

    prompt: pb.Entry
    paths: list[str]
    report: str
    # Where the conversation ended before an undo rewound it, if one did.
    rewound_from: str = ""

    def audit(self, log: AuditLog, action: str, session_id: str) -> None:
        files = list(map(well_formed, self.paths[:100]))
        log.record(action, "allow", actor="user", subject=self.prompt.id, session=session_id, files=files)


def is_prompt(entry: pb.Entry) -> bool:
    return entry.message.role == pb.ROLE_USER and not entry.message.custom_type


class ChangeHistory:
    """The recorded changes of one session. Its methods block."""

    def __init__(self, view: View, store: UndoStore, session: Session) -> None:
        self._view, self._store, self._session = view, store, session

    def diff(self, number: int | None = None) -> dict[str, str]:
        """The diff of each file that the session changed, or that its prompt with this number did."""
        prompts = self._prompts()
        if number is not None and not 0 < abs(number) <= len(prompts):
            raise UsageError(f"There is no prompt {number}: this session has {len(prompts)}, counted from 1.")
        if number is None:
            prompts = self._in_force()
        else:
            prompts = [prompts[number - 1 if number > 0 else number]]
            _refuse_expired(self._store.prompt(prompts[0].id))
        return patches(self._store, [change for each in prompts for change in self._store.changes(each.id)])

    def last(self) -> pb.Entry:
        """The prompt that `undo` would take back."""
        if not (prompts := self._in_force()):
            raise StockadeError("There is nothing to undo in this session.")
        return prompts[-1]

    def undo(self, *, rewinding: bool = False) -> Restored:
        """`rewinding` says that the caller also takes the prompt out of the conversation."""
        entry = self.last()
        record = _refuse_expired(self._store.prompt(entry.id))
        leaf = self._session.info.leaf_id if rewinding else ""
        with self._store.alone():
            made = backwards(play(self._view, self._store, backwards(self._store.changes(entry.id))))
            self._save(replace(record, undone_in=self._session.id, rewound_from=leaf), made)
        omissions = self._store.omissions(entry.id).items()
        left = [f"Not taken back, because {reason}: {_listed(subjects)}." for reason, subjects in omissions]
        return _restored("Undid", entry, made, left, leaf)

    def redo(self) -> Restored:
        if not (record := self._store.last_undone(self._session.id)):
            raise StockadeError("There is nothing to redo in this session.")
        entry = self._session.entry(_refuse_expired(record).id)
        with self._store.alone():
            made = play(self._view, self._store, self._store.changes(entry.id))
            self._save(replace(record, undone_in="", rewound_from=""), made)
        return _restored("Redid", entry, made, [], record.rewound_from)

    def _save(self, record: PromptRecord, changes: Sequence[FileChange]) -> None:
        """Keeps what was really done in place of the first record, so that it can be reversed exactly."""
        with self._store.database.transaction():
            self._store.add_changes(record.id, changes, replace=True)
            self._store.save(record)

    def _prompts(self) -> list[pb.Entry]:
        """The conversation's prompts, and those of other branches whose changes are still in the files."""
        on_branch = {entry.id for entry in self._session.branch}

        def counts(prompt_id: str) -> bool:
            record = self._store.prompt(prompt_id)
            return prompt_id in on_branch or bool(record.updated and not record.undone_in)

        return [entry for entry in self._session.entries.values() if is_prompt(entry) and counts(entry.id)]

    def _in_force(self) -> list[pb.Entry]:
        return [entry for entry in self._prompts() if not self._store.prompt(entry.id).undone_in]


def changed_files(changes: Sequence[FileChange]) -> list[str]:
    """The paths, less the folders that are there only for the sake of a changed file."""
    found = by_path(changes)
    above = {path.rpartition("/")[0] for path in found}
    is_folder = {path for path, own in found.items() if stat.S_ISDIR(own[0].old.mode or own[-1].new.mode)}
    return [path for path in found if path not in above & is_folder]


def gist(entry: pb.Entry) -> str:
    return f'"{one_line(text_of(entry.message.content), 60)}"'


def _restored(verb: str, entry: pb.Entry, made: Sequence[FileChange], more: list[str], leaf: str) -> Restored:
    paths = changed_files(made)
    first = f"{verb} {gist(entry)}: {_listed(paths) if paths else 'no file needed changing'}."
    return Restored(entry, paths, "\n".join([first, *more]), leaf)


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(one_line(name, 200) for name in names[:_MAX_NAMED])
    return shown + f" and {len(names) - _MAX_NAMED} more" * (len(names) > _MAX_NAMED)


def _refuse_expired(record: PromptRecord) -> PromptRecord:
    if record.expired:
        raise StockadeError(
            f"That prompt's changes have expired: they are kept for {KEEP_DAYS} days, and up to 1 GB in all."
        )
    return record
