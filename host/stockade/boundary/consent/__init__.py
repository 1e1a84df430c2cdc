"""Asks the user for approvals, grants and trust, and stores the answers."""
