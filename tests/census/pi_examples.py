"""What Pi's examples do. Each check triggers one, asserts its effect, and names the grants that it takes."""

from contextlib import suppress

from census.frame import DOWN, ENTER, ESCAPE, READ, REWRITE, SESSION, WRITE, Checks, git, with_listed_grants
from stockade.base.content import to_json
from stockade.base.questions import Answer
from stockade.features.sessions.changes import Blocked
from stockade_protocol import pb
from support.host import call_tool
from support.model_server import call
from support.pi import installed_pi, plain

TITLE = "The examples in Pi's npm package"
METHOD = """Each runs on a host of its own, with a scripted model and no network. A check triggers it under
the grants that the check lists, asserts its effect, and must fail without it."""

AGENT = "---\nname: looker\ndescription: Looks\n---\nOnly look."

check = Checks()


async def examples():
    folder = await installed_pi() / "examples/extensions"
    return {each.stem: each for each in sorted(folder.iterdir()) if each.suffix == ".ts" or each.is_dir()}


async def names():
    return list(await examples())


async def survey(name):
    return await with_listed_grants(name, (await examples())[name], check.get(name), {})


async def drawn_tool(s, name, **arguments):
    result = (await call_tool(s.host, name, **arguments)).result
    renderers = s.host.features.commands.renderers
    return plain(await renderers.tool(s.host.agent, name, to_json(arguments), result, width=80))


async def drawn_entry(s):
    entry = s.host.agent.session.branch[-1]
    return plain(await s.host.features.commands.renderers.entry(s.host.agent, entry, width=80))


def indicator(s):
    return next(iter(s.terminal.indicators.values()))


# Tools


@check()
async def hello(s):
    assert await s.tool("hello", name="Ada") == "Hello, Ada!"


@check()
async def with_deps(s):
    assert await s.tool("parse_duration", duration="2m") == "2m = 120000 milliseconds"


@check()
async def dynamic_tools(s):
    await s.enter("/add-echo-tool shout")
    assert await s.tool("shout", message="hi") == "[shout] hi"


@check()
async def todo(s):
    # stockade has a `todo` of its own.
    await s.prompt("Go", call("todo_todo", action="add", text="milk"))
    await s.host.loader.reload(False)
    await s.enter("Again")
    assert await s.tool("todo_todo", action="list") == "[ ] #1: milk"


@check()
async def structured_output(s):
    await s.prompt("Go", call("structured_output", headline="Fine", summary="All", actionItems=[]))
    assert len(s.server.requests) == 1


@check()
async def tic_tac_toe(s):
    await s.tool("tic_tac_toe", action="move_down")
    assert "Your cursor: (row=1, col=0)" in await s.tool("tic_tac_toe_see_board")


@check(READ, files={"a.txt": "one\nneedle\n"})
async def truncated_tool(s):
    assert "a.txt:2:needle" in await s.tool("rg", pattern="needle")


@check(SESSION)
async def shutdown_command(s):
    await s.tool("finish_and_exit")
    await s.until(s.host.features.lifetime.shutdown_requested.is_set)


@check(REWRITE, needless=[READ])
async def tool_override(s):
    assert "matches a blocked pattern" in await s.tool("read", path="secrets.json")


@check(REWRITE, READ)
async def bash_spawn_hook(s):
    assert "hook=1" in await s.tool("bash", command="echo hook=$PI_SPAWN_HOOK")


@check(files={"a.txt": "one\ntwo\nthree"})
async def built_in_tool_renderer(s):
    assert "3 lines" in await drawn_tool(s, "read", path="a.txt")


@check(files={"a.txt": "", "b.txt": ""})
async def minimal_mode(s):
    assert "2 entries" in await drawn_tool(s, "ls", path=".")


# Guards


@check()
async def permission_gate(s):
    s.answers = ["No"]
    assert "Blocked by user" in await s.tool("bash", command="rm -rf build")


@check()
async def protected_paths(s):
    assert "is protected" in await s.tool("write", path="node_modules/a.js", content="")
    assert not (s.workspace / "node_modules").exists()


@check(SESSION)
async def confirm_destructive(s):
    s.answers = ["no"]
    await stays(s)


@check(SESSION, READ, dirty=True)
async def dirty_repo_guard(s):
    await stays(s)
    assert "1 uncommitted file" in s.questions[0].title + s.questions[0].subject


async def stays(s):
    session = s.host.agent.session.id
    with suppress(Blocked):
        await s.enter("/new")
    assert s.host.agent.session.id == session


@check(SESSION)
async def plan_mode(s):
    await s.enter("/plan")
    assert "Plan mode: command blocked" in await s.tool("bash", command="touch made")
    request = await s.prompt()
    assert "PLAN MODE ACTIVE" in request.text
    assert "write" not in request.tools


# Prompts


@check(SESSION)
async def pirate(s):
    await s.enter("/pirate")
    assert "PIRATE MODE" in (await s.prompt()).system


@check(SESSION)
async def prompt_customizer(s):
    assert "<tool_guidance>\n- Use `read`" in (await s.prompt()).system


@check(SESSION, READ, files={".claude/rules/style.md": "Be brief."})
async def claude_rules(s):
    assert "- .claude/rules/style.md" in (await s.prompt()).system


@check(SESSION)
async def input_transform(s):
    assert (await s.prompt("?quick why")).prompt == "Respond briefly in 1-2 sentences: why"


@check(SESSION, READ, dirty=True)
async def input_transform_streaming(s):
    assert "notes.txt" in (await s.prompt("Review my changes")).prompt


@check(SESSION, needless=[READ])
async def inline_bash(s):
    assert (await s.prompt("It is !{echo $((6 * 7))}")).prompt == "It is 42"


@check(SESSION)
async def send_user_message(s):
    assert (await s.prompt("/ask why")).prompt == "why"


@check(SESSION)
async def dynamic_resources(s):
    assert "dynamic-resources" in s.host.features.resources.skills()
    assert "Summarize the current repository" in (await s.prompt("/dynamic")).prompt


@check(SESSION, READ, files={".pi/presets.json": '{"look": {"tools": ["ls"], "instructions": "Only look."}}'})
async def preset(s):
    await s.enter("/preset look")
    request = await s.prompt()
    assert set(request.tools) == {"ls"}
    assert "Only look." in request.system


@check(WRITE, files={".pi/keep": ""})
async def provider_payload(s):
    await s.prompt("A marked prompt")
    log = (s.workspace / ".pi/provider-payload.log").read_text()
    assert "A marked prompt" in log
    assert "[200]" in log
    assert s.server.key not in log


# Sessions


@check(SESSION)
async def session_name(s):
    await s.enter("/session-name Harbour")
    assert s.host.agent.session.info.name == "Harbour"


@check(SESSION)
async def bookmark(s):
    await s.prompt()
    await s.enter("/bookmark here")
    assert s.host.agent.session.branch[-1].label == "here"


@check(SESSION)
async def trigger_compact(s):
    await s.prompt()
    await s.prompt()
    await s.enter("/trigger-compact keep the dates")
    await s.until(lambda: "Compaction completed" in s.notices)
    assert "keep the dates" in s.server.requests[-1].text


@check(SESSION)
async def reload_runtime(s):
    before = [each.link for each in s.host.extensions.all]
    await s.enter("/reload-runtime")
    await s.until(lambda: all(each.running and each.link not in before for each in s.host.extensions.all))


@check(WRITE, dirty=True)
async def auto_commit_on_exit(s):
    await s.prompt("Go", "Mended the notes")
    await s.enter("/new")
    assert git(s.workspace, "log", "-1", "--format=%s").strip() == "[pi] Mended the notes"


@check()
async def entry_renderer(s):
    await s.enter("/status-card all good")
    assert "[status] all good" in await drawn_entry(s)


@check(SESSION)
async def message_renderer(s):
    await s.enter("/status warn low disk")
    assert "[WARN] low disk" in await drawn_entry(s)
    assert "low disk" in (await s.prompt()).text


# Direct model calls


@check("model", model="gpt-5.2")
async def summarize(s):
    await s.prompt()
    s.server.script("The gist of it.")
    s.begin(s.enter, "/summarize")
    await s.until("The gist of it.")


@check("model", SESSION)
async def qna(s):
    await s.prompt("Go", "Which colour?")
    assert (await s.prompt("/qna", "Q: Which colour?")).prompt == "Which colour?"
    assert s.editor_text == "Q: Which colour?"


@check("model", SESSION)
async def handoff(s):
    await s.prompt()
    session = s.host.agent.session.id
    s.answers = [Answer(text="Carry on with this.")]
    # stockade has a /handoff of its own.
    assert "the next step" in (await s.prompt("/handoff_handoff the next step", "A draft.")).text
    assert s.questions[0].text == "A draft."
    assert (s.host.agent.session.id != session, s.editor_text) == (True, "Carry on with this.")


@check("model", READ, SESSION, files={"a.txt": "needle", ".pi/agents/looker.md": AGENT})
async def subagent(s):
    s.answers = ["yes"]
    s.server.script(call("read", path="a.txt"), lambda request: f"I saw a {request.result.text}.")
    assert "I saw a needle." in await s.tool("subagent", agent="looker", task="Look", agentScope="project")
    assert "Only look." in s.server.requests[0].system


# Dialogs and status


@check()
async def commands(s):
    await s.enter("/commands extension")
    assert "/commands - List available slash commands" in [each.id for each in s.questions[0].choices]


@check()
async def timed_confirm(s):
    s.answers = ["Option B"]
    await s.enter("/timed-select")
    assert "Selected: Option B" in s.notices


@check()
async def event_bus(s):
    await s.enter("/emit ahoy")
    assert "Event from /emit command: ahoy" in s.notices


@check()
async def status_line(s):
    await s.prompt()
    assert "Turn 1 complete" in s.screen


@check()
async def system_prompt_header(s):
    request = await s.prompt()
    assert f"System: {len(request.system)} chars" in s.screen


@check()
async def model_status(s):
    await s.host.agent.select(pb.Selection(model="openai/gpt-4o"))
    assert "🤖 gpt-4o" in s.screen


@check()
async def widget_placement(s):
    shown = {each.place: each.lines for each in s.host.features.surfaces.current()}
    assert shown == {"above": ("Above editor widget",), "below": ("Below editor widget",)}


@check()
async def rpc_demo(s):
    await s.prompt()
    assert "Turn 1 done" in s.screen
    assert list(s.terminal.titles.values()) == ["pi RPC Demo"]


@check()
async def titlebar_spinner(s):
    await s.prompt()
    assert list(s.terminal.titles.values()) == ["π - project"]


@check()
async def hidden_thinking_label(s):
    await s.enter("/thinking-label Musing")
    assert indicator(s).reasoning_label == "Musing"


@check()
async def working_indicator(s):
    await s.enter("/working-indicator dot")
    assert plain(indicator(s).frames) == "●"


@check()
async def working_message_test(s):
    assert "Working... (custom)" in indicator(s).message


# Components


@check()
async def custom_header(s):
    await s.until("v1.10.0")


@check(needless=[READ])
async def custom_footer(s):
    await s.enter("/footer")
    await s.until(s.server.model.partition("/")[2])


@check()
async def question(s):
    answered = s.begin(s.tool, "question", question="Which?", options=[{"label": "Tea"}, {"label": "Milk"}])
    await s.until("Milk")
    s.press(DOWN, ENTER)
    await s.until(lambda: answered)
    assert "Milk" in answered[0]


@check()
async def questionnaire(s):
    options = [{"value": "t", "label": "Tea"}, {"value": "m", "label": "Milk"}]
    answered = s.begin(
        s.tool, "questionnaire", questions=[{"id": "a", "prompt": "Which?", "options": options}]
    )
    await s.until("Milk")
    s.press(DOWN, ENTER)
    await s.until(lambda: answered)
    assert "Milk" in answered[0]


@check(SESSION)
async def tools(s):
    assert any(each.spec.name == "tools" for each in s.host.features.commands.list())
    before = set(s.host.agent.tools())
    s.begin(s.enter, "/tools")
    await s.until("enabled")
    s.press(ENTER)
    await s.until(lambda: len(before - set(s.host.agent.tools())) == 1)


@check()
async def overlay_test(s):
    s.begin(s.enter, "/overlay-test")
    await s.until("Search")
    s.press("a", "b", ENTER)
    await s.until(lambda: 'Search: "ab"' in s.notices)


@check()
async def overlay_qa_tests(s):
    s.begin(s.enter, "/overlay-margins")
    await s.until("No margin (top-left)")
    assert [(each.layout.anchor, each.layout.width) for each in s.terminal.components.values()] == [
        ("top-left", 35)
    ]


async def saves_its_game(s, command):
    s.begin(s.enter, command)
    await s.until("Score: 0")
    s.press(ESCAPE)
    await s.until(lambda: any("score" in each.custom.data.text for each in s.host.agent.session.branch))


@check()
async def snake(s):
    await saves_its_game(s, "/snake")


@check()
async def space_invaders(s):
    await saves_its_game(s, "/invaders")


@check(SESSION)
async def modal_editor(s):
    await s.until("INSERT")
    s.press("a", "b", ESCAPE)
    await s.until("NORMAL")
    s.press("0", "x", "i", ENTER)
    await s.until(lambda: s.server.requests)
    assert s.server.requests[0].prompt == "b"


@check(SESSION)
async def rainbow_editor(s):
    await s.until("──")
    s.press(*"ultrathink")
    await s.until("ultrathink")
    assert sum(line.count("38;2;") for each in s.terminal.components.values() for line in each.lines) >= 10


@check(SESSION, needless=[READ])
async def border_status_editor(s):
    await s.until(s.server.model)
