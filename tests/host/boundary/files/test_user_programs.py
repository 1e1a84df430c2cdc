"""Promise 4: the host runs no program that the workspace can choose through PATH."""

import os
import shutil

import pytest

from stockade.boundary.files import user_programs
from stockade.config.paths import Paths
from support.tools import put, scratch_project


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = scratch_project(tmp_path, monkeypatch)
    monkeypatch.chdir(root)
    return root


@pytest.mark.parametrize("way", ["in the workspace", "by a link out of it", "in a sandbox's home"])
def test_a_program_planted_on_the_path_is_passed_over(root, monkeypatch, way):
    own, entry = root.parent / "bin", root / ".venv/bin"
    planted = {"in the workspace": entry, "by a link out of it": root.parent / "elsewhere"}.get(way)
    if not planted:
        entry = planted = Paths.locate().state / "home/bin"
    for folder in (planted, own):
        put(folder, {"node": "#!/bin/sh\n"})
    if planted != entry:
        entry.parent.mkdir()
        entry.symlink_to(planted)
    monkeypatch.setenv("PATH", f"{entry}:{own}")
    assert shutil.which("node") == f"{entry}/node"
    assert shutil.which("node", path=user_programs.search_path()) == f"{own}/node"


def test_a_program_elsewhere_in_the_workspaces_repository_is_passed_over(root, monkeypatch):
    put(root, {".venv/bin/node": "#!/bin/sh\n", "part/file": ""})
    monkeypatch.setenv("PATH", f"{root}/.venv/bin")
    assert user_programs.search_path(root / "part") == f"{root}/.venv/bin"
    (root / ".git").mkdir()
    assert user_programs.search_path(root / "part") == ""


def test_libraries_get_the_narrow_path_and_the_users_own_programs_the_whole(root, monkeypatch):
    whole = f"{root}/.venv/bin:.:/usr/bin"
    monkeypatch.setenv("PATH", whole)
    for _ in range(2):
        user_programs.narrow_path()
    assert (os.environ["PATH"], user_programs.user_environment()["PATH"]) == ("/usr/bin", whole)
    monkeypatch.setenv("PATH", "/changed")
    assert user_programs.user_environment()["PATH"] == "/changed"
