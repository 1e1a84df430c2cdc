"""Builds a Go module in a sandbox. The host only downloads its dependencies, and runs none of them."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import anyio

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.text import inert
from stockade.boundary.files.user_programs import search_path
from stockade.boundary.launch import Launch, Limits, Platform
from stockade.boundary.launch.launcher import ChosenRunner
from stockade.config.paths import bundled, private_folder
from stockade.packages.manifest import Manifest
from stockade.packages.runtimes.cache import cached
from stockade.packages.runtimes.go_private import private_module_stop
from stockade.packages.runtimes.request import RuntimeRequest
from stockade.policy.spec import Spec

SDK = "stockade/sdk"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_BUILD_SECONDS, _BUILD_OUTPUT_BYTES = 900, 16 << 20
_BUILD_LIMITS = Limits(memory_bytes=4 << 30, processes=1024)
_PASSED = ("HOME", "XDG_", "NETRC", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "GO")
# A module must not choose a toolchain to download, nor have the host run a C compiler or git.
_FIXED = {"GOTOOLCHAIN": "local", "GOWORK": "off", "GOVCS": "*:off", "CGO_ENABLED": "0", "GOENV": "off"}


@dataclass(frozen=True)
class _Go:
    root: Path
    env: dict[str, str]
    # It saves downloads, but no sandbox sees it, because it may hold private code.
    users_cache: Path

    def with_sources(self, stop: str) -> "_Go":
        """Takes modules from the user's cache, and from the user's proxies if `stop` lets them pass."""
        sources = f"{(self.users_cache / 'cache/download').as_uri()},{stop},{self.env['GOPROXY']}"
        # With `direct`, a go.mod could send this unconfined command to any server.
        sources = re.sub(r"[,|]\s*direct\b.*", "", sources)
        return replace(self, env=self.env | {"GOPROXY": sources, "GONOPROXY": "none"})

    async def run(self, folder: Path, *arguments: str) -> str:
        command = [str(self.root / "bin/go"), *arguments]
        done = await anyio.run_process(
            command, cwd=folder, env=self.env, stdin=subprocess.DEVNULL, check=False
        )
        if done.returncode:
            raise StockadeError(f"go {arguments[0]} failed:{_quoted(done.stderr)}")
        return done.stdout.decode()


def needs_build(manifest: Manifest, code: Path) -> bool:
    if manifest.runtime != "exec" or not (code / "go.mod").is_file():
        return False
    return manifest.command[0].startswith("./") and not (code / manifest.command[0]).exists()


async def modules(request: RuntimeRequest) -> dict[Spec, bool]:
    """The modules that a build may use besides the SDK's, each with whether the extension's go.sum has it.

    Go is asked, because it also takes modules that an untidy go.mod and go.sum leave out.
    """

    async def resolve(staged: Path) -> None:
        request.progress(f"Listing the Go modules of {request.manifest.name}")
        listed = await _download(await _find(request), request, staged / "work")
        (staged / "modules.json").write_text(json.dumps(listed))
        shutil.rmtree(staged / "work")

    folder = await cached(request.cache, "go-listed", _key(request), resolve)
    ours, theirs = _sums(bundled("sdk") / "go"), _sums(request.code)
    return {
        Spec("go", path, version): (path, version, content) in theirs
        for path, version, content in json.loads((folder / "modules.json").read_bytes())
        if (path, version, content) not in ours
    }


def _sums(module: Path) -> set[tuple[str, ...]]:
    file = module / "go.sum"
    lines = file.read_text("utf-8", "replace").split("\n") if file.is_file() else []
    return {tuple(line.split()) for line in lines}


def _key(request: RuntimeRequest) -> list[object]:
    files = sorted(file for file in (bundled("sdk") / "go").iterdir() if file.is_file())
    return [str(request.code), [(file.name, file.read_text("utf-8")) for file in files]]


async def built(request: RuntimeRequest, platform: Platform | None) -> Path:
    """The program, built once for each version of the module and of the SDK."""
    target = {"GOOS": "linux", "GOARCH": _ARCHITECTURES[platform.machine]} if platform else {}

    async def build(staged: Path) -> None:
        go = await _find(request)
        runner = await _runner_with_go(request)
        request.progress("Building it with Go; the first build takes a minute.")
        work = staged / "work"
        await _download(go, request, work)
        await _compile(runner, go, work, private_folder(request.cache / "go-build"), target)
        (work / "program").rename(staged / "program")
        shutil.rmtree(work)

    return await cached(request.cache, "go", [*_key(request), target], build) / "program"


async def _find(request: RuntimeRequest) -> _Go:
    name = request.manifest.name
    command = shutil.which("go", path=search_path())
    if not command:
        raise UsageError(
            f"{name} is a Go module, but there is no go on PATH. Install Go from https://go.dev/dl."
        )
    env = {
        key: value
        for key, value in os.environ.items()
        if key.upper().startswith(_PASSED) and key[:6] != "GOOGLE"
    }
    # `go env` also reads the file of `go env -w`, and fills GONOPROXY and GONOSUMDB in from GOPRIVATE.
    names = ["GOROOT", "GOMODCACHE", "GOPROXY", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOINSECURE"]
    asked = await anyio.run_process(
        [command, "env", "-json", *names], cwd="/", env=env | {"PATH": search_path()}, check=False
    )
    if asked.returncode:
        raise UsageError(f"{name} is a Go module, but {command} does not run:{_quoted(asked.stderr)}")
    users, network = json.loads(asked.stdout), request.settings.network
    env = {key: value for key, value in env.items() if not key.startswith("GO")} | users | _FIXED
    env |= {"GOMODCACHE": str(private_folder(request.cache / "go-modules")), "GOFLAGS": "-modcacherw"}
    if network.proxy:
        env |= {"HTTP_PROXY": network.proxy, "HTTPS_PROXY": network.proxy}
    if network.ca_bundle:
        env["SSL_CERT_FILE"] = str(Path(network.ca_bundle).expanduser().absolute())
    return _Go(Path(users["GOROOT"]), env, Path(users["GOMODCACHE"]))


async def _runner_with_go(request: RuntimeRequest) -> ChosenRunner:
    """An image has no Go, so even a build for an image runs this machine's."""
    try:
        return await request.runner.with_local_programs(
            Launch(argv=("true",), cwd=request.code, code=(request.code,))
        )
    except Refused:
        raise Refused(
            "There is no sandbox here that can run this machine's Go. Build the extension yourself: "
            f"CGO_ENABLED=0 GOOS=linux go build -o {request.manifest.command[0]}"
        ) from None


def _copy(code: Path, sdk: Path, work: Path) -> None:
    shutil.copytree(code, work / "module", symlinks=True, copy_function=shutil.copyfile)
    shutil.copytree(sdk, work / "sdk", copy_function=shutil.copyfile)
    for folder, _, _ in os.walk(work):
        os.chmod(folder, 0o700)
    with (work / "module/go.sum").open("ab") as sums:
        sums.write(b"\n" + (sdk / "go.sum").read_bytes())


async def _download(go: _Go, request: RuntimeRequest, work: Path) -> list[list[str]]:
    """Makes `work` ready to build. Gives the path, version and hash of each module that it needs."""
    module = work / "module"
    await anyio.to_thread.run_sync(_copy, request.code, bundled("sdk") / "go", work)
    async with private_module_stop(go.env["GONOPROXY"]) as stop:
        go = go.with_sources(stop)
        await _add_sdk(go, module, request.manifest.name)
        await go.run(module, "mod", "download")
        # With -json, Go would put the reason for a failure among the results, so this is a second call.
        listing = await go.run(module, "mod", "download", "-json")
    found = json.loads("[" + listing.replace("\n}\n{", "\n},{") + "]")
    return [[each["Path"], each["Version"], each["Sum"]] for each in found]


async def _add_sdk(go: _Go, module: Path, name: str) -> None:
    described: dict[str, Any] = json.loads(await go.run(module, "mod", "edit", "-json"))
    edits = [f"-replace={SDK}=../sdk"]
    for replacement in described.get("Replace") or ():
        old, new = replacement["Old"], replacement["New"]
        local = not new.get("Version")
        if (
            local
            and old["Path"] != SDK
            and not (module / new["Path"]).resolve().is_relative_to(module.resolve())
        ):
            raise UsageError(
                f"{name}'s go.mod replaces {old['Path']} with a folder outside its own. Move that in."
            )
    await go.run(module, "mod", "edit", *edits)
    # This also records what the SDK needs, which a module written for an older one may not list.
    await go.run(module, "get", f"{SDK}@v0.0.0")


async def _compile(runner: ChosenRunner, go: _Go, work: Path, cache: Path, target: dict[str, str]) -> None:
    modules = Path(go.env["GOMODCACHE"])
    env = {"GOMODCACHE": str(modules), "GOCACHE": str(cache), "GOPROXY": "off", "HOME": str(work)}
    launch = Launch(
        argv=(
            str(go.root / "bin/go"),
            "build",
            "-mod=readonly",
            "-buildvcs=false",
            "-trimpath",
            "-o",
            "../program",
        ),
        cwd=work / "module",
        env={**env, **_FIXED, **target, "GOROOT": str(go.root)},
        # Debian keeps the standard library behind links.
        runtime=(go.root, *{(go.root / part).resolve() for part in ("src", "pkg")}, modules),
        private=(work, cache),
        limits=_BUILD_LIMITS,
    )
    async with runner.open("go-build") as sandbox:
        output, status = await sandbox.run(launch, _BUILD_SECONDS, _BUILD_OUTPUT_BYTES)
    if status is None and len(output) <= _BUILD_OUTPUT_BYTES:
        raise StockadeError(f"go build was stopped after {_BUILD_SECONDS} s")
    if status != 0:
        raise StockadeError(f"go build failed:{_quoted(output[-8000:])}")


def _quoted(output: bytes) -> str:
    return "".join(f"\n  | {line}" for line in inert(output.decode(errors="replace")).splitlines()[-15:])
