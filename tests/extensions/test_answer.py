import json

from support.bundled import EXTENSIONS
from support.host import call_tool
from support.model_server import call

SCHEMA = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


async def test_the_run_ends_with_the_first_answer_that_fits_the_flags_schema(bench):
    bench.settings('[config.answer]\nschema = { type = "string" }')
    with bench.model(call("answer", count="many"), call("answer", count=3)) as server:
        async with bench.host(EXTENSIONS / "answer", flags=["--schema", json.dumps(SCHEMA)]) as host:
            result = await host.agent.run("count")
    assert server.requests[1].result.is_error
    assert json.loads(result.text) == {"count": 3}


async def test_a_schema_from_the_config_may_describe_a_list(bench):
    bench.settings('[config.answer]\nschema = { type = "array", items = { type = "string" } }')
    async with bench.host(EXTENSIONS / "answer") as host:
        assert (await call_tool(host, "answer", value=[1])).is_error
        assert (await call_tool(host, "answer", value=["é"])).json == ["é"]
