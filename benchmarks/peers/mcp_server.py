"""A server on the MCP Python SDK, with the same tool as our extension."""

from mcp.server import MCPServer

server = MCPServer("words", log_level="ERROR")


@server.tool()
async def word_count(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


server.run()
