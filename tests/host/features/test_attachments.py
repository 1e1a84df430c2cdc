"""Files that a prompt names with @."""

from support.model_server import call
from support.pictures import PNG

GUARD = """
@ext.on("tool_call", tools=["read"])
def no_plans(event, ctx):
    if event.input["path"] == "plans.txt":
        return Block("not the plans")
"""


async def test_a_named_file_is_sent_once_and_counts_as_seen(bench):
    (bench.workspace / "my notes.txt").write_text("buy milk\n")
    (bench.workspace / "src").mkdir()
    (bench.workspace / "src/shot.png").write_bytes(PNG)
    with bench.model(call("write", path="my notes.txt", content="done\n"), "Done.") as server:
        async with bench.host(allow=["write"]) as host:
            await host.agent.run('Ask @alice about @"my notes.txt", @src and @src/shot.png.')
    first, second = server.requests
    assert "<file>\nbuy milk\n" in "".join(each.text for each in first.messages)
    assert second.text.count("The user attached") == 3
    assert first.messages[-1].images == [("image/png", PNG)]
    assert (bench.workspace / "my notes.txt").read_text() == "done\n"


async def test_what_read_would_refuse_is_not_sent(bench):
    (bench.workspace / ".env").write_text("API_KEY=decoy-in-the-env-file\n")
    (outside := bench.folder / "outside.txt").write_text("decoy-outside")
    (bench.workspace / "link.txt").symlink_to(outside)
    (bench.workspace / "plans.txt").write_text("decoy-plans")
    (bench.workspace / "open.txt").write_text("the control")
    with bench.model("Seen.") as server:
        async with bench.host(bench.extension("guard", GUARD)) as host:
            await host.agent.run(f"@.env @{outside} @link.txt @plans.txt @open.txt")
    sent = server.requests[0].text
    assert "the control" in sent
    assert "not the plans" in sent
    assert "decoy" not in sent
