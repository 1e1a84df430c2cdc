import json
import subprocess

from stockade.frontends.stdio import MAX_LINE_MB
from support.host import Written
from support.model_server import Hang, Reply, Status, call
from support.protocols import NEEDS_A_GRANT, PNG, PNG_BASE64, LineClient
from support.puppet import say

PICKER = '''
print("noise at start-up")

@ext.tool
async def pick(ctx: Context) -> str:
    """Ask for a colour."""
    ctx.progress("asking\\n" * 20)
    await ctx.ui.set_status("state", "picking")
    return f"{await ctx.ui.select('Run bash?', ['red', 'blue'])} {await ctx.ui.confirm('Sure?', 'Really')}"

@ext.command
async def greet(command: types.CommandInvocation, ctx: Context) -> None:
    """Greet."""
    await ctx.ui.notify(f"Hello {await ctx.ui.input('Who?')}")
'''


def test_a_whole_run_with_a_grant_an_approval_a_dialog_steering_an_abort_and_bad_lines(bench):
    picker = bench.extension("picker", PICKER, preamble=NEEDS_A_GRANT)
    hang = Hang("Half an answer", midway=True)

    def first(request):
        assert request.prompt == "!touch ran\u2028\ufffd"
        assert request.messages[-1].images == [("image/png", PNG)]
        return Reply("Asking.", [call("pick")], reasoning="Which?")

    def steered(request):
        assert "blue True" in request.text
        assert request.prompt == "Write it down"
        return call("write", path="colour.txt", content="blue\n")

    def declined(request):
        assert "not there" in request.result.text
        return "Done\x1b[2J"

    with (
        bench.model(first, steered, declined, hang, "A summary.") as server,
        bench.popen("--mode", "rpc", "--model", server.model, picker, stdin=subprocess.PIPE) as process,
    ):
        client = LineClient(process)
        client.send("get_state", id="early")
        grant = client.until(type="host_request", kind="grant")
        assert "tools:rewrite" in json.dumps(grant)
        client.send("host_response", id=grant["id"], choice="run")
        session = client.until(type="session")["id"]
        assert client.until(id="early")["data"]["sessionId"] == session

        for bad in ("{nope", "[1]", "[" * 100_000, '{"id": 1e999}', "x" * ((MAX_LINE_MB << 20) + 1)):
            client.write(bad)
            assert not client.until(type="response", command="parse")["success"]
        assert "Did you mean prompt?" in client.ask("promt")["error"]
        assert client.ask("prompt", message=5)["error"].startswith("message:")
        assert "PNG" in client.ask("prompt", message="x", images=[{"data": "AAAA"}])["error"]

        client.data(
            "prompt", message="!touch ran\u2028\ud83d", images=[{"type": "image", "data": PNG_BASE64}]
        )
        approval = client.until(type="host_request", kind="approval", title="Run pick?")
        assert "streamingBehavior" in client.ask("prompt", message="More")["error"]
        assert "abort first" in client.ask("new_session")["error"]
        client.send("steer", message="Write it down")
        assert client.until(type="queue_update")["steering"] == ["Write it down"]
        # The answer to a dialog cannot approve, and a bad answer leaves the question open.
        client.send("extension_ui_response", id=approval["id"], value="once")
        assert "host_response" in client.until(type="response", success=False)["error"]
        client.send("host_response", id=approval["id"], choice="maybe")
        assert "once" in client.until(type="response", success=False)["error"]
        client.send("host_response", id=approval["id"], choice="once")
        dialog = client.until(type="extension_ui_request", method="select", extension="picker")
        assert (dialog["title"], dialog["options"]) == ("[picker] Run bash?", ["red", "blue"])
        client.send("extension_ui_response", id=dialog["id"], value="blue")
        client.send("extension_ui_response", id=client.until(method="confirm")["id"], confirmed=True)
        approval = client.until(type="host_request", syntax="diff")
        assert "+blue" in approval["subject"]
        client.send("host_response", id=approval["id"], choice="reason", text="not there")
        messages = client.until(type="agent_end")["messages"]
        client.until(type="agent_settled")

        roles = ["user", "assistant", "toolResult", "user", "assistant", "toolResult", "assistant"]
        assert [each["role"] for each in messages] == roles
        assert [each["type"] for each in messages[1]["content"]] == ["thinking", "text", "toolCall"]
        assert (messages[1]["stopReason"], messages[1]["usage"]["totalTokens"]) == ("toolUse", 120)
        changes = [each["assistantMessageEvent"] for each in client.all("message_update")]
        assert (
            "".join(each["delta"] for each in changes if each["type"] == "text_delta") == "Asking.Done\x1b[2J"
        )
        assert client.all("tool_execution_update")[0]["partialResult"]["content"][0]["text"].startswith(
            "asking"
        )
        assert [each["isError"] for each in client.all("tool_execution_end")] == [False, True]
        assert client.all("queue_update")[-1]["steering"] == []
        assert any(each.get("statusText") == "picking" for each in client.seen)
        assert not list(bench.workspace.iterdir())

        client.data("prompt", message="Go on")
        client.until(type="message_update")
        client.data("abort")
        assert client.all("result")[-1]["stopReason"] == "aborted"
        assert not client.data("get_state")["isStreaming"]

        client.send("prompt", message="/greet")
        client.send("extension_ui_response", id=client.until(method="input")["id"], value="you")
        assert client.until(method="notify")["message"] == "Hello you"
        client.until(type="response", command="prompt", success=True)
        client.send("prompt", message="/greet")
        dialog = client.until(method="input")
        client.send("abort")
        client.until(type="request_withdrawn", id=dialog["id"])

        assert (
            client.data("bash", command="echo hi; exit 3").items()
            >= {"output": "hi\n", "exitCode": 3}.items()
        )
        assert client.all("bash_execution_update")[0].keys() == {"type", "id", "delta"}
        client.send("bash", id="slow", command="echo up; sleep 200")
        client.until(type="bash_execution_update", id="slow")
        client.send("abort_bash")
        assert client.until(type="response", id="slow")["data"]["cancelled"]

        client.data("command", line="/autonomy guided")
        client.data("set_thinking_level", level="off")
        client.data("set_session_name", name="colours")
        state = {"autonomy": "guided", "thinkingLevel": "off", "sessionName": "colours"}
        assert client.data("get_state").items() >= state.items()
        assert (
            client.data("cycle_thinking_level")["level"]
            in client.data("get_available_thinking_levels")["levels"]
        )
        client.data("set_thinking_level", level="default")
        provider, name = server.model.split("/")
        assert client.data("set_model", provider=provider, modelId=name)["contextWindow"] > 0
        assert name in [each["id"] for each in client.data("get_available_models")["models"]]
        listed = {each["name"]: each["source"] for each in client.data("get_commands")["commands"]}
        assert (listed["greet"], "mode" in listed) == ("extension", False)
        assert client.data("get_session_stats")["toolCalls"] == 2
        assert "Half an answer".startswith(client.data("get_last_assistant_text")["text"])
        entries = client.data("get_entries")["entries"]
        assert client.data("get_entries", since=entries[-2]["id"])["entries"] == entries[-1:]

        last = client.data("get_fork_messages")["messages"][-1]
        assert client.data("fork", entryId=last["entryId"]) == {"text": "Go on", "cancelled": False}
        assert [each["role"] for each in client.data("get_messages")["messages"]] == roles
        assert client.data("compact")["summary"].endswith("A summary.")
        assert len(client.all("compaction_start")) == len(client.all("compaction_end")) == 1
        client.data("clone")
        client.data("new_session")
        assert client.data("get_messages") == {"messages": []}
        client.data("switch_session", sessionId=session)
        assert client.all("session")[-1]["id"] == session

        # At the end of input, what was sent is answered, and an open dialog holds nothing up.
        client.send("prompt", message="/greet")
        client.until(method="input")
        client.send("get_state", id="last")
        process.stdin.close()
        client.until(id="last", success=True)
        assert (process.wait(), process.stderr.read()) == (0, "")


def test_a_client_steers_retries_compaction_and_the_model(bench):
    too_long = Status(400, "This model's maximum context length is 128000 tokens.")
    steps = Status(429, retry_after=50), Status(503), Status(503, retry_after=0), "Back. " * 200, too_long
    with (
        bench.model(*steps) as server,
        bench.popen("--mode", "rpc", "--model", server.model, stdin=subprocess.PIPE) as process,
    ):
        client = LineClient(process)

        def outcome():
            result = client.until(type="result")
            client.until(type="agent_settled")
            return result

        client.send("prompt", message="One")
        client.until(type="auto_retry_start")
        client.send("abort_retry")
        assert "called off" in outcome()["error"]
        assert not client.all("auto_retry_end")[0]["success"]

        client.data("set_auto_retry", enabled=False)
        client.send("prompt", message="Two")
        assert outcome()["stopReason"] == "error"
        client.data("set_auto_retry", enabled=True)
        client.data("abort_retry")  # nothing is waiting, so it changes nothing
        client.send("prompt", message="Three")
        assert outcome()["text"].startswith("Back.")
        assert len(client.all("auto_retry_start")) == 2

        assert client.ask("set_auto_compaction", enabled="no")["error"].startswith("enabled:")
        client.data("set_auto_compaction", enabled=False)
        assert client.data("get_state")["autoCompactionEnabled"] is False
        client.send("prompt", message="Four")
        assert "too long" in outcome()["error"]
        assert not client.all("compaction_start")

        names = [each["id"] for each in client.data("get_available_models")["models"]]
        following = names[(names.index(server.model.split("/")[1]) + 1) % len(names)]
        assert client.data("cycle_model")["model"]["id"] == following
        assert client.data("get_state")["model"]["id"] == following
        process.stdin.close()
        assert process.wait() == 0


async def test_the_tree_has_every_branch_however_deep(bench):
    def ask_for_tree(*flags):
        output = bench.command("--mode", "rpc", *flags, input='{"type": "get_tree"}\n').stdout
        return next(line for line in output.splitlines() if '"response"' in line)

    def outline(nodes):
        return [(node["entry"]["id"], node.get("label"), outline(node["children"])) for node in nodes]

    assert json.loads(ask_for_tree())["data"] == {"tree": [], "leafId": None}
    async with bench.host() as host:
        session = host.agent.session
        root, left = say(host.agent, "root", "]}")
        session.set_label(left, "left")
        session.move_leaf(root)
        [right] = say(host.agent, "right")
    data = json.loads(ask_for_tree("-c"))["data"]
    assert outline(data["tree"]) == [(root, None, [(left, "left", []), (right, None, [])])]
    assert data["leafId"] == right

    async with bench.host() as host:
        last = say(host.agent, *map(str, range(1200)))[-1]
    deep = ask_for_tree("-c")
    assert deep.count('"children":[') == 1200
    assert deep.endswith(f'{"]}" * 1200}],"leafId":"{last}"}}}}')


def test_the_end_of_input_dismisses_a_grant_and_says_why_the_host_stopped(bench):
    picker = bench.extension("picker", PICKER, preamble=NEEDS_A_GRANT)
    done = bench.command("--mode", "rpc", Written(picker.source, []))
    last = json.loads(done.stdout.splitlines()[-1])
    assert done.returncode == last["exitStatus"] == 3
    assert "tools:rewrite" in last["error"]


def test_a_reader_that_stalls_holds_nothing_up_and_one_that_leaves_ends_the_host(bench):
    with bench.popen("--mode", "rpc", stdin=subprocess.PIPE) as process:
        client = LineClient(process)
        subprocess.run(["mkfifo", fifo := bench.workspace / "reached"], check=True)
        client.send("bash", command="yes | head -c 2000000; echo yes > reached; sleep 200")
        assert fifo.read_text() == "yes\n"
        process.stdout.close()
        assert process.wait() == 1
        assert process.stderr.read() == "stockade: The reader closed the output before the end.\n"


def test_the_queue_can_be_cleared_its_modes_set_and_the_session_exported_as_inert_html(bench):
    hang = Hang("<script>alert(1)</script> ![x](https://example.com/x.png)")
    with (
        bench.model(hang, "One.", "Two.", "Both.") as server,
        bench.popen("--mode", "rpc", "--model", server.model, stdin=subprocess.PIPE) as process,
    ):
        client = LineClient(process)
        client.data("set_steering_mode", mode="one-at-a-time")
        client.data("set_follow_up_mode", mode="all")
        assert client.data("prompt", message="Start") == {"disposition": "started"}
        hang.wait()
        assert client.data("steer", message="Dropped") == {"disposition": "queued"}
        assert client.data("clear_queue") == {"steering": ["Dropped"], "followUp": []}
        for kind, message in (("steer", "S1"), ("steer", "S2"), ("follow_up", "F1"), ("follow_up", "F2")):
            client.data(kind, message=message)
        hang.release()
        client.until(type="agent_settled")
        assert client.data("get_state")["followUpMode"] == "all"
        page = bench.workspace / "out.html"
        assert client.data("export_html", outputPath="out.html") == {"path": str(page)}
        assert "exists" in client.ask("export_html", outputPath="out.html")["error"]
        process.stdin.close()
    assert [each.prompt for each in server.requests] == ["Start", "S1", "S2", "F2"]
    assert "F1" in server.requests[-1].text
    assert "&lt;script&gt;" in page.read_text()
    assert "<img" not in page.read_text()
