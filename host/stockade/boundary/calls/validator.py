"""Checks arguments against a JSON Schema that an extension may have written to stall the host."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import jsonschema
import referencing
import referencing.exceptions
import regex

from stockade.base.text import one_line

_DRAFT = jsonschema.Draft202012Validator
_SECONDS = 1.0
Keyword = Callable[[Any, Any, Any, Any], Iterator[jsonschema.ValidationError] | None]


class Validator:
    """Checks values against one schema, within a deadline."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._deadline = 0.0
        keywords: dict[str, Any] = {**_DRAFT.VALIDATORS, "pattern": self._pattern, "items": _items}
        # These run the schema's patterns on `re`, which has no time-out, or take quadratic time. The
        # tool's own validation covers them.
        for name in ("patternProperties", "unevaluatedProperties", "unevaluatedItems", "uniqueItems"):
            keywords[name] = lambda *_: None
        keywords["additionalProperties"] = _additional_properties
        timed = jsonschema.validators.extend(
            _DRAFT, {name: self._timed(each) for name, each in keywords.items()}
        )  # type: ignore[no-untyped-call]
        # An empty registry, so that no $ref is ever fetched.
        self._validator = timed(_without_drafts(schema), registry=referencing.Registry())

    def check(self, value: object) -> None:
        """Raises ValueError, naming the argument that does not fit."""
        self._deadline = time.thread_time() + _SECONDS
        try:
            error = next(self._validator.iter_errors(value), None)
        except (TimeoutError, RecursionError):
            raise ValueError("the schema takes too long to check") from None
        except Exception as broken:  # jsonschema raises almost anything on a malformed schema
            raise ValueError(f"the schema is broken: {one_line(str(broken))}") from None
        if error:
            where = ".".join(map(str, error.absolute_path))
            raise ValueError(f"{where}{': ' if where else ''}{one_line(error.message, 500)}")

    def _timed(self, keyword: Keyword) -> Keyword:
        def timed(validator: Any, rule: Any, value: Any, schema: Any) -> Any:
            if time.thread_time() > self._deadline:
                raise TimeoutError
            return keyword(validator, rule, value, schema)

        return timed

    def _pattern(self, validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Any]:
        # Compiling unrolls counted repeats, and has no time-out.
        unrolled = 1
        for count in regex.findall(r"\{\s*(\d+)", pattern):
            unrolled *= max(int(count), 1)
        if (
            isinstance(value, str)
            and unrolled <= 10_000
            and not regex.search(pattern, value, timeout=_SECONDS)
        ):
            yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def _items(validator: Any, rule: Any, value: Any, schema: Any) -> Any:
    """Earlier drafts, which many tools still use, wrote `prefixItems` as a list under `items`."""
    return _DRAFT.VALIDATORS["prefixItems" if isinstance(rule, list) else "items"](
        validator, rule, value, schema
    )


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Any:
    if "patternProperties" not in schema:
        return _DRAFT.VALIDATORS["additionalProperties"](validator, rule, value, schema)
    return None


def _without_drafts(schema: Any) -> Any:
    """`$schema` would switch jsonschema to a stock validator, without the limits here."""
    if isinstance(schema, dict):
        return {key: _without_drafts(value) for key, value in schema.items() if key != "$schema"}
    return [_without_drafts(item) for item in schema] if isinstance(schema, list) else schema
