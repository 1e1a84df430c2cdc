"""Counts how many published extensions do their job in stockade. `make census` runs it."""
