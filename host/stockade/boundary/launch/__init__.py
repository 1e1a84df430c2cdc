"""Starts every sandbox."""
