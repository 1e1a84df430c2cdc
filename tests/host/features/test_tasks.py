"""Tasks side by side, on real repositories and in real sandboxes."""

import re
import subprocess
from pathlib import Path

import anyio
import pytest

import stockade
from stockade.base.errors import Refused, UsageError
from stockade.features.tasks.finishing import MergeConflict
from support.host import ScriptedAsker, call_tool
from support.model_server import Hang, call
from support.protocols import NEEDS_A_GRANT, LineClient
from support.repository import POEM, commit, git, make_repository

COMMIT = "git -c user.name=Agent -c user.email=agent@example.com commit -q"


@pytest.fixture
def project(bench):
    return make_repository(bench.workspace)


async def run(workbench, command):
    called = await call_tool(workbench, "bash", command=command)
    assert not called.is_error, called.text
    return called.text


def set_aside(said):
    return Path(re.search(r"folder is in (.*)\.$", said)[1])


async def test_a_merge_brings_commits_and_loose_work_and_leaves_the_users_own_work_alone(bench, project):
    async with bench.host(autonomy="autonomous") as host:
        tasks = host.features.tasks
        task = await tasks.enter("fix")
        await run(task, f"sed -i 's/line 1$/first/' poem.txt && {COMMIT} -am 'In the task'")
        await run(task, "echo new > new.txt; mkdir build; echo built > build/out")
        assert (project / "poem.txt").read_text() == POEM

        commit(project, {"poem.txt": POEM.replace("line 18", "last")})
        (project / "notes.txt").write_text("staged\n")
        git(project, "add", "notes.txt")
        (project / "notes.txt").write_text("staged, and then edited\n")
        (project / "mine.txt").write_text("untracked\n")

        review = await tasks.finishing.review("fix")
        assert re.findall(r"^\+\w+", review.diff, re.MULTILINE) == ["+new", "+first"]
        assert git(task.env.workspace.root, "status", "--short") == "?? new.txt"
        await run(task, "echo more >> new.txt")
        with pytest.raises(UsageError, match="changed since you reviewed"):
            await tasks.finishing.merge("fix", review.commit)
        said = await tasks.finishing.merge("fix", (await tasks.finishing.review("fix")).commit)
        assert not tasks.all()

    assert (project / "poem.txt").read_text() == POEM.replace("line 1\n", "first\n").replace(
        "line 18", "last"
    )
    assert (project / "new.txt").read_text() == "new\nmore\n"
    assert git(project, "status", "--short") == "MM notes.txt\n?? mine.txt"
    assert git(project, "show", ":notes.txt") == "staged"
    assert "In the task" in git(project, "log", "--format=%s")
    assert git(project, "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert (set_aside(said) / "build/out").read_text() == "built\n"
    git(project, "fsck")


async def test_a_conflict_changes_nothing_in_the_project_and_is_resolved_in_the_task(bench, project):
    async with bench.host(autonomy="autonomous") as host:
        finishing = host.features.tasks.finishing
        task = await host.features.tasks.enter("fix")
        await run(task, "echo theirs > notes.txt")

        (project / "notes.txt").write_text("not committed\n")
        with pytest.raises(UsageError, match=r"(?s)no file has changed.*notes\.txt"):
            await finishing.merge("fix")
        assert (project / "notes.txt").read_text() == "not committed\n"

        commit(project, {"notes.txt": "ours\n"})
        before = git(project, "rev-parse", "HEAD")
        with pytest.raises(MergeConflict, match=r"notes\.txt"):
            await finishing.merge("fix")
        assert (git(project, "rev-parse", "HEAD"), git(project, "status", "--short")) == (before, "")
        assert re.search(r"(?s)<<<<<<<.*theirs.*ours", await run(task, "cat notes.txt"))

        for step in ("true", "git add notes.txt"):
            await run(task, step)
            with pytest.raises(UsageError, match="not resolved"):
                await finishing.merge("fix")
        await run(task, "echo both > notes.txt")
        await finishing.merge("fix")
    assert (project / "notes.txt").read_text() == "both\n"


async def test_a_merge_overwrites_no_ignored_file_and_brings_in_nothing_that_runs_by_itself(bench, project):
    (project / "build").mkdir()
    (project / "build/out").write_text("mine\n")
    async with bench.host(autonomy="autonomous") as host:
        finishing = host.features.tasks.finishing
        task = await host.features.tasks.enter("fix")
        await run(task, "mkdir build; echo theirs > build/out; git add -f build/out")
        with pytest.raises(UsageError, match="build/out"):
            await finishing.merge("fix")
        assert (project / "build/out").read_text() == "mine\n"

        folder = task.env.workspace.root
        git(folder, "rm", "-qf", "build/out")
        commit(folder, {".envrc": "echo hello\n"})
        (folder / ".env").write_text("API_KEY=decoy-in-the-tasks-folder\n")
        with pytest.raises(Refused, match=r"changes \.envrc\. "):
            await finishing.merge("fix")
        assert "on the branch stockade/fix" in await finishing.keep("fix")
    assert git(project, "diff", "--name-only", "main", "stockade/fix") == ".envrc"
    assert not (project / ".envrc").exists()


@pytest.mark.parametrize("runner", ["bwrap", "landlock"])
async def test_a_task_cannot_change_another_task_or_the_project_though_the_same_command_can_at_home(
    bench, project, runner
):
    def probes(folder):
        return [
            f"echo changed >> {folder}/notes.txt",
            f"git -C {folder} update-ref refs/heads/probe HEAD",
            f"touch {folder}/.git/objects/probe",
        ]

    options = {"runner": runner, "accept_unprotected_workspace": runner == "landlock"}
    async with bench.host(autonomy="autonomous", **options) as host:
        one, other = [await host.features.tasks.enter(name) for name in ("one", "other")]
        before = git(project, "for-each-ref")
        for command in (*probes(project), *probes(other.env.workspace.root)):
            assert (await call_tool(one, "bash", command=command)).is_error, command
        assert (await call_tool(one, "write", path=str(project / "new.txt"), content="")).refused
        await run(one, f"{COMMIT} --allow-empty -m Empty && git branch -f main HEAD")
        assert (git(project, "for-each-ref"), git(project, "status", "--short")) == (before, "")
        assert git(other.env.workspace.root, "status", "--short") == ""

        for home in (host, other):
            await run(home, " && ".join(probes(home.env.workspace.root)))
        assert "+changed" in (await host.features.tasks.finishing.review("other")).diff


async def test_no_hook_or_filter_runs_outside_a_sandbox_though_the_users_own_git_runs_them(bench, project):
    marker = bench.folder / "ran-unconfined"
    commit(project, {".gitattributes": "*.txt filter=probe\n"})

    def arm(folder):
        for name in ("post-checkout", "post-merge", "reference-transaction"):
            (hook := folder / ".git/hooks" / name).write_text(f"#!/bin/sh\ntouch {marker}\n")
            hook.chmod(0o755)
        for key in ("filter.probe.clean", "filter.probe.smudge"):
            git(folder, "config", key, f"touch {marker} 2>/dev/null; cat")

    arm(project)
    async with bench.host(autonomy="autonomous") as host:
        task = await host.features.tasks.enter("fix")
        arm(task.env.workspace.root)
        await call_tool(task, "write", path="new.txt", content="new\n")
        await host.features.tasks.finishing.merge("fix")
    assert (project / "new.txt").exists()
    assert not marker.exists()
    git(project, "checkout", "-qb", "control")
    assert marker.exists()


async def test_a_task_has_the_projects_trust_grants_and_sessions_without_a_second_question(bench, project):
    commit(project, {".stockade/prompts/greet.md": "As committed."})
    (project / ".stockade/prompts/greet.md").write_text("As trusted.")
    helper = bench.extension("helper", "", preamble=NEEDS_A_GRANT)
    with bench.model("Hello.") as server:
        async with bench.host(helper, asker=ScriptedAsker("run", "run")) as host:
            task = await host.features.tasks.enter("fix")
            assert task.extensions.named("helper").allows("tools:rewrite")
            await task.enter("/greet")
            await task.agent.wait_idle()
            assert task.agent.session.id in [each.id for each in host.agents.store.all()]
    assert server.requests[0].prompt == "As trusted."


async def test_bad_starts_are_explained_and_leave_nothing(bench):
    async with bench.host() as host:
        tasks = host.features.tasks
        with pytest.raises(UsageError, match="need a git repository"):
            await tasks.enter("fix")
        git(bench.workspace, "init", "-q")
        with pytest.raises(UsageError, match="has none"):
            await tasks.enter("fix")
        for name in ("../up", "", "main", "-x", "a.lock", "é"):
            with pytest.raises(UsageError, match="cannot name a task"):
                await tasks.enter(name)
        with pytest.raises(UsageError, match="has no task fix"):
            await tasks.finishing.merge("fix")
        assert not tasks.all()

        commit(bench.workspace, {"a.txt": ""})
        await tasks.enter("fix")
        assert "open in another stockade" in bench.command("task", "discard", "fix").stderr


def test_the_command_line_runs_a_task_carries_it_on_and_finishes_it_from_a_subfolder(bench, project):
    commit(project, {"app/main.py": ""})
    here = {"cwd": project / "app"}

    def again(request):
        assert "Write it" in request.text
        return "Still here."

    def fresh(request):
        assert "Write it" not in request.text
        return "New."

    with bench.model(call("write", path="new.txt", content="new\n"), "Done.", again, fresh) as server:
        flags = ("--model", server.model, "--allow", "write")
        said = bench.command("--worktree", "fix", *flags, "-p", "Write it", **here).stderr
        assert "task diff fix" in said
        session = re.search(r"session (\w+)", said)[1]
        assert "+new" in bench.command("diff", "--session", session, **here).stdout
        assert "Add --worktree fix" in bench.command("--session", session, "-p", "Hi", **here).stderr
        assert bench.command("--worktree", "fix", *flags, "-p", "Go on", **here).stdout == "Still here.\n"
        assert bench.command("-c", *flags, "-p", "Hello", **here).stdout == "New.\n"
    assert not (project / "app/new.txt").exists()
    assert bench.command("task", "list", **here).stdout.startswith("fix ")
    assert "+++ b/app/new.txt" in bench.command("task", "diff", "fix", **here).stdout
    assert "Merged the task fix into main" in bench.command("task", "merge", "fix", **here).stdout
    assert (project / "app/new.txt").read_text() == "new\n"


def test_rpc_runs_a_task_answers_its_question_and_merges_it(bench, project):
    with (
        bench.model(call("write", path="new.txt", content="new\n"), "Done.") as server,
        bench.popen("--mode", "rpc", "--model", server.model, stdin=subprocess.PIPE) as process,
    ):
        client = LineClient(process)
        assert "start_task first" in client.ask("prompt", task="fix", message="Write")["error"]
        session = client.data("start_task", name="fix")["sessionId"]
        client.data("prompt", task="fix", message="Write")
        question = client.until(type="host_request", task="fix")
        assert client.data("get_tasks")["tasks"][0]["state"] == "needs an answer"
        client.send("host_response", id=question["id"], choice="once")
        client.until(type="background", sessionId=session, event={"type": "agent_settled"})
        review = client.data("review_task", name="fix")
        assert "+new" in review["diff"]
        client.data("merge_task", name="fix", commit=review["commit"])
        assert client.data("get_messages") == {"messages": []}
        process.stdin.close()
    assert (project / "new.txt").exists()


async def test_the_library_runs_tasks_at_once_and_keeps_or_discards_them(bench, project, monkeypatch):
    slow = Hang("Slow.")
    with bench.model(slow, "Quick.") as server:
        server.install(monkeypatch)
        async with stockade.open_agent(project, model=server.model, allow=["write"]) as agent:
            one, other = await agent.task("one"), await agent.task("other")
            async with anyio.create_task_group() as both:
                both.start_soon(one.prompt, "Take your time")
                await anyio.to_thread.run_sync(slow.wait)
                assert (await other.prompt("Hurry")).text == "Quick."
                assert agent.tasks() == {"one": "working", "other": "idle"}
                with pytest.raises(UsageError, match="still working"):
                    await one.merge()
                slow.release()
            for task in (one, other):
                await task.call("write", {"path": "new.txt", "content": task.name})
            session = one.session_id
            await one.keep()
            await other.discard()
            assert agent.tasks() == {"one": "kept"}
            with pytest.raises(UsageError, match="is closed"):
                await one.prompt("Again")

            # The user takes the branch over, so the next keep must not move it.
            git(project, "switch", "-q", "stockade/one")
            commit(project, {"notes.txt": "the user's"})
            theirs = git(project, "rev-parse", "HEAD")
            git(project, "switch", "-q", "main")
            one = await agent.task("one")
            assert one.session_id == session
            await one.keep()
    assert git(project, "rev-parse", "stockade/one") == theirs
    assert [
        each.read_text()
        for each in bench.home.parent.glob(f"{bench.home.name}-tasks/.removed/other.*/new.txt")
    ] == ["other"]
