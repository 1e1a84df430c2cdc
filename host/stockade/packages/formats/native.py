"""Extensions that were written for stockade."""

import os
from pathlib import Path

from stockade.packages.formats.found import Found
from stockade.packages.manifest import FILE_NAME, Manifest, read_folder, read_script
from stockade.packages.resources import SCRIPTS


def folder(found: Found) -> Manifest | None:
    if found.file or not os.path.lexists(found.code / FILE_NAME):
        return None
    return read_folder(found.code, found.origin)


def python_file(found: Found) -> Manifest | None:
    return read_script(found.file, Path(found.origin)) if found.file and found.file.suffix == ".py" else None


def node_file(found: Found) -> Manifest | None:
    if not found.file or found.file.suffix not in SCRIPTS:
        return None
    return found.manifest(runtime="node", entry=found.file.name)
