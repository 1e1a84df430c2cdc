"""Snapshots of extensions' code, and their hashes."""
