"""Which tools stay out of the model's context until it looks for them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from stockade.base.content import from_json
from stockade.base.tool import Tool
from stockade_protocol import pb

SEARCH = "tool_search"
ON_DEMAND = (pb.EXPOSURE_CODEMODE, pb.EXPOSURE_DEFERRED)


def deferred(tools: dict[str, Tool], globs: Sequence[str]) -> dict[str, Tool]:
    """Defers each tool of an extension whose name, or whose extension's name, matches one of the globs."""

    def adjusted(tool: Tool) -> Tool:
        # A tool that is off, or that only the model may call, would gain reach by being deferred.
        if not tool.extension or tool.spec.exposure or tool.spec.inactive:
            return tool
        if not any(fnmatchcase(name, glob) for glob in globs for name in (tool.extension, tool.spec.name)):
            return tool
        spec = pb.ToolSpec(exposure=pb.EXPOSURE_DEFERRED)
        spec.MergeFrom(tool.spec)
        return replace(tool, spec=spec)

    return {name: adjusted(tool) for name, tool in tools.items()} if globs else tools


def found_in(messages: Iterable[pb.Message]) -> set[str]:
    """The tools that searches in this conversation found. So they last through a resume or a fork."""
    found: set[str] = set()
    for message in messages:
        if message.tool_name == SEARCH and isinstance(details := from_json(message.details), dict):
            names = details.get("loaded")
            found.update(map(str, names) if isinstance(names, list) else ())
    return found
