from support.context_calls import caller, calling
from support.host import call_tool


async def test_extensions_and_the_model_share_one_list_that_lasts(bench):
    writer, reader = calling(bench, "writer", "session:write"), calling(bench, "reader")
    async with bench.host(writer, reader, autonomy="autonomous") as host:
        writer, reader = caller(host, "writer"), caller(host, "reader")
        await call_tool(host, "todo", todos=[{"name": "read"}, {"name": "spare"}])
        await writer("todos.add", name="write")
        await writer("todos.update", name="read", new_name="study", completed=True)
        await writer("todos.delete", name="spare")
        assert (await call_tool(host, "todo")).text == "[x] study\n[ ] write"

        assert "already a todo" in (await writer("todos.add", name="write"))["error"]
        assert "Did you mean write?" in (await writer("todos.delete", name="wrote"))["error"]
        assert "needs a name" in (await writer("todos.update", name="write", new_name=" "))["error"]
        assert (await reader("todos.set", todos=[]))["capability"] == "session:write"
        assert [todo["name"] for todo in await reader("todos.list")] == ["study", "write"]

        assert await writer("todos.set", todos=[{"name": "only"}]) == [{"name": "only", "completed": False}]
        copy = host.agents.store.create().id
        await host.features.todos.copy(host.agent.session.id, copy)
        await host.features.todos.reset(host.agent)
        assert await reader("todos.list") == []
    async with bench.host(session=copy) as host:
        assert (await call_tool(host, "todo")).text == "[ ] only"
