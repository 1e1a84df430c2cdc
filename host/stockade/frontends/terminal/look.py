"""The colours."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cache

from rich.color import Color
from rich.style import Style
from textual.theme import Theme

_FROM_FILE = {"userMessageBg": "surface", "borderMuted": "border"}


@dataclass(frozen=True)
class Look:
    name: str
    dark: bool
    text: str
    background: str
    surface: str
    accent: str
    muted: str
    border: str
    success: str
    warning: str
    error: str

    def __call__(self, words: str) -> Style:
        """A style in Rich's words, with this look's names for colours: `bold accent on surface`."""
        return _style(self, words)

    @property
    def colors(self) -> dict[str, str]:
        return {field.name: getattr(self, field.name) for field in fields(self)[2:]}

    @property
    def built_in(self) -> "Look":
        """What the host's questions are drawn in, since an extension's theme could make them unreadable."""
        return DARK if self.dark else LIGHT

    def theme(self) -> Theme:
        return Theme(
            name=f"stockade{''.join(self.colors.values())}",
            dark=self.dark,
            primary=self.accent,
            foreground=self.text,
            background=self.background,
            surface=self.surface,
            warning=self.warning,
            variables={"muted": self.muted, "frame": self.border},
        )


DARK = Look(
    "dark",
    dark=True,
    text="#d6d9de",
    background="#16181d",
    surface="#23262e",
    accent="#7fb4d9",
    muted="#878e9b",
    border="#3f4552",
    success="#8fc493",
    warning="#e5b567",
    error="#e8858a",
)
LIGHT = Look(
    "light",
    dark=False,
    text="#24292f",
    background="#fcfcfa",
    surface="#eeeeea",
    accent="#1f639c",
    muted="#666d78",
    border="#c3c7cd",
    success="#23753a",
    warning="#8f5c00",
    error="#bd2c38",
)


def automatic(environ: Mapping[str, str] = os.environ) -> Look:
    """Light if the terminal says that its background is."""
    return LIGHT if environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15") else DARK


def custom(name: str, colors: Mapping[str, str | int]) -> Look:
    """From a theme file. What it lacks comes from the built-in look that suits it."""
    given = {_FROM_FILE.get(key, key): _hex(value) for key, value in colors.items() if value != ""}
    ground = (
        _brightness(given["surface"]) if "surface" in given else 1 - _brightness(given.get("text", DARK.text))
    )
    base = LIGHT if ground > 0.5 else DARK

    def visible(key: str) -> bool:
        """Or an extension's theme could hide the frames and names that mark its own drawing."""
        contrast = abs(_brightness(given[key]) - _brightness(base.background))
        return key == "surface" or contrast >= (0.15 if key == "border" else 0.25)

    kept = {key: given[key] for key in base.colors if key in given and visible(key)}
    return replace(base, name=name, dark=base.dark, **kept)


def _hex(color: str | int) -> str:
    return color if isinstance(color, str) else Color.from_ansi(color).get_truecolor().hex


def _brightness(color: str) -> float:
    return sum(Color.parse(color).get_truecolor()) / (3 * 255)


@cache
def _style(look: Look, words: str) -> Style:
    colors = look.colors
    return Style.parse(" ".join(colors.get(word, word) for word in words.split()) or "none")
