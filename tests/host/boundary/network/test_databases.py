"""Real PostgreSQL and Redis clients in a sandbox, against servers that these tests start on loopback."""

import pytest

from stockade.base.questions import Unattended
from support import docker
from support.databases import program
from support.host import call_tool
from support.runners import LINUX, working
from support.servers import bash
from support.tools import toolbox


@pytest.mark.parametrize("runner", LINUX)
async def test_database_clients_reach_their_servers_only_when_listed(runner, postgres, redis, tmp_path):
    await working(runner)
    (root := tmp_path / "project").mkdir()
    query = f"{program('psql')} -p {postgres} -U app -d postgres -Atc 'select 6 * 7' -h"
    ping = f"redis-cli -p {redis} -h"
    settings = {"runner": runner, "accept_unprotected_workspace": True}
    hosts = [f"127.0.0.1:{postgres}", f"localhost:{redis}", "db.test"]
    async with (
        bash(Unattended(), hosts, lambda name: ["127.0.0.1"]) as egress,
        toolbox(root, egress=egress, **settings) as box,
    ):
        for host in ("localhost", "127.0.0.1", "db.test"):
            assert await box.bash(f"{query} {host}; {ping} {host} ping") == "42\nPONG\n"
    async with bash(Unattended()) as egress, toolbox(root, egress=egress, **settings) as box:
        said = await box("bash", command=f"{query} localhost; {ping} localhost ping")
    assert "PONG" not in said
    assert f"bash may not reach 127.0.0.1:{postgres}" in said
    assert f"bash may not reach 127.0.0.1:{redis}" in said


@pytest.mark.parametrize("runner", [*LINUX, "docker"])
async def test_an_extension_reaches_a_database_only_with_a_grant(runner, redis, bench, monkeypatch):
    if runner == "docker":
        monkeypatch.setenv("DOCKER_HOST", docker.engine())
    code = f'''
        @ext.tool()
        async def {{}}() -> str:
            """Pings the database."""
            reader, writer = await asyncio.open_connection("localhost", {redis})
            writer.write(b"PING\\r\\n")
            return (await reader.readline()).decode()
    '''
    granted = bench.extension("granted", code.format("with_grant"), f"net:localhost:{redis}")
    wildcard = bench.extension("wildcard", code.format("with_wildcard"), "net:*")
    async with bench.host(granted, wildcard, runner=runner, autonomy="autonomous") as host:
        assert "+PONG" in (await call_tool(host, "with_grant")).text
        refused = await call_tool(host, "with_wildcard")
    assert refused.is_error
    assert "onnect" in refused.text
