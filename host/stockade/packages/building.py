"""Runs a package's own build: in a sandbox with no network, no credentials and nothing of the user's."""

import base64
import io
import json
from dataclasses import replace
from pathlib import Path

import anyio.to_thread

from stockade.base.errors import StockadeError, UsageError
from stockade.boundary.code import snapshot
from stockade.boundary.launch import Launch, Limits
from stockade.config import toml_file
from stockade.packages import archives, runtimes
from stockade.packages.fetcher import Fetcher
from stockade.packages.formats import Found, recognise
from stockade.packages.manifest import Manifest, name_from
from stockade.packages.runtimes import npm_project
from stockade.packages.runtimes.node import NodeRuntime
from stockade.packages.runtimes.request import RuntimeRequest
from stockade.policy.spec import Spec

# A driver prints its result after this, since output is the one way back that every runner has.
_MARK = b"\nstockade-built:"
_DRIVERS = Path(__file__).with_name("drivers")


async def prepare_runtime(manifest: Manifest, code: Path, fetcher: Fetcher) -> Launch:
    runner = await fetcher.runner_for(code)
    return await runtimes.prepare(manifest, code, runner, fetcher.paths, fetcher.settings, fetcher.progress)


async def wheel_of(spec: Spec, source: Path, fetcher: Fetcher) -> bytes:
    where = f"{spec}/pyproject.toml"
    system = toml_file.parse(toml_file.read_text(source / "pyproject.toml", where), where).get("build-system")
    system = system if isinstance(system, dict) else {}
    _, code = await anyio.to_thread.run_sync(snapshot.take, source, fetcher.paths)
    fetcher.progress(f"Building {spec} in a sandbox")
    requires = system.get("requires", ["setuptools>=70.1"])
    # A back end may name more tools once it runs.
    for _ in range(2):
        keys = {"name": name_from(spec.name), "runtime": "python", "entry": "build", "dependencies": requires}
        launch = await prepare_runtime(toml_file.validate(keys, Manifest, where), code, fetcher)
        job = json.dumps(system | {"requires": requires}, default=str)
        argv = (launch.argv[0], "-S", "-P", "-c", (_DRIVERS / "wheel.py").read_text(), job)
        result = await _run(spec, replace(launch, argv=argv), fetcher)
        if "wheel" in result:
            return _decoded(spec, result["wheel"])
        requires = [*requires, *result.get("requires", "").splitlines()]
    raise StockadeError(f"The build of {spec} keeps asking for more tools. Ask its author for a wheel.")


async def build_if_needed(spec: Spec, folder: Path, fetcher: Fetcher) -> None:
    """Adds what its build script makes, if the package is no extension without that."""
    found = Found(folder, str(spec))
    scripts = found.package_json.get("scripts")
    script = isinstance(scripts, dict) and (scripts.get("build") or scripts.get("prepare"))
    if not isinstance(script, str) or _complete(found):
        return
    _, code = await anyio.to_thread.run_sync(snapshot.take, folder, fetcher.paths)
    runner, manifest = await fetcher.runner_for(code), found.manifest(runtime="node", entry="package.json")
    cache = fetcher.paths.cache / "runtimes"
    runtime = await NodeRuntime.open(
        RuntimeRequest(manifest, code, runner, cache, fetcher.settings, fetcher.progress)
    )
    tools = found.package_json.get("devDependencies")
    listed = [f"{name}@{wanted}" for name, wanted in tools.items()] if isinstance(tools, dict) else []
    needs = npm_project.read_needs(manifest.name, code, listed)
    packages = [await runtime.npm.resolved(manifest.name, needs)] if needs.names else []
    fetcher.progress(f"Building {spec} in a sandbox")
    driver = (_DRIVERS / "script.cjs").read_text()
    launch = runtime.plain(
        ["-e", driver, "--", script, *map(str, packages)], cwd=code, code=[code, *packages]
    )
    made = await _run(spec, launch, fetcher)
    built = folder.with_name("built")
    built.mkdir()
    members = (archives.Member(name, io.BytesIO(_decoded(spec, text))) for name, text in made.items())
    archives.place(members, built, f"The build of {spec}")
    folder.rename(folder.with_name("unbuilt"))
    built.rename(folder)


def _complete(found: Found) -> bool:
    try:
        recognise(found)
    except UsageError:
        return False
    return True


async def _run(spec: Spec, launch: Launch, fetcher: Fetcher) -> dict[str, str]:
    limits, most = fetcher.settings.limits, 2 * snapshot.MAX_BYTES
    launch = replace(launch, limits=Limits(memory_bytes=limits.memory_mb << 20, processes=limits.processes))
    async with (await fetcher.runner_for(launch.cwd)).open("build") as sandbox:
        output, status = await sandbox.run(launch, limits.tool_seconds, most)
    log, mark, rest = output.rpartition(_MARK)
    try:
        result = json.loads(rest.partition(b"\n")[0]) if mark else None
    except (ValueError, RecursionError):
        result = None
    if not isinstance(result, dict) or not all(isinstance(value, str) for value in result.values()):
        how = f"took over {limits.tool_seconds:g} s" if status is None and len(output) <= most else "failed"
        tail = "".join(
            f"\n  | {line}" for line in (log or rest)[-1500:].decode(errors="replace").splitlines()
        )
        raise StockadeError(f"The build of {spec} {how}. It runs with no network. Tell its author.{tail}")
    return result


def _decoded(spec: Spec, text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        raise StockadeError(f"The build of {spec} gave a garbled result. Tell its author.") from None
