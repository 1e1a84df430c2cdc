"""An unpacked wheel, with a stockade.toml at its top or in one of its top-level packages."""

import posixpath
import re
from typing import TYPE_CHECKING

from stockade.base.errors import UsageError
from stockade.base.lazy import lazy_module
from stockade.config import toml_file
from stockade.packages.formats.found import Found
from stockade.packages.manifest import FILE_NAME, Manifest, read_folder
from stockade.packages.resources import KINDS

if TYPE_CHECKING:
    from email import parser
else:
    parser = lazy_module("email.parser")


def recognise(found: Found) -> Manifest | None:
    if not (described := sorted(found.code.glob("*.dist-info/METADATA"))):
        return None
    files = sorted(found.code.glob(FILE_NAME)) or sorted(found.code.glob(f"*/{FILE_NAME}"))
    if len(files) != 1:
        raise UsageError(
            f"{found.origin} is not an extension: a wheel needs one {FILE_NAME}, in its top-level package, "
            f"and this has {len(files)}."
        )
    inner = files[0].parent.relative_to(found.code).as_posix()
    own = read_folder(files[0].parent, f"{found.origin}/{inner}".removesuffix("/."))
    metadata = parser.HeaderParser().parsestr(described[0].read_text("utf-8", "replace"))
    keys = {key: getattr(own, key) for key in own.model_fields_set}
    keys["version"] = metadata.get("Version", own.version)
    keys["dependencies"] = (*own.dependencies, *_needed(metadata.get_all("Requires-Dist", [])))
    if own.entry:
        keys["entry"] = posixpath.join(inner, own.entry)
    listed = {kind: getattr(own.resources, kind) for kind in KINDS if kind != "extensions"}
    keys["resources"] = {
        kind: [_below(inner, pattern) for pattern in ([kind] if patterns is None else patterns)]
        for kind, patterns in listed.items()
    }
    return toml_file.validate(keys, Manifest, found.origin)


def _needed(requirements: list[str]) -> list[str]:
    """The host supplies the SDK, and nobody has asked for an extra."""
    unwanted = re.compile(r"stockade([-_.]sdk)?($|[^\w.-])|.*;.*\bextra\s*==", re.IGNORECASE)
    return [each for each in requirements if not unwanted.match(each)]


def _below(folder: str, pattern: str) -> str:
    sign = pattern[0] if pattern[0] in "!+-" else ""
    return sign + posixpath.join(folder, pattern.removeprefix(sign))
