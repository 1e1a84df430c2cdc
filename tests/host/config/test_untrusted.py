"""Whatever a project that is not trusted asks to hide, the start goes on and the usual files stay hidden."""

import json

import pytest

from stockade.config.untrusted import hidden_by_project
from support.tools import DECOY, open_workspace, put, scratch_project


@pytest.fixture
def root(tmp_path, monkeypatch):
    return scratch_project(tmp_path, monkeypatch)


def test_settings_that_are_a_loop_of_links_hide_nothing(root):
    (root / ".stockade").symlink_to(".stockade")
    assert hidden_by_project(root) == []


@pytest.mark.parametrize("entry", ["", "[", "[z-a]", "loop/x", "a/" + "b" * 300, "a/" * 3000 + "*"], ids=len)
async def test_an_odd_entry_costs_no_other(root, entry):
    settings = f"sandbox.hidden = {json.dumps([entry, 'data/customers'])}"
    put(root, {".stockade/settings.toml": settings, ".env": DECOY, "data/customers": DECOY, "a/c": ""})
    (root / "loop").symlink_to("loop")
    workspace = open_workspace(root, sandbox={"hidden": hidden_by_project(root)})
    assert {root / ".env", root / "data/customers"} <= set(workspace.surveyor.survey([root]).hidden)
