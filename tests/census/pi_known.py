"""Community packages for Pi whose failures shaped the adapter, and which therefore prove less."""

from census.community_checks import check
from census.frame import with_offered_grants

TITLE = "Community Pi packages that were known before"
METHOD = (
    """As for the fresh sample. One whose job needs a web service, a browser or a desktop has no check."""
)
PUBLISHED = {
    "@agentuity/pi": "2.0.21",
    "@aliou/pi-processes": "0.12.0",
    "@baochunli/pi-collaborating-agents": "0.4.6",
    "pi-aliases": "1.0.7",
    "pi-markdown-preview": "0.16.0",
    "pi-mcp-adapter": "2.36.0",
    "pi-mermaid": "0.3.0",
    "pi-prompt-template-model": "0.12.2",
    "pi-subagents": "0.67.0",
    "pi-sync-system-theme": "0.2.5",
    "pi-system-theme": "0.5.0",
    "pi-web-access": "0.28.0",
}
CAUSES = {
    "@baochunli/pi-collaborating-agents": "it starts pi with --session-control, a flag of another package",
    "pi-mcp-adapter": "no extension can read a project's .mcp.json, since that name often holds keys",
}


async def names():
    return list(PUBLISHED)


async def survey(name):
    return await with_offered_grants(name, f"npm:{name}@{PUBLISHED[name]}", check.get(name), CAUSES)
