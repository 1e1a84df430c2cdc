"""What extensions have put in the terminal. The terminal front end draws it, and feeds it keys."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import anyio

from stockade.agent.environment import Environment, Feature
from stockade.base.errors import UsageError
from stockade.boundary.calls.link import Link
from stockade.extensions.extension import Extension
from stockade_protocol import pb

_MAX_COMPONENTS = 16
_MAX_QUEUED_EVENTS = 1000

S = TypeVar("S", pb.TerminalState, pb.EditorState)
T = TypeVar("T")


class Display(Protocol):
    """What extensions can ask of the terminal front end."""

    def redraw(self) -> None: ...
    def set_theme(self, name: str) -> bool: ...
    def set_expanded(self, expanded: bool) -> None: ...
    def edit(self, extension: str, text: str, insert: bool) -> None: ...
    def suggest(self, extension: str, prefix: str, items: Sequence[pb.Completion]) -> None: ...
    async def submit(self, extension: str, text: str) -> bool: ...


class Watched(Generic[S]):
    """A value whose next revision can be awaited."""

    def __init__(self, value: S) -> None:
        self.value: S = value
        self._changed = anyio.Event()

    def set(self, value: S) -> None:
        value.available, value.revision = True, self.value.revision
        if value != self.value:
            value.revision += 1
            self.value = value
            self._changed.set()
            self._changed = anyio.Event()

    async def after(self, revision: int) -> S:
        while self.value.available and self.value.revision == revision:
            await self._changed.wait()
        # The caller's answer is scrubbed in place.
        return type(self.value).FromString(self.value.SerializeToString())


@dataclass(frozen=True)
class Owner:
    """One process of an extension. What it drew goes when it does, or when its grant does."""

    extension: Extension
    link: Link
    needs: tuple[str, ...] = ("ui",)

    @property
    def name(self) -> str:
        return self.extension.name

    @property
    def entitled(self) -> bool:
        return not self.link.ending.is_set() and all(map(self.extension.allows, self.needs))


@dataclass(eq=False)
class Component:
    owner: Owner
    layout: pb.OpenComponentRequest
    is_editor: bool = False
    lines: tuple[str, ...] = ()  # untrusted
    closed: bool = False
    _size: tuple[int, int] = (0, 0)
    _events: deque[pb.ComponentEvent] = field(default_factory=lambda: deque(maxlen=_MAX_QUEUED_EVENTS))
    _arrived: anyio.Event = field(default_factory=anyio.Event)

    @property
    def takes_focus(self) -> bool:
        modal = self.layout.place in (pb.PLACE_PANEL, pb.PLACE_OVERLAY)
        return modal and not self.layout.passive and not self.is_editor

    def resize(self, width: int, height: int) -> None:
        if (width, height) != self._size:
            self._size = (width, height)
            self.send(pb.ComponentEvent(kind="resize"))

    def send(self, event: pb.ComponentEvent) -> None:
        event.width, event.height = self._size
        self._events.append(event)
        self._arrived.set()

    def close(self) -> None:
        self.closed = True
        self._arrived.set()

    async def events(self) -> list[pb.ComponentEvent]:
        while not self._events and not self.closed:
            self._arrived = anyio.Event() if self._arrived.is_set() else self._arrived
            await self._arrived.wait()
        if self.closed or not self.owner.entitled:
            return [pb.ComponentEvent(kind="closed")]
        events = list(self._events)
        self._events.clear()
        return events


class Terminal(Feature):
    def __init__(self, env: Environment) -> None:
        self._env = env
        self.display: Display | None = None  # set by the terminal front end
        self.state = Watched(pb.TerminalState())
        self.editor = Watched(pb.EditorState())
        # Each in the order of their last change, so that the latest wins.
        self.components: dict[tuple[Link, str], Component] = {}
        self.titles: dict[Owner, str] = {}
        self.indicators: dict[Owner, pb.WorkingIndicator] = {}
        self._followed: set[Link] = set()

    def open(self, owner: Owner, layout: pb.OpenComponentRequest, is_editor: bool = False) -> None:
        key = (owner.link, layout.key)
        component = self.components.pop(key, None)
        if sum(link is owner.link for link, _ in self.components) >= _MAX_COMPONENTS:
            raise UsageError(f"An extension can have {_MAX_COMPONENTS} components open. Close one first.")
        component = self.components[key] = component or Component(owner, layout)
        component.owner, component.layout, component.is_editor = owner, layout, is_editor
        self.changed(owner)

    def close(self, component: Component) -> None:
        self.components.pop((component.owner.link, component.layout.key), None)
        component.close()
        self.changed(component.owner)

    def put(self, table: dict[Owner, T], owner: Owner, value: T | None) -> None:
        table.pop(owner, None)
        if value is not None:
            table[owner] = value
        self.changed(owner)

    def changed(self, owner: Owner) -> None:
        if owner.link not in self._followed and not owner.link.ending.is_set():
            self._followed.add(owner.link)
            self._env.tasks.start_soon(self._follow, owner.link)
        if self.display:
            self.display.redraw()

    def sweep(self) -> None:
        """Takes away what belongs to a process that has ended, or to a grant that was revoked."""
        for component in [each for each in self.components.values() if not each.owner.entitled]:
            self.close(component)
        for owner in [each for each in (*self.titles, *self.indicators) if not each.entitled]:
            self.put(self.titles, owner, None)
            self.put(self.indicators, owner, None)

    async def _follow(self, link: Link) -> None:
        await link.ending.wait()
        self._followed.discard(link)
        self.sweep()
