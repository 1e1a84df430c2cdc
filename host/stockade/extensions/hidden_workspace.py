"""A sandbox hides the workspace as if it were not there, so a failure seldom says what is really missing."""

import re
from pathlib import Path

NEEDED = "workspace:read"
_MISSING = re.compile(r"ENOENT|EACCES|no such file|not a git repository", re.IGNORECASE)
_ABSOLUTE = re.compile(r"(?<![\w.])/\w")


def suspected(failure: str, arguments: str, workspace: Path) -> bool:
    """Judged from the text alone: a look at the files would tell the extension which of them exist."""
    if re.search(r"workspace:(read|write)|lacks the capability", failure):
        return False
    if re.search(rf"{re.escape(str(workspace))}(?![\w-]|\.\w)", f"{failure}\n{arguments}"):
        return True
    return bool(_MISSING.search(failure)) and not _ABSOLUTE.search(failure)
