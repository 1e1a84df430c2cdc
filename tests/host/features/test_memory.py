import importlib.util
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.context_calls import caller, calling
from support.host import ScriptedAsker, call_tool

needs_extra = pytest.mark.skipif(not importlib.util.find_spec("onnxruntime"), reason="needs stockade[memory]")
FACTS = ["Indent with tabs, never spaces", "The database is PostgreSQL 16", "Releases go out on Fridays"]


@contextmanager
def wrong_hub(monkeypatch):
    """Answers every request with bytes that are not the model."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"something else")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        try:
            yield requests
        finally:
            server.shutdown()


async def test_another_projects_memories_are_out_of_reach_and_the_users_are_shared(bench):
    keeper = calling(bench, "keeper", "memory:read", "memory:write")
    async with bench.host(keeper, calling(bench, "reader", "memory:read"), autonomy="autonomous") as host:
        keep, read = caller(host, "keeper"), caller(host, "reader")
        own = await keep("memory.store", content="draft", type="code_pattern")
        shared = await keep("memory.store", content="terse", type="user_preference", scope="user")
        await keep("memory.store", content="strict", scope="profile:review")
        assert await keep("memory.update", id=own, content="final") is True
        found = await read("memory.get", id=own)
        assert (found["content"], found["type"], found["scope"]) == ("final", "code_pattern", "project")
        assert found["session_id"] == host.agent.session.id
        assert [each["type"] for each in await read("memory.list", scope="profile:review")] == ["task"]
        assert (await read("memory.delete", id=own))["capability"] == "memory:write"
        assert "no scope" in (await keep("memory.store", content="x", scope="/other/project"))["error"]
        assert "characters" in (await keep("memory.store", content=" "))["error"]
    (other := bench.folder / "other").mkdir()
    async with bench.host(keeper, workspace=other, autonomy="autonomous") as host:
        keep = caller(host, "keeper")
        assert [each["content"] for each in await keep("memory.list")] == ["terse", "strict"]
        assert await keep("memory.get", id=own) is None
        assert await keep("memory.update", id=own, content="changed") is False
        assert await keep("memory.delete", id=own) is False
        assert (await keep("memory.search", query="final"))["memories"] == []
        assert await keep("memory.delete", id=shared) is True
        assert await keep("memory.get", id=shared) is None


async def test_switching_memory_off_is_saved_and_withdraws_it(bench):
    switch = calling(bench, "switch", "settings:write:memory.enabled", "memory:read")
    async with bench.host(switch, calling(bench, "plain"), autonomy="autonomous") as host:
        switch, plain = caller(host, "switch"), caller(host, "plain")
        assert (await plain("memory.set_enabled", value=False))[
            "capability"
        ] == "settings:write:memory.enabled"
        assert await plain("memory.enabled") is True
        await switch("memory.set_enabled", value=False)
        assert await plain("memory.enabled") is False
        assert "switched off" in (await switch("memory.list"))["error"]
        assert "memory_search" not in host.agent.tools()
    assert "enabled = false" in (bench.home / "settings.toml").read_text()


async def test_the_model_asks_before_storing_and_without_the_extra_is_told_of_keyword_search(
    bench, monkeypatch
):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    async with bench.host() as host:
        assert (await call_tool(host, "memory_store", content="unasked", type="task")).refused

    async def approve(question):
        return question.choices[0].id

    asker = ScriptedAsker(*[approve] * 4)
    async with bench.host(asker=asker) as host:
        for fact in FACTS:
            await call_tool(host, "memory_store", content=fact, type="task", scope="user")
        found = (await call_tool(host, "memory_search", query="unasked: which DATABASE?")).text
        assert found.splitlines()[0].endswith(f"(user, task): {FACTS[1]}")
        assert found.splitlines()[1:] == [
            "",
            "This search was by keyword, not meaning. The extra stockade[memory] is not installed.",
        ]
        await call_tool(host, "memory_forget", id=found.split()[0])
        assert FACTS[1] in str(asker.questions[-1])
        assert "No memories" in (await call_tool(host, "memory_search", query="database")).text


@needs_extra
async def test_nothing_is_fetched_until_a_search_needs_it_and_a_wrong_file_is_not_kept(bench, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(bench.folder / "cache"))
    with wrong_hub(monkeypatch) as requests:
        async with bench.host(autonomy="autonomous") as host:
            await call_tool(host, "memory_search", query="database")
            await call_tool(host, "memory_store", content=FACTS[1], type="task")
            assert requests == []
            found = (await call_tool(host, "memory_search", query="database")).text
    assert FACTS[1] in found
    assert "by keyword" in found
    assert "SHA-256" in bench.notices
    assert [path for path in (host.paths.cache / "models").rglob("*") if path.is_file()] == []


@needs_extra
async def test_search_is_by_meaning_with_the_downloaded_model_or_a_folder(bench, monkeypatch):
    keeper = calling(bench, "keeper", "memory:read", "memory:write")
    async with bench.host(keeper, autonomy="autonomous") as host:
        keep = caller(host, "keeper")
        ids = [await keep("memory.store", content=fact) for fact in FACTS]

        async def nearest(query):
            found = await keep("memory.search", query=query, limit=1)
            assert found["by_meaning"], bench.notices
            return [each["id"] for each in found["memories"]]

        for query, expected in zip(["whitespace style", "SQL storage", "when do we ship?"], ids, strict=True):
            assert await nearest(query) == [expected]
        await keep("memory.update", id=ids[0], content="The office cat is called Miso")
        assert await nearest("pet animal") == [ids[0]]
    assert "Downloading Xenova/all-MiniLM-L6-v2" in bench.notices

    bench.settings(f'[memory]\nmodel = "{host.paths.cache}/models/v1/Xenova/all-MiniLM-L6-v2"')
    with wrong_hub(monkeypatch) as requests:
        async with bench.host() as host:
            assert (await call_tool(host, "memory_search", query="SQL storage", limit=1)).text.endswith("16")
    assert requests == []
