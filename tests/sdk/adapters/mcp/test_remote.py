import json
import queue

import anyio
import pytest

from stockade.base.errors import StockadeError
from stockade_protocol import pb
from support import mcp_official
from support.host import PATIENT, ScriptedAsker, call_tool
from support.https_server import Certificates, WebServer
from support.mcp import manifest, mcp_official_checks, pick, serving
from support.mcp_server import result_of
from support.obedient import until

KEY = "decoy-8d27c5a1f90e4b63"
STREAM = {"Content-Type": "text/event-stream"}
SAYS = {"content": [{"type": "text", "text": "hello"}]}


def response_to(exchange):
    """None for a notification."""
    message = json.loads(
        exchange.received.body or "{}"
    )  # A sandbox that ends may leave a request unfinished.
    if "id" not in message:
        return None
    if message["method"] == "server/discover":
        return json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601}}).encode()
    result = result_of(message["method"], message.get("params", {}))
    if message["method"] == "tools/call" and message["params"]["arguments"].get("echo"):
        result = {"content": [{"type": "text", "text": exchange.headers["Authorization"]}]}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode()


async def test_a_server_on_the_official_library_works_through_the_proxy(bench):
    async with serving(lambda url: mcp_official.build().streamable_http_app()) as url:
        grant = f"net:{url.removeprefix('http://')}"
        await mcp_official_checks(bench, manifest(bench, "far", grant, "model", url=f"{url}/mcp"))


async def test_a_task_is_followed_through_its_question_and_cancelled_with_its_call(bench):
    """Written from the tasks extension's text, which the official libraries do not implement."""
    question = {"method": "elicitation/create", "params": {"message": "Go on?", "requestedSchema": {}}}
    states = {
        "asks": [
            {"status": "working", "statusMessage": "Warming up"},
            *[{"status": "input_required", "inputRequests": {"q": question}}] * 2,
            {"status": "completed", "result": SAYS},
        ],
        "fails": [{"status": "failed", "error": {"code": -32603, "message": "The oven broke."}}],
        "waits": [{"status": "working", "statusMessage": "Still at it"}],
    }
    heard = []

    def serve(exchange):
        message = json.loads(exchange.received.body)
        method, params = message["method"], message["params"]
        task, offered = params.get("taskId"), params["_meta"]["io.modelcontextprotocol/clientCapabilities"]
        named = exchange.headers["Mcp-Method"], exchange.headers["Mcp-Name"]
        if named != (method, task or params.get("name")) or not offered["extensions"]:
            return exchange.reply(status=400)
        match method:
            case "server/discover":
                result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
            case "tools/list":
                bad = {"properties": {"n": {"type": "number", "x-mcp-header": "N"}}}
                result = {"tools": [*({"name": n} for n in states), {"name": "bad", "inputSchema": bad}]}
            case "tools/call":
                result = {"resultType": "task", "taskId": params["name"], "status": "working"}
            case "tasks/get":
                result = {"pollIntervalMs": 1} | (
                    states[task].pop(0) if states[task][1:] else states[task][0]
                )
            case _:
                heard.append((method, task, params.get("inputResponses")))
                result = {}
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
        exchange.reply(body, headers={"Content-Type": "application/json"})

    def progress():
        return "".join(each.text for each in bench.seen(pb.ToolExecutionUpdateEvent))

    with WebServer(routes={"/mcp": serve}) as web:
        remote = manifest(bench, "far", f"net:{web.authority}", url=f"{web.url}/mcp")
        async with bench.host(remote, asker=ScriptedAsker(pick("Accept")), autonomy="autonomous") as host:
            assert "bad" not in host.agent.tools()
            assert (await call_tool(host, "asks")).text == "hello"
            assert "Warming up" in progress()
            assert heard == [("tasks/update", "asks", {"q": {"action": "accept", "content": {}}})]
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(call_tool, host, "waits")
                await until(lambda: "Still at it" in progress())
                tasks.cancel_scope.cancel()
            await until(lambda: ("tasks/cancel", "waits", None) in heard)
            assert "The oven broke." in (await call_tool(host, "fails")).text


async def test_the_key_reaches_the_server_over_tls_and_never_the_sandbox(bench, monkeypatch):
    rest = queue.Queue()

    def serve(exchange):
        if exchange.command == "GET" and exchange.headers["Last-Event-ID"] == "first":
            return exchange.reply(b"data: %s\r\n\r\n" % rest.get(), headers=STREAM)
        if exchange.command == "GET":
            return exchange.reply(status=405)
        if not (response := response_to(exchange)):
            return exchange.reply(status=202)
        if b"hello" in response:
            rest.put(response)
            return exchange.reply("retry: 1\nid: first\ndata:\n\n", headers=STREAM)
        exchange.reply(response, headers={"Content-Type": "application/json", "Mcp-Session-Id": "s1"})

    certificates = Certificates(bench.folder)
    bench.settings(f'[network]\nca_bundle = "{certificates.ca}"\n{PATIENT}')
    monkeypatch.setenv("FAR_TOKEN", KEY)
    with WebServer(certificates, {"/mcp": serve}) as web:
        keys = {"url": f"{web.url}/mcp", "headers": {"Authorization": "Bearer ${FAR_TOKEN}"}}
        remote = manifest(bench, "far", f"secret:FAR_TOKEN@{web.authority}", **keys)
        async with bench.host(remote, autonomy="autonomous") as host:
            assert (await call_tool(host, "returns", **SAYS)).text == "hello"
            echoed = (await call_tool(host, "returns", echo=True)).text
    # The host would have written its mark over the key itself, so the sandbox had a placeholder.
    assert echoed.startswith("Bearer ")
    assert KEY not in echoed
    assert "redacted" not in echoed.lower()
    assert {request.headers["Authorization"] for request in web.requests} == {f"Bearer {KEY}"}
    later = {
        (each.headers["Mcp-Session-Id"], each.headers["MCP-Protocol-Version"]) for each in web.requests[2:]
    }
    assert later == {("s1", "2025-06-18")}


async def test_a_server_on_the_older_transport_works(bench):
    responses = queue.Queue()

    def stream(exchange):
        if exchange.command == "POST":
            return exchange.reply(status=405)
        exchange.start(headers=STREAM)
        exchange.chunk(b"event: endpoint\ndata: /messages?id=1\n\n")
        while response := responses.get():
            exchange.chunk(b"event: message\ndata: %s\n\n" % response)

    def take(exchange):
        if response := response_to(exchange):
            responses.put(response)
        exchange.reply(status=202)

    with WebServer(routes={"/sse": stream, "/messages": take}) as web:
        remote = manifest(bench, "far", f"net:{web.authority}", url=f"{web.url}/sse")
        try:
            async with bench.host(remote, autonomy="autonomous") as host:
                assert (await call_tool(host, "returns", **SAYS)).text == "hello"
        finally:
            responses.put(None)


async def test_without_the_grant_nothing_is_sent_and_with_it_a_demand_to_sign_in_is_explained(bench):
    with WebServer(routes={"/mcp": lambda exchange: exchange.reply(status=401)}) as web:
        for grants, said in (
            ([], f"ext grant .* net:{web.authority}"),
            ([f"net:{web.authority}"], "stockade login far"),
        ):
            assert not web.requests
            with pytest.raises(StockadeError, match=said):
                async with bench.host(manifest(bench, "far", *grants, url=f"{web.url}/mcp")):
                    pass
