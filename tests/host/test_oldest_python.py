"""Debian 12 ships Python 3.11.2, whose defects the suite does not meet on a newer one."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = ("host/stockade", "runner", "sdk/python", "sdk/adapters/mcp", "extensions")
POSSESSIVE_GROUP = re.compile(r"(?<![\\(])\)(?:[*+?]|\{[\d,]*\})\+")


def test_no_pattern_repeats_a_group_possessively():
    """Before 3.11.5, `(?:…)*+` keeps part of a round that failed. `(?>(?:…)*)` means the same, and works."""
    files = (file for folder in SOURCES for file in (ROOT / folder).rglob("*.py"))
    found = [
        file.name
        for file in files
        if "node_modules" not in file.parts
        for _ in POSSESSIVE_GROUP.finditer(file.read_text())
    ]
    # A comment there says why that one is safe.
    assert found == ["scrubber.py"]
