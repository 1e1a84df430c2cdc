"""What the page needs to draw extensions' components."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field

from stockade.errors import UsageError
from stockade.features.components import Components, Offer
from stockade.frontends.json_shapes import Record
from stockade.frontends.web.assets import Assets
from stockade.frontends.web.requests import request
from stockade.host import Host
from stockade.text import one_line
from stockade_protocol import pb


class WebComponents:
    def __init__(self, host: Host, assets: Assets, changed: Callable[[], None]) -> None:
        self._host, self._assets, self._changed = host, assets, changed
        self._refreshes: Counter[str] = Counter()
        components = host.feature(Components)
        components.on_change, components.on_refresh = changed, self._refresh

    def sections(self) -> Record:
        offers = self._host.feature(Components).offers()
        return {"offers": [_offer(each) for each in offers], "refreshes": dict(self._refreshes)}

    def _refresh(self, extension: str, component: str) -> None:
        with suppress(UsageError):
            for each in self._host.feature(Components).offer_of(extension).request.components:
                if component in ("", each.id):
                    self._refreshes[f"{extension}/{each.id}"] += 1
            self._changed()

    @request
    async def component_code(self, extension: str) -> dict[str, str]:
        offer = self._host.feature(Components).offer_of(extension)
        return {each.id: each.jsx for each in offer.request.components}

    @request
    async def component_data(self, extension: str, component: str) -> Any:
        return await self._host.feature(Components).data(extension, component)

    @request
    async def component_action(
        self, extension: str, component: str, action: Annotated[str, Field(max_length=200)], args: list[Any]
    ) -> Any:
        return await self._host.feature(Components).act(extension, component, action, args)


def _offer(offer: Offer) -> Record:
    """Without the code, which the page asks for once for each revision."""
    return {
        "extension": offer.extension.name,
        "revision": offer.revision,
        "grants": [str(each) for each in offer.extension.grants],
        "hasLibraries": bool(offer.request.libraries),
        "components": [_component(each) for each in offer.request.components],
    }


def _component(component: pb.WebComponent) -> Record:
    only = component.message_filter
    wanted = {"types": list(only.types), "serverName": only.server_name, "toolName": only.tool_name}
    return {
        "id": component.id,
        "placement": component.placement,
        "name": one_line(component.name, 60),
        "loadData": component.load_data,
        "noDataCache": component.no_data_cache,
        "filter": wanted if component.HasField("message_filter") else None,
    }
