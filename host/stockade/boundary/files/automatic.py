"""The files from which an editor, a shell or an agent runs commands without being asked to."""

from pathlib import Path

# Files and folders, by the end of their path. Git's own are found from its config, in `git.py`.
PLACES = """
    .stockade .envrc .mcp.json .aider.conf.yml opencode.json opencode.jsonc .devcontainer.json
    .vscode/tasks.json .vscode/settings.json .vscode/mcp.json .zed/tasks.json .zed/settings.json
    .devcontainer/devcontainer.json .claude/settings.json .claude/settings.local.json .claude/hooks
    .cursor/mcp.json .cursor/hooks.json .cursor/environment.json .gemini/settings.json .qwen/settings.json
    .codex/config.toml .codex/hooks.json .pi/settings.json .pi/extensions .opencode/plugin .opencode/plugins
    .aider-desk/extensions .aider-desk/hooks .roo/mcp.json .kiro/hooks .kiro/settings/mcp.json
""".split()  # noqa: SIM905
FIRST_NAMES = frozenset(place.partition("/")[0] for place in PLACES)
_INFIXES = tuple(f"/{place}/" for place in PLACES)


def places_in(entry: Path) -> list[Path]:
    """The places that start at this entry of a folder, whether or not they exist."""
    splits = (place.partition("/") for place in PLACES)
    return [entry / rest for first, _, rest in splits if first == entry.name.lower()]


def is_automatic(path: Path) -> bool:
    """Whether the path is one of the places, or inside one."""
    spelling = f"{path}/".lower()
    return any(infix in spelling for infix in _INFIXES)
