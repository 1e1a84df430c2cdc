"""The `mcp` runtime: an adapter on the Python SDK, and beside it the server with its own packages."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from stockade.boundary.launch import Image, Launch, Platform
from stockade.config.paths import bundled
from stockade.packages.runtimes import node, npm_project, python, wheels
from stockade.packages.runtimes.cache import cached
from stockade.packages.runtimes.request import RuntimeRequest

_PROGRAM = re.compile(r"\w[\w.+-]*")
_SCRIPTS = (".js", ".mjs", ".cjs")
# Not by the server's PATH, where `node` is the script that runs this.
_IMAGES_NODE = ("/bin/sh", "-c", 'exec "$(PATH=/usr/local/bin:/usr/bin:/bin; command -v node)" "$@"', "node")


@dataclass(frozen=True)
class _InImage(RuntimeRequest):
    """The adapter has to run in whichever image the server needs."""

    chosen: Image | None = None

    def image(self, default: Image) -> Image:
        return self.chosen or super().image(default)


@dataclass
class _McpServer:
    """What the server needs beyond the adapter's own launch."""

    programs: dict[str, list[str]] = field(default_factory=dict)  # each name on its PATH, as a command
    env: dict[str, str] = field(default_factory=dict)
    code: list[Path] = field(default_factory=list)
    # For each registry: the folder of its packages, and the paths in it that are the server's own.
    packages: dict[str, dict[str, Any]] = field(default_factory=dict)
    runtime: tuple[Path, ...] = ()
    image: Image | None = None


async def prepare(request: RuntimeRequest) -> Launch:
    manifest, server = request.manifest, _McpServer()
    source = bundled("sdk") / "adapters/mcp"
    files = {path.relative_to(source).as_posix(): path for path in sorted(source.rglob("*.py"))}
    key = [(name, path.stat().st_size, path.stat().st_ctime_ns) for name, path in files.items()]
    adapter = await python.copied(request, "mcp-adapter", key, lambda: files)
    if manifest.command:
        await _add_node(request, server)
    bare = manifest.model_copy(update={"entry": "main.py", "dependencies": ()}).settled(pins={})
    for_adapter = replace(request, manifest=bare, code=adapter)
    launch = await python.prepare(_InImage(**vars(for_adapter), chosen=server.image))
    if manifest.command:
        assert launch.image
        target = await request.runner.prepare(launch.image, request.progress)
        await _add_python(request, launch.argv[0], target, server)
    config = manifest.model_dump(include={"command", "cwd", "env", "url", "headers"}) | {
        "programs": {name: command for name, command in server.programs.items() if _PROGRAM.fullmatch(name)},
        "packages": server.packages,
        # The most that each writable copy of the server's code may take of its storage.
        "room": (request.settings.limits.storage_mb << 20) // 4,
        "runtime": server.env,
        "version": version("stockade"),
    }
    return replace(
        launch,
        argv=(*launch.argv[:-1], str(adapter / "main.py")),
        cwd=request.code,
        env={**launch.env, "STOCKADE_MCP": json.dumps(config)},
        code=(request.code, *launch.code, *server.code),
        runtime=(*launch.runtime, *server.runtime),
    )


def own_packages(launch: Launch) -> list[Path]:
    """The files and folders of the packages that a prepared server names, less their dependencies."""
    packages = json.loads(launch.env.get("STOCKADE_MCP", "{}")).get("packages", {})
    return [Path(each["folder"], path) for each in packages.values() for path in each["own"]]


async def _add_node(request: RuntimeRequest, server: _McpServer) -> None:
    manifest = request.manifest
    pins = {key: pin for key, pin in manifest.pins.items() if key.startswith("node_modules/")}
    needs = npm_project.read_needs(manifest.name, request.code, manifest.packages("npm"), pins=pins)
    if not (needs.names or manifest.command[0] == "node" or manifest.command[0].endswith(_SCRIPTS)):
        return
    runtime = await node.NodeRuntime.open(request)
    found, local = runtime.npm.node, runtime.npm.platform is None
    heap = f"--max-old-space-size={request.settings.limits.memory_mb * 3 // 4}"
    command = [str(found.program), heap] if local else [*_IMAGES_NODE, heap]
    server.image = runtime.image
    if local:
        server.runtime, server.env["OPENSSL_CONF"] = found.files, "/dev/null"
    if local and (found.version < (22, 21) or found.version[0] == 23):
        # Its `fetch` would ignore the proxy, which is the only way out.
        sdk = await node.program(runtime.npm, bundled("sdk") / "typescript", "the TypeScript SDK's libraries")
        proxy = (sdk.code / "src/proxy.js").as_uri()
        command += _preload(f"import {{installProxy}} from '{proxy}'; installProxy()")
        server.code += [sdk.code.parent, sdk.packages]
    server.programs["node"] = command
    if not needs.names:
        return
    # npm refuses a lock that was made without peer dependencies, if it is told to install them.
    peers = not pins or any(pin.get("peer") for pin in pins.values())
    packages = await runtime.npm.resolved(manifest.name, needs, peers)
    server.code.append(packages)
    server.packages["npm"] = {"folder": str(packages), "own": [f"node_modules/{n}" for n in needs.names]}
    server.env["NODE_PATH"] = str(packages / "node_modules")
    # `import` ignores NODE_PATH, and the extension's own files lie apart from its packages.
    hook = (
        "export const resolve = (name, context, next) => next(name, context).catch((error) => "
        f"next(name, {{...context, parentURL: '{packages.as_uri()}/'}}).catch(() => Promise.reject(error)))"
    )
    hooked = _preload(f"import {{register}} from 'node:module'; register({json.dumps(_module(hook))})")
    for name in needs.names:
        for program, file in _npm_programs(packages / "node_modules" / name).items():
            server.programs.setdefault(program, [*command * _runs_on(file, "node"), str(file)])
    server.programs["node"] = [*command, *hooked]


def _npm_programs(package: Path) -> dict[str, Path]:
    """As npx has it, a package with one program also runs under the package's own name."""
    try:
        listed = json.loads((package / "package.json").read_bytes()).get("bin")
    except (OSError, ValueError, AttributeError):
        return {}
    table: Mapping[str, Any] = listed if isinstance(listed, dict) else {package.name: listed}
    files = {
        name: package / path for name, path in table.items() if isinstance(path, str) and path.isprintable()
    }
    files = {name: path for name, path in files.items() if path.resolve().is_relative_to(package)}
    return files | ({package.name: next(iter(files.values()))} if len(set(files.values())) == 1 else {})


async def _add_python(
    request: RuntimeRequest, interpreter: str, target: Platform | None, server: _McpServer
) -> None:
    manifest = request.manifest
    command = ["/usr/bin/env", "python3"] if target else [interpreter]
    if not target:
        server.programs |= {"python": command, "python3": command}
    if not (needs := wheels.requirements(manifest.name, manifest.packages("pypi"))):
        return
    pins = {key: pin for key, pin in manifest.pins.items() if not key.startswith("node_modules/")}

    async def build(folder: Path) -> None:
        request.progress(f"Installing {', '.join(needs)} for {manifest.name}")
        installer = wheels.WheelInstaller(manifest.name, request.settings.network, target, folder)
        await (installer.locked(pins) if pins else installer.run(needs, []))
        await python.compile_all(folder)

    key = [sys.version, pins or needs, target and astuple(target)]
    packages = await cached(request.cache, "python-locked", key, build)
    server.code.append(packages)
    server.packages["pypi"] = {"folder": str(packages), "own": _top_level(packages, needs)}
    server.env["PYTHONPATH"] = str(packages)
    for file in sorted(packages.glob("bin/*")):
        # Its first line names this machine's interpreter, which a container lacks.
        server.programs.setdefault(file.name, [*[*command, "-P"] * _runs_on(file, "python"), str(file)])


def _top_level(packages: Path, needs: Sequence[str]) -> list[str]:
    """The modules and packages that these requirements installed."""
    names = (re.split(r"[^\w.-]", each)[0] for each in needs)
    found = (each for name in names for each in distributions(name=name, path=[str(packages)]))
    tops = {file.parts[0] for each in found for file in each.files or ()}
    return sorted(top for top in tops - {"bin", "..", "__pycache__"} if not top.endswith(".dist-info"))


def _runs_on(file: Path, interpreter: str) -> bool:
    try:
        with file.open("rb") as stream:
            head = stream.read(1024)
    except OSError:
        return False
    named = head.startswith(b"#!") and interpreter.encode() in b"".join(head.split(b"\n")[:2])
    return named or (interpreter == "node" and file.suffix in _SCRIPTS)


def _module(code: str) -> str:
    return f"data:text/javascript,{quote(code)}"


def _preload(code: str) -> list[str]:
    return ["--import", _module(code)]
