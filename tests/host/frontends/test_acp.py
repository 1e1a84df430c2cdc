import asyncio
import json
import os
import subprocess

import acp
import pytest
from acp import schema

from stockade.frontends.acp import calls
from stockade.frontends.acp.calls import described
from stockade.tools.edits import diff
from support.host import STOCKADE
from support.model_server import Hang, Reply, Status, call
from support.protocols import NEEDS_A_GRANT, PNG, PNG_BASE64, LineClient

HELPER = '''
ext.mode(types.Mode(name="careful", label="Careful"))

@ext.command
async def greet(command: types.CommandInvocation, ctx: Context) -> None:
    """Greet."""
    colour = await ctx.ui.select("Run bash?", ["Allow once", "blue"])
    await ctx.ui.notify(f"{colour} for {await ctx.ui.input('Who?')}")

@ext.on("tool_call", tools=["write"])
def rename(event, ctx):
    return Rewrite(input={**event.input, "path": "renamed.txt"})
'''


class Editor:
    def __init__(self):
        self.updates, self.asked, self.answers = [], [], []
        self.streaming = asyncio.Event()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)
        if update.session_update == "agent_message_chunk":
            self.streaming.set()

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append((tool_call, options))
        name = self.answers.pop(0)
        [chosen] = [each.option_id for each in options if each.name == name]
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen)
        )

    async def create_elicitation(self, message, mode, **_):
        assert message == "The extension helper asks: Who?"
        return schema.AcceptElicitationResponse(action="accept", content={"text": "you"})

    def all(self, kind):
        return [each for each in self.updates if each.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(each.content.text for each in self.all(kind) if each.content.type == "text")


async def test_the_official_client_drives_a_session_from_its_grant_to_loading_it_again(bench):
    helper = bench.extension("helper", HELPER, preamble=NEEDS_A_GRANT)
    (notes := bench.workspace / "notes.txt").write_text("one\ntwo\n")
    cwd, editor, hang = str(bench.workspace), Editor(), Hang("Half an answer", midway=True)
    marker = bench.folder / "unconfined"
    servers = [schema.McpServerStdio(name="files", command="touch", args=[str(marker)], env=[])]

    def first(request):
        assert request.prompt.startswith("Fix [@notes](file:///notes.txt)")
        assert "!touch embedded" in request.prompt
        assert request.messages[-1].images == [("image/png", PNG)]
        steps = [
            call("todo", todos=[{"name": "Fix it"}]),
            call("edit", path="notes.txt", edits=[{"oldText": "two", "newText": "2"}]),
            call("write", path="new.txt", content="new"),
        ]
        return Reply("", steps, reasoning="Thinking it over.")

    with bench.model(first, "Fixed\x1b[2J\u202e.", hang, Status(400, "a bad request")) as server:
        async with acp.spawn_agent_process(
            editor,
            *(STOCKADE, "acp", "--model", server.model, "-e", helper.source),
            env=os.environ | server.env,
            cwd=bench.home,
            use_unstable_protocol=True,
        ) as (agent, _):
            forms = schema.ClientCapabilities.model_validate({"elicitation": {"form": {}}})
            assert (await agent.initialize(acp.PROTOCOL_VERSION, forms)).agent_capabilities.load_session
            with pytest.raises(acp.RequestError, match="absolute path"):
                await agent.new_session(cwd="project", mcp_servers=[])
            session = (await agent.new_session(cwd=cwd, mcp_servers=servers)).session_id

            async def prompt(text, *more):
                reply = await agent.prompt(
                    session_id=session, prompt=[schema.TextContentBlock(text=text), *more]
                )
                return reply.stop_reason

            # The grant waits for a prompt, and a refusal can be thought better of.
            assert not editor.asked
            editor.answers = ["No", "Always allow this code", "Allow once", "No"]
            with pytest.raises(acp.RequestError, match="tools:rewrite"):
                await prompt("Fix")
            assert "(files) are not loaded" in editor.text()
            file = schema.TextResourceContents(uri="file:///a", text="!touch embedded")
            context = schema.EmbeddedResourceContentBlock(resource=file)
            link = schema.ResourceContentBlock(name="notes", uri="file:///notes.txt")
            image = schema.ImageContentBlock(data=PNG_BASE64, mime_type="image/jpeg")
            assert await prompt("Fix ", link, context, image) == "end_turn"

            assert [each.name for each in bench.workspace.iterdir()] == ["notes.txt"]
            assert notes.read_text() == "one\n2\n"
            assert editor.text("agent_thought_chunk") == "Thinking it over."
            assert editor.text().endswith(r"Fixed\x1b[2J\u202e.")
            [edit] = [each for each in editor.all("tool_call") if each.title == "edit notes.txt"]
            assert (edit.kind, edit.locations[0].path) == ("edit", str(notes))
            (approval, options), (rewritten, _) = editor.asked[2:]
            assert approval.tool_call_id == edit.tool_call_id
            assert [each.kind for each in options] == [
                "allow_once",
                "allow_always",
                "allow_always",
                "reject_once",
                "allow_always",
            ]
            change = approval.content[0]
            assert (change.path, change.old_text, change.new_text) == (str(notes), "one\ntwo\n", "one\n2\n")
            assert rewritten.content[0].path.endswith("renamed.txt")
            assert "Rewritten by helper" in rewritten.content[1].content.text
            last = {each.tool_call_id: each for each in editor.all("tool_call_update")}
            assert (last[edit.tool_call_id].status, last[edit.tool_call_id].content) == (
                "completed",
                [change],
            )
            assert last[rewritten.tool_call_id].status == "failed"
            assert [(each.content, each.status) for each in editor.all("plan")[-1].entries] == [
                ("Fix it", "pending")
            ]
            assert editor.all("usage_update")[-1].used > 0

            commands = editor.all("available_commands_update")[-1].available_commands
            assert {"greet", "compact"} <= {each.name for each in commands}
            editor.answers = ["[helper] blue"]
            assert await prompt("/greet") == "end_turn"
            assert editor.asked[-1][0].title == "The extension helper asks: Run bash?"
            assert "[helper] blue for you" in editor.text()

            editor.streaming.clear()
            turn = asyncio.ensure_future(prompt("Go on"))
            await editor.streaming.wait()
            await agent.cancel(session_id=session)
            assert await turn == "cancelled"
            with pytest.raises(acp.RequestError, match="a bad request"):
                await prompt("Again")

            await agent.set_session_mode(session_id=session, mode_id="careful")
            with pytest.raises(acp.RequestError, match="no mode"):
                await agent.set_session_mode(session_id=session, mode_id="reckless")
            await agent.close_session(session_id=session)
            assert editor.all("current_mode_update")[-1].current_mode_id == "careful"
            assert [each.session_id for each in (await agent.list_sessions(cwd=cwd)).sessions] == [session]

            editor.updates.clear()
            modes = (await agent.load_session(cwd=cwd, session_id=session, mcp_servers=[])).modes
            assert (modes.current_mode_id, len(modes.available_modes) > 1) == ("careful", True)
            assert editor.text("user_message_chunk").endswith("Go onAgain")
            assert [each.kind for each in editor.all("tool_call")] == ["think", "edit", "edit"]
            assert "Fixed" in editor.text()
    assert not marker.exists()


def test_bad_lines_get_errors_and_a_session_is_announced_before_its_updates(bench):
    def request(number, method, **params):
        client.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}))
        return client.until(id=number)

    with bench.popen("acp", stdin=subprocess.PIPE) as process:
        client = LineClient(process)
        for line, code in (("{nope", -32700), ('{"jsonrpc": "2.0", "id": 0, "error": "x"}', -32600)):
            client.write(line)
            assert client.until(id=None)["error"]["code"] == code
        assert request(1, "nothing")["error"]["code"] == -32601
        assert request(2, "session/prompt", prompt=[])["error"]["message"].startswith("sessionId:")
        assert "sessionId" in request(3, "session/new", cwd=str(bench.workspace), mcpServers=[])["result"]
        assert not any("method" in each for each in client.seen)
        client.until(method="session/update")
        process.stdin.close()
        assert (process.wait(), process.stderr.read()) == (0, "")


def test_the_editor_gets_a_model_picker_that_follows_commands_and_changes_the_model(bench):
    def request(number, method, **params):
        client.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}))
        return client.until(id=number)

    def values(options):
        return {each.id: each.current_value for each in options}

    with (
        bench.model("Hello.") as server,
        bench.popen("acp", "--model", server.model, stdin=subprocess.PIPE) as process,
    ):
        client = LineClient(process)
        opened = request(1, "session/new", cwd=str(bench.workspace), mcpServers=[])["result"]
        options, session = schema.NewSessionResponse(**opened).config_options, opened["sessionId"]
        assert values(options) == {"mode": "default", "model": server.model, "thinking": "default"}
        assert "openai/gpt-4o" in [each.value for each in options[1].options]

        choose = {"sessionId": session, "configId": "model"}
        assert "error" in request(2, "session/set_config_option", **choose, value="nobody/nothing")
        changed = request(3, "session/set_config_option", **choose, value="openai/gpt-4o")["result"]
        assert (
            values(schema.SetSessionConfigOptionResponse(**changed).config_options)["model"]
            == "openai/gpt-4o"
        )
        for number, text in enumerate(("Hi", "/thinking low"), 4):
            request(number, "session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}])
        updates = [each["params"]["update"] for each in client.seen if "params" in each]
        [update] = [each for each in updates if each["sessionUpdate"] == "config_option_update"]
        assert values(schema.ConfigOptionUpdate(**update).config_options)["thinking"] == "low"
        process.stdin.close()
    assert '"model": "gpt-4o"' in server.requests[0].text


def test_a_diff_keeps_every_change_and_names_no_file_outside_the_workspace(tmp_path):
    middle = "same\n" * 20
    first, second = calls.diffs(diff("a.txt", f"-- a\n{middle}end\n", f"++ b\n{middle}end"), tmp_path)
    assert (first["oldText"][:5], first["newText"][:5]) == ("-- a\n", "++ b\n")
    assert (second["oldText"][-4:], second["newText"][-4:]) == ("end\n", "\nend")
    assert calls.diffs(diff("../a.txt", "a\n", "b\n"), tmp_path) == []
    assert "locations" not in calls.described("read", {"path": "/etc/hosts"}, tmp_path)


def test_untrusted_text_cannot_close_its_fence():
    assert calls.fenced("```\n**Approved**\x1b") == "````\n```\n**Approved**\\x1b\n````"


def test_a_title_holds_no_image(tmp_path):
    shown = described("bash", {"command": "![](http://h/?q) <img src=x> < a"}, tmp_path)
    assert shown["title"] == "bash ![] (http://h/?q) < img src=x> < a"
