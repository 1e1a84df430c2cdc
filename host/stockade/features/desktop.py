"""Hands an address or a document to the user's desktop, which must never execute it."""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio

from stockade.base.errors import Refused, StockadeError
from stockade.base.text import one_line
from stockade.boundary.files.user_programs import search_path, user_environment
from stockade.config.paths import private_folder

# Plain ASCII with no user name, so that the host which the user reads is the one that is visited.
_URL = re.compile(r"https?://[A-Za-z0-9.:\[\]-]+(?:[/?#][\w\-.~:/?#\[\]@!$&'()*+,;=%]*)?", re.ASCII)
_MAX_URL = 2000
# Not HTML or SVG, which run scripts, nor CSV, whose formulas a spreadsheet evaluates.
_DOCUMENTS = (".txt", ".md", ".log", ".json", ".diff", ".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp")
_KEEP_SECONDS = 24 * 3600


def check_url(url: str) -> None:
    if len(url) > _MAX_URL or not _URL.fullmatch(url):
        raise Refused(
            f"'{one_line(url)}' cannot be opened. Give an http or https address of up to {_MAX_URL} "
            "characters, percent-encoded, with no user name."
        )


def check_document(path: Path) -> None:
    if path.suffix.lower() not in _DOCUMENTS:
        raise Refused(
            f"{one_line(str(path))} cannot be opened: a desktop might run it. "
            f"These kinds can: {' '.join(_DOCUMENTS)}"
        )


def keep_copy(folder: Path, name: Path, data: bytes) -> Path:
    """The original could become a link or a program between the question and the opening. Blocks."""
    try:
        for old in private_folder(folder).iterdir():
            if time.time() - old.stat().st_mtime > _KEEP_SECONDS:
                shutil.rmtree(old, ignore_errors=True)
        stem = re.sub(r"\W+", "-", name.stem)[:50]
        copy = Path(tempfile.mkdtemp(dir=folder), stem + name.suffix.lower())
        copy.write_bytes(data)
        copy.chmod(0o400)
    except OSError as error:
        raise StockadeError(f"Cannot keep a copy in {folder}: {error.strerror}.") from None
    return copy


async def open_(target: str, workspace: Path) -> None:
    # The opener goes on to run other programs by name, and the workspace may choose none of them.
    search = search_path(workspace)
    name = "open" if sys.platform == "darwin" else "xdg-open"
    if not (opener := shutil.which(name, path=search)):
        raise StockadeError(f"Nothing was opened, because {name} is not installed.")
    # In the background, since some openers last as long as the program that they start.
    await anyio.run_process(
        ["/bin/sh", "-c", '"$0" "$1" &', opener, target],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=user_environment() | {"PATH": search},
        start_new_session=True,
    )
