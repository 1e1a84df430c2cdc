import json

import anyio
import pytest

from stockade.base.errors import StockadeError, UsageError
from stockade.base.questions import Answer
from stockade.config.paths import Paths
from stockade.packages.source import open_source
from stockade_protocol import pb
from support.host import ScriptedAsker, call_tool
from support.https_server import WebServer
from support.mcp import manifest, own_server, pick
from support.mcp_server import PNG
from support.obedient import do, obedient, until

KEY = "decoy-4c1f09e7b2a85d36"
SAMPLE = {"messages": [{"role": "user", "content": {"type": "text", "text": "A colour?"}}], "maxTokens": 9}
FORM = {
    "message": "About you",
    "requestedSchema": {
        "properties": {"age": {"type": "integer", "minimum": 0}, "sure": {"type": "boolean"}},
        "required": ["age", "sure"],
    },
}


async def ask(host, method, params=None):
    return (await call_tool(host, "asks", method=method, params=params)).json


async def test_tools_resources_progress_cancellation_and_changed_lists_cross_over(bench):
    async with bench.host(own_server(bench)) as host:
        blocks = [
            {"type": "text", "text": "naïve"},
            {"type": "image", "data": PNG, "mimeType": "image/png"},
            {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        ]
        mixed = await call_tool(host, "returns", content=blocks)
        assert [block.WhichOneof("kind") for block in mixed.result.content] == ["text", "image", "text"]
        assert "audio/wav, which is not supported" in mixed.text
        assert (await call_tool(host, "returns", structuredContent={"n": 1})).json == {"n": 1}
        assert (await call_tool(host, "returns", content=blocks[:1], isError=True)).is_error
        assert "malformed content" in (await call_tool(host, "returns", content=[{}])).text
        assert (await call_tool(host, "odd_name_")).text == "odd"

        assert (await call_tool(host, "own_list_resources")).text == "note://one | One"
        assert (await call_tool(host, "own_read_resource", uri="note://one")).text == "first"
        assert (await call_tool(host, "own_read_resource", uri="note://two")).is_error

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(call_tool, host, "waits")
            await until(lambda: any("1/2" in each.text for each in bench.seen(pb.ToolExecutionUpdateEvent)))
            tasks.cancel_scope.cancel()
        assert (await call_tool(host, "was_cancelled")).text == "True"

        await call_tool(host, "swaps", old="waits", new="rests")
        assert host.agent.tools().keys() & {"waits", "rests"} == {"rests"}

        assert "does not support tasks/list" in (await ask(host, "tasks/list"))["message"]
        assert await ask(host, "roots/list") == {"roots": []}
        refusal = (await ask(host, "sampling/createMessage", SAMPLE))["message"]
        assert "own lacks the capability model" in refusal
        assert "stockade ext grant" in refusal

        assert (await call_tool(host, "dies")).is_error
        assert (await call_tool(host, "odd_name_")).text == "odd"
    assert "exited with status 7" in bench.notices


async def test_sampling_elicitation_roots_and_prompts_work_under_their_grants(bench):
    server = own_server(bench, "model", "session:write", "workspace:read")
    typed = [Answer(text="-1"), Answer(text="41")]
    asker = ScriptedAsker(pick("Answer"), *typed, pick("Yes"), pick("Decline"), None)
    with bench.model("Teal.", "Reviewed.") as model:
        async with bench.host(server, asker=asker, autonomy="autonomous") as host:
            assert (await ask(host, "sampling/createMessage", SAMPLE))["content"]["text"] == "Teal."
            assert [root["uri"] for root in (await ask(host, "roots/list"))["roots"]] == [
                bench.workspace.as_uri()
            ]

            answers = [await ask(host, "elicitation/create", FORM) for _ in range(3)]
            assert answers[0] == {"action": "accept", "content": {"age": 41, "sure": True}}
            assert answers[1:] == [{"action": "decline"}, {"action": "cancel"}]
            assert "at least 0" in asker.questions[2].title
            assert {question.extension for question in asker.questions} == {"own"}

            await host.features.commands.enter(host.agent, "/review a.py speed and size")
            await until(lambda: host.agent.last_result)

            await host.controls.revoke("own", ["ui"])
            assert "lacks the capability ui" in (await ask(host, "elicitation/create", FORM))["message"]
    sampled, prompted = model.requests
    assert (sampled.prompt, sampled.tools) == ("A colour?", {})
    assert prompted.prompt == "!Review a.py for speed and size"
    assert "Mind the gap." in prompted.system


@pytest.mark.parametrize("runner", ["bwrap", "landlock"])
async def test_a_server_gets_only_what_was_granted_and_uses_a_key_without_seeing_it(
    bench, monkeypatch, runner
):
    monkeypatch.setenv("SHOP_KEY", KEY)
    monkeypatch.setenv("OTHER_KEY", "decoy-for-someone-else")
    (file := bench.workspace / "plans.txt").write_text("the plans")
    with WebServer() as shop, WebServer() as other:
        server = own_server(
            bench,
            f"secret:SHOP_KEY@{shop.authority}",
            arguments=["${workspace}", "$${kept}"],
            env={"LEVEL": "debug"},
        )
        async with bench.host(server, runner=runner, autonomy="autonomous") as host:
            seen = (await call_tool(host, "surroundings")).json
            assert seen["argv"] == [str(bench.workspace), "${kept}"]
            assert seen["env"]["LEVEL"] == "debug"
            assert "OTHER_KEY" not in seen["env"]
            assert seen["env"]["SHOP_KEY"] not in (KEY, "[redacted]", "")

            assert KEY not in (await call_tool(host, "fetches", url=shop.url, variable="SHOP_KEY")).text
            assert shop.requests[0].headers["Authorization"] == f"Bearer {KEY}"
            assert f"net:{other.authority}" in (await call_tool(host, "fetches", url=other.url)).text
            assert not other.requests

            hidden = await call_tool(host, "reads", path=str(file))
            assert hidden.is_error
            assert "which needs workspace:read" in hidden.text
            await host.controls.grant("own", ["workspace:read", f"net:{other.authority}"], lasting=False)
            assert (await call_tool(host, "reads", path=str(file))).text == "the plans"
            assert not (await call_tool(host, "fetches", url=other.url)).is_error


@pytest.mark.parametrize("manner", ["silent", "dies"])
async def test_an_older_server_that_cannot_bear_the_question_about_its_revision_still_starts(bench, manner):
    async with bench.host(own_server(bench, env={"WHEN_PROBED": manner})) as host:
        assert (await call_tool(host, "odd_name_")).text == "odd"


async def test_an_address_opens_only_under_the_grant_and_on_the_users_word(bench, monkeypatch):
    opened, visit = [], {"mode": "url", "message": "Link your bank", "url": "https://bank.test/link?id=1"}

    async def open_(target, workspace):
        opened.append(target)

    monkeypatch.setattr("stockade.features.desktop.open_", open_)
    go = pick("Go to its page")
    asker = ScriptedAsker(go, go, "no", go, "yes", pick("I have finished there"))
    async with bench.host(own_server(bench), asker=asker, autonomy="autonomous") as host:
        assert "lacks the capability open" in (await ask(host, "elicitation/create", visit))["message"]
        await host.controls.grant("own", ["open"], lasting=False)
        assert (await ask(host, "elicitation/create", visit), opened) == ({"action": "decline"}, [])
        assert await ask(host, "elicitation/create", visit) == {"action": "accept"}
    assert opened == [visit["url"]] == [asker.questions[-2].subject]


async def test_another_extension_sees_the_servers_without_their_keys(bench):
    server = own_server(bench, arguments=["--api-key", KEY, "--verbose"], env={"LEVEL": KEY})
    async with bench.host(server, obedient(bench, "a", "settings:read:mcp_servers")) as host:
        listed = await do(host, "a", "await ctx.host.mcp_servers()")
    assert listed["own"]["args"][::3] == ["server.py", "--verbose"]
    assert KEY not in json.dumps(listed)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"env": {"SPEAKS": "1999-01-01"}}, "needs MCP 1999-01-01"),
        ({"arguments": ["${ABSENT}"]}, "secret:ABSENT@HOST or env:ABSENT"),
        ({"command": ["no-such-server"]}, "Cannot run no-such-server"),
    ],
)
async def test_a_server_that_cannot_start_says_why(bench, keys, said):
    server = manifest(bench, "own", **keys) if "command" in keys else own_server(bench, **keys)
    with pytest.raises(StockadeError, match=said):
        async with bench.host(server):
            pass


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({}, "takes command"),
        ({"url": "ftp://example.com"}, "write it like"),
        ({"url": "https://user:password@example.com"}, "no space, user or password"),
        ({"url": "https://example.com", "command": ["x"]}, "takes no command"),
        ({"url": "https://example.com", "headers": {"A": "b\r\nC: d"}}, "one line"),
        ({"command": ["x"], "headers": {"A": "b"}}, "go with a url"),
        ({"command": ["x"], "dependencies": ["left-pad"]}, "say where"),
        ({"command": ["x"], "env": {"A=B": ""}}, "letters, digits"),
    ],
)
def test_a_manifest_that_makes_no_sense_is_refused_with_the_fix(bench, keys, said):
    with pytest.raises(UsageError, match=said):
        open_source(manifest(bench, "own", **keys).source, Paths.locate())
