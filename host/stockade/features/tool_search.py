"""The `tool_search` tool, with which the model finds the tools that were left out of its context."""

import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from functools import partial

from pydantic import BaseModel, Field

from stockade.agent import exposure
from stockade.agent.agent import Agent
from stockade.agent.environment import Feature
from stockade.base.content import text_block, to_json
from stockade.base.text import one_line
from stockade.base.tool import Call, Tool
from stockade.tools.native import declare
from stockade_protocol import pb

_MOST_WORDS = 50


class ToolSearchArguments(BaseModel):
    query: str = Field(description="Words for what the tool should do, or its name.")
    limit: int = Field(8, ge=1, le=50, description="The most tools to load. The default is 8.")


class ToolSearch(Feature):
    def tools_over(self, agent: Agent, others: Mapping[str, Tool]) -> Sequence[Tool]:
        if not any(tool.spec.exposure in exposure.ON_DEMAND for tool in others.values()):
            return ()
        tool = declare(
            exposure.SEARCH,
            ToolSearchArguments,
            partial(_search, agent),
            description="Find tools that you were not given yet. You can then call those that match.",
            snippet="Find and load more tools",
            approval="always",
        )
        tool.spec.exposure = pb.EXPOSURE_MODEL_ONLY
        return [tool]

    async def instructions(self, agent: Agent) -> str:
        waiting = Counter(
            tool.extension
            for tool in agent.callable_tools().values()
            if tool.spec.exposure in exposure.ON_DEMAND
        )
        if not waiting or exposure.SEARCH not in agent.tools():
            return ""
        listed = ", ".join(f"{extension} ({count})" for extension, count in waiting.items())
        return f"These extensions have more tools, which {exposure.SEARCH} finds: {listed}."


def within_reach(agent: Agent) -> Mapping[str, Tool]:
    """The tools that a search or a script can reach. In a run, a `toolset` hook may have removed some."""
    return agent.current_run.callable if agent.current_run else agent.callable_tools()


def ranked(tools: Collection[Tool], query: str, limit: int) -> list[Tool]:
    """The best matches by BM25. A word in a tool's name counts most, and an exact name comes first."""
    listed, words = list(tools), _words(query).split()[:_MOST_WORDS]
    if not words:
        return []
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE tools USING fts5(name, about, tokenize='porter unicode61')")
        index.executemany(
            "INSERT INTO tools (rowid, name, about) VALUES (?, ?, ?)",
            (
                (at, _words(each.spec.name), _words(f"{each.extension or ''} {each.spec.description}"))
                for at, each in enumerate(listed)
            ),
        )
        rows = index.execute(
            "SELECT rowid FROM tools WHERE tools MATCH ? ORDER BY bm25(tools, 4, 1)",
            [" OR ".join(f'"{word}"' for word in words)],
        )
        found = [listed[at] for (at,) in rows]
    return sorted(found, key=lambda tool: tool.spec.name not in query.split())[:limit]


def _words(text: str) -> str:
    """Splits names such as list_issues and getUser into their words."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)))


async def _search(agent: Agent, arguments: ToolSearchArguments, call: Call) -> pb.ToolResult:
    waiting = [tool for tool in within_reach(agent).values() if tool.spec.exposure in exposure.ON_DEMAND]
    found = [tool.spec for tool in ranked(waiting, arguments.query, arguments.limit)]
    lines = [f"- {spec.name}: {one_line(spec.description, 200)}" for spec in found]
    text = "\n".join(["You can now call these:", *lines]) if found else "No tool matches. Try other words."
    return pb.ToolResult(
        content=[text_block(text)], details=to_json({"loaded": [each.name for each in found]})
    )
