"""Extensions that were written for AiderDesk: a file, or a folder's index, that exports a class."""

import re
from pathlib import Path

from stockade.extensions.formats.found import Found
from stockade.extensions.manifest import Manifest
from stockade.packages.resources import SCRIPTS

_FOREIGN = re.compile(r"""["'](?:stockade-sdk["'/]|@(?:earendil-works|mariozechner)/pi-)""")
_API = re.compile(r"""["']@aiderdesk/extensions["']""")
# Plain JavaScript need not import anything, but it exports a class.
_EXPORT = re.compile(r"(?:\bexport\s+default|\bmodule\.exports\s*=)\s*(\w+)")
_HEAD_BYTES = 4 << 20


def recognise(found: Found) -> Manifest | None:
    for file in [found.file] if found.file else [found.code / "index.ts", found.code / "index.js"]:
        if file.suffix in SCRIPTS and file.is_file() and _reads_as_aiderdesk(file):
            return found.manifest(runtime="aiderdesk", entry=file.name)
    return None


def _reads_as_aiderdesk(file: Path) -> bool:
    with file.open("rb") as stream:
        text = stream.read(_HEAD_BYTES).decode(errors="replace")
    if _API.search(text):
        return True
    classes = {"class", *re.findall(r"\bclass\s+(\w+)", text)}
    return not _FOREIGN.search(text) and not classes.isdisjoint(_EXPORT.findall(text))
