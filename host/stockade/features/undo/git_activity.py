"""Finds what git did in a stretch of time, from its logs. Undo leaves all of that alone, and says so."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from stockade.base.text import one_line
from stockade.boundary.files.descriptors import open_regular, real
from stockade.boundary.files.git import Repository
from stockade.boundary.files.origins import files_below

BY_GIT = "git's history is left alone"
_MAX_LOGS, _TAIL_BYTES = 2000, 8192


def git_activity(root: Path, since_ns: int) -> Iterator[str]:
    """The last line of each log that has grown, such as "commit: Fix the parser"."""
    for repository in Repository.around(root)[:1]:
        logs = repository.common / "logs/refs"
        remotes = islice(files_below(logs / "remotes"), _MAX_LOGS)
        for log in (repository.folder / "logs/HEAD", logs / "stash", *remotes):
            with suppress(OSError, IndexError):
                if os.lstat(log).st_ctime_ns >= since_ns:
                    with open_regular(real(log)) as file:
                        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
                        action = file.read().splitlines()[-1].split(b"\t", 1)[1].decode(errors="replace")
                    if action == "update by push":
                        yield f"the push to {log.relative_to(logs / 'remotes')}"
                    elif log.name in ("HEAD", "stash") and "remotes" not in log.parts:
                        yield one_line("stash: " * (log.name == "stash") + action, 100)
