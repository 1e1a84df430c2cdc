"""The names that protect a long-lived launch agree with the rules for one command."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.boundary.files.credentials import Credentials
from support.tools import open_workspace, put, repository


def matches(patterns, path):
    return any(re.search(pattern, str(path), re.I | re.S) for pattern in patterns)


PARTS = [".env", ".ENV", "id_rsa", ".pub", ".key", ".example", ".ssh", ".netrc", "a", ".", "-", "\n", "x.pem"]


@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=3).map("".join))
def test_every_credential_name_is_hidden_from_a_long_lived_launch(name):
    credentials, path = Credentials(["a[.-]*", "?.pem"]), f"/nowhere/{name}"
    assert matches(credentials.patterns(), path) or not credentials.match(path)


@pytest.fixture
async def reach(root):
    put(repository(root), {".git/config": "[core]\n\thooksPath = not/yet\n"})
    return await open_workspace(root, sandbox={"hidden": ["data/**/*.csv", "notes"]}).reach([], [root])


async def test_files_that_do_not_exist_yet_are_hidden_by_name(root, reach):
    drafts = [".env~", "..env.swp", ".env.swp", "#.env#", "a.key.tmp.123", ".netrc___jb_tmp___"]
    for name in (".env", "a/.aws/", "a/.aws/b", ".npmrc", "data/a.csv", "data/b/c.csv", "a/notes/b", *drafts):
        assert matches(reach.hidden_names, f"{root}/{name}"), name
    for name in (".env.example", ".env/", ".env/bin/python", "id_rsa.pub", "a.csv", "keys.py", "uv.lock"):
        assert not matches(reach.hidden_names, f"{root}/{name}"), name


async def test_what_git_would_trust_is_frozen_by_name_but_not_what_a_commit_writes(root, reach):
    for name in (
        ".git/config.lock",
        "a/HEAD",
        "not/yet/pre-commit",
        "not",
        ".git/modules",
        "a/.git/",
        ".git/modules/a/hooks/x",
        ".stockade/",
    ):
        assert matches(reach.frozen_names, f"{root}/{name}"), name
    for name in (
        ".git/index.lock",
        "not/",
        "not/other",
        ".git/HEAD",
        "bin/head",
        ".git/objects/ab/",
        ".git/refs/heads/config",
        "src/hooks/a",
        ".gitignore",
    ):
        assert not matches(reach.frozen_names, f"{root}/{name}"), name


async def test_a_draft_that_could_be_any_files_is_hidden_from_a_reader(root, reach):
    reader = await open_workspace(root).reach([root], [])
    for name in ("sedAb3xYz", ".goutputstream-A1B2C3", "tmpk3j_x9aa"):
        assert matches(reader.hidden_names, root / name)
        assert not matches(reach.hidden_names, root / name)
    assert not matches(reader.hidden_names, root / "tmpfiles.py")
