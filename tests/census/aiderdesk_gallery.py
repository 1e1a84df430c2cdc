"""What the extensions in AiderDesk's gallery do."""

import json

from census.frame import Checks, folder_in, git, with_offered_grants
from stockade_protocol import pb
from support.host import call_tool
from support.model_server import call
from support.pictures import picture
from support.trees import write_tree

TITLE = "AiderDesk's gallery"
METHOD = """Each runs on a host of its own, with default limits, a scripted model, no network, and only the
grants that stockade offers. A check triggers it, asserts its effect, and must fail without it. A component is
checked through its data and actions, with no browser. A program that it drives is a scripted stand-in."""
CAUSES = {
    "chunkhound-on-semantic-search-tool": "it answers calls of a semantic search tool, which stockade lacks",
    "rtk": "its script is not executable; run the chmod that its README gives",
    "sandbox": "it needs socat for a sandbox of its own, and socat was not installed",
    "theme": "no extension may write that setting",
}

check = Checks()


def gallery():
    folder = folder_in("CENSUS_AIDERDESK", "packages/extensions/extensions of AiderDesk's repository")
    return {each.stem: each for each in sorted(folder.iterdir()) if each.suffix == ".ts" or each.is_dir()}


async def names():
    return list(gallery())


async def survey(name):
    return await with_offered_grants(name, gallery()[name], check.get(name), CAUSES)


def extension(s):
    return s.host.extensions.all[0]


async def data(s, component):
    return await s.host.features.components.data(extension(s).name, component)


async def act(s, component, action, *arguments):
    return await s.host.features.components.act(extension(s).name, component, action, list(arguments))


async def configure(s, **settings):
    await act(s, "stockade-settings", "save_settings", settings)


async def stand_in(s, program, script):
    """Puts a shell script where the extension looks for programs, and starts the extension afresh."""
    file = extension(s).home / ".local/bin" / program
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)
    await s.host.loader.reload(False)


# Guards


@check()
async def permission_gate(s):
    s.answers = ["(N)o"]
    assert "denied by extension" in await s.tool("bash", command="rm -rf build")


@check()
async def protected_paths(s):
    assert (await call_tool(s.host, "write", path="node_modules/a.js", content="")).is_error
    assert not (s.workspace / "node_modules").exists()
    assert not (await call_tool(s.host, "write", path="a.js", content="")).is_error


@check(files={".env": "SHOP_TOKEN=harbour-lights\n", "a.txt": "mail: password=correct-horse-battery\n"})
async def redact_secrets(s):
    assert "<redacted-secret>" in await s.tool("read", path="a.txt")


@check()
async def destructive_command_guard(s):
    denial = {
        "hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "It loses work."}
    }
    await stand_in(s, "dcg", f"grep -q 'reset --hard' && echo '{json.dumps(denial)}'; exit 0")
    assert "It loses work." in await s.tool("bash", command="git reset --hard")
    assert await s.tool("bash", command="echo fine") == "fine\n"


@check()
async def rtk(s):
    await stand_in(s, "rtk", "")
    assert "rtk" in await s.tool("bash", command="git status")


@check()
async def sandbox(s):
    await s.prompt()
    assert "inside=1" in await s.tool("bash", command="echo inside=$SANDBOX_RUNTIME")


# Prompts, modes and profiles


@check()
async def generate_tests(s):
    assert "unit tests for the file: a.ts" in (await s.prompt("/generate-tests a.ts")).prompt


@check()
async def pirate(s):
    await s.enter("/profile pirate")
    assert "pirate" in (await s.prompt()).system.lower()


@check()
async def my_minions(s):
    await s.enter("/profile orchestrator")
    request = await s.prompt()
    assert "minion" in json.dumps(request.body).lower()


@check()
async def plan_mode(s):
    await s.enter("/mode plan")
    assert "You are in planning mode" in (await s.prompt()).text


@check()
async def plannotator(s):
    await s.enter("/plannotator")
    await s.prompt(
        "Go", call("write", path="a.txt", content=""), call("write", path="PLAN.md", content="Plan")
    )
    assert [each.name for each in s.workspace.iterdir()] == ["PLAN.md"]


@check(model="gpt-5.2")
async def ultrathink(s):
    assert "high" in json.dumps(
        [(body := (await s.prompt("ultrathink")).body).get("reasoning_effort"), body.get("reasoning")]
    )


@check()
async def legacy_system_prompt(s):
    assert f"the project located at {s.workspace}" in (await s.prompt()).system


@check(front_end="web", files={".cursor/rules/style.mdc": "Indent with tabs."})
async def external_rules(s):
    await configure(s, ruleFolders=".cursor/rules")
    assert "Indent with tabs." in (await s.prompt()).text


@check(
    front_end="web", files={"kit/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies imports\n---\nSort."}
)
async def external_skills(s):
    await configure(s, skillFolders="kit")
    await s.host.loader.reload(False)
    assert "Tidies imports" in json.dumps((await s.prompt()).body)
    assert "Sort." in await s.tool("activate_skill", skill="tidy")


@check()
async def theme(s):
    await s.enter("/theme light")
    assert 'theme = "light"' in (s.bench.home / "settings.toml").read_text()


@check(files={"shop.py": "def total_price(items):\n    return 0\n"}, dirty=True)
async def tree_sitter_repo_map(s):
    assert "total_price" in json.dumps((await s.prompt()).body)


@check(files={"shop.py": "def total_price(items):\n    return 0\n"})
async def context_autocompletion_words(s):
    await s.enter("/add shop.py")
    await s.until(lambda: "total_price" in s.suggestions)


# Tools


@check()
async def binary_files(s):
    (s.workspace / "a.png").write_bytes(picture())
    result = (await call_tool(s.host, "read_binary_file", filePath="a.png")).result
    assert [each.image.mime_type for each in result.content if each.HasField("image")] == ["image/png"]


@check(files={"shop.py": "def total_price(items):\n    return 0\n"})
async def codegraph(s):
    assert "shop.py" in await s.tool("codegraph-search", query="total_price")


@check(files={"a.txt": "one\nneedle\n"})
async def fff(s):
    assert extension(s).name == s.host.agent.tools()["grep"].extension
    assert "a.txt" in await s.tool("grep", pattern="needle")


@check(files={"a.txt": "one\nneedle\n"})
async def seek(s):
    await stand_in(s, "seek", "touch ~/sought; echo '## a.txt (Text)'; grep -n needle a.txt | tr : ' '")
    found = await s.tool("grep", pattern="needle")
    assert "a.txt" in found
    assert (extension(s).home / "sought").exists()


CHUNKHOUND = 'case $1 in index) touch .chunkhound.db;; search) echo "hound: $(cat a.txt)";; esac'


@check(files={"a.txt": "needle"})
async def chunkhound_search(s):
    await stand_in(s, "chunkhound", CHUNKHOUND)
    assert await s.tool("power---semantic_search", query="sharp things") == "hound: needle"


@check(files={"a.txt": "needle"})
async def chunkhound_on_semantic_search_tool(s):
    await stand_in(s, "chunkhound", CHUNKHOUND)
    assert await s.tool("power---semantic_search", query="sharp things") == "hound: needle"


@check(files={"a.txt": "needle"})
async def programmatic_tool_calls(s):
    code = 'return (await power_file_read({ filePath: "a.txt" })).toUpperCase()'
    assert "NEEDLE" in await s.tool("programmatic_tool_calls", code=code)


LANGUAGE_SERVER = r"""exec node -e '
let read = "";
process.stdin.on("data", (data) => {
  for (read += data; ; ) {
    const head = /^Content-Length: (\d+)\r\n\r\n/.exec(read), end = head && head[0].length + Number(head[1]);
    if (!head || read.length < end) return;
    const { id, method, params } = JSON.parse(read.slice(head[0].length, end)), at = { line: 41, character: 0 };
    read = read.slice(end);
    const found = method === "textDocument/references" && [{ uri: params.textDocument.uri, range: { start: at, end: at } }];
    const reply = JSON.stringify({ jsonrpc: "2.0", id, result: found || { capabilities: { referencesProvider: true } } });
    if (id !== undefined) process.stdout.write(`Content-Length: ${reply.length}\r\n\r\n${reply}`);
  }
});'"""


@check(files={"go.mod": "module shop\n", "main.go": "package main\n"})
async def lsp(s):
    await stand_in(s, "gopls", LANGUAGE_SERVER)
    place = {"filePath": str(s.workspace / "main.go"), "line": 0, "character": 0}
    assert "main.go:42" in await s.tool("lsp-find-references", **place)


@check(files={"a.txt": ""})
async def wakatime(s):
    await stand_in(s, "wakatime-cli", 'echo "$@" >> "$HOME/beats"')
    await s.enter("/add a.txt")
    beats = extension(s).home / "beats"
    await s.until(lambda: beats.exists() and f"--entity {s.workspace}/a.txt" in beats.read_text())


# Components


@check(front_end="web")
async def ui_placement_demo(s):
    await s.until(lambda: s.host.features.components.offered())
    assert len({each.placement for each in s.host.features.components.offered()[extension(s).name]}) >= 20


@check(front_end="web")
async def tps_counter(s):
    await s.prompt()
    assert (await data(s, "tps-counter"))["messageCount"] == 1


@check(front_end="web", dirty=True)
async def git_log(s):
    log = await act(s, "git-log", "get-log", str(s.workspace))
    assert "Start" in json.dumps(log["commits"])


@check(front_end="web")
async def kanban(s):
    await s.prompt()
    assert [each["state"] for each in (await data(s, "kanban-board"))["tasks"]] == ["READY_FOR_REVIEW"]


@check(front_end="web", dirty=True)
async def checkpoints(s):
    last = await s.prompt(
        "Go", call("edit", path="notes.txt", edits=[{"oldText": "new", "newText": "newer"}])
    )
    assert (s.workspace / "notes.txt").read_text() == "newer\n", last.result.text
    edited = next(each for each in s.host.agent.session.messages if each.tool_name == "edit")
    await act(s, "revert-checkpoint-button", "revert", edited.tool_call_id)
    assert (s.workspace / "notes.txt").read_text() == "new\n"


@check(front_end="web")
async def questions(s):
    await s.prompt("Go", "Which colour?")
    await s.prompt("/questions", '["Which colour?"]')
    assert "Which colour?" in json.dumps((await data(s, "questions-questionnaire"))["questions"])


@check(front_end="web", model="gpt-5.2")
async def reasoning_selector(s):
    await act(s, "reasoning-selector", "set-reasoning", "low")
    body = (await s.prompt()).body
    assert "low" in json.dumps([body.get("reasoning_effort"), body.get("reasoning")])


@check(front_end="web", dirty=True)
async def verifier(s):
    await s.prompt("Add a flag", "The plan is to add it.")
    await act(s, "verifier-task-actions", "proceed-and-verify")
    await s.until(lambda: any("The plan is to add it." in each.prompt for each in s.server.requests))


@check(front_end="web", dirty=True)
async def multi_model_run(s):
    await act(s, "multi-model-selector", "add-model")
    await s.prompt("Compare this")
    await s.until(lambda: sum("Compare this" in each.prompt for each in s.server.requests) == 2)
    await s.until(lambda: "has finished" in s.notices)


@check(front_end="web")
async def task_scheduler(s):
    await s.enter("/schedule 0 9 * * 1")
    assert "0 9 * * 1" in json.dumps(await data(s, "schedule-panel"))


@check(front_end="web")
async def bmad(s):
    await s.host.agent.select(pb.Selection(mode="bmad"))
    await s.until(lambda: s.host.features.components.offered())
    assert (await data(s, "bmad-welcome-page"))["status"]["availableWorkflows"]


@check(front_end="web")
async def skill_gallery(s):
    kit = write_tree(
        extension(s).home / "kit.git", {"tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies\n---"}
    )
    for words in (
        ["init", "--quiet"],
        ["add", "."],
        ["-c", "user.name=C", "-c", "user.email=c@example.com", "commit", "-mA"],
    ):
        git(kit, *words)
    await act(s, "skill-gallery", "save-sources", [{"url": f"file://{kit}"}])
    # That answer may come from the fetch that it began when it started.
    [skill] = (await act(s, "skill-gallery", "fetch-skills"))["skills"]
    await act(s, "skill-gallery", "install-skill", skill["id"], str(s.workspace))
    assert list((s.workspace / ".aider-desk/skills").glob("*tidy/SKILL.md"))
