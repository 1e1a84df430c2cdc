import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stockade.base.tool import ToolError
from stockade.tools import search
from support.tools import DECOY, git, put, repository, toolbox

TREE = ["a.py", "a.log", "b/a.py", "b/a.log", "b/b/c.py", "c/b", "c/d/a.log", "c/d/e f.py"]
RULES = st.tuples(
    st.sampled_from(["", "!"]),
    st.sampled_from(
        ["*.log", "b", "b/", "/b", "b/*", "b/**", "**/d", "c/**/a.log", "*", "*/", "[ab].py", "#x"]
    ),
).map("".join)


async def test_grep_gives_paths_lines_and_context(root):
    put(root, {"src/a.py": "\ufeffone\r\nTwo\r\nthree\r\ntwo (2)\r\n", "b.txt": "two\n", "c.bin": b"two\0"})
    async with toolbox(root) as box:
        assert await box("grep", pattern="^two") == "b.txt:1: two\nsrc/a.py:4: two (2)"
        assert await box("grep", pattern="^one$", path="@src/a.py") == "src/a.py:1: one"
        assert await box("grep", pattern="o (2", literal=True) == "src/a.py:4: two (2)"
        assert await box("grep", pattern="two", glob="!src") == "b.txt:1: two"
        assert await box("grep", pattern="two", glob="*.{py,js}", ignoreCase=True, context=1) == (
            "src/a.py-1- one\nsrc/a.py:2: Two\nsrc/a.py-3- three\nsrc/a.py:4: two (2)"
        )
        assert (await box("grep", pattern="two", limit=1)).startswith("b.txt:1: two\n\n[Stopped at 1 ")
        assert await box("grep", pattern="absent") == "No matches.\n\n[Not searched, being binary: c.bin]"


async def test_a_match_far_along_a_line_is_shown(root):
    put(root, {"min.js": "x" * 9000 + "needle" + "x" * 9000})
    async with toolbox(root) as box:
        found = await box("grep", pattern="needle")
    assert "needle" in found
    assert len(found) < 600


async def test_searches_skip_what_is_hidden_or_outside(root):
    put(root, dict.fromkeys([".env", ".aws/credentials", "../outside/note", "plain"], DECOY))
    (root / "out").symlink_to("../outside")
    (root / "alias").symlink_to(".env")
    os.link(root / ".env", root / "hard")
    os.mkfifo(root / "pipe")
    async with toolbox(root) as box:
        assert (await box("grep", pattern="decoy")).splitlines() == [
            f"plain:1: {DECOY}",
            "",
            "[Not searched, being protected: .aws/, .env, hard, pipe]",
            "[Not searched, being a link (give it as path to search it): alias, out]",
        ]
        assert await box("find", pattern="*") == "alias\nout\nplain"
        assert (await box("ls")).startswith(".aws/  (protected)\n.env  (protected)\nalias\n")
        for name in ("grep", "find", "ls"):
            for path in (".aws", "out", ".."):
                with pytest.raises(ToolError, match=r"protected|outside"):
                    await box(name, pattern=".", path=path)
    async with toolbox(root, sandbox={"read": ["../outside"]}) as box:
        assert DECOY in await box("grep", pattern="decoy", path="out")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"pattern": "*.py"}, "a.py,b/a.py,b/b/c.py,c/d/e f.py"),
        ({"pattern": "b/*.py"}, "b/a.py,b/b/c.py"),
        ({"pattern": "./*.py"}, "a.py"),
        ({"pattern": "c/**/*.{log,py}"}, "c/d/a.log,c/d/e f.py"),
        ({"pattern": "b"}, "b/,b/b/,c/b"),
        ({"pattern": "**/*.log", "path": "c"}, "c/d/a.log"),
    ],
)
async def test_find_matches_globs(root, arguments, expected):
    put(root, dict.fromkeys(TREE, ""))
    async with toolbox(root) as box:
        assert (await box("find", **arguments)).split("\n") == expected.split(",")


@settings(max_examples=60)
@given(st.lists(RULES, max_size=4), st.lists(RULES, max_size=2))
async def test_find_ignores_what_git_ignores(root, top, inner):
    if not (root / ".git").exists():
        git(root, "init", "-q")
    put(root, dict.fromkeys(TREE, "") | {".gitignore": "\r\n".join(top), "b/.gitignore": "\n".join(inner)})
    async with toolbox(root) as box:
        found = set((await box("find", pattern="*")).split("\n"))
    assert found & set(TREE) == set(git(root, "ls-files", "-oz", "--exclude-standard").split("\0")) & set(
        TREE
    )


async def test_an_ignored_folder_is_searched_when_named_and_outer_rules_apply_in_others(root):
    put(root, {".gitignore": "build/\n*.log\n", "build/x.log": "word", "src/x.log": "word", "src/x": "word"})
    async with toolbox(root) as box:
        assert await box("grep", pattern="word", path="build") == "build/x.log:1: word"
        assert await box("grep", pattern="word", path="src") == "src/x:1: word"


@pytest.mark.parametrize(
    ("name", "pattern", "message"),
    [
        ("grep", "(a|aa)+$", "simpler pattern"),
        ("grep", "((a{9999}){9999}){9999}", "too large"),
        ("grep", "(?R)", "not supported"),
        ("grep", "(", "Bad pattern"),
        ("find", "{a,b}" * 30, "alternatives"),
    ],
)
async def test_a_pathological_pattern_ends_in_an_error(root, monkeypatch, name, pattern, message):
    monkeypatch.setattr(search, "SEARCH_SECONDS", 0.2)
    put(root, {"a" * 200: "a" * 200 + "!"})
    async with toolbox(root) as box:
        with pytest.raises(ToolError, match=message):
            await box(name, pattern=pattern)


async def test_a_glob_that_makes_other_matchers_backtrack_for_ever_is_answered(root):
    glob = "*a" * 30 + "[!a]"
    put(root, {"a" * 100: "", ".gitignore": glob})
    async with toolbox(root) as box:
        assert await box("find", pattern=glob) == "No files match."
        assert await box("find", pattern="a*") == "a" * 100


async def test_the_rules_of_a_repository_above_the_workspace_apply(root):
    put(repository(root), {".gitignore": "node_modules/\n", "app/node_modules/x": "", "app/y": ""})
    async with toolbox(root / "app") as box:
        assert await box("find", pattern="*") == "y"


async def test_no_tool_runs_a_program_that_the_workspace_chose(root, monkeypatch):
    trap = f"#!/bin/sh\n: > '{root.parent}/ran'\n"
    put(repository(root), dict.fromkeys(["bin/git", "bin/rg", "bin/fd", "monitor"], trap))
    git(root, "config", "core.fsmonitor", "./monitor")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"bin:{root}/bin:/usr/bin:/bin")
        patch.chdir(root)
        async with toolbox(root) as box:
            for name in ("grep", "find", "ls", "write", "read"):
                await box(name, pattern="x", path="." if name in ("grep", "find", "ls") else "f", content="x")
    assert not (root.parent / "ran").exists()
    git(root, "status")
    assert (root.parent / "ran").exists()
