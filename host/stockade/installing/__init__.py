"""Installs, updates, imports and tries out packages."""
