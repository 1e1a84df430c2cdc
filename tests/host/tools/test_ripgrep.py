"""grep gives the same answer whether or not ripgrep rules files out first."""

import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stockade.base.tool import ToolError
from stockade.tools import ripgrep
from support.tools import DECOY, put, toolbox

pytestmark = pytest.mark.skipif(not shutil.which("rg"), reason="needs ripgrep")

FILES = {
    "a.txt": "ab k\n",
    "crlf.txt": "\ufeffab\r\nb\r\n",
    "d/unicode.py": "\u212a\u00e9 \u0663\u00a0a\n",
    "d/latin.py": b"a\xe9b\n",
    "d/-e/wide": "ab".encode("utf-16"),
    "d/-e/binary": b"ab\0",
    "d/new\nline": "1.{",
    "d/empty": "",
    "d/x.log": "ab",
    ".gitignore": "*.log\n",
    ".ignore": "*.txt\n",
    ".env": "ab=k\n",
}
ATOMS = [
    *"abkK1\u00e9.^$| ",
    r"\w",
    r"\d",
    r"\s",
    r"\W",
    r"\b",
    r"\.",
    r"\{",
    "[^a]",
    "[a-c]",
    "(a|b)",
    "(?=a)",
]
PARTS = st.tuples(st.sampled_from(ATOMS), st.sampled_from(["", "", "", "*", "+?", "{2}"])).map("".join)


@pytest.fixture
def spy(tmp_path, monkeypatch):
    """Puts a script in ripgrep's place, which runs the given commands around it."""
    monkeypatch.setattr(ripgrep, "FIRST_BATCH_FILES", 1)

    def install(before="", after=""):
        script = tmp_path / "spy"
        script.write_text(f'#!/bin/sh\n{before}\n{shutil.which("rg")} "$@"\ncode=$?\n{after}\nexit $code\n')
        script.chmod(0o755)
        monkeypatch.setattr(ripgrep, "_program", lambda view: str(script))

    return install


@settings(max_examples=60)
@given(
    st.lists(PARTS, min_size=1, max_size=3).map("".join), st.booleans(), st.sampled_from([None, "*.py", "!d"])
)
async def test_ripgrep_changes_no_answer(root, monkeypatch, pattern, ignore_case, glob):
    if not (root / "d").exists():
        put(root, FILES)
    answers = []
    async with toolbox(root) as box:
        for first_batch in (1, 10**6):
            monkeypatch.setattr(ripgrep, "FIRST_BATCH_FILES", first_batch)
            try:
                answers.append(await box("grep", pattern=pattern, ignoreCase=ignore_case, glob=glob))
            except ToolError as error:
                answers.append(str(error))
    assert answers[0] == answers[1]


async def test_ripgrep_is_given_no_hidden_file(root, spy, tmp_path):
    put(root, dict.fromkeys([".env", ".aws/credentials", "d/id_rsa", "d/plain", "e/plain"], DECOY))
    os.link(root / ".env", root / "e/hard")
    (root / "link").symlink_to(".env")
    spy(before=f'{shutil.which("rg")} "$@" >> {tmp_path}/read')
    async with toolbox(root) as box:
        await box("grep", pattern="decoy")
    assert sorted((tmp_path / "read").read_text().split("\0")) == ["", "./d/plain", "./e/plain"]


@pytest.mark.parametrize("swapped", ["d", "d/e", "d/e/file"])
async def test_what_ripgrep_says_of_a_path_that_was_swapped_meanwhile_is_not_used(root, spy, swapped):
    put(root, {"d/e/file": "word", "../other/d/e/file": "something else"})
    here, aside = root / swapped, root.parent / "aside"
    spy(f"mv {here} {aside}; ln -s {root.parent}/other/{swapped} {here}", f"rm {here}; mv {aside} {here}")
    async with toolbox(root) as box:
        assert await box("grep", pattern="word", path="d/e") == "d/e/file:1: word"


async def test_a_ripgrep_that_fails_costs_no_match(root, spy):
    put(root, {"file": "word"})
    spy("exit 2")
    async with toolbox(root) as box:
        assert await box("grep", pattern="word") == "file:1: word"
