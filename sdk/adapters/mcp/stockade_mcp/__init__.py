"""A small MCP client. The official library would cost every server's sandbox several times the start-up."""
