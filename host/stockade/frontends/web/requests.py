"""How a method becomes a request that the page can make."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from pydantic import ConfigDict, validate_call

Handler = Callable[..., Awaitable[Any]]
H = TypeVar("H", bound=Handler)


def request(method: H) -> H:
    """The page may call this method, by its name. Its parameters are the request's fields."""
    checked = validate_call(config=ConfigDict(strict=True))(method)
    vars(checked)["is_request"] = True
    return checked


def handlers(*owners: object) -> dict[str, Handler]:
    return {
        name: getattr(owner, name)
        for owner in owners
        for name, member in vars(type(owner)).items()
        if hasattr(member, "is_request")
    }
