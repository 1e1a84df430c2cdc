"""The `pi` runtime: Pi's extensions, on an adapter that runs beside them in the sandbox."""

from dataclasses import replace

from stockade.boundary.launch import Launch
from stockade.config.paths import bundled
from stockade.packages.runtimes import node
from stockade.packages.runtimes.request import RuntimeRequest

OLDEST_NODE = (22, 19)
# The adapter serves these, whichever version an extension asks for.
_PROVIDED = (
    "typebox",
    "@sinclair/typebox",
    *(
        f"{scope}/pi-{name}"
        for scope in ("@earendil-works", "@mariozechner")
        for name in ("coding-agent", "agent-core", "ai", "tui")
    ),
)


async def prepare(request: RuntimeRequest) -> Launch:
    runtime = await node.NodeRuntime.open(request, oldest=OLDEST_NODE)
    adapter = await node.program(runtime.npm, bundled("sdk") / "adapters/pi", "Pi's packages")
    own = await runtime.dependencies(provided=_PROVIDED)
    launch = await runtime.launch(
        adapter.code / "src/main.js",
        [*own, adapter.packages],
        code=[adapter.code.parent],
        arguments=[str(request.code / entry) for entry in request.manifest.entries],
    )
    return replace(launch, env={**launch.env, "STOCKADE_PI_DEPENDENCIES": str(len(own))})
