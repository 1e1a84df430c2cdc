"""Extensions that were written for AiderDesk: a file, or a folder's index, that exports a class."""

import re
from pathlib import Path

from stockade.packages.formats.found import Found
from stockade.packages.manifest import Manifest
from stockade.packages.resources import SCRIPTS

_FOREIGN = re.compile(r"""["'](?:stockade-sdk["'/]|@(?:earendil-works|mariozechner)/pi-)""")
_API = re.compile(r"""["']@aiderdesk/extensions["']""")
# Plain JavaScript need not import anything, but it exports a class.
_EXPORT = re.compile(r"(?:\bexport\s+default|\b(?:module\.exports|exports\.default)\s*=)\s*(\w+)")
_BUNDLED_EXPORT = re.compile(r"\b(\w+)\s+as\s+default\b")
_RE_EXPORT = re.compile(r"""\bexport\s*\{\s*default\s*\}\s*from\s*["']\./([\w-][\w./-]{0,200})["']""")
_HEAD_BYTES = 4 << 20


def recognise(found: Found) -> Manifest | None:
    for file in [found.file] if found.file else [found.code / "index.ts", found.code / "index.js"]:
        if file.suffix in SCRIPTS and file.is_file() and _reads_as_aiderdesk(file):
            return found.manifest(runtime="aiderdesk", entry=file.name)
    return None


def _reads_as_aiderdesk(file: Path, follow: bool = True) -> bool:
    with file.open("rb") as stream:
        text = stream.read(_HEAD_BYTES).decode(errors="replace")
    if _API.search(text):
        return True
    if follow and (other := _RE_EXPORT.search(text)) and ".." not in other[1]:
        named = (file.parent / f"{other[1].removesuffix('.js')}{end}" for end in ("", ".ts", ".js"))
        return any(each.is_file() and _reads_as_aiderdesk(each, follow=False) for each in named)
    classes = {"class", *re.findall(r"\bclass\s+(\w+)", text), *re.findall(r"\b(\w+)\s*=\s*class\b", text)}
    exported = [*_EXPORT.findall(text), *_BUNDLED_EXPORT.findall(text)]
    return not _FOREIGN.search(text) and not classes.isdisjoint(exported)
