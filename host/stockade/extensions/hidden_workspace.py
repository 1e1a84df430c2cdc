"""Guesses that an extension failed for lack of `workspace:read`, which looks to it like a missing file."""

import re
from pathlib import Path

NEEDED = "workspace:read"
_MISSING = re.compile(r"ENOENT|EACCES|no such file|not a git repository", re.IGNORECASE)
_ABSOLUTE = re.compile(r"(?<![\w.])/\w")


def suspected(failure: str, arguments: str, workspace: Path) -> bool:
    """Judges by the text alone, because checking the files would tell the extension which of them exist."""
    if re.search(r"workspace:(read|write)|lacks the capability", failure):
        return False
    if re.search(rf"{re.escape(str(workspace))}(?![\w-]|\.\w)", f"{failure}\n{arguments}"):
        return True
    return bool(_MISSING.search(failure)) and not _ABSOLUTE.search(failure)
