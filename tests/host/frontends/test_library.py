import ast
import re
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

import stockade
from support.model_server import Hang, call

PAGE = Path(__file__).parents[3] / "docs" / "embedding.md"
EXPORTED = "Agent Answer Choice Question Refused Reply StockadeError TaskAgent UsageError open_agent"


def test_the_exported_names_are_the_promised_typed_and_documented_ones():
    stub = ast.parse(Path(stockade.__file__).with_suffix(".pyi").read_text())
    typed = {alias.asname: line.module for line in stub.body for alias in line.names}
    assert stockade.__all__ == EXPORTED.split()
    assert typed == {name: getattr(stockade, name).__module__ for name in stockade.__all__}
    members = [name for name in vars(stockade.Agent) if not name.startswith("_")]
    assert members == ["session_id", "prompt", "steer", "interrupt", "command", "call", "task", "tasks"]
    assert all(re.search(rf"`[^`\n]*\b{name}\b", PAGE.read_text()) for name in [*typed, *members])


def test_importing_the_package_imports_none_of_its_parts():
    code = "import stockade, sys; print([name for name in sys.modules if name.startswith('stockade')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['stockade']\n"


def test_the_manual_s_example_runs(bench, monkeypatch, capsys):
    [example] = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    steps = [call("write", path="NOTES.md", content="Notes"), call("bash", command="touch ran")]
    with bench.model(steps, "Written.") as server:
        server.install(monkeypatch)
        bench.settings(f'model = "{server.model}"')
        monkeypatch.chdir(bench.workspace)
        exec(example, {})
    assert [each.name for each in bench.workspace.iterdir()] == ["NOTES.md"]
    assert capsys.readouterr().out.splitlines() == ["using write", "using bash", "Written."]


async def test_an_embedded_agent_is_steered_interrupted_refused_and_resumed(bench, monkeypatch):
    hang, records = Hang("Half", midway=True), []

    def steered(request):
        assert request.prompt == "Stop there"
        return hang

    def on_event(record):
        records.append(record["type"])
        if record.get("assistantMessageEvent", {}).get("type") == "text_delta":
            agent.interrupt()
        raise RuntimeError("a defect in the embedding program")

    (bench.workspace / "a.txt").write_text("hello")
    with bench.model(first := Hang(call("ls")), steered, "Back.") as server:
        server.install(monkeypatch)
        async with stockade.open_agent(bench.workspace, model=server.model, on_event=on_event) as agent:
            assert "hello" in await agent.call("read", {"path": "a.txt"})
            with pytest.raises(stockade.Refused, match="--allow write"):
                await agent.call("write", {"path": "b.txt", "content": ""})
            await agent.command("/name embedded")

            async def steer():
                await anyio.to_thread.run_sync(first.wait)
                await agent.steer("Stop there")
                first.release()

            async with anyio.create_task_group() as tasks:
                tasks.start_soon(steer)
                assert (await agent.prompt("!touch ran")).stop_reason == "aborted"
            session = agent.session_id
        with pytest.raises(stockade.UsageError, match="closed"):
            await agent.prompt("Too late")
        async with stockade.open_agent(bench.workspace, model=server.model, session=session) as resumed:
            reply = await resumed.prompt("/autonomy autonomous")
    assert (reply.text, reply.output_tokens, records[0]) == ("Back.", 20, "session")
    assert "!touch ran" in server.requests[-1].text
    assert not (bench.workspace / "ran").exists()


@pytest.mark.parametrize("given", [{"allow": "write"}, {"autonomy": "full"}, {"workspace": "/no/such"}])
async def test_a_bad_option_is_named(given):
    with pytest.raises(stockade.UsageError, match=next(iter(given))):
        async with stockade.open_agent(**given):
            pass
