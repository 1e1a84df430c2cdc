"""The `pi` runtime: Pi's extensions, on an adapter that runs beside them in the sandbox."""

from dataclasses import replace
from pathlib import Path

from stockade.base.errors import StockadeError
from stockade.base.text import one_line
from stockade.boundary.launch import Launch, Limits
from stockade.config.paths import bundled
from stockade.packages.runtimes import node
from stockade.packages.runtimes.cache import cached
from stockade.packages.runtimes.request import RuntimeRequest

OLDEST_NODE = (22, 19)
# Less TypeScript than this compiles in less time than one more sandbox takes to start.
_QUICK_BYTES = 50_000
_COMPILE_SECONDS = 1800
_MOST_COMPILED_BYTES = 256 << 20
_MARK = b"\nstockade-compiled:"
_FILE = "modules.json"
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
    own = await runtime.installed(provided=_PROVIDED)
    entries = [str(own.code / entry) for entry in request.manifest.entries]
    launch = await runtime.launch(adapter.code / "src/main.js", own, adapter, entries)
    launch = replace(launch, env={**launch.env, "STOCKADE_PI_DEPENDENCIES": str(len(own.packages))})
    if not own.packages and _typescript_bytes(own.code) < _QUICK_BYTES:
        return launch
    compiler = runtime.plain([str(adapter.code / "src/compile.js"), *entries], cwd=own.code, code=launch.code)
    compiled = await _compiled(request, replace(compiler, env=launch.env))
    env = {**launch.env, "STOCKADE_PI_COMPILED": str(compiled / _FILE)}
    return replace(launch, env=env, code=(*launch.code, compiled))


def _typescript_bytes(folder: Path) -> int:
    return sum(file.lstat().st_size for file in folder.rglob("*.*ts*"))


async def _compiled(request: RuntimeRequest, compiler: Launch) -> Path:
    """Compiles once, in a sandbox with no grant, so that no start has to within its deadline."""
    name, limits = request.manifest.name, request.settings.limits
    compiler = replace(compiler, limits=Limits(limits.memory_mb << 20, limits.processes))

    async def build(folder: Path) -> None:
        request.progress(f"Compiling {name}; this happens once")
        async with request.runner.open("compile") as sandbox:
            output, status = await sandbox.run(compiler, _COMPILE_SECONDS, _MOST_COMPILED_BYTES)
        log, mark, result = output.partition(_MARK)
        if status != 0 or not mark:
            how = "passed a limit" if status is None else "failed"
            tail = one_line(log[-600:].decode(errors="replace"), 600)
            raise StockadeError(
                f"Compiling {name} {how}. If it is very large, raise limits.memory_mb. {tail}"
            )
        # The host never parses this. Only the extension's own process reads it.
        (folder / _FILE).write_bytes(result)

    # Each path in the command holds the hash of what lies there.
    return await cached(request.cache, "pi-compiled", compiler.argv[2:], build)
