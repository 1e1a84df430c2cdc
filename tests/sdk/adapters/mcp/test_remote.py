import json
import queue
import socket

import anyio
import pytest
import uvicorn
from mcp.server.mcpserver import Context, MCPServer

from stockade.base.errors import StockadeError
from stockade_protocol import pb
from support.host import PATIENT, call_tool
from support.https_server import Certificates, WebServer
from support.mcp import manifest
from support.mcp_server import result_of

KEY = "decoy-8d27c5a1f90e4b63"
STREAM = {"Content-Type": "text/event-stream"}
SAYS = {"content": [{"type": "text", "text": "hello"}]}


def response_to(exchange):
    """None for a notification."""
    message = json.loads(exchange.received.body)
    if "id" not in message:
        return None
    result = result_of(message["method"], message.get("params", {}))
    if message["method"] == "tools/call" and message["params"]["arguments"].get("echo"):
        result = {"content": [{"type": "text", "text": exchange.headers["Authorization"]}]}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode()


async def test_a_server_on_the_official_library_works_through_the_proxy(bench):
    official = MCPServer("official")

    @official.tool()
    async def add(a: int, b: int, ctx: Context) -> int:
        await ctx.report_progress(1, 2, "carrying")
        return a + b

    with socket.create_server(("127.0.0.1", 0)) as listening:
        authority = f"127.0.0.1:{listening.getsockname()[1]}"
        web = uvicorn.Server(uvicorn.Config(official.streamable_http_app(), log_config=None))
        remote = manifest(bench, "far", f"net:{authority}", url=f"http://{authority}/mcp")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(web.serve, [listening])
            try:
                async with bench.host(remote, autonomy="autonomous") as host:
                    assert (await call_tool(host, "add", a=2, b=3)).text == "5"
            finally:
                web.should_exit = True
    assert "1/2 carrying" in bench.seen(pb.ToolExecutionUpdateEvent)[0].text.replace(".0", "")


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
        (each.headers["Mcp-Session-Id"], each.headers["MCP-Protocol-Version"]) for each in web.requests[1:]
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
        for grants, said in (([], f"ext grant .* net:{web.authority}"), ([f"net:{web.authority}"], "OAuth")):
            assert not web.requests
            with pytest.raises(StockadeError, match=said):
                async with bench.host(manifest(bench, "far", *grants, url=f"{web.url}/mcp")):
                    pass
