"""Brings over what the user already has in Pi, in AiderDesk and in `mcpServers` files."""
