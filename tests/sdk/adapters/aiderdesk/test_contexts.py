import subprocess

from support.aiderdesk import aiderdesk_extension, desk
from support.host import ScriptedAsker
from support.model_server import call
from support.repository import git, make_repository

# Runs the body of a function, as a command would: between runs, where a task can be changed and prompted.
EVALUATOR = """
    events = [];
    getTools() { return [tool("outcome", () => this.outcome)]; }
    getCommands() {
      const execute = async ([hex], context) => {
        const scope = { context, task: context.getTaskContext(), project: context.getProjectContext(), z };
        const code = `return async () => { ${Buffer.from(hex, "hex")} }`;
        const run = new Function(...Object.keys(scope), "events", code)(...Object.values(scope), this.events);
        this.outcome = await run().catch((error) => `threw ${error.message}`);
      };
      return [{ name: "evaluate", description: "Evaluates", execute }];
    }
    async onTaskCreated({ task }) { this.events.push(`created ${task.name}`); }
    async onTaskUpdated({ task }) { this.events.push(`updated ${task.name}`); }
    async onTaskDeleted({ task }) { return { blocked: task.name === "Keep" }; }
"""
GRANTS = [
    "session:write",
    "workspace:read",
    "model",
    "tasks",
    "memory:read",
    "memory:write",
    "settings:read:thinking",
]


async def evaluate(d, code):
    await d.enter(f"/evaluate {(code if 'return' in code else f'return {code}').encode().hex()}")
    return (await d.call("outcome")).json


async def test_the_contexts_work_on_the_session_the_project_and_the_memory(bench):
    (bench.workspace / "a.txt").write_text("one")
    subprocess.run(["git", "init", "-q"], cwd=bench.workspace, check=True)
    asker = ScriptedAsker()
    extension = aiderdesk_extension(bench, EVALUATOR, *GRANTS, "settings:write:thinking")
    async with desk(bench, extension, asker=asker) as d:
        folders = (
            "[context.getProjectDir(), task.getTaskDir(), project.baseDir, ...context.getOpenProjectDirs()]"
        )
        assert await evaluate(d, folders) == [str(bench.workspace)] * 4
        changed = "await context.updateSettings({ thinking: 'low' }); return context.getSetting('thinking')"
        assert await evaluate(d, changed) == "low"
        assert "sk-decoy" not in str(await evaluate(d, "context.getProviders()"))
        assert await evaluate(d, "(await context.truncateToolResult('x\\n'.repeat(900), 10)).length") < 900

        files = """await task.addFile('a.txt', true); const held = await task.getContextFiles();
            await task.dropFile('a.txt'); return [held, await task.getContextFiles(), await task.getAllFiles()]"""
        assert await evaluate(d, files) == [[{"path": "a.txt", "readOnly": True}], [], ["a.txt"]]
        assert await evaluate(d, "(await task.getUpdatedFiles()).map((each) => each.path)") == ["a.txt"]
        todos = "await task.addTodo('x'); return task.updateTodo('x', { completed: true })"
        assert await evaluate(d, todos) == [{"name": "x", "completed": True}]

        d.server.script("First answer")
        messages = """await task.runPrompt('First');
            await task.addContextMessage({ id: 'm', role: 'user', content: 'Added' });
            const all = await task.getContextMessages(); await task.removeMessagesUpTo(all[1].id);
            return [all.map((each) => each.content), (await task.getContextMessages()).length]"""
        assert await evaluate(d, messages) == [
            ["First", [{"type": "text", "text": "First answer"}], "Added"],
            2,
        ]
        assert "First answer" in await evaluate(d, "task.generateContextMarkdown()")
        await evaluate(d, "task.redoLastUserPrompt('agent', 'Again')")
        assert [turn.text for turn in d.server.requests[-1].messages] == ["Again"]

        d.server.script("Aside", '{"n": 3}')
        generated = """const { provider, model } = await task.getTaskAgentProfile();
            const text = await task.generateText(`${provider}/${model}`, 'System', 'Prompt');
            const made = await task.generateObjectFromContext('Count', z.object({ n: z.number() }));
            return [text, made.output, made.usage.totalTokens]"""
        assert await evaluate(d, generated) == ["Aside", {"n": 3}, 120]

        async def second(question):
            return question.choices[1].id

        asker.answers = [second, None]
        ask = "task.askQuestion('Which?', { answers: [{ text: 'A', shortkey: 'a' }, { text: 'B', shortkey: 'b' }] })"
        assert await evaluate(d, ask) == "b"
        assert await evaluate(d, "task.askQuestion('Sure?', { defaultAnswer: 'y' })") == "n"
        await evaluate(d, "task.addLogMessage('warning', 'Noted')")
        assert d.host.agent.session.branch[-1].note.text == "Noted"

        tasks = """const made = await project.createTask({ name: 'Other' });
            const other = project.getTask(made.id);
            await other.updateTask({ name: 'Keep', metadata: { n: 1 } });
            const heard = events.slice(-2);
            await other.runPrompt('Elsewhere');
            await project.deleteTask(made.id).catch(() => {});
            const kept = (await project.getTasks()).find(({ id }) => id === made.id);
            return [kept.name, kept.metadata, heard]"""
        assert await evaluate(d, tasks) == ["Keep", {"n": 1}, ["created Other", "updated Keep"]]
        assert [turn.text for turn in d.server.requests[-1].messages] == ["Elsewhere"]

        memory = """const memory = context.getMemoryContext(), scope = project.baseDir;
            await memory.storeMemory(scope, task.data.id, 'code-pattern', 'Prefer tabs');
            return (await memory.retrieveMemories(scope, 'tabs')).map((each) => [each.type, each.content])"""
        assert await evaluate(d, memory) == [["code-pattern", "Prefer tabs"]]
        assert not d.refused


async def test_a_member_that_is_unsupported_or_not_granted_fails_and_says_which(bench):
    async with desk(bench, aiderdesk_extension(bench, EVALUATOR)) as d:
        member = "updateAutocompletionWords"
        assert f"threw stockade does not support {member}" in await evaluate(d, f"task.{member}()")
        assert member in bench.notices
        for code, capability in {
            "task.runPrompt('x')": "session:write",
            "task.switchToWorktreeWorkingMode()": "tasks",
            "task.getRepoMap()": "workspace:read",
            "project.getTasks()": "tasks",
            "context.getSetting('theme')": "settings:read:theme",
            "context.getMemoryContext().getAllMemories()": "memory:read",
        }.items():
            assert capability in await evaluate(d, code)
            assert capability in d.refused
        assert not d.server.requests


async def test_a_task_works_in_a_worktree_and_its_work_comes_back_only_with_the_users_word(bench):
    root, asker = make_repository(bench.workspace), ScriptedAsker("no", "once", "once", "once")
    (root / "draft.txt").write_text("not committed\n")
    extension = aiderdesk_extension(bench, EVALUATOR, *GRANTS, "workspace:write")
    async with desk(bench, extension, asker=asker) as d:
        d.server.script(call("write", path="new.txt", content="new\n"))
        start = """
            const made = await project.createTask({ name: "One", workingMode: "worktree" });
            globalThis.one = project.getTask(made.id);
            await one.runPrompt("Write it");
            globalThis.two = project.getTask((await project.duplicateTask(task.data.id)).id);
            await two.switchToWorktreeWorkingMode({ carryOverUncommittedChanges: true });
            return [one.data.workingMode, one.getTaskDir(), two.data.worktree.path, task.data.workingMode];
        """
        mode, one, two, own = await evaluate(d, start)
        assert (mode, own) == ("worktree", "local")
        assert [git(each, "status", "--short") for each in (root, one, two)] == [
            "?? draft.txt",
            "?? new.txt",
            "?? draft.txt",
        ]

        assert "did not agree" in await evaluate(d, "one.applyUncommittedChanges()")
        assert not (root / "new.txt").exists()
        assert "+new" in asker.questions[0].subject
        assert await evaluate(d, "one.applyUncommittedChanges('main')") is None
        assert git(root, "status", "--short") == "?? draft.txt\n?? new.txt"
        assert await evaluate(d, "one.mergeWorktreeToWorktree(two.data.worktree.path, true)") is None
        assert git(two, "show", "HEAD:new.txt") == "new"

        (root / "new.txt").unlink()
        back = "await one.switchToLocalWorkingMode({ mergeBeforeSwitch: true }); return one.data.workingMode"
        assert await evaluate(d, back) == "local"
        assert git(root, "show", "HEAD:new.txt") == "new"

        for wanted in ("manual", "autonomous"):
            change = f"return (await two.updateTask({{ autonomyMode: '{wanted}' }})).autonomyMode"
            assert await evaluate(d, change) == "manual"
        own = "await task.switchToWorktreeWorkingMode(); return task.data.workingMode"
        assert await evaluate(d, own) == "worktree"
