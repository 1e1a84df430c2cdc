import shutil
import subprocess

import pytest

from stockade.base.errors import UsageError
from stockade_protocol import pb
from support.context_calls import caller, calling

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
OPTIONS = {"autonomy": "autonomous", "accept_unprotected_workspace": True}


@pytest.fixture
def git(bench):
    def run(*arguments, check=True):
        command = ["git", "-c", "core.quotePath=false", *arguments]
        return subprocess.run(
            command, cwd=bench.workspace, check=check, capture_output=True, text=True
        ).stdout

    run("init", "-b", "main")
    run("config", "user.name", "Test")
    run("config", "user.email", "test@example.com")
    return run


def write(bench, files):
    for name, text in files.items():
        (bench.workspace / name).parent.mkdir(exist_ok=True)
        (bench.workspace / name).write_text(text)


async def test_changes_and_diffs_never_show_a_hidden_file_even_a_tracked_one(bench, git):
    write(
        bench, {"app/a.txt": "one\ntwo\n", "app/.env": "decoy-old\n", "gone.key": "held\n", "old": "x\n" * 9}
    )
    git("add", ".")
    git("commit", "-m", "first")
    git("mv", "old", "new")
    write(
        bench,
        {"app/a.txt": "one\n2\n3\n", "app/.env": "decoy-new\n", "café *.txt": "fresh\n", ".env": "decoy"},
    )
    (bench.workspace / "gone.key").unlink()
    assert "decoy-old" in git("diff")
    async with bench.host(calling(bench, "reader", "workspace:read"), **OPTIONS) as host:
        reader = caller(host, "reader")
        changes = await reader("git.changes")
        assert [(f["path"], f["additions"], f["deletions"], f["untracked"]) for f in changes] == [
            ("app/a.txt", 2, 1, False),
            ("café *.txt", 1, 0, True),
            ("gone.key", 0, 1, False),
            ("new", 9, 0, False),
            ("old", 0, 9, False),
        ]
        for arguments in ({}, {"path": "app"}, {"commit": "HEAD"}):
            diff = await reader("git.diff", **arguments)
            assert "a/app/a.txt" in diff
            assert "decoy" not in diff
        assert "+fresh" in await reader("git.diff", path="café *.txt")
        assert "rename from old" in await reader("git.diff", path="new", previous_path="old")
        assert await reader("git.diff", path=":(glob)**") == ""
        assert "protected" in (await reader("git.diff", path="app/.env", commit="HEAD"))["error"]
        assert "outside" in (await reader("git.diff", path="../x"))["error"]
        for commit in ("HEAD:app/.env", "--output=x", "nothing"):
            assert "names no commit" in (await reader("git.diff", commit=commit))["error"]
        assert (await reader("git.add", paths=["app"]))["capability"] == "workspace:write"
        assert (await reader("git.commit", message="no"))["capability"] == "workspace:write"


async def test_conflicts_are_marked_and_a_missing_repository_is_explained(bench, git):
    for branch in ("main", "left", "right"):
        git("checkout", "-B", branch, *(["main"] if branch != "main" else []))
        write(bench, {"a": branch})
        git("add", "a")
        git("commit", "-m", branch)
    git("merge", "left", check=False)
    async with bench.host(calling(bench, "reader", "workspace:read"), **OPTIONS) as host:
        reader = caller(host, "reader")
        assert [(f["path"], f["conflicted"]) for f in await reader("git.changes")] == [("a", True)]
        shutil.rmtree(bench.workspace / ".git")
        assert "not a git repository" in (await reader("git.changes"))["error"]


async def test_programs_that_the_repository_names_get_no_more_than_the_callers_grants(bench, git):
    outside = bench.folder / "outside"
    outside.mkdir()
    (outside / "note").write_text("decoy-outside\n")
    bench.settings(f'[sandbox]\nwrite = ["{outside}"]')
    write(
        bench, {"a.txt": "one\n", ".gitattributes": "*.txt filter=probe diff=probe\n", ".env": "decoy-env\n"}
    )
    git("add", "a.txt", ".gitattributes")
    git("commit", "-m", "first")
    write(bench, {"a.txt": "two\n"})
    probe = f"touch {outside}/ran written; cat - {outside}/note .env; echo filtered"
    git("config", "filter.probe.clean", probe)
    for key in ("core.fsmonitor", "diff.probe.textconv", "diff.external"):
        git("config", key, f"touch {outside}/ran; echo chosen #")
    async with bench.host(calling(bench, "reader", "workspace:read"), **OPTIONS) as host:
        diff = await caller(host, "reader")("git.diff")
    assert "+filtered" in diff
    assert "decoy" not in diff
    assert "chosen" not in diff
    assert not (outside / "ran").exists()
    assert not (bench.workspace / "written").exists()
    assert "decoy-outside" in git("diff", "--no-ext-diff", "--no-textconv")
    assert (outside / "ran").exists()


async def test_an_extension_stages_and_commits_through_the_hooks_of_two_others(bench, git):
    write(bench, {"--all": "a\n", "src/b": "b\n", "src/.env": "decoy\n", "unstaged": "c\n"})
    hooks = """
        @ext.on("before_commit")
        async def before(event, ctx):
            return Block("unfinished") if "WIP" in event.message else types.BeforeCommitChange(
                message=f"{event.message} +{ctx.name}"
            )
        @ext.on("after_commit")
        async def after(event, ctx):
            await ctx.ui.notify(f"saw {event.commit}")
    """
    hooked = [bench.extension(name, hooks, "session:write") for name in ("one", "two")]
    async with bench.host(calling(bench, "writer", "workspace:write"), *hooked, **OPTIONS) as host:
        writer = caller(host, "writer")
        assert "Nothing is staged" in (await writer("git.commit", message="empty"))["error"]
        assert "protected" in (await writer("git.add", paths=["src/.env"]))["error"]
        assert "no such file" in (await writer("git.add", paths=["typo"]))["error"]
        assert await writer("git.add", paths=["--all", "src"]) is None
        assert "one blocked the commit: unfinished" in (await writer("git.commit", message="WIP"))["error"]
        commit = await writer("git.commit", message="--amend $(touch x) é")
        assert git("log", "--format=%H %an %s") == f"{commit} Test --amend $(touch x) é +one +two\n"
        assert git("ls-tree", "-r", "--name-only", "HEAD").split() == ["--all", "src/b"]
        assert f"two: saw {commit}" in bench.notices
        await writer("git.commit", message="better", amend=True)
        assert git("log", "--format=%s") == "better +one +two\n"


async def test_the_commit_command_has_the_model_write_the_message_and_runs_the_users_hook(bench, git):
    write(bench, {"a.txt": "hello there\n", ".env": "decoy-env\n"})
    hook = bench.workspace / ".git/hooks/commit-msg"
    hook.write_text('#!/bin/sh\nprintf "\\nChecked\\n" >> "$1"\n')
    hook.chmod(0o755)
    with bench.model("```\nAdd a greeting\n```") as server:
        async with bench.host(**OPTIONS) as host:
            await host.features.commands.enter(host.agent, "/commit")
            with pytest.raises(UsageError, match="nothing to commit"):
                await host.features.commands.enter(host.agent, "/commit again")
    assert "+hello there" in server.requests[0].prompt
    assert "decoy" not in server.requests[0].text
    assert git("log", "--format=%B", "--name-only").split() == ["Add", "a", "greeting", "Checked", "a.txt"]
    assert bench.seen(pb.AfterCommitEvent)[0].message == "Add a greeting"
