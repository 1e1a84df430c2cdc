"""Finds, starts and supervises extensions, and dispatches events to them."""
