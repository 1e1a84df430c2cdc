"""The status texts and widgets that extensions show."""

from stockade.agent.environment import Environment, Feature
from stockade.base.errors import UsageError
from stockade.base.events import Surface
from stockade.base.styling import styled_lines
from stockade.base.text import one_line
from stockade.boundary.calls.link import Link
from stockade.extensions.extension import Extension

_MAX_SURFACES = 8  # of status texts, and of widgets, for each extension
_MAX_LINES = 20
_MAX_KEY = 100


class Surfaces(Feature):
    def __init__(self, env: Environment) -> None:
        self._env = env
        # By process, then by whether it is a status, and its key.
        self._shown: dict[Link, dict[tuple[bool, str], Surface]] = {}

    def current(self) -> list[Surface]:
        """For a front end that starts to listen late."""
        return [surface for own in self._shown.values() for surface in own.values()]

    def set(self, extension: Extension, link: Link, place: str, key: str, lines: list[str]) -> None:
        """`place` is status, above or below. No lines clear it."""
        if len(key) > _MAX_KEY:
            raise UsageError(f"A key can have {_MAX_KEY} characters at most.")
        if link.ending.is_set():
            return
        if link not in self._shown:
            self._shown[link] = {}
            self._env.tasks.start_soon(self._clear_at_end, link)
        own, status, key = self._shown[link], place == "status", one_line(key)
        old = own.pop((status, key), None)
        if old and (not lines or old.place != place):
            self._clear(old)
        if not lines:
            return
        if sum(is_status == status for is_status, _ in own) >= _MAX_SURFACES:
            what = "status texts" if status else "widgets"
            raise UsageError(f"An extension can show {_MAX_SURFACES} {what} at most. Clear one first.")
        shown = tuple(map(self._env.secrets.scrub, styled_lines(lines, _MAX_LINES)))
        surface = own[status, key] = Surface(extension.name, place, key, shown)
        if surface != old:
            self._env.events.publish(surface)

    async def _clear_at_end(self, link: Link) -> None:
        await link.ending.wait()
        for surface in self._shown.pop(link).values():
            self._clear(surface)

    def _clear(self, surface: Surface) -> None:
        self._env.events.publish(Surface(surface.extension, surface.place, surface.key, ()))
