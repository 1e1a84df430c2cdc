"""Names the branch that is checked out, by reading a file. Running git could run the workspace's programs."""

import re
from pathlib import Path

from stockade.base.text import one_line
from stockade.boundary.files.descriptors import peek
from stockade.boundary.files.git import Repository

# A repository that keeps its refs in a table has the name .invalid here.
_HEAD = re.compile(r"ref: refs/heads/(?P<branch>[^.].*)|(?P<commit>[0-9a-f]{7})[0-9a-f]{33,57}")


def branch_of(folder: Path) -> str:
    """The branch, or the start of a detached commit's hash. It is empty outside a repository."""
    for repository in Repository.around(folder)[:1]:
        if found := _HEAD.fullmatch((peek(repository.folder / "HEAD", 1000) or "").strip()):
            return one_line(found["branch"] or found["commit"], 60)
    return ""
