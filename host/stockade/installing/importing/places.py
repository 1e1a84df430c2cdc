"""Finds what other programs have. It only reads, and runs none of it."""

import glob
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from stockade.base.errors import UsageError
from stockade.base.text import decode_typed, pasting_fix
from stockade.packages import resources

_MAX_BYTES = 32 << 20
# Strings are matched too, so that the // of an address is not taken for a comment.
_STRING = r'(?P<string>"(?>(?:[^"\\\n]++|\\.)*)"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*+[]}])")
# A repository chooses what is in these, so they are imported only when they are named.
IN_A_PROJECT = (".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json", ".pi", ".aider-desk")


@dataclass(frozen=True)
class Package:
    source: str
    base: Path  # where a relative source starts
    filters: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ServerListing:
    """One entry of an `mcpServers` file, as it is written."""

    name: str
    entry: Any = field(repr=False)
    file: Path
    # What the file says of each `${input:ID}`, by its id.
    inputs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)


Item = Package | ServerListing | UsageError


def usual() -> list[Item]:
    home, variable = Path.home(), os.environ.get
    pi = Path(variable("PI_CODING_AGENT_DIR") or home / ".pi/agent").expanduser()
    aider_desk = Path(variable("AIDER_DESK_HOME_DIR") or home / (variable("AIDER_DESK_DIR") or ".aider-desk"))
    claude = platformdirs.user_config_path("Claude", appauthor=False, roaming=True)
    files = [claude / "claude_desktop_config.json", home / ".claude.json", home / ".cursor/mcp.json"]
    found = [*_in_folder(pi), *_in_folder(aider_desk)]
    return found + [item for file in [*_aider_desk_stores(), *files] for item in _optional(file)]


def named(path: Path) -> list[Item]:
    """A JSON file, or a folder such as .pi or .aider-desk. Raises UsageError."""
    path = Path(os.path.abspath(path))
    if path.is_dir():
        return [*_in_folder(path), *_in_folder(path / "agent")]
    data = _read(path)
    if _servers(data) is None and not data.keys() & {"packages", "extensions"}:
        raise UsageError(f'{path} lists nothing to import. It should hold {{"mcpServers": {{"NAME": …}}}}.')
    return list(_in_file(path, data))


def _in_folder(folder: Path) -> Iterator[Item]:
    listed = _texts(_quietly(folder / "settings.json").get("extensions"))
    exclusions = [each for each in listed if each.startswith(("!", "+", "-"))]
    disabled = {
        Path(each)
        for store in _aider_desk_stores()
        for each in _texts(_at(_quietly(store), "settings", "extensions", "disabled"))
    }
    for place in _extensions_in(folder / "extensions"):
        file = _index(place) or place
        relative = file.relative_to(folder).as_posix()
        if file not in disabled and resources.select([relative], exclusions or None):
            yield Package(str(place), folder)
    for name in ("settings.json", "mcp.json", "mcp-servers.json"):
        yield from _optional(folder / name)


def _optional(file: Path) -> list[Item]:
    """One program's damaged file does not keep the others back."""
    try:
        return list(_in_file(file, _read(file))) if os.path.exists(file) else []
    except UsageError as error:
        return [error]


def _in_file(file: Path, data: Mapping[str, Any]) -> Iterator[Item]:
    packages = data.get("packages")
    for each in packages if isinstance(packages, list) else ():
        entry = each if isinstance(each, dict) else {"source": each}
        if not isinstance(entry.get("source"), str):
            yield UsageError(f"{file}: one of its packages has no source. Correct it.")
            continue
        filters = {kind: _texts(entry[kind]) for kind in resources.KINDS if kind in entry}
        yield Package(entry["source"], file.parent, filters)
    for text in _texts(data.get("extensions")):
        if not text.startswith(("!", "+", "-")):
            pattern = os.path.expanduser(text)
            for match in sorted(glob.glob(pattern, root_dir=file.parent)) or [pattern]:
                place = file.parent / match
                whole = not place.is_dir() or _is_extension(place)
                yield from (
                    Package(str(each), file.parent) for each in ([place] if whole else _extensions_in(place))
                )
    servers = _servers(data)
    if not isinstance(servers, dict | None):
        raise UsageError(f"{file}: mcpServers must be an object, with a server under each name.")
    listed = data.get("inputs") or _at(data, "mcp", "inputs")
    inputs = (
        {str(each.get("id")): each for each in listed if isinstance(each, dict)}
        if isinstance(listed, list)
        else {}
    )
    yield from (ServerListing(name, entry, file, inputs) for name, entry in (servers or {}).items())


def _servers(data: Mapping[str, Any]) -> Any:
    """Editors call it `servers`, and an older AiderDesk keeps it among its settings."""
    places = (("mcpServers",), ("servers",), ("mcp", "servers"), ("settings", "mcpServers"))
    return next((found for keys in places if (found := _at(data, *keys)) is not None), None)


def _extensions_in(folder: Path) -> list[Path]:
    places = sorted(folder.iterdir()) if os.path.isdir(folder) else []
    return [each for each in places if each.name[0] != "." and _is_extension(each)]


def _is_extension(place: Path) -> bool:
    if place.is_dir():
        return bool(_index(place)) or "pi" in _quietly(place / "package.json")
    return place.suffix in resources.SCRIPTS and not place.name.endswith(".d.ts")


def _index(folder: Path) -> Path | None:
    return next((file for name in ("index.ts", "index.js") if os.path.isfile(file := folder / name)), None)


def _aider_desk_stores() -> list[Path]:
    if folder := os.environ.get("AIDER_DESK_DATA_DIR"):
        return [Path(folder, "config.json")]
    desktop = platformdirs.user_config_path("aider-desk", appauthor=False, roaming=True)
    return [desktop / "config.json", platformdirs.user_data_path("aider-desk-nodejs") / "config.json"]


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = stream.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise UsageError(f"{file} is over {_MAX_BYTES >> 20} MiB. Copy its servers to a smaller file.")
        data = _parse(decode_typed(content))
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        fix = pasting_fix(error.doc[error.pos : error.pos + 1]) or "Correct it."
        raise UsageError(
            f"{file}, line {error.lineno}: this is not valid JSON ({error.msg}). {fix}"
        ) from None
    except UnicodeError:
        raise UsageError(f"{file} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{file} nests too deep, or holds too long a number. Correct it.") from None
    if not isinstance(data, dict):
        raise UsageError(f'{file} must hold an object, such as {{"mcpServers": {{"NAME": …}}}}.')
    return data


def _parse(text: str) -> Any:
    """JSON as editors accept it, with comments and trailing commas. Line numbers stay as they were."""
    for extra in (_COMMENT, _TRAILING_COMMA):
        text = extra.sub(lambda found: found["string"] or " " + "\n" * found[0].count("\n"), text)
    return json.loads(text)


def _quietly(file: Path) -> dict[str, Any]:
    try:
        return _read(file)
    except UsageError:
        return {}


def _at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _texts(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str) and each] if isinstance(value, list) else []
