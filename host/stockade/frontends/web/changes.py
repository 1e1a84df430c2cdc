"""The requests of the view of a session's changes."""

import re

from stockade.base.text import inert
from stockade.features.git.head import branch_of
from stockade.frontends.json_shapes import Record
from stockade.frontends.web.requests import request
from stockade.host import Workbench

# Each line of a file's text has a sign in front, so none can pass for the start of another file.
_FILE_START = re.compile(r"^(?=diff --git )", re.MULTILINE)
_NEW_NAME = re.compile(r'^(?:rename|copy) to (.+)|^diff --git "?a/(.+?)"? "?b/\2"?$', re.MULTILINE)


class ChangeRequests:
    def __init__(self, workbench: Workbench, task: str) -> None:
        self._workbench, self._task = workbench, task

    @request
    async def changes(self) -> Record:
        """In a task, all that a merge would bring. Elsewhere, what the session's prompts did."""
        features = self._workbench.features
        if not self._task:
            found = await features.undo.diff(self._workbench.agent)
            return {"files": [_file(path, diff) for path, diff in found.items()]}
        review = await features.tasks.finishing.review(self._task)
        return {
            "files": [_file(_name_in(diff), diff) for diff in _FILE_START.split(review.diff) if diff],
            "commit": review.commit,
            "branch": inert(branch_of(features.tasks.project.env.workspace.root)),
        }

    @request
    async def undo(self) -> str:
        return (await self._workbench.features.undo.undo(self._workbench.agent)).report

    @request
    async def redo(self) -> str:
        return (await self._workbench.features.undo.redo(self._workbench.agent)).report


def _name_in(diff: str) -> str:
    found = _NEW_NAME.search(diff)
    return found[1] or found[2] if found else diff.partition("\n")[0]


def _file(path: str, diff: str) -> Record:
    return {"path": inert(path), "diff": inert(diff)}
