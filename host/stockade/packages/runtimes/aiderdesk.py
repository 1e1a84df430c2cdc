"""The `aiderdesk` runtime: AiderDesk's extensions, on an adapter that runs beside them in the sandbox."""

from stockade.boundary.launch import Launch
from stockade.config.paths import bundled
from stockade.packages.runtimes import node
from stockade.packages.runtimes.request import RuntimeRequest

# AiderDesk serves these itself, whichever version an extension asks for, and so does the adapter.
PROVIDED = ("zod", "@aiderdesk/extensions")


async def prepare(request: RuntimeRequest) -> Launch:
    runtime = await node.NodeRuntime.open(request)
    project = bundled("sdk") / "adapters/aiderdesk"
    adapter = await node.program(runtime.npm, project, "the AiderDesk adapter's libraries")
    own = await runtime.installed(provided=PROVIDED)
    entry = own.code / str(request.manifest.entry)
    return await runtime.launch(
        adapter.code / "src/main.js",
        own,
        adapter,
        arguments=[str(entry), *(str(folder / "node_modules") for folder in own.packages)],
    )
