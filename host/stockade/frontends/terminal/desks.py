"""The desks of one terminal: the project's, and one for each open task. One is shown, and all run."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from textual.strip import Strip

from stockade.frontends.terminal.lines import cut, line, spread
from stockade.frontends.terminal.look import Look

if TYPE_CHECKING:
    from stockade.frontends.terminal.desk import Desk

_MARKS = {"needs an answer": ("?", "bold warning"), "working": ("●", "accent"), "starting": ("○", "muted")}


class Desks:
    """Keeps the desks in the order that they were opened, and knows which one has the screen."""

    def __init__(self, make: Callable[[str], "Desk"], drop: Callable[["Desk"], None]) -> None:
        self._make, self._drop = make, drop
        self.main = self.current = make("main")
        self._all = [self.main]

    def __iter__(self) -> Iterator["Desk"]:
        return iter(list(self._all))

    @property
    def asking_elsewhere(self) -> bool:
        """Whether a desk that is not on the screen needs an answer."""
        return any(each.state == "needs an answer" for each in self._all if each is not self.current)

    def add(self, name: str) -> "Desk":
        self._all.append(desk := self._make(name))
        desk.look, desk.theme_chosen = self.main.look, self.main.theme_chosen
        desk.redraw()
        return desk

    def remove(self, desk: "Desk") -> None:
        """What the user had written there moves to the project's desk."""
        self._all.remove(desk)
        if desk is self.current:
            self.show(self.main.name)
        desk.hand_draft_to(self.main)
        self._drop(desk)

    def show(self, name: str) -> None:
        self.current = next((each for each in self._all if each.name == name), self.main)
        for sheet in self.current.sheets:
            sheet.come_into_view()
        self.current.redraw()

    def show_next(self) -> None:
        """Goes to the next desk that needs an answer or, if none does, to the next."""
        at = self._all.index(self.current)
        if others := [*self._all[at + 1 :], *self._all[:at]]:
            self.show(next((each for each in others if each.state == "needs an answer"), others[0]).name)
        else:
            self.current.hint = "/task NAME starts a task beside this session"

    def draw(self, width: int, look: Look) -> list[Strip]:
        """The line that lists the desks, if there is more than one."""
        if len(self._all) == 1:
            return []
        hint = line(("ctrl+n next ", look("muted")))
        tabs = {desk: self._tab(desk, look) for desk in self._all}
        if sum(tab.cell_length for tab in tabs.values()) + hint.cell_length >= width:
            # Where not all fit, the one on screen and those that wait for the user come first.
            order = sorted(tabs, key=lambda desk: (desk is not self.current, desk.state != "needs an answer"))
            return [cut(line(" ", *(tabs[desk] for desk in order)), width)]
        return [spread(line(" ", *tabs.values()), hint, width)]

    def _tab(self, desk: "Desk", look: Look) -> Strip:
        mark, tone = _MARKS.get(desk.state, ("✓" if desk.has_answered else "·", "muted"))
        name = (f" {desk.name} ", look("bold reverse" if desk is self.current else "text"))
        waits = " needs an answer" * (desk.state == "needs an answer" and desk is not self.current)
        return line(name, (f"{mark}{waits} ", look(tone)), " ")
