"""Draws what extensions put on the screen. The first column and the name are always the host's."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual.strip import Strip

from stockade.base.events import Surface
from stockade.frontends.terminal.lines import BLANK, cut, fill, from_extension, line, rule, spread
from stockade.frontends.terminal.look import Look
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.features.terminal import Component
    from stockade.host import Workbench

_MAX_NAME = 24
_MAX_MARKED_LINES = 200
_PLACES = {
    "header": pb.PLACE_HEADER,
    "footer": pb.PLACE_FOOTER,
    "above": pb.PLACE_ABOVE,
    "below": pb.PLACE_BELOW,
}


def room_beside(name: str, width: int) -> int:
    """The width that `marked` leaves for an extension's lines."""
    return max(width - min(len(name), _MAX_NAME) - 5, 1)


def marked(name: str, lines: Sequence[str], width: int, look: Look) -> list[Strip]:
    """Lines behind a dotted edge, with the extension's name at the end of the first."""
    edge, room = ("┆ ", look("muted")), room_beside(name, width)
    rows = [line(edge, from_extension(each).crop(0, room)) for each in lines[:_MAX_MARKED_LINES]]
    return [spread(rows[0], _name(name, look), width - 1), *rows[1:]] if rows else []


def framed(title: Strip, rows: Sequence[Strip], width: int, look: Look, hint: str = "") -> list[Strip]:
    """In the thin, round frame that no question of the host's has."""
    return [frame_top(title, width, look), *sided(rows, width, look), frame_bottom(hint, width, look)]


def frame_top(title: Strip, width: int, look: Look) -> Strip:
    return rule(width, look("border"), title, "╭╮")


def frame_bottom(hint: str, width: int, look: Look) -> Strip:
    return rule(width, look("border"), line((hint, look("muted"))), "╰╯")


def sided(rows: Sequence[Strip], width: int, look: Look) -> list[Strip]:
    side = ("│", look("border"))
    return [line(side, " ", fill(row, width - 4), " ", side) for row in rows]


def credit(name: str, look: Look) -> Strip:
    return line(("extension ", look("muted")), cut(line((name, look("accent"))), _MAX_NAME))


def boxed(component: "Component", width: int, height: int, look: Look, hint: str) -> list[Strip]:
    """A panel, an overlay or an editor, in at most this much room."""
    component.resize(max(width - 4, 1), max(height - 2, 1))
    rows = [from_extension(each) for each in component.lines[: max(height - 2, 1)]]
    return framed(credit(component.owner.name, look), rows or [BLANK], width, look, hint)


def overlaid(under: list[Strip], component: "Component", width: int, look: Look, hint: str) -> list[Strip]:
    """Over the conversation, and so never over a question, the editor or the footer."""
    layout = component.layout
    wide = min(max((layout.width or 60) + 4, credit(component.owner.name, look).cell_length + 8), width)
    box = boxed(component, wide, min((layout.height or len(under)) + 2, len(under)), look, hint)[: len(under)]
    left = _along(layout.anchor, "left", "right", width - wide)
    top = _along(layout.anchor, "top", "bottom", len(under) - len(box))
    rows = list(under)
    for y, strip in enumerate(box, top):
        behind = fill(rows[y], width)
        rows[y] = line(behind.crop(0, left), strip, behind.crop(left + wide, width))
    return rows


class Widgets:
    """The statuses and widgets that extensions have published."""

    def __init__(self) -> None:
        self._all: dict[tuple[str, str, str], Surface] = {}

    def put(self, surface: Surface) -> None:
        key = (surface.extension, surface.place, surface.key)
        if surface.lines:
            self._all[key] = surface
        else:
            self._all.pop(key, None)

    def sweep(self, workbench: "Workbench") -> None:
        entitled = {
            e.name for e in workbench.extensions.all if e.state not in ("off", "disabled") and e.allows("ui")
        }
        self._all = {key: each for key, each in self._all.items() if each.extension in entitled}

    def draw(
        self, place: str, components: Sequence["Component"], width: int, rows: int, look: Look
    ) -> list[Strip]:
        """All that is in one place. Each gets an equal share, so that none can crowd out the others."""
        own = [each for each in components if each.layout.place == _PLACES[place]]
        shown = [(each.extension, each.lines) for each in self._all.values() if each.place == place]
        shown += [(each.owner.name, each.lines) for each in own]
        share = max(rows // max(len(shown), 1), 1)
        for component in own:
            component.resize(room_beside(component.owner.name, width), share)
        return [row for name, lines in shown[:rows] for row in marked(name, lines[:share], width, look)]

    def statuses(self, width: int, look: Look) -> list[Strip]:
        shown = [each for each in self._all.values() if each.place == "status"][:8]
        parts = [
            line(("┆ ", look("muted")), _name(e.extension, look), " ", from_extension(e.lines[0]))
            for e in shown
        ]
        if sum(part.cell_length + 1 for part in parts) > width:
            parts = [cut(part, max(width // len(parts) - 1, _MAX_NAME + 4)) for part in parts]
        return [cut(line(*(line(part, " ") for part in parts)), width)] if parts else []


def _name(name: str, look: Look) -> Strip:
    return cut(line((name, look("muted"))), _MAX_NAME)


def _along(anchor: str, start: str, end: str, spare: int) -> int:
    return 0 if start in anchor else spare if end in anchor else spare // 2
