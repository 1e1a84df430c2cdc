"""Signs the user in to model providers and to remote MCP servers, and keeps and renews the tokens.

All of it runs in the host. A sandbox gets a placeholder for an access token, and never any other token.
"""
