"""What community packages for Pi do, by their READMEs. Each check is of the main job that a README names."""

import json
import re

import anyio

from census.frame import DOWN, ENTER, Checks
from support.model_server import Status, call
from support.pi import SMALL_SERVER
from support.trees import write_tree

check = Checks()
SOURCE = {"shop.ts": "export function totalPrice(items: number[]) {\n  return items.length;\n}\n"}


def home(s):
    return s.host.extensions.all[0].home


async def configure(s, path, settings):
    """Writes a file under the extension's own home, and starts it afresh."""
    write_tree(home(s), {path: settings})
    await s.host.loader.reload(False)


def own(s, name):
    """A tool of the extension's, which has a prefix if stockade has one of that name."""
    return next(
        each for each, tool in s.host.agent.all_tools().items() if tool.extension and each.endswith(name)
    )


def saw_the_file(request):
    return f"The file says {request.result.text}."


async def picks_milk(s, tool, **arguments):
    answered = s.begin(s.tool, tool, **arguments)
    await s.until("Milk")
    s.press(DOWN, ENTER)
    await s.until(lambda: answered)
    assert "Milk" in answered[0]
    assert "Tea" not in answered[0]


async def answers_on_the_side(s):
    await s.prompt("The colour is green.")
    s.server.script("It was green.")
    s.begin(s.enter, "/btw which colour?")
    await s.until("It was green.")
    assert "The colour is green." in s.server.requests[-1].text
    assert "which colour?" not in str(s.host.agent.session.messages)


async def keeps_a_todo_in_the_project(s):
    await s.tool(own(s, "todo"), action="create", title="Buy milk")
    assert "Buy milk" in await s.tool(own(s, "todo"), action="list")
    assert list((s.workspace / ".pi/todos").glob("*.md"))


# Sub-agents and side conversations


@check(of="@tintinweb/pi-subagents", files={"a.txt": "needle"})
async def _(s):
    s.server.script(call("read", path="a.txt"), saw_the_file)
    task = {"prompt": "Read a.txt", "description": "Reads", "subagent_type": "general-purpose"}
    assert "The file says needle." in await s.tool("Agent", **task, run_in_background=False)


@check(of="pi-subagents", files={"a.txt": "needle"})
async def _(s):
    s.server.script(call("read", path="a.txt"), saw_the_file)
    task = {"agent": "delegate", "task": "Read a.txt", "async": False}
    assert "The file says needle." in await s.tool("subagent", **task)


@check(of="@baochunli/pi-collaborating-agents", files={"a.txt": "needle"})
async def _(s):
    s.server.script(call("read", path="a.txt"), saw_the_file)
    await s.tool("subagent", task="Read a.txt")
    await s.until(lambda: "The file says needle." in str(s.host.agent.session.messages))


check(of="pi-btw")(answers_on_the_side)
check(of="@juicesharp/rpiv-btw")(answers_on_the_side)


@check(of="@juicesharp/rpiv-advisor")
async def _(s):
    await configure(s, ".config/rpiv-advisor/advisor.json", {"modelKey": s.server.model})
    last = await s.prompt("Go", call("advisor"), "Use a queue.")
    assert "Use a queue." in last.result.text


@check(of="pi-intercom")
async def _(s):
    listed = await s.tool("intercom", action="list")
    assert "Current session" in listed, listed


@check(
    of="@juicesharp/rpiv-workflow",
    files={
        ".rpiv/workflows/config.ts": """
            import { acts, defineWorkflow } from "@juicesharp/rpiv-workflow";
            export default defineWorkflow({
              name: "ship", start: "tidy", stages: { tidy: acts({ prompt: "Tidy the shop" }) }, edges: { tidy: "stop" },
            });"""
    },
)
async def _(s):
    await s.enter("/wf")
    await s.until(lambda: "ship" in s.notices)


# Guards


@check(of="@gotgenes/pi-permission-system")
async def _(s):
    rules = {"permission": {"*": "allow", "bash": {"*": "allow", "touch *": "deny"}}}
    await configure(s, ".pi/agent/extensions/pi-permission-system/config.json", rules)
    assert await s.tool("bash", command="echo fine") == "fine\n"
    await s.tool("bash", command="echo a && touch made")
    assert not (s.workspace / "made").exists()


@check(of="pi-permission-system")
async def _(s):
    rules = {"defaultPolicy": {"tools": "allow", "bash": "allow"}, "bash": {"touch *": "deny"}}
    await configure(s, ".pi/agent/pi-permissions.jsonc", rules)
    assert await s.tool("bash", command="echo fine") == "fine\n"
    await s.tool("bash", command="touch made")
    assert not (s.workspace / "made").exists()


@check(of="pi-hooks")
async def _(s):
    await s.tool("bash", command="touch made")
    assert not (s.workspace / "made").exists()


@check(of="@plannotator/pi-extension")
async def _(s):
    await s.enter("/plannotator")
    await s.prompt(
        "Go", call("write", path="a.txt", content=""), call("write", path="PLAN.md", content="Plan")
    )
    assert [each.name for each in s.workspace.iterdir()] == ["PLAN.md"]


# Memory and context


@check(of="@samfp/pi-memory")
async def _(s):
    await s.tool("memory_remember", type="fact", key="pref.editor", value="helix")
    await s.host.loader.reload(False)
    assert "helix" in await s.tool(own(s, "memory_search"), query="editor")


@check(of="pi-hermes-memory")
async def _(s):
    await s.tool("memory_add", target="user", content="The user edits with helix.")
    await s.host.loader.reload(False)
    found = await s.tool(own(s, "memory_search"), query="helix")
    assert "edits with helix" in found, found


@check(of="context-mode")
async def _(s):
    await s.prompt()
    await s.until(lambda: "ctx_execute" in s.host.agent.all_tools())
    assert "42" in await s.tool("ctx_execute", language="javascript", code="console.log(6 * 7)")


@check(of="pi-context-prune", files={"a.txt": "a very long needle\n" * 100})
async def _(s):
    await s.enter("/pruner on")
    await s.prompt("Go", call("read", path="a.txt"), "Read it.", "In short: it is sharp.")
    await s.until(lambda: len(s.server.requests) >= 3)
    request = await s.prompt("Next")
    assert "it is sharp" in request.text
    assert "very long needle" not in request.text


@check(of="pi-cache-graph")
async def _(s):
    await s.prompt()
    await s.enter("/cache export")
    [file] = s.workspace.glob("*.csv")
    assert s.server.model.partition("/")[2] in file.read_text()


# Prompts and commands


@check(of="gentle-pi")
async def _(s):
    assert "el Gentleman" in (await s.prompt()).system


@check(of="pi-simplify", dirty=True)
async def _(s):
    assert "notes.txt" in (await s.prompt("/simplify")).prompt


@check(of="pi-ext", dirty=True)
async def _(s):
    assert "review" in (await s.prompt("/review uncommitted")).prompt.lower()


@check(of="roach-pi")
async def _(s):
    assert "check status" in (await s.prompt("/loop 5m check status")).prompt


@check(of="@narumitw/pi-retry")
async def _(s):
    await s.prompt("Go", Status(400, "Unknown error (no error details in response)"))
    assert s.host.agent.last_result.text == "Done."


@check(of="pi-aliases")
async def _(s):
    await s.prompt()
    session = s.host.agent.session.id
    await s.enter(
        next(
            f"/{each.spec.name}"
            for each in s.host.features.commands.list()
            if each.extension and "clear" in each.spec.name
        )
    )
    assert s.host.agent.session.id != session


@check(of="pi-prompt-template-model", model="gpt-5.2")
async def _(s):
    await configure(s, ".pi/agent/prompts/quick.md", "---\nthinking: low\nmodel: gpt-5.2\n---\nBe quick: $@")
    request = await s.prompt("/quick now")
    assert "Be quick: now" in request.prompt
    assert "low" in json.dumps([request.body.get("reasoning_effort"), request.body.get("reasoning")])


@check(of="pi-theme-flip")
async def _(s):
    await s.enter("/theme-flip")
    assert s.theme == "light"


# Tools


check(of="mitsupi")(keeps_a_todo_in_the_project)
check(of="pi-agent-extensions")(keeps_a_todo_in_the_project)


@check(of="@juicesharp/rpiv-ask-user-question")
async def _(s):
    options = [{"label": name, "description": "A drink"} for name in ("Tea", "Milk")]
    await picks_milk(
        s, "ask_user_question", questions=[{"question": "Which?", "header": "Drink", "options": options}]
    )


@check(of="pi-ask-user")
async def _(s):
    await picks_milk(s, "ask_user", question="Which?", options=[{"title": "Tea"}, {"title": "Milk"}])


@check(of="pi-lens", files=SOURCE)
async def _(s):
    found = await s.tool("read_symbol", path="shop.ts", symbol="totalPrice")
    assert "return items.length" in found, found


@check(of="@aliou/pi-processes")
async def _(s):
    await s.tool("process", action="start", name="greeter", command="echo $((6 * 7)); sleep 60")
    [number] = set(re.findall(r"proc_\w+", await s.tool("process", action="list")))
    while "42" not in await s.tool("process", action="output", id=number):
        await anyio.sleep(0.1)


@check(of="pi-mermaid")
async def _(s):
    await s.prompt("Go", "```mermaid\ngraph LR\n  Tea --> Milk\n```")
    await s.until(lambda: any(each.custom_type for each in s.host.agent.session.messages))
    entry = next(each for each in s.host.agent.session.branch if each.message.custom_type)
    drawn = "\n".join(await s.host.features.commands.renderers.entry(s.host.agent, entry, width=80))
    assert "Tea" in drawn
    assert "┌" in drawn


@check(
    of="pi-mcp-adapter",
    files={
        ".mcp.json": json.dumps({"mcpServers": {"docs": {"command": "node", "args": ["server.cjs"]}}}),
        "server.cjs": SMALL_SERVER,
    },
    dirty=True,
)
async def _(s):
    await s.tool("mcp", connect="docs")
    assert str(home(s)) in await s.tool("mcp", tool="docs_home", args="{}")
