"""The protocol between the host and its extensions, stockade.v1."""
