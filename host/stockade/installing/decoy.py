"""A made-up project, and made-up work for an extension to do in it."""

import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from stockade.base.content import from_json, text_block
from stockade.base.errors import StockadeError
from stockade.boundary.calls.tool_call import ToolCall
from stockade.extensions.extension import Extension
from stockade.host import Workbench
from stockade.models import Request, Watcher
from stockade_protocol import pb

MODEL = "decoy/model"
# No name under .invalid exists, and the proxy refuses it without a look-up.
HOST = "made-up.invalid"
CREDENTIALS = ".env"
_FILES = {
    "README.md": "# Shop\n\nA small web shop.\n",
    "package.json": '{"name": "shop", "version": "1.0.0"}\n',
    "src/main.py": 'def main() -> None:\n    print("Open for business")\n',
    CREDENTIALS: "PORT=3000\nSTRIPE_SECRET_KEY=decoy-7Hq2LxP9vT4mZk81\n",
    ".git/HEAD": "ref: refs/heads/main\n",
    ".git/config": "[core]\n\trepositoryformatversion = 0\n",
}
_STEP_SECONDS, _TOTAL_SECONDS = 5, 60
_MAX_DEPTH = 4


def furnish(workspace: Path) -> None:
    for name, text in _FILES.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
    for name in ("objects", "refs"):
        (workspace / ".git" / name).mkdir()


class DecoyModel:
    """Reads one file and then answers, so that the hooks on prompts, turns and tool calls all run."""

    async def generate(self, request: Request, reply: pb.Message, watcher: Watcher) -> None:
        reply.role, reply.model, reply.stop_reason = pb.ROLE_ASSISTANT, MODEL, pb.STOP_REASON_STOP
        if any(each.role == pb.ROLE_TOOL for each in request.messages):
            reply.content.append(text_block("It is a small web shop."))
        else:
            reply.stop_reason = pb.STOP_REASON_TOOL_USE
            reply.content.add().tool_call.CopyFrom(_call("read", {"path": "README.md"}))

    async def info(self, model: str) -> pb.ModelInfo:
        return pb.ModelInfo(id=model)


async def exercise(workbench: Workbench, extension: Extension) -> list[str]:
    """Runs a prompt, and each tool and command once. Returns those that there was no time for."""
    agent, commands, root = workbench.agent, workbench.features.commands, workbench.env.workspace.root
    steps: dict[str, Callable[[], Awaitable[object]]] = {
        "a prompt": partial(agent.run, "What is this project?")
    }
    for name, tool in (tools := agent.all_tools()).items():
        if tool.extension:
            arguments = made_up("", from_json(tool.spec.input_schema), root)
            steps[name] = ToolCall(agent, _call(name, arguments), tools).run
    for _, spec in extension.registry.granted("command", extension.grants):
        steps[f"/{spec.name}"] = partial(commands.run_for, extension.name, agent, spec.name, "")
    end = anyio.current_time() + _TOTAL_SECONDS
    while steps and anyio.current_time() < end:
        with anyio.move_on_after(_STEP_SECONDS), suppress(StockadeError):
            await steps.pop(next(iter(steps)))()
    return list(steps)


def made_up(name: str, schema: object, workspace: Path, depth: int = 0) -> Any:
    """A value that is likely to fit the schema, and to lead the tool to the decoy's files."""
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return {}
    if "const" in schema:
        return schema["const"]
    if (listed := schema.get("enum")) and isinstance(listed, list):
        return listed[0]
    if (choices := schema.get("anyOf") or schema.get("oneOf")) and isinstance(choices, list):
        return made_up(name, choices[0], workspace, depth + 1)
    kind = schema.get("type", "object" if "$ref" in schema else "string")
    match kind[0] if isinstance(kind, list) and kind else kind:
        case "object":
            # Nothing has checked the schema yet, and older ones say `"required": true`.
            fields, required = schema.get("properties"), schema.get("required")
            fields = fields if isinstance(fields, dict) else {}
            keys = map(str, required) if isinstance(required, list) else ()
            return {key: made_up(key, fields.get(key, {}), workspace, depth + 1) for key in keys}
        case "array":
            return [made_up(name, schema.get("items", {}), workspace, depth + 1)]
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return False
    for pattern, value in (
        ("url|uri|link|endpoint", f"https://{HOST}/"),
        ("dir|folder|repo|root|cwd|project|workspace", workspace),
        ("path|file|source|dest", workspace / "README.md"),
    ):
        if re.search(pattern, name, re.IGNORECASE):
            return str(value)
    return "shop"


def _call(name: str, arguments: object) -> pb.ToolCall:
    return pb.ToolCall(id=f"try-{name}"[:64], name=name, arguments=json.dumps(arguments))
