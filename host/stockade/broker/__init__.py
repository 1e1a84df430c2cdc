"""The context services that extensions call."""
