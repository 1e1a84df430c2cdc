"""Extensions on the `mcp` runtime."""

import socket
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import tomlkit
import uvicorn

from stockade.base.questions import Answer
from stockade.boundary.network import local_ports
from stockade_protocol import pb
from support import mcp_server
from support.host import ScriptedAsker, Written, call_tool
from support.model_server import call
from support.obedient import until
from support.registries import write

SERVER = Path(mcp_server.__file__).read_text()


def manifest(bench, name, *capabilities, files=(), **keys):
    text = tomlkit.dumps({"name": name, "runtime": "mcp", **keys})
    folder = write(bench.folder / f"{name} é", {"stockade.toml": text, **dict(files)})
    return Written(str(folder), [f"{name}={capability}" for capability in capabilities])


def own_server(bench, *capabilities, arguments=(), **keys):
    """`mcp_server`, as the extension `own`."""
    command = ["python3", "server.py", *arguments]
    return manifest(bench, "own", *capabilities, files={"server.py": SERVER}, command=command, **keys)


def pick(label):
    async def answer(question):
        return next(choice.id for choice in question.choices if choice.label == label)

    return answer


@asynccontextmanager
async def serving(make_app):
    """Serves the web application that `make_app` gives for a loopback address, and yields that address."""
    with socket.create_server(("127.0.0.1", 0)) as listening:
        url = f"http://127.0.0.1:{listening.getsockname()[1]}"
        web = uvicorn.Server(uvicorn.Config(make_app(url), log_config=None, timeout_graceful_shutdown=1))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(web.serve, [listening])
            try:
                yield url
            finally:
                web.should_exit = True


async def mcp_official_checks(bench, server):
    """What must work with `mcp_official`, on any transport."""
    asker = ScriptedAsker(pick("Answer"), Answer(text="Ada"))
    with bench.model(call("weather", city="Oslo"), "Bring a coat.") as model:
        async with bench.host(server, asker=asker, autonomy="autonomous") as host:
            assert (await call_tool(host, "revision", region=" Århus")).text == "2026-07-28 in  Århus"
            assert "1/2 carrying" in bench.seen(pb.ToolExecutionUpdateEvent)[0].text.replace(".0", "")
            assert (await call_tool(host, "greet")).text == "Hello, Ada"
            assert (await call_tool(host, "advise")).text == "Bring a coat."
            assert (await call_tool(host, "far_read_resource", uri="note://one")).text == "first"
            await call_tool(host, "grow")
            await until(lambda: "grown" in host.agent.tools())
    assert list(model.requests[0].tools) == ["weather"]
    assert "Cold in Oslo" in str(model.requests[1].body)


async def serve_a_page(bench, host):
    """Starts a web server in the sandbox of `bash`, and gives its port."""
    listeners = local_ports.take(0)
    port = listeners[0].getsockname()[1]
    for each in listeners:
        each.close()
    (bench.workspace / "index.html").write_text("<script>document.write(6 * 7 + ' apples')</script>")
    await call_tool(host, "bash", command=f"python3 -m http.server -b 127.0.0.1 {port} > /dev/null 2>&1 &")
    await until(lambda: host.ports)
    return port
