"""Several tasks in one terminal."""

from support.model_server import Hang, call
from support.repository import make_repository
from support.terminal import terminal


async def test_tasks_run_while_others_are_shown_and_one_is_reviewed_and_merged(bench):
    project, slow = make_repository(bench.workspace), Hang("Slow answer.")
    with bench.model(slow, call("write", path="new.txt", content="fresh\n"), "Wrote it."):
        async with terminal(bench, size=(100, 30)) as t:
            await t.enter("/task slow Take your time")
            await t.until(slow.reached.is_set)
            await t.enter("/task fix Write it")
            await t.until("fix ? needs an answer")
            assert "slow ●" in t.text
            assert "Run write?" not in t.text

            await t.press(*"a draft", "shift+tab")
            await t.asked("APPROVAL · task fix")
            assert t.desk.editor.text == ""
            await t.gone("a draft")
            await t.press("shift+tab", "1")
            await t.until("Wrote it.")
            assert "project (stockade/fix)" in t.text
            await t.enter("/finish")
            await t.answer("+fresh", "1")
            await t.until("Merged the task fix into main")
            assert t.desk.editor.text == "a draft"
            assert (project / "new.txt").read_text() == "fresh\n"

            slow.release()
            await t.until("slow ✓")
            await t.press("ctrl+c")
            await t.enter("/tasks")
            await t.until("Go to which task?")
            await t.press("down", "enter")
            await t.until("Slow answer.")


async def test_with_worktree_a_prompt_that_is_sent_during_the_start_runs_in_the_task(bench):
    project = make_repository(bench.workspace)
    with bench.model(call("write", path="new.txt", content=""), "Wrote it."):
        async with terminal(bench, started=False, worktree="fix", allow=["write"]) as t:
            await t.enter("Write it")
            await t.until("Wrote it.")
            assert (t.desk.workbench.env.workspace.root / "new.txt").exists()
    assert not (project / "new.txt").exists()


async def test_the_sessions_diff_is_drawn_in_colour(bench):
    with bench.model(call("write", path="new.txt", content="fresh\x1b[2J\n"), "Wrote it."):
        async with terminal(bench, allow=["write"]) as t:
            await t.enter("Write it")
            await t.until("Wrote it.")
            await t.enter("/diff")
            await t.until("+++ b/new.txt")
            assert t.style_of("+++ b/new.txt").color != t.style_of("--- /dev/null").color
            assert t.text.count(r"+fresh\x1b[2J") == 2
