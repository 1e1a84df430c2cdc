"""The agent reads the manual, and loads an extension that it wrote."""

import re

from stockade.config.paths import bundled
from support.host import ScriptedAsker, call_tool
from support.model_server import call


async def test_the_agent_writes_the_manuals_example_and_it_loads_after_one_question(bench):
    def write_it(request):
        example = re.search(r"```python\n(.*?)```", request.result.text, re.DOTALL)[1]
        return call("write", path="words.py", content=example)

    load, count = call("load_extension", path="words.py"), call("word_count", text="a b c")
    asker = ScriptedAsker("run", "no")
    with bench.model(call("manual", page="extensions"), write_it, load, count, "Three.") as server:
        async with bench.host(asker=asker, autonomy="autonomous") as host:
            await host.agent.run("Write me a word counter")
            assert server.requests[-1].result.text == "3"
            [question] = asker.questions
            assert (question.kind, "session:read" in question.subject) == ("grant", True)

            (bench.workspace / "words.py").write_text("raise SystemExit")
            assert "declined" in (await call_tool(host, "load_extension", path="words.py")).text
            assert (await call_tool(host, "word_count", text="a b")).text == "2"


async def test_code_that_the_agent_cannot_read_is_not_offered_and_a_grant_is_in_the_one_question(bench):
    (folder := bench.workspace / "weather").mkdir()
    (folder / "stockade.toml").write_text(
        'name = "weather"\nversion = "1.0.0"\nruntime = "python"\nentry = "main.py"\n'
        'capabilities = ["tools", "workspace:read"]\n'
    )
    (folder / "main.py").write_text("from stockade_sdk import Extension\next = Extension()\n")
    (folder / "private.txt").write_text("decoy")
    (bench.folder / "outside.py").write_text("")
    bench.settings('[sandbox]\nhidden = ["weather/private.txt"]')
    asker = ScriptedAsker("run")
    async with bench.host(asker=asker) as host:
        for path in ("weather", "../outside.py"):
            assert (await call_tool(host, "load_extension", path=path)).refused
        assert not asker.questions
        (folder / "private.txt").unlink()
        assert "weather is loaded" in (await call_tool(host, "load_extension", path="weather")).text
        assert "workspace:read" in asker.questions[0].subject
        assert host.extensions.named("weather").allows("workspace:read")


async def test_a_long_page_comes_whole_in_parts_and_nothing_loads_with_nobody_to_ask(bench):
    async with bench.host() as host:
        assert "extensions: Writing an extension" in (await call_tool(host, "manual")).text
        assert "no page" in (await call_tool(host, "manual", page="../README")).text
        text, part = "[Continue with part=1.]", 1
        while text.endswith(ending := f"[Continue with part={part}.]"):
            page = await call_tool(host, "manual", page="api.md#events", part=part)
            text, part = text.removesuffix(ending).removesuffix("\n") + page.text, part + 1
        assert text == (bundled("docs") / "api.md").read_text()
        assert "load_extension" not in host.agent.tools()


def test_a_bundled_extension_is_installed_and_loaded_by_its_name(bench):
    assert "Installed plan" in (done := bench.command("ext", "install", "plan")).stdout + done.stderr
    assert "plan" in bench.command("ext", "list").stdout
    assert "guard, outline" in bench.command("ext", "install", "gaurd").stderr
    with bench.model("Hello.") as server:
        assert bench.command("-p", "Hi", "--model", server.model, "-e", "guard").stdout == "Hello.\n"
