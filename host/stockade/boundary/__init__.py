"""Enforces the promises. Only this package starts sandboxes or speaks gRPC."""
