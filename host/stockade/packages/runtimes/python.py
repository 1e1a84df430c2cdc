"""The `python` runtime: a bare interpreter, a copy of the SDK, and the libraries of both."""

import platform
import sys
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path

import anyio
import anyio.to_thread

from stockade.base.errors import UsageError
from stockade.boundary.launch import Image, Launch, Platform
from stockade.packages.runtimes import installation, wheels
from stockade.packages.runtimes.cache import cached
from stockade.packages.runtimes.request import RuntimeRequest

_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
# The official image has no bytecode, and with a read-only root every start would compile it again.
_IMAGE = Image(
    f"stockade-python:{_VERSION}",
    dockerfile=f"FROM python:{_VERSION}-slim\nRUN python3 -m compileall -qq /usr/local/lib || true\n",
)
_OLDEST = "3.11"


async def prepare(request: RuntimeRequest) -> Launch:
    manifest = request.manifest
    needs = wheels.requirements(manifest.name, manifest.dependencies)
    image = request.image(_IMAGE)
    target = await request.runner.prepare(image, request.progress)
    if target and _numbers(target.python) < _numbers(_OLDEST):
        raise UsageError(
            f"{manifest.name} needs Python {_OLDEST} or later, but {image.name} has {target.python}. "
            "Name a newer image."
        )
    # No signature covers a lock file, so it must not add code to an extension that needs none.
    locked = [await _locked(request, target)] if needs and manifest.pins else []
    folders = [await _sdk(request), *locked, *await _libraries(request, [] if locked else needs, target)]
    # An unpacked wheel imports itself by its package's name.
    search = [*folders, *([request.code] if any(request.code.glob("*.dist-info")) else [])]
    # -S leaves out the interpreter's own packages; -P keeps the extension's files from shadowing the SDK.
    program = "python3" if target else str(installation.interpreter())
    return Launch(
        argv=(program, "-u", "-S", "-P", "-m", "stockade_sdk", str(manifest.entry)),
        cwd=request.code,
        env={"PYTHONPATH": ":".join(map(str, search)), "PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1"},
        code=(request.code, *folders),
        runtime=() if target else installation.interpreter_files(),
        hidden=() if target else installation.host_packages(),
        image=image,
    )


async def _sdk(request: RuntimeRequest) -> Path:
    files = installation.sdk_files()
    stats = {name: path.stat() for name, path in files.items()}
    key = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()]
    return await copied(request, "python-sdk", key, lambda: files)


async def _locked(request: RuntimeRequest, target: Platform | None) -> Path:
    name, pins = request.manifest.name, request.manifest.pins

    async def build(folder: Path) -> None:
        request.progress(f"Installing the dependencies of {name}")
        await wheels.WheelInstaller(name, request.settings.network, target, folder).locked(pins)
        await compile_all(folder)

    key = [sys.version, pins, target and astuple(target)]
    return await cached(request.cache, "python-locked", key, build)


async def _libraries(request: RuntimeRequest, needs: list[str], target: Platform | None) -> list[Path]:
    """The host's own libraries where they fit, which needs no network; else a set resolved afresh."""
    borrow = target is None or _runs_host_wheels(target)
    host = installation.installed()
    folders = []
    if borrow:
        folders.append(await copied(request, "python-libraries", host, installation.library_files))
    if needs or not borrow:

        async def build(folder: Path) -> None:
            what = ", ".join(needs) or "the Python SDK's libraries"
            request.progress(f"Installing {what} for {request.manifest.name}")
            install = wheels.WheelInstaller(request.manifest.name, request.settings.network, target, folder)
            pins = [f"{name}=={version}" for name, version in installation.library_versions().items()]
            whole = [*needs, *installation.library_ranges()]
            try:
                await install.run(needs if borrow else whole, pins)
            except wheels.Unresolvable as pinned:
                # Other versions of the SDK's libraries may suit both sides; these then shadow the host's.
                if not any(name in pinned.detail for name in installation.library_versions()):
                    raise
                await install.run(whole, [])
            await compile_all(folder)

        key = [sys.version, host, needs, target and astuple(target)]
        folders.insert(0, await cached(request.cache, "python-dependencies", key, build))
    return folders


async def copied(
    request: RuntimeRequest, kind: str, key: object, files: Callable[[], dict[str, Path]]
) -> Path:
    async def build(folder: Path) -> None:
        await anyio.to_thread.run_sync(lambda: installation.copy(files(), folder))
        await compile_all(folder)

    return await cached(request.cache, kind, [sys.version, platform.machine(), key], build)


async def compile_all(folder: Path) -> None:
    """The sandbox cannot write bytecode. Compiling runs none of the code, and a bad file is no failure."""
    command = [str(installation.interpreter()), "-I", "-S", "-m", "compileall", "-qq", str(folder)]
    await anyio.run_process(command, env={}, cwd=folder.parent, check=False)


def _runs_host_wheels(target: Platform) -> bool:
    libc, version = platform.libc_ver() if sys.platform == "linux" else ("", "")
    return (
        libc == "glibc"
        and target.glibc is not None
        and _numbers(target.glibc) >= _numbers(version)
        and (target.machine, target.python) == (platform.machine(), _VERSION)
        and sys.implementation.name == "cpython"
        and "t" not in sys.abiflags
        # Unlike wheels, conda's builds link to libraries that the image lacks.
        and not Path(sys.prefix, "conda-meta").exists()
    )


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))
