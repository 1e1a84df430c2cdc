"""Hooks and tool calls, beside bare gRPC and MCP."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
import grpc
from mcp import Client, StdioServerParameters

from rig import (
    GUARD,
    PEERS,
    TOOL,
    Row,
    calling,
    cpu_seconds,
    descendants,
    extensions,
    hosting,
    race,
    resident,
    scratch,
)
from stockade.base.content import to_json
from stockade_protocol import pb

EVENT = pb.ToolCallEvent(tool_call_id="call", tool_name="bash", input=to_json({"command": "ls -la"}))
MCP = StdioServerParameters(command=sys.executable, args=[str(PEERS / "mcp_server.py")])
IDLE_SECONDS = 10


@asynccontextmanager
async def echoes(socket: Path, count: int) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    """Gives a function that sends to every echo process at once, and waits for them all."""
    streams: asyncio.Queue[Any] = asyncio.Queue()
    data = EVENT.SerializeToString()

    async def attach(requests: Any, context: Any) -> None:
        await context.read()
        streams.put_nowait(context)
        await anyio.sleep_forever()

    async def echo(context: Any) -> None:
        await context.write(data)
        await context.read()

    async def round_trip() -> None:
        await (echo(contexts[0]) if count == 1 else asyncio.gather(*map(echo, contexts)))

    server = grpc.aio.server()
    handlers = {"Echo": grpc.stream_stream_rpc_method_handler(attach)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("bare", handlers)])
    server.add_insecure_port(f"unix:{socket}")
    await server.start()
    processes = [
        await anyio.open_process([sys.executable, PEERS / "grpc_echo.py", socket]) for _ in range(count)
    ]
    contexts = [await streams.get() for _ in processes]
    yield round_trip
    for process in processes:
        process.kill()
        await process.aclose()
    await server.stop(None)


async def hooks() -> AsyncIterator[Row]:
    for count, measure in [(1, "A hook's round trip"), (10, "Ten guards on one call")]:
        with scratch() as workspace:
            async with (
                hosting(workspace, extensions(workspace, GUARD, count)) as host,
                echoes(workspace / "socket", count) as bare,
            ):
                ours, peer = await race(lambda: host.agent.emit(EVENT), bare, times=4000 // count, batch=100)
        yield Row(measure, ours, peer, "bare grpcio", 1.5)


async def tools() -> AsyncIterator[Row]:
    with scratch() as workspace:
        async with hosting(workspace, extensions(workspace, TOOL)) as host, Client(MCP) as client:
            ours, peer = await race(
                calling(host, "word_count", text="a b c"),
                lambda: client.call_tool("word_count", {"text": "a b c"}),
                times=2000,
                batch=100,
            )
    yield Row("An extension's tool call, audit included", ours, peer, "MCP", 1 / 2)


async def launch() -> AsyncIterator[Row]:
    ours, peer = [], []
    with scratch() as workspace:
        async with hosting(workspace, extensions(workspace, TOOL)) as host:
            extension = host.extensions.all[0]
            for _ in range(10):
                extension.disable()
                while extension.process:
                    await anyio.sleep(0.01)
                began = anyio.current_time()
                extension.restart()
                await extension.restarted()
                ours.append(anyio.current_time() - began)
                began = anyio.current_time()
                async with Client(MCP) as client:
                    await client.list_tools()
                    peer.append(anyio.current_time() - began)
    yield Row("A Python extension, launch to ready", ours, peer, "MCP", 1 / 2)


async def idle() -> AsyncIterator[Row]:
    with scratch() as workspace:
        async with hosting(workspace, extensions(workspace, TOOL)) as host:
            await calling(host, "word_count", text="a")()
            ours = descendants(os.getpid())
            async with Client(MCP) as client:
                await client.call_tool("word_count", {"text": "a"})
                trees = ours, [pid for pid in descendants(os.getpid()) if pid not in ours]
                before = [sum(map(cpu_seconds, tree)) for tree in trees]
                await anyio.sleep(IDLE_SECONDS)
                cpu = [
                    (sum(map(cpu_seconds, tree)) - was) / IDLE_SECONDS
                    for tree, was in zip(trees, before, strict=True)
                ]
                memory = [[resident(pid) for pid in tree] for tree in trees]
    yield Row("Idle memory, the extension's process", [max(memory[0])], [sum(memory[1])], "MCP", 2 / 3, "MB")
    yield Row(
        "Idle memory, with its sandbox's processes", [sum(memory[0])], [sum(memory[1])], "MCP", 2 / 3, "MB"
    )
    yield Row("Idle CPU in each second, with its sandbox", [cpu[0]], target=0)
