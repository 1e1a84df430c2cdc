"""Fills in what an entry leaves to its editor: `${input:…}` values, and the variables of an `envFile`."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from stockade.base.errors import Refused, UsageError
from stockade.base.questions import Asker, Choice, Question
from stockade.base.text import decode_typed, one_line
from stockade.boundary.files.descriptors import open_regular
from stockade.boundary.secrets.imported_keys import holds_key
from stockade.installing.importing.places import ServerListing
from stockade.policy.env_files import assignments

_INPUT = re.compile(r"\$\{input:([^}]*)\}")
_PROJECT = re.compile(r"\$\{workspace(Folder|Root)?\}")
_MAX_BYTES = 1 << 20


async def answered(name: str, listing: ServerListing, asker: Asker) -> ServerListing:
    """Each input becomes its value. A password, or one with no value, becomes a variable of that name."""
    values = {}
    for key in dict.fromkeys(_INPUT.findall(repr(listing.entry))):
        described = listing.inputs.get(key, {})
        value = str(described.get("default") or "")
        if described.get("password") or holds_key(key, "value"):
            value = ""
        elif asker.interactive:
            value = await _ask(name, key, described, value, asker)
        values[key] = value or f"${{{variable_name(key) or 'INPUT'}}}"
    return replace(listing, entry=_filled(listing.entry, values))


def env_file(text: object, listing: ServerListing) -> dict[str, str]:
    """The file's variables as they are now. A later change to the file does not reach the server."""
    if not isinstance(text, str) or not text.isprintable():
        raise UsageError("Its envFile must be a path.")
    folder = listing.file.parent
    project = folder.parent if folder.name in (".vscode", ".cursor") else folder
    text = _PROJECT.sub(lambda _: str(project), text).replace("${userHome}", "~")
    file = project / os.path.expanduser(text)
    try:
        with open_regular(Path(os.path.realpath(file))) as stream:
            data = stream.read(_MAX_BYTES + 1)
        found = assignments(decode_typed(data)) if len(data) <= _MAX_BYTES else None
    except OSError as error:
        raise UsageError(f"Cannot read its envFile, {one_line(str(file))}: {error.strerror}.") from None
    except UnicodeError:
        found = None
    if found is None:
        raise UsageError(f"Its envFile, {one_line(str(file))}, is not a short file of NAME=value lines.")
    return found


def variable_name(text: str) -> str:
    return re.sub(r"^(?=\d)", "_", re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_").upper())[:60]


async def _ask(name: str, key: str, described: Mapping[str, Any], default: str, asker: Asker) -> str:
    listed = described.get("options")
    options = (
        [each.get("value") if isinstance(each, dict) else each for each in listed]
        if isinstance(listed, list)
        else []
    )
    question = Question(
        kind="select" if options else "input",
        title=f"The MCP server {name} needs {one_line(key)}",
        subject=str(described.get("description") or ""),
        notes=(f"With no answer, it is {one_line(default)}.",) * bool(default and not options),
        choices=tuple(Choice(str(each), str(each)) for each in options),
    )
    if not (answer := await asker.ask(question)):
        raise Refused("You declined it.")
    return answer.choice or answer.text.strip() or default


def _filled(value: Any, values: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, values) for each in value]
    return (
        _INPUT.sub(lambda found: values.get(found[1], found[0]), value) if isinstance(value, str) else value
    )
