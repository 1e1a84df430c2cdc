"""Reads and edits the TOML files that people write. An error gives the file, the line or key, and the fix."""

import os
import re
import stat
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from stockade.base.errors import NewerFormat, StockadeError, UsageError, write_remedy
from stockade.base.lazy import lazy_module
from stockade.base.text import did_you_mean, one_line, pasting_fix
from stockade.config.lock import locked

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

tomlkit = lazy_module("tomlkit")

MAX_BYTES = 1 << 20
_BOM = "\ufeff"
_EXPECTED = {
    "list_type": 'a list, such as ["a", "b"]',
    "tuple_type": 'a list, such as ["a", "b"]',
    "dict_type": "a table",
    "model_type": "a table",
    "string_type": "text in quotes",
    "bool_type": "true or false",
    "int_type": "a whole number, without quotes",
    "float_type": "a number, without quotes",
}

Model = TypeVar("Model", bound=BaseModel)


def read(path: Path, model: type[Model]) -> Model:
    """A file that does not exist reads as an empty one."""
    return validate(parse(read_text(path), str(path)), model, str(path))


def read_text(path: Path, shown_as: str = "", limit: int = MAX_BYTES) -> str:
    where = shown_as or path
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            content = file.read(limit + 1) or b""
    except FileNotFoundError:
        if path.is_symlink():
            raise UsageError(f"{where} is a link to a missing file. Repair or remove it.") from None
        return ""
    except OSError as error:
        raise UsageError(f"Cannot read {where}: {error.strerror}. It must be a readable file.") from None
    if len(content) > limit:
        raise UsageError(f"{where} is over the limit of {limit >> 20} MiB. Shorten it.")
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{where}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None


def parse(text: str, where: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix(_BOM))
    except RecursionError:
        raise UsageError(f"{where} is nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise UsageError(f"{where}, {_explain_syntax(str(error), text)}") from None


def validate(data: Mapping[str, Any], model: type[Model], where: str, context: object = None) -> Model:
    """Strictly, so that `true` is never read as 1. An array is a list, not a tuple."""
    # Before all else, or a newer format's keys would be reported as mistakes to remove.
    known = getattr(model.model_fields.get("version"), "default", None)
    found = data.get("version") if isinstance(data, Mapping) else None
    if isinstance(known, int) and isinstance(found, int) and found > known:
        raise NewerFormat(where)
    try:
        return model.model_validate(data, strict=True, context=context)
    except ValidationError as error:
        problems = [f"{where}: {_explain(found, model)}" for found in error.errors()[:10]]
        raise UsageError("\n".join(problems)) from None


def edit(path: Path, model: type[Model], change: Callable[[Any], None], lock: Path | None = None) -> Model:
    """Applies a change under a lock, keeping comments and line ends. Only a valid result is written."""
    try:
        with locked(lock or path.with_name(f".{path.name}.lock")):
            before = read_text(path)
            parse(before, str(path))
            document = tomlkit.parse(before.removeprefix(_BOM))
            change(document)
            after = tomlkit.dumps(document)
            if before.count("\r\n") * 2 > before.count("\n"):
                after = re.sub(r"\r?\n", "\r\n", after)
            after = _BOM * before.startswith(_BOM) + after
            result = validate(parse(after, str(path)), model, str(path))
            content = after.encode()
            if len(content) > MAX_BYTES:
                raise UsageError(f"That would take {path} over the limit of {MAX_BYTES >> 20} MiB.")
            if after != before:
                replace(path.resolve(), content)
            return result
    except UnicodeEncodeError:
        raise UsageError(f"{path} cannot hold text that is not valid Unicode.") from None
    except OSError as error:
        raise unwritable(path, error) from None


def unwritable(path: Path, error: OSError) -> StockadeError:
    return StockadeError(f"Cannot write {path}: {error.strerror}. It is unchanged. {write_remedy(error)}")


def replace(path: Path, content: bytes) -> None:
    """Whole or not at all."""
    draft = path.with_name(f".{path.name}.new")
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _explain_syntax(message: str, text: str) -> str:
    """The line is not quoted, because it may hold a secret."""
    lines = text.removeprefix(_BOM).rstrip("\n").split("\n")
    problem = one_line(message.rpartition(" (at ")[0] or message)
    fix = 'Write each key once, as key = "text", key = 1, key = true or key = ["a", "b"].'
    place = re.search(r"line (\d+), column (\d+)(?=\)$)", message)
    if place:
        # Pasted text brings characters that look like a space or a quote.
        culprit = "".join(lines[int(place[1]) - 1 :][:1])[int(place[2]) - 1 :][:1]
        fix = "Save the file with LF or CRLF line ends." if culprit == "\r" else pasting_fix(culprit) or fix
    return f"{place[0] if place else f'line {len(lines)}'}: not valid TOML: {problem}. {fix}"


def _explain(error: "ErrorDetails", model: type[BaseModel]) -> str:
    place, kind = error["loc"], error["type"]
    key = one_line("".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)[1:])
    if kind == "extra_forbidden":
        return f"unknown key {key}.{_suggest(model, place)}"
    if kind == "missing":
        return f"the key {key} is missing. Add it."
    if kind == "value_error":
        return f"{key}: " * bool(key) + str(error["ctx"]["error"])
    if kind == "literal_error":
        expected = error["ctx"]["expected"]
        nearest = did_you_mean(str(error["input"])[:80].lower(), re.findall(r"'(.*?)'", expected))
        return f"{key} must be {expected}.{nearest}"
    if kind in _EXPECTED:
        return f"{key} must be {_EXPECTED[kind]}."
    return f"{key} {error['msg'].replace('Input should', 'must', 1)}."


def _suggest(model: type[BaseModel], place: Sequence[str | int]) -> str:
    table, word = model, str(place[-1])[:80]
    for part in place[:-1]:
        if field := table.model_fields.get(str(part)):
            table = next(_models(field.annotation), table)
    if homes := [home for home, name in _keys(model, "") if name == word]:
        return f" It belongs under [{homes[0]}]." if homes[0] else " It belongs above the first [table]."
    known = list(table.model_fields)
    return did_you_mean(word.lower(), known) or f" Remove it; the keys here are {', '.join(known)}."


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)


def _keys(model: type[BaseModel], table: str) -> Iterator[tuple[str, str]]:
    for name, field in model.model_fields.items():
        yield table, name
        for inner in _models(field.annotation):
            if inner is field.annotation:
                yield from _keys(inner, f"{table}.{name}".lstrip("."))
