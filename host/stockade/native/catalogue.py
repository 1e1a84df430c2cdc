"""Finds the adapters. One that cannot be used costs only itself."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from stockade.base.errors import UsageError
from stockade.native.adapter import Adapter
from stockade.native.manifest import ManifestAdapter
from stockade.native.with_logic import ExtensionAdapter, ask
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.host import Workbench

BUNDLED = Path(__file__).with_name("manifests")
OWN_LOOP = "stockade"


async def load(host: "Workbench", complain: Callable[[str], None]) -> dict[str, Adapter]:
    """The user's manifest replaces a bundled one with its id. Any other repeat is refused."""
    adapters: dict[str, Adapter] = {}

    def add(origin: object, make: Callable[[], Adapter]) -> None:
        try:
            adapter = make()
            if adapter.id in adapters or adapter.id == OWN_LOOP:
                raise UsageError(f"{origin}: duplicate id {adapter.id}. Choose another.")
            adapters[adapter.id] = adapter
        except UsageError as error:
            complain(f"adapter not loaded: {error}")

    for file in sorted((host.paths.config / "adapters").glob("*.json")):
        add(file, partial(ManifestAdapter, file))
    for bundled in map(ManifestAdapter, sorted(BUNDLED.glob("*.json"))):
        adapters.setdefault(bundled.id, bundled)
    for extension in host.extensions.all:
        if (answer := await ask(host, extension, pb.NativeDescribeEvent())).HasField("native_describe"):
            add(extension.name, partial(ExtensionAdapter, host, extension, answer.native_describe))
    return adapters
