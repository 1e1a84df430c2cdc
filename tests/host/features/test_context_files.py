from stockade.base.content import text_of
from stockade_protocol import pb
from support.context_calls import caller, calling
from support.host import call_tool
from support.model_server import call


def paths(host):
    return [file.path for file in host.features.context_files.of(host.agent)]


async def shown(host):
    return "\n".join(text_of(message.content) for message in await host.agent.context())


async def test_a_file_keeps_its_place_in_the_request_until_it_changes(bench):
    (bench.workspace / "mon café.txt").write_text("first\n", encoding="utf-8-sig")
    (bench.workspace / "rules.txt").write_text("steady\n")
    with bench.model(
        call("ls"), call("write", path="mon café.txt", content="second\n"), "done", "again"
    ) as server:
        async with bench.host(allow=["write"]) as host:
            await host.features.commands.enter(host.agent, "/add rules.txt 'mon café.txt'")
            await host.agent.run("go")
            await host.features.commands.enter(host.agent, "/drop")
            await host.agent.run("more")
    one, two, three, four = server.requests
    assert "<file>\\nfirst" in one.text
    assert two.messages[: len(one.messages)] == one.messages
    assert "first" not in str(three.messages[1:])
    assert "<file>\\nsecond" in str(three.messages[-1])
    assert "steady" in three.text
    assert "steady" not in four.text


async def test_an_extension_adds_only_what_its_own_grants_reach(bench):
    notes = bench.folder / "notes"
    notes.mkdir()
    (notes / "n.txt").write_text("noted")
    (bench.workspace / "a.txt").write_text("workspace text")
    (bench.workspace / ".env").write_text("TOKEN=decoy")
    (bench.workspace / "link").symlink_to(".env")
    (bench.workspace / "blob").write_bytes(b"\0\1")
    inside = calling(bench, "inside", "session:write", "workspace:read")
    outside = calling(bench, "outside", "session:write", f"fs:read:{notes}")
    async with bench.host(inside, outside, autonomy="autonomous") as host:
        inside, outside = caller(host, "inside"), caller(host, "outside")
        assert (await outside("files.add", files=[{"path": "a.txt"}]))["capability"] == "workspace:read"
        refusal = await inside("files.add", files=[{"path": "../notes/n.txt"}])
        assert refusal["capability"] == f"fs:read:{notes}/n.txt"
        for path, problem in {
            ".env": "protected",
            "link": "protected",
            "no": "not exist",
            "blob": "text",
        }.items():
            assert problem in (await inside("files.add", files=[{"path": path}]))["error"]
        assert paths(host) == []

        await inside("files.add", files=[{"path": ".", "read_only": True}])
        await outside("files.add", files=[{"path": str(notes / "n.txt")}])
        assert await inside("files.in_context") == [
            {"path": "a.txt", "read_only": True},
            {"path": str(notes / "n.txt"), "read_only": False},
        ]
        assert "workspace text" in await shown(host)
        assert "noted" in await shown(host)
        assert "read-only" in (await call_tool(host, "write", path="./a.txt", content="x")).text
        await inside("files.drop", paths=["a.txt"])
        assert not (await call_tool(host, "write", path="a.txt", content="rewritten")).is_error

        (notes / "n.txt").unlink()
        (notes / "n.txt").symlink_to(bench.workspace / "a.txt")
        assert "rewritten" not in await shown(host)


async def test_contents_are_bounded_scrubbed_and_follow_the_session(bench, monkeypatch):
    key = "sk-decoy-0123456789abcdefghij"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    (bench.workspace / "big.txt").write_text(f"key = {key}\n" + "line\n" * 100_000)
    async with bench.host() as host:
        feature = host.features.context_files
        await feature.add(host.agent, [pb.ContextFile(path="big.txt")])
        text = await shown(host)
        assert "key = " in text
        assert key not in text
        assert "too long for the context" in text
        assert len(text) < 110_000
        copy = host.agents.get(host.agents.store.create().id)
        await feature.copy(host.agent.session.id, copy.session.id)
        await feature.reset(host.agent)
        assert (paths(host), [file.path for file in feature.of(copy)]) == ([], ["big.txt"])


async def test_hooks_on_files_chain_block_and_obey_their_own_grants(bench):
    for name in ("a.py", "test_a.py", "private.txt", "blocked.txt"):
        (bench.workspace / name).write_text(name)
    hook = """
        @ext.on("files_add")
        async def add(event, ctx):
            if event.files[0].path == "blocked.txt":
                return Block("not that one")
            return types.FilesChange(files=[*event.files, types.ContextFile(path="EXTRA")])
    """
    pairs = bench.extension("pairs", hook.replace("EXTRA", "test_a.py"), "session:write", "workspace:read")
    greedy = bench.extension("greedy", hook.replace("EXTRA", "private.txt"), "session:write")
    keeper = bench.extension(
        "keeper",
        """
        @ext.on("files_add")
        async def freeze(event, ctx):
            frozen = [types.ContextFile(path=file.path, read_only=True) for file in event.files]
            return types.FilesChange(files=frozen)
        @ext.on("files_drop")
        async def keep(event, ctx):
            return types.FilesChange(files=[f for f in event.files if f.path != "a.py"])
        """,
        "session:write",
    )
    adder = calling(bench, "adder", "session:write", "workspace:read")
    async with bench.host(pairs, greedy, keeper, adder, autonomy="autonomous") as host:
        adder = caller(host, "adder")
        await adder("files.add", files=[{"path": "a.py"}])
        assert await adder("files.in_context") == [
            {"path": "a.py", "read_only": True},
            {"path": "test_a.py", "read_only": True},
        ]
        assert "greedy lacks the capability workspace:read" in bench.notices
        assert "not that one" in (await adder("files.add", files=[{"path": "blocked.txt"}]))["error"]
        await adder("files.drop", paths=["a.py", "test_a.py"])
        assert "keeper blocked" in (await adder("files.drop", paths=["a.py"]))["error"]
        assert paths(host) == ["a.py"]


async def test_listing_and_the_map_leave_out_hidden_and_ignored_files(bench):
    bench.settings('[sandbox]\nhidden = ["vault"]')
    for name in ("src/a.py", "src/b.md", "build/c.py", "vault/d.py", ".env"):
        (bench.workspace / name).parent.mkdir(exist_ok=True)
        (bench.workspace / name).write_text(f"def in_{name[:3]}(): ...\n")
    (bench.workspace / ".gitignore").write_text("build/\n")
    reader, blind = calling(bench, "reader", "workspace:read", "session:write"), calling(bench, "blind")
    async with bench.host(reader, blind, autonomy="autonomous") as host:
        reader = caller(host, "reader")
        assert await reader("files.list") == [".gitignore", "src/a.py", "src/b.md"]
        assert await reader("files.list", pattern=r"\.py$", include_ignored=True) == [
            "build/c.py",
            "src/a.py",
        ]
        await reader("files.add", files=[{"path": "src/a.py"}])
        assert await reader("files.list", pattern="^src", addable=True) == ["src/b.md"]
        assert "regular expression" in (await reader("files.list", pattern="("))["error"]
        assert await reader("files.repo_map") == "src/a.py\n  1: def in_src(): ...\n"
        assert await reader("files.repo_map", max_tokens=1) == ""
        for method in ("files.list", "files.repo_map"):
            assert (await caller(host, "blind")(method))["capability"] == "workspace:read"
