"""Extensions and packages that were written for Pi."""

import re
from pathlib import Path

from stockade.packages import resources
from stockade.packages.formats.found import Found
from stockade.packages.manifest import Manifest

_OURS = re.compile(r"""["']stockade-sdk["'/]""")
_PI_PACKAGE = re.compile(r"""["']@(?:earendil-works|mariozechner)/pi-""")
# Plain JavaScript need not import anything, but its factory calls its argument `pi`, or uses Pi's members.
_PI_CALL = re.compile(
    r"\bpi\.(?:on|events|exec)\b|\.register(?:Tool|Command|Shortcut|Flag|Provider)\("
    r"""|\.on\(\s*["'](?:tool_call|tool_result|session_start|before_agent_start|input)["']"""
)
_HEAD_BYTES = 4 << 20


def recognise(found: Found) -> Manifest | None:
    if found.file:
        is_pi = found.file.suffix in resources.SCRIPTS and _reads_as_pi(found.file)
        return found.manifest(runtime="pi", entry=found.file.name) if is_pi else None
    package = found.package_json
    listed, keywords = package.get("pi"), package.get("keywords")
    if isinstance(listed, dict):
        table, skipped = resources.listed_in(found.code, listed)
    else:
        table, skipped = {"extensions": ["extensions" if (found.code / "extensions").is_dir() else "."]}, []
    files = resources.find(found.code, "extensions", table["extensions"])
    says_so = isinstance(listed, dict) or (isinstance(keywords, list) and "pi-package" in keywords)
    if not files or not (says_so or any(_reads_as_pi(found.code / file) for file in files)):
        return None
    return found.manifest(runtime="pi", entry=files[0], resources=table).settled(
        entries=files, skipped=skipped
    )


def _reads_as_pi(file: Path) -> bool:
    with file.open("rb") as stream:
        text = stream.read(_HEAD_BYTES).decode(errors="replace")
    return not _OURS.search(text) and bool(_PI_PACKAGE.search(text) or _PI_CALL.search(text))
