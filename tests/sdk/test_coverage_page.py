"""docs/coverage.md names only what exists, with the capabilities that the protocol declares."""

import re
from pathlib import Path

from stockade.boundary.calls.methods import METHODS
from stockade.policy.declarations import option
from stockade_protocol import pb
from stockade_sdk import Context, Extension, types

PAGE = (Path(__file__).parents[2] / "docs/coverage.md").read_text(encoding="utf-8")
CELLS = [line.split("|")[1:-1] for line in PAGE.splitlines() if line.startswith("|")]
# Each row of five columns: our names, and the capabilities that it says they need.
ROWS = [[re.findall(r"`([^`]+)`", cell) for cell in cells[2:4]] for cells in CELLS if len(cells) == 5]
EVENTS = pb.Event.DESCRIPTOR.fields_by_name
CALLS = {f"ctx.{method.name}": method for method in METHODS.values()}


def exists(name):
    first, *rest = name.split(".")
    if first in ("ctx", "ext"):
        found = Context(None, None, "") if first == "ctx" else Extension()
        if len(rest) == 1:
            return hasattr(type(found), rest[0])
        return hasattr(getattr(found, rest[0], None), rest[1])
    if first[0].islower():
        return name in EVENTS
    if not hasattr(types, first):
        return False
    return not rest or rest[0] in getattr(types, first).__annotations__


def test_every_name_of_ours_is_in_the_sdk_or_the_protocol():
    names = {name for ours, _ in ROWS for name in ours} | set(re.findall(r"`((?:ctx|ext)\.[\w.]+)`", PAGE))
    assert len(names) > 150
    assert sorted(name for name in names if not exists(name)) == []
    assert not any(
        map(exists, ["ctx.git.push", "ctx.nothing", "ext.nothing", "no_event", "ToolSpec.nothing"])
    )


def test_each_row_lists_the_capabilities_that_the_protocol_asks_for():
    for ours, listed in ROWS:
        for name in ours:
            needed = []
            if name in CALLS:
                needed = [each.replace("{key}", "KEY") for each in CALLS[name].access.needs]
            elif name in EVENTS:
                change = pb.EventResult.DESCRIPTOR.fields_by_name.get(name)
                needed = [*option(EVENTS[name], pb.event).seen_with[:1], change and option(change, pb.needs)]
            assert set(filter(None, needed)) <= set(listed), name
