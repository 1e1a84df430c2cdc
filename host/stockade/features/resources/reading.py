"""Finds and reads the files of resources. As for the file tools, no link leads to a credential."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.text import decode_typed
from stockade.boundary.files.descriptors import real
from stockade.boundary.files.files import Files, View
from stockade.config.paths import Paths

Kind = Literal["skills", "prompts", "themes", "modes", "profiles"]
KINDS: tuple[Kind, ...] = get_args(Kind)
SKILL_FILE = "SKILL.md"
_MAX_KB = 256
_MAX_ENTRIES = 5000
_MAX_DEPTH = 6


@dataclass(frozen=True)
class Document:
    path: Path  # as it was found
    folder: Path  # the real one that holds it
    text: str
    owner: str  # the extension that brought it, if one did


def confined_view(files: Files, roots: Sequence[Path]) -> View:
    """Blocks."""
    limited = files.limited_to(roots, [])
    return View(limited, files.surveyor.survey(limited.readable))


def users_view(files: Files, paths: Paths) -> View:
    """For the user's own resources, which lie in a hidden folder and are often links to dotfiles. Blocks."""
    protection, config = files.surveyor.survey([]), real(paths.config)
    own = {config / kind for kind in KINDS}
    hidden = (protection.hidden | set(config.iterdir())) - {config, *own, *map(real, own)}
    return View(files.limited_to([Path(config.anchor)], []), replace(protection, hidden=frozenset(hidden)))


def resolve(view: View, path: Path) -> Path:
    try:
        return view.resolve(path)
    except Refused:
        raise UsageError(
            f"{path} may hold credentials, or leads out of what its owner may read. Put a copy in its place."
        ) from None


def read_text(view: View, path: Path) -> str:
    with view.open(resolve(view, path)) as file:
        data = file.read((_MAX_KB << 10) + 1)
    if len(data) > _MAX_KB << 10:
        raise UsageError(f"{path} is over the limit of {_MAX_KB} KB. Shorten it.")
    try:
        return decode_typed(data)
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def find(view: View, top: Path, kind: Kind) -> Iterator[Path | StockadeError]:
    """The files of one kind at or in `top`. Only skills are looked for in the folders below."""
    suffix, waiting, looked_at = ".json" if kind == "themes" else ".md", [(top, 0)], 0
    while waiting:
        path, depth = waiting.pop()
        try:
            target = resolve(view, path)
            if not target.is_dir():
                yield path
                continue
            names = [entry.path.name for entry in view.entries(target)]
        except StockadeError as error:
            yield error
            continue
        if kind == "skills" and (found := [name for name in names if name.lower() == SKILL_FILE.lower()]):
            yield path / found[0]
            continue
        if (looked_at := looked_at + len(names)) > _MAX_ENTRIES:
            yield UsageError(f"{top} holds over {_MAX_ENTRIES} files and folders. Keep only {kind} in it.")
            return
        for name in reversed(names):
            if name.startswith(".") or name.lower() in ("node_modules", "readme.md"):
                continue
            if (target / name).is_dir():
                wanted = kind == "skills" and depth < _MAX_DEPTH
            else:
                wanted = depth == 0 and name.lower().endswith(suffix)
            if wanted:
                waiting.append((path / name, depth + 1))
