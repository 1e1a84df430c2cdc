"""Checks what a client sent against the model of its request."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from stockade.base.errors import UsageError
from stockade.base.text import one_line

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], given: Any) -> M:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the request"
        raise UsageError(f"{one_line(where)}: {one_line(first['msg'])}.") from None
