"""What the page needs to draw extensions' components."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from stockade.base.errors import StockadeError, UsageError
from stockade.base.text import one_line
from stockade.boundary.calls.web_components import package_of
from stockade.frontends.json_shapes import Record
from stockade.frontends.web.assets import PAGE, Assets, digest
from stockade.frontends.web.requests import request
from stockade.host import Workbench
from stockade.packages.runtimes import web_libraries
from stockade.packages.runtimes.cache import cached
from stockade_protocol import pb

# Each is a question to the registry, in words that the extension chose.
_LIBRARY_SETS = 8
_MAX_BUNDLE_BYTES = 20 << 20


class WebComponents:
    def __init__(self, workbench: Workbench, assets: Assets, changed: Callable[[], None]) -> None:
        self._workbench, self._assets, self._changed = workbench, assets, changed
        self._refreshes: Counter[str] = Counter()
        self._fetched: dict[str, set[str]] = {}
        self._components = workbench.features.components
        self._components.on_refresh = self._refresh

    def sections(self) -> Record:
        offers = [self._offer(*each) for each in self._components.offered().items()]
        return {"offers": offers, "refreshes": dict(self._refreshes)}

    @request
    async def component_code(self, extension: str) -> Record:
        specs = self._components.offered().get(extension, [])
        libraries = {key: library for each in specs for key, library in each.libraries.items()}
        bundle = await self._bundle(extension, libraries) if libraries else ""
        return {"sources": {each.id: each.jsx for each in specs}, "libraries": bundle}

    @request
    async def component_data(self, extension: str, component: str, session: str = "") -> Any:
        return await self._components.data(extension, component, session)

    @request
    async def component_action(
        self,
        extension: str,
        component: str,
        action: Annotated[str, Field(max_length=200)],
        args: list[Any],
        session: str = "",
    ) -> Any:
        return await self._components.act(extension, component, action, args, session)

    def _offer(self, name: str, specs: list[pb.WebComponent]) -> Record:
        """Without the code, which the page asks for once for each revision."""
        code = b"".join(each.SerializeToString(deterministic=True) for each in specs)
        return {
            "extension": name,
            "revision": hashlib.sha256(code).hexdigest()[:16],
            "grants": [str(each) for each in self._workbench.extensions.named(name).grants],
            "components": [_component(each) for each in specs],
        }

    def _refresh(self, extension: str, component: str) -> None:
        for each in self._components.offered().get(extension, []):
            if component in ("", each.id):
                self._refreshes[f"{extension}/{each.id}"] += 1
        self._changed()

    async def _bundle(self, owner: str, libraries: dict[str, str]) -> str:
        """One CommonJS module that exports each under its key. None of their code runs here."""
        fetched, listed = self._fetched.setdefault(owner, set()), ", ".join(sorted(libraries.values()))
        if listed not in fetched:
            if len(fetched) >= _LIBRARY_SETS:
                raise UsageError(f"{owner} has changed its libraries too often. Start stockade again.")
            fetched.add(listed)
            self._workbench.env.audit.record(
                "libraries", "allow", actor=owner, subject=listed, rule="components"
            )
        scripts = await self._assets.scripts(f"The components of {owner}")
        names = json.dumps({key: package_of(each) for key, each in libraries.items()})
        paths, ceiling = self._workbench.paths, self._workbench.ceiling
        source = self._workbench.extensions.named(owner).source
        packages = await web_libraries.install(scripts.npm, paths, ceiling, source, libraries.values())
        folder = await cached(
            scripts.npm.cache,
            "web-libraries",
            [scripts.tools.name, packages.name, names, digest(PAGE / "bundle.cjs")],
            lambda folder: scripts.run(f"the libraries of {owner}", "bundle.cjs", folder, packages, names),
        )
        if (folder / "libraries.js").stat().st_size > _MAX_BUNDLE_BYTES:
            raise StockadeError(f"Its libraries are over {_MAX_BUNDLE_BYTES >> 20} MiB. Use fewer.")
        return (folder / "libraries.js").read_text(encoding="utf-8")


def _component(component: pb.WebComponent) -> Record:
    only = component.message_filter
    wanted = {"types": list(only.types), "serverName": only.server_name, "toolName": only.tool_name}
    return {
        "id": component.id,
        "placement": component.placement,
        "title": one_line(component.title, 60),
        "loadData": component.load_data,
        "noDataCache": component.no_data_cache,
        "filter": wanted if component.HasField("message_filter") else None,
    }
