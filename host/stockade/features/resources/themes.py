"""Themes, as JSON with Pi's names for the colours."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stockade.base.errors import UsageError
from stockade.base.text import did_you_mean, one_line
from stockade.features.resources.front_matter import checked_name
from stockade.features.resources.reading import Document

COLOURS = frozenset(
    """
    accent border borderAccent borderMuted success error warning muted dim text thinkingText selectedBg
    userMessageBg userMessageText customMessageBg customMessageText customMessageLabel
    toolPendingBg toolSuccessBg toolErrorBg toolTitle toolOutput toolDiffAdded toolDiffRemoved toolDiffContext
    mdHeading mdLink mdLinkUrl mdCode mdCodeBlock mdCodeBlockBorder mdQuote mdQuoteBorder mdHr mdListBullet
    syntaxComment syntaxKeyword syntaxFunction syntaxVariable syntaxString syntaxNumber syntaxType
    syntaxOperator syntaxPunctuation bashMode
    thinkingOff thinkingMinimal thinkingLow thinkingMedium thinkingHigh thinkingXhigh thinkingMax
    """.split()  # noqa: SIM905
)
_HEX = re.compile("(#[0-9a-fA-F]{6})?")
_MAX_HOPS = 16


@dataclass(frozen=True)
class Theme:
    name: str
    owner: str
    # Each is #rrggbb, one of the terminal's 256, or empty for its default. Any may be missing.
    colors: Mapping[str, str | int]


def parse(document: Document) -> Theme:
    path = document.path
    try:
        data = json.loads(document.text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}. Correct it there.") from None
    match data:
        case {"colors": dict(colours)} if isinstance(variables := data.get("vars", {}), dict):
            pass
        case _:
            raise UsageError(f'{path} must be an object such as {{"colors": {{"accent": "#00aaff"}}}}.')
    resolved = {}
    for key, value in colours.items():
        if key not in COLOURS:
            hint = did_you_mean(key[:80], COLOURS) or " Remove it."
            raise UsageError(f"{path}: there is no colour named {one_line(key, 80)}.{hint}")
        if (colour := _colour(value, variables)) is None:
            raise UsageError(
                f'{path}: {key} must be "#rrggbb", a number up to 255, "" or a name under "vars".'
            )
        resolved[key] = colour
    return Theme(checked_name(str(data.get("name") or path.stem), path), document.owner, resolved)


def _colour(value: Any, variables: dict[str, Any]) -> str | int | None:
    for _ in range(_MAX_HOPS):
        if isinstance(value, str) and _HEX.fullmatch(value):
            return value.lower()
        if not isinstance(value, str):
            return value if type(value) is int and 0 <= value <= 255 else None
        value = variables.get(value)
    return None
