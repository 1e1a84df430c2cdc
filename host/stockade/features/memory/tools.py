"""The model's tools for memory."""

from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from stockade.agent.agents import Agents
from stockade.base.text import well_formed
from stockade.base.tool import Call, Preview, Tool, ToolError
from stockade.boundary.secrets import Secrets
from stockade.tools.native import declare
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.features.memory import Memory


class SearchArguments(BaseModel):
    query: str
    limit: int | None = Field(default=None, ge=1, le=50)


class StoreArguments(BaseModel):
    content: str = Field(description="One fact, which makes sense by itself.")
    type: Literal["task", "user_preference", "code_pattern"]
    scope: Literal["project", "user", "profile"] = Field(
        default="project", description="Where it applies: by default this project; user is every project."
    )


class ForgetArguments(BaseModel):
    id: str


def described(memory: pb.Memory) -> str:
    kind = pb.MemoryType.Name(memory.type).removeprefix("MEMORY_TYPE_").lower()
    return f"{memory.id} ({memory.scope}, {kind}): {memory.content}"


def memory_tools(memory: "Memory", agents: Agents, secrets: Secrets) -> list[Tool]:
    def scopes(call: Call) -> dict[str, str]:
        profile = agents.get(call.session_id).selection.profile
        return {"project": "project", "user": "user"} | ({"profile": f"profile:{profile}"} if profile else {})

    async def search(arguments: SearchArguments, call: Call) -> str:
        found = await memory.search(
            well_formed(arguments.query), list(scopes(call).values()), arguments.limit
        )
        note = "" if found.by_meaning else f"\n\nThis search was by keyword, not meaning. {memory.limitation}"
        return ("\n".join(map(described, found.memories)) or "No memories match.") + note

    async def store(arguments: StoreArguments, call: Call) -> str:
        if not (scope := scopes(call).get(arguments.scope)):
            raise ToolError("No profile is in use. Choose the scope project or user.")
        kind = pb.MemoryType.Value(f"MEMORY_TYPE_{arguments.type.upper()}")
        content = secrets.scrub(well_formed(arguments.content))
        return f"Stored as {memory.store.add(content, kind, scope, call.session_id)}."

    def existing(arguments: ForgetArguments) -> pb.Memory:
        if not (found := memory.store.get(well_formed(arguments.id))):
            raise ToolError("There is no memory with that id. memory_search shows ids.")
        return found

    async def forget(arguments: ForgetArguments, call: Call) -> str:
        memory.store.delete(existing(arguments).id)
        return "Forgotten."

    async def preview_forget(arguments: ForgetArguments, call: Call) -> Preview:
        return Preview(described(existing(arguments)), "text")

    return [
        declare(
            "memory_search",
            SearchArguments,
            search,
            description="Search what earlier sessions stored: preferences, code patterns, outcomes of tasks.",
            snippet="Recall what earlier sessions stored",
            approval="always",
        ),
        # A memory steers later sessions, so changing one asks.
        declare(
            "memory_store",
            StoreArguments,
            store,
            description="Remember a lasting fact for later sessions. Never a secret, or what the code shows.",
            snippet="Remember a fact for later sessions",
            approval="ask",
        ),
        declare(
            "memory_forget",
            ForgetArguments,
            forget,
            description="Delete a memory that is wrong or out of date.",
            snippet="",
            approval="ask",
            preview=preview_forget,
        ),
    ]
