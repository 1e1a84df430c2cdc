"""Conversations, stored as trees of entries."""
