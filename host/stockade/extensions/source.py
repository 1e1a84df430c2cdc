"""Turns what the user named into code that can be run and granted to."""

import os
from dataclasses import dataclass
from pathlib import Path

from stockade.config.paths import Paths
from stockade.errors import UsageError
from stockade.extensions import snapshot
from stockade.extensions.manifest import FILE_NAME, Manifest, read_folder, read_script
from stockade.text import one_line


@dataclass(frozen=True)
class Source:
    id: str  # the canonical source; with the digest, what a grant is bound to
    manifest: Manifest
    digest: str
    code: Path  # a snapshot, from which the manifest was read


def source_id(text: str) -> str:
    """The canonical form of a source, which need not exist."""
    if text.startswith(("npm:", "pypi:", "git:")):
        raise UsageError(
            f"Cannot load {one_line(text)}: {text.partition(':')[0]}: sources are not supported yet. "
            "Download the extension and give its folder."
        )
    if not text or not text.isprintable():
        raise UsageError(f"'{one_line(text)}' is not a source. Give an extension's folder or .py file.")
    path = os.path.expanduser(text)
    return os.path.realpath(os.path.dirname(path) if os.path.basename(path) == FILE_NAME else path)


def open_source(text: str, paths: Paths) -> Source:
    origin = Path(source_id(text))
    if not os.path.exists(origin):
        raise UsageError(
            f"There is no extension at {origin}. Give a folder with a {FILE_NAME}, or a .py file."
        )
    is_folder = origin.is_dir()
    if is_folder and not os.path.lexists(origin / FILE_NAME):
        raise UsageError(f"{origin} has no {FILE_NAME}. Add one, or give a single .py file.")
    if not is_folder and origin.suffix != ".py":
        raise UsageError(f"{origin} is not an extension. Give a folder with a {FILE_NAME}, or a .py file.")
    digest, code = snapshot.take(origin, paths)
    manifest = read_folder(code, origin) if is_folder else read_script(code / origin.name, origin)
    return Source(str(origin), manifest, digest, code)
