"""Holds a path in a context call to the caller's file grants."""

import os
from pathlib import Path
from typing import Literal

from stockade.boundary.files.descriptors import real
from stockade.boundary.files.protection import within
from stockade.services.caller import Caller


def granted_path(caller: Caller, text: str, access: Literal["read", "write"]) -> Path:
    """Refuses by naming the missing capability. `caller.files` still has the last word."""
    files = caller.files
    path = files.absolute(text)
    roots = files.writable if access == "write" else (*files.readable, *files.writable)
    if not within(real(path), roots):
        # As it was written, so that the refusal does not tell where a link leads.
        named = Path(os.path.normpath(path))
        inside = named.is_relative_to(files.root) and files.root not in roots
        raise caller.extension.refuse(f"workspace:{access}" if inside else f"fs:{access}:{named}")
    return path
