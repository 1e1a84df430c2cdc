"""Fetches, locks and installs extensions, and decides which of them a run loads."""
