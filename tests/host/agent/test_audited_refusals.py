"""What a built-in tool refuses is a decision too."""

import json

from support.host import ScriptedAsker, call_tool
from support.tools import DECOY, put


async def test_a_reach_for_a_protected_file_is_audited_as_a_denial_and_a_missing_one_is_not(bench):
    put(bench.workspace, {".env": DECOY})
    async with bench.host(asker=ScriptedAsker("no")) as host:
        await call_tool(host, "read", path="missing")
        await call_tool(host, "read", path=".env")
        await call_tool(host, "write", path=".stockade/settings.toml", content="")
    records = map(json.loads, (bench.home / "audit.jsonl").read_text().splitlines())
    denied = [each["detail"]["input"]["path"] for each in records if each["decision"] == "deny"]
    assert denied == [".env", ".stockade/settings.toml"]
