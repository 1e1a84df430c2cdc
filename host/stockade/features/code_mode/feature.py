"""Offers the tool, and starts each script in a sandbox that holds no grant."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from pydantic import BaseModel, Field

from stockade.agent.agent import Agent
from stockade.agent.environment import Environment, Feature
from stockade.base.cause import caused_by, current_cause
from stockade.base.lazy import lazy_module
from stockade.base.text import one_line
from stockade.base.tool import Call, Preview, Tool
from stockade.boundary.launch import Launch, Limits
from stockade.boundary.launch.launcher import Launcher
from stockade.boundary.network.folder import socket_folder
from stockade.config.paths import Paths
from stockade.features.code_mode.script import NAME, Script
from stockade.packages.manifest import Manifest
from stockade.packages.runtimes.request import RuntimeRequest
from stockade.tools.native import declare
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.packages.runtimes import node
else:
    node = lazy_module("stockade.packages.runtimes.node")

_DRIVER = Path(__file__).resolve().with_name("driver")
_MOST_LISTED = 40
_DESCRIPTION = """\
Run JavaScript that calls your other tools. Only what it prints or returns comes back, so use it to chain \
calls, run them in parallel, or filter a large result. The code is the body of an async function. It has no \
files and no network of its own. It has:
- await tools.NAME(arguments): the result's text, or its value if the tool has an output schema. A call that \
fails or is refused throws. In NAME, write _ for -.
- text(value), console.log(...), image(block) and return: the output. exit() ends the script.
- await searchTools(query, {limit}), describeTool(name) and ALL_TOOLS: find tools, and get their schemas.
- store(key, value) and load(key): keep small JSON values for later scripts."""


class ScriptArguments(BaseModel):
    code: str = Field(description="The body of an async JavaScript function.")


class CodeMode(Feature):
    def __init__(self, env: Environment, launcher: Launcher, paths: Paths) -> None:
        self._env, self._launcher, self._paths = env, launcher, paths

    def tools_over(self, agent: Agent, others: Mapping[str, Tool]) -> Sequence[Tool]:
        needed = any(tool.spec.exposure == pb.EXPOSURE_CODEMODE for tool in others.values())
        if not (needed or self._env.settings.tools.codemode):
            return ()
        # A script can do nothing but call tools, and each of those calls is approved by itself.
        tool = declare(
            NAME,
            ScriptArguments,
            partial(self._run, agent),
            description=_DESCRIPTION,
            snippet="Call tools from a script",
            approval="always",
            preview=_preview,
        )
        tool.spec.exposure = pb.EXPOSURE_MODEL_ONLY
        return [tool]

    async def instructions(self, agent: Agent) -> str:
        specs = [each.spec for each in agent.callable_tools().values()]
        lines = [
            f"- {spec.name}: {one_line(spec.description, 100)}"
            for spec in specs
            if spec.exposure == pb.EXPOSURE_CODEMODE
        ]
        if not lines or NAME not in agent.tools():
            return ""
        more = [f"…and {len(lines) - _MOST_LISTED} more."] * (len(lines) > _MOST_LISTED)
        return "\n".join([f"{NAME} scripts can also call:", *lines[:_MOST_LISTED], *more])

    async def _run(self, agent: Agent, arguments: ScriptArguments, call: Call) -> pb.ToolResult:
        settings, cause = self._env.settings, current_cause()
        limits = Limits(settings.limits.memory_mb << 20, settings.limits.processes)
        with socket_folder() as folder:
            sockets = {"STOCKADE_SOCKET": folder / "host"}
            view = Launch(argv=("true",), cwd=_DRIVER, code=(_DRIVER,), sockets=sockets, limits=limits)
            runner = await self._launcher.choose(view)
            manifest = Manifest.model_validate({"name": NAME, "runtime": "node", "entry": "main.cjs"})
            cache = self._paths.cache / "runtimes"
            runtime = await node.NodeRuntime.open(
                RuntimeRequest(manifest, _DRIVER, runner, cache, settings, call.progress)
            )
            launch = runtime.plain([str(_DRIVER / "main.cjs")], cwd=_DRIVER, code=[_DRIVER])
            async with (
                await anyio.create_unix_listener(folder / "host") as listener,
                runner.open(NAME) as sandbox,
            ):
                process = await sandbox.start(replace(launch, sockets=sockets, limits=limits))
                with caused_by(replace(cause, extensions=(*cause.extensions, *call.authors))):
                    return await Script(agent, call, arguments.code).run(process, listener)


async def _preview(arguments: ScriptArguments, call: Call) -> Preview:
    return Preview(arguments.code, "javascript")
