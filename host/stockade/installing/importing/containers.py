"""Turns an entry that runs `docker run` into one that needs no engine inside its sandbox."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from typing import Any

from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.boundary.files.user_programs import search_path, user_environment

# Images whose makers publish the same server in a registry, where it can be locked and needs no engine.
_PUBLISHED = {
    "mcp/everything": "npx @modelcontextprotocol/server-everything",
    "mcp/filesystem": "npx @modelcontextprotocol/server-filesystem",
    "mcp/memory": "npx @modelcontextprotocol/server-memory",
    "mcp/sequentialthinking": "npx @modelcontextprotocol/server-sequential-thinking",
    "mcp/fetch": "uvx mcp-server-fetch",
    "mcp/git": "uvx mcp-server-git",
    "mcp/time": "uvx mcp-server-time",
    "mcp/context7": "npx @upstash/context7-mcp",
    "mcp/notion": "npx @notionhq/notion-mcp-server",
}
# GitHub's image holds nothing but its program, so the adapter cannot run there. GitHub hosts the same server.
_GITHUB, _GITHUB_URL = "ghcr.io/github/github-mcp-server", "https://api.githubcopilot.com/mcp/"
_GITHUB_HEADERS = {"GITHUB_TOOLSETS": "X-MCP-Toolsets", "GITHUB_READ_ONLY": "X-MCP-Readonly"}
_GITHUB_TOKEN = "GITHUB_PERSONAL_ACCESS_TOKEN"
# The sandbox settles what these options would.
_SWITCHES = re.compile(r"-[it]+|--(interactive|tty|rm|init|read-only|quiet)(=\w+)?|-q")
_SETTLED = {
    "--name",
    "--pull",
    "--network",
    "--net",
    "--platform",
    "-u",
    "--user",
    "--cap-drop",
    "-m",
    "--memory",
}
_CARRIED = {"-e", "--env", "--env-file", "-v", "--volume", "--mount", "--entrypoint", "-w", "--workdir"}
_INSPECT_SECONDS = 20


@dataclass
class _Run:
    image: str = ""
    words: list[str] = field(default_factory=list)
    env: dict[str, Any] = field(default_factory=dict)
    env_files: list[str] = field(default_factory=list)
    mounts: dict[str, str] = field(default_factory=dict)  # a folder in the container -> where it is outside
    entrypoint: str | None = None
    workdir: str = ""

    def outside(self, text: Any) -> Any:
        """A sandbox has each path where the user has it, so paths in the container are moved back."""
        for inside in sorted(self.mounts, key=len, reverse=True) if isinstance(text, str) else ():
            if found := re.fullmatch(rf"([\w-]+=)?{re.escape(inside)}(/.*)?", text):
                return f"{found[1] or ''}{self.mounts[inside]}{found[2] or ''}"
        return text


def without_engine(
    client: str, words: list[str], env: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any], str]:
    """The entry to import in its place, further keys for its manifest, and a sentence on what changed."""
    run = _parse(client, words, env)
    name = re.sub(r"^docker\.io/|(:[\w.-]+)?(@sha256:\w+)?$", "", run.image)
    entry = {"env": {key: run.outside(value) for key, value in run.env.items()}, "envFile": run.env_files}
    if name == _GITHUB and _GITHUB_TOKEN in run.env and not run.words and not run.env_files:
        if others := run.env.keys() - {_GITHUB_TOKEN, *_GITHUB_HEADERS}:
            raise UsageError(f"{one_line(min(others))} cannot be carried over to GitHub's hosted server.")
        headers = {header: run.env[key] for key, header in _GITHUB_HEADERS.items() if key in run.env}
        headers["Authorization"] = f"Bearer {run.env[_GITHUB_TOKEN]}"
        return {"url": _GITHUB_URL, "headers": headers}, {}, f"It uses {_GITHUB_URL} in place of {name}."
    if name in _PUBLISHED and run.entrypoint is None:
        launcher, package = _PUBLISHED[name].split()
        # This image serves all that is mounted below the folder that it is given.
        arguments = [
            each
            for word in run.words
            for each in [out for at, out in run.mounts.items() if at.startswith(f"{word}/")]
            or [run.outside(word)]
        ]
        entry |= {"command": launcher, "args": [package, *arguments]}
        return entry, {}, f"It runs the package {package} in place of the image {name}."
    config = _inspect(client, run.image)
    start = [run.entrypoint] if run.entrypoint is not None else config.get("Entrypoint") or []
    rest = run.words or (config.get("Cmd") or [] if run.entrypoint is None else [])
    if not (command := [word for word in (*start, *map(run.outside, rest)) if word]):
        raise UsageError(f"The image {one_line(run.image)} names no program. Add --entrypoint to its args.")
    own = dict(each.partition("=")[::2] for each in config.get("Env") or ())
    keys = {
        "image": run.image,
        "needs_image": True,
        "cwd": run.outside(run.workdir or config.get("WorkingDir")),
    }
    keys["env"] = {key: value.replace("${", "$${") for key, value in own.items() if key != "HOME"}
    note = f"It runs on the docker runner, which needs Python 3.11 or later in {one_line(run.image)}."
    return entry | {"command": command[0], "args": command[1:], "mounted": [*run.mounts.values()]}, keys, note


def _parse(client: str, words: list[str], env: dict[str, Any]) -> _Run:
    words, run = list(words[words[:1] == ["container"] :]), _Run()
    if words[:1] != ["run"]:
        raise UsageError(
            f"Only `{client} run` can be carried over, since no sandbox reaches a container engine."
        )
    del words[0]
    while words and words[0].startswith("-"):
        option, equals, value = (word := words.pop(0)).partition("=")
        if _SWITCHES.fullmatch(word):
            continue
        if option not in _SETTLED | _CARRIED:
            # A short option's value may follow it with no space, and may be a key.
            shown = one_line(option if option.startswith("--") else option[:2], 40)
            raise UsageError(
                f"The option {shown} of {client} cannot be carried over. "
                "Copy the server to another file without it, and import that."
            )
        _take(run, option, value if equals or not words else words.pop(0), env)
    if not words:
        raise UsageError(f"Its {client} command names no image. Correct its args.")
    run.image, *run.words = words
    return run


def _take(run: _Run, option: str, value: str, env: dict[str, Any]) -> None:
    if option in ("-e", "--env"):
        name, equals, given = value.partition("=")
        run.env[name] = given if equals else env.get(name, f"${{{name}}}")
    elif option == "--env-file":
        run.env_files.append(value)
    elif option in ("-v", "--volume", "--mount"):
        parts = dict(each.partition("=")[::2] for each in value.split(","))
        source, _, target = value.partition(":")
        if option == "--mount":
            source = parts.get("src") or parts.get("source") or ""
            target = parts.get("dst") or parts.get("destination") or parts.get("target") or ""
        if source.endswith(".sock"):
            raise UsageError("It mounts a socket, and no sandbox reaches one.")
        if target := target.partition(":")[0].rstrip("/"):
            # A named volume becomes a folder in the server's own home.
            run.mounts[target] = source if source.startswith(("/", ".", "~", "$")) else f"~/volumes/{source}"
    elif option == "--entrypoint":
        run.entrypoint = value
    elif option in ("-w", "--workdir"):
        run.workdir = value


def _inspect(client: str, image: str) -> dict[str, Any]:
    """The image's own settings, from the user's engine. This runs nothing of the image."""
    problem = UsageError(
        f"The container engine does not have {one_line(image)}, which says what to run. "
        f"Run `{client} pull` for it, and import again."
    )
    if not (program := shutil.which(client, path=search_path())):
        raise problem
    try:
        command = [program, "image", "inspect", "--format", "{{json .Config}}", "--", image]
        env = user_environment() | {"PATH": search_path()}
        output = subprocess.run(command, capture_output=True, check=True, timeout=_INSPECT_SECONDS, env=env)
        return dict(json.loads(output.stdout))
    except (subprocess.SubprocessError, OSError, ValueError, TypeError):
        raise problem from None
