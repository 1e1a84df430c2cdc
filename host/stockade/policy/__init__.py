"""Capabilities, grants, approval and the audit log."""
