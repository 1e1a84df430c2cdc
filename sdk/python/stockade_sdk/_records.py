"""The base of the classes in `stockade_sdk.types`."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, dataclass_transform

if TYPE_CHECKING:
    from stockade_sdk.types import Content

_completing = threading.Lock()
_complete: set[type] = set()


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Record:
    """A subclass becomes a frozen dataclass when first used: making them all would double start-up."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if cls not in _complete:
            with _completing:
                if cls not in _complete:
                    dataclasses.dataclass(frozen=True)(cls)
                    _complete.add(cls)
        return object.__new__(cls)


class WithContent(Record):
    def __post_init__(self) -> None:
        vars(self)["content"] = blocks(vars(self)["content"])

    @property
    def text(self) -> str:
        """The text blocks of `content`, joined."""
        return "\n".join(block.text for block in vars(self)["content"] if block.text is not None)


def blocks(content: Any) -> tuple[Content, ...]:
    """Text and images stand for the blocks that hold them."""
    from stockade_sdk.types import Content, Image  # That module is built on this one.

    def block(item: Any) -> Content:
        if isinstance(item, Content):
            return item
        if isinstance(item, str):
            return Content(text=item)
        if isinstance(item, Image):
            return Content(image=item)
        raise TypeError(f"content must be str, Image or Content, not {type(item).__name__}")

    many = isinstance(content, Sequence) and not isinstance(content, str | bytes)
    return tuple(map(block, content if many else [content]))
