"""`stockade -p` beside Pi, against one scripted model on loopback: the first request, and tool turns."""

import itertools
import json
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rig import GUARD, INSTALLED_PEERS, STOCKADE, Row, extensions, run, scratch

LAUNCHES = 10
TURNS = 30
LONG_SESSION = 1500
MODEL, KEY = "gpt-4.1", "sk-decoy-benchmark-7f3a9c41d2e85b60"
PI_GUARD = 'export default (pi) => pi.on("tool_call", async () => undefined);'


@contextmanager
def model(turns: int, times: list[float]) -> Iterator[str]:
    """Asks for a `read` that many times, and notes when each request has arrived whole.

    It does not parse requests, because in a long session that would hide the agents' own cost.
    """

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            times.append(time.perf_counter())
            function = {"name": "read", "arguments": '{"path": "a.txt"}'}
            call = {"index": 0, "id": f"call_{len(times)}", "type": "function", "function": function}
            more = len(times) <= turns + 1
            choice = {"index": 0, "delta": {"tool_calls": [call]} if more else {"content": "Done."}}
            ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if more else "stop"}
            usage = {"prompt_tokens": 1000, "completion_tokens": 10}
            chunks = [json.dumps({"choices": [choice]}), json.dumps({"choices": [ending], "usage": usage})]
            body = "".join(f"data: {each}\n\n" for each in (*chunks, "[DONE]")).encode()
            head = (
                f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(body)}\r\n\r\n"
            )
            self.wfile.write(head.encode() + body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/v1"
        finally:
            server.shutdown()


async def requests(workspace: Path, agent: str, guards: int, turns: int) -> list[float]:
    """Runs one agent, and gives the time of its launch and then of each of its requests."""
    times: list[float] = []
    folder = workspace.with_name("pi")
    folder.mkdir(exist_ok=True)
    if agent == "Pi":
        sources = [str(folder / f"guard{number}.ts") for number in range(guards)]
        for source in sources:
            Path(source).write_text(PI_GUARD)
        command = [INSTALLED_PEERS / "pi", "--offline", "--model", f"local/{MODEL}"]
    else:
        sources, command = extensions(workspace, GUARD, guards), [STOCKADE, "--model", f"openai/{MODEL}"]
    with model(turns, times) as url:
        provider = {"baseUrl": url, "api": "openai-completions", "apiKey": KEY}
        listed = {"models": [{"id": MODEL, "contextWindow": 1_000_000}]}
        (folder / "models.json").write_text(json.dumps({"providers": {"local": provider | listed}}))
        env = {
            "OPENAI_API_BASE": url,
            "OPENAI_API_KEY": KEY,
            "PI_CODING_AGENT_DIR": str(folder),
            "PI_OFFLINE": "1",
        }
        times.append(time.perf_counter())
        await run(
            workspace, *command, *(word for each in sources for word in ("-e", each)), "-p", "go", **env
        )
    assert len(times) == turns + 2
    return times


async def both(guards: int, turns: int, rounds: int) -> list[list[list[float]]]:
    """The agents take turns. Gives our runs and then Pi's, each as the gaps between its times."""
    runs: dict[str, list[list[float]]] = {"ours": [], "Pi": []}
    with scratch() as workspace:
        for _, agent in itertools.product(range(rounds), runs):
            times = await requests(workspace, agent, guards, turns)
            runs[agent].append([after - before for before, after in itertools.pairwise(times)])
    return list(runs.values())


async def first_request() -> AsyncIterator[Row]:
    # The first launch of each fills its caches.
    ours, pi = ([gaps[0] for gaps in runs[1:]] for runs in await both(1, 0, LAUNCHES + 1))
    yield Row("`-p` with one guard, launch to first request", ours, pi, "Pi", 0.8)


async def turns() -> AsyncIterator[Row]:
    for what, guards, target in (("one guard", 1, 0.8), ("five hooking extensions", 5, 1.0)):
        ours, pi = ([gap for gaps in runs for gap in gaps[3:]] for runs in await both(guards, TURNS, 5))
        yield Row(f"A tool turn with {what}", ours, pi, "Pi", target)


async def long_session() -> AsyncIterator[Row]:
    ours, pi = (runs[0][-TURNS:] for runs in await both(1, LONG_SESSION + TURNS, 1))
    yield Row(f"A turn after {LONG_SESSION:,} turns", ours, pi, "Pi", 0.8)
