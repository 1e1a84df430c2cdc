"""The JSX components that extensions offer to the web interface."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stockade.agent.environment import Feature
from stockade.content import from_json, to_json
from stockade.errors import StockadeError, UsageError
from stockade.extensions.dispatch import invocation_for
from stockade.extensions.extension import Extension
from stockade.extensions.link import Link
from stockade.policy.declarations import kind_of
from stockade.text import did_you_mean, one_line
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.host import Host

PLACEMENTS = (
    "app-floating",
    "header-left",
    "header-right",
    "project-floating",
    "task-floating",
    "task-input-above",
    "task-input-toolbar-left",
    "task-input-toolbar-right",
    "task-message",
    "task-message-above",
    "task-message-bar",
    "task-message-bar-menu",
    "task-message-below",
    "task-messages-bottom",
    "task-messages-top",
    "task-sidebar-item-badges",
    "task-state-actions",
    "task-state-actions-all",
    "task-status-bar-left",
    "task-status-bar-right",
    "task-top-bar-left",
    "task-top-bar-right",
    "task-usage-info-bottom",
    "tasks-sidebar-actions-left",
    "tasks-sidebar-actions-right",
    "tasks-sidebar-bottom",
    "tasks-sidebar-header",
    "welcome-page",
)
_MAX_COMPONENTS = 64
_MAX_LIBRARIES = 16
_MAX_BYTES = 4 << 20
# A name and a range, and so never an address, a path, an alias or an option.
_LIBRARY = re.compile(r"(?P<name>(@\w[\w.-]*/)?\w[\w.-]*)(@(?P<range>[\w^~<>=*][\w.^~<>=*|+ -]*))?", re.ASCII)


@dataclass(frozen=True)
class Offer:
    extension: Extension
    link: Link
    request: pb.SetComponentsRequest
    revision: int


class Components(Feature):
    def __init__(self, host: "Host") -> None:
        self._host = host
        self._offers: dict[Link, Offer] = {}
        self._revision = 0
        self.drawn = host.options.front_end == "web"
        self.on_change: Callable[[], None] = lambda: None
        # Takes the extension's name, and a component's id or nothing.
        self.on_refresh: Callable[[str, str], None] = lambda _extension, _component: None

    def offers(self) -> list[Offer]:
        """In load order. A revoked grant takes an offer away at once."""
        return [
            self._offers[each.link]
            for each in self._host.extensions.all
            if each.link in self._offers and each.running and each.allows("components")
        ]

    def offer_of(self, name: str) -> Offer:
        for offer in self.offers():
            if offer.extension.name == name:
                return offer
        raise UsageError(f"{one_line(name)} has no components now.")

    def set(self, extension: Extension, link: Link, request: pb.SetComponentsRequest) -> None:
        _check(request)
        old = self._offers.get(link)
        if link.ending.is_set() or (old and old.request == request):
            return
        if not old:
            self._host.env.tasks.start_soon(self._withdraw_at_end, link)
        self._revision += 1
        self._offers[link] = Offer(extension, link, request, self._revision)
        self.on_change()

    def refresh(self, extension: str, component: str) -> None:
        self.on_refresh(extension, component[:200])

    async def data(self, extension: str, component: str) -> Any:
        answer = await self._ask(extension, pb.ComponentDataEvent(component_id=component))
        return from_json(answer.component_data.data)

    async def act(self, extension: str, component: str, action: str, args: list[Any]) -> Any:
        event = pb.ComponentActionEvent(component_id=component, action=action, args=to_json(args))
        change = (await self._ask(extension, event)).component_action
        if change.error:
            raise StockadeError(change.error)
        return from_json(change.result)

    async def _ask(self, name: str, event: pb.ComponentDataEvent | pb.ComponentActionEvent) -> pb.EventResult:
        """Not dispatched, because a failure here belongs to the component that is waiting."""
        offer, kind = self.offer_of(name), kind_of(event)
        if all(each.id != event.component_id for each in offer.request.components):
            raise UsageError(f"{name} has no component named {one_line(event.component_id)}.")
        for hook in offer.extension.registry.hooks(kind.name, ""):
            invocation = invocation_for(offer.extension, hook, kind, event, self._host.agent.handle)
            reply = await offer.extension.invoke(invocation)
            if getattr(reply.event, kind.name).ListFields():
                return reply.event
        return pb.EventResult()

    async def _withdraw_at_end(self, link: Link) -> None:
        await link.ending.wait()
        del self._offers[link]
        self.on_change()


def library(spec: str) -> tuple[str, str]:
    """The package's name and its range of versions."""
    if len(spec) > 200 or not (found := _LIBRARY.fullmatch(spec)):
        raise UsageError(f"'{one_line(spec)}' is not a library. Write an npm name, such as recharts@^3.")
    return found["name"], found["range"] or "*"


def _check(request: pb.SetComponentsRequest) -> None:
    if len(request.components) > _MAX_COMPONENTS or len(request.libraries) > _MAX_LIBRARIES:
        raise UsageError(
            f"An extension can have {_MAX_COMPONENTS} components and {_MAX_LIBRARIES} libraries at most."
        )
    if request.ByteSize() > _MAX_BYTES:
        raise UsageError(f"An extension's components can hold {_MAX_BYTES >> 20} MiB at most.")
    for spec in request.libraries.values():
        library(spec)
    seen = set()
    for each in request.components:
        name = one_line(each.id)
        if not 0 < len(each.id) <= 200 or each.id in seen:
            raise UsageError(f"Each component needs an id of its own, of up to 200 characters: '{name}'.")
        seen.add(each.id)
        if each.placement not in (known := (*PLACEMENTS, "settings")):
            hint = did_you_mean(each.placement[:64], known) or f" There are: {', '.join(known)}."
            raise UsageError(f"{name}: there is no placement named '{one_line(each.placement)}'.{hint}")
        if each.placement == "task-message" and not each.HasField("message_filter"):
            raise UsageError(f"{name}: task-message needs a message filter, to say which ones it replaces.")


def create(host: "Host") -> Components:
    return Components(host)
