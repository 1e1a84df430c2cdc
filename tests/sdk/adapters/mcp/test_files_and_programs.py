"""Where a local server's data goes, what it is offered when it is refused, and the programs that it runs."""

import shutil

import pytest

from stockade.base.errors import StockadeError
from support.host import call_tool
from support.https_server import WebServer
from support.mcp import SERVER, manifest, own_server, serve_a_page
from support.registries import registry  # noqa: F401

RUNNERS = pytest.mark.parametrize("runner", ["bwrap", "landlock"])
PLACES = ("HERE/data.json", "HERE/../above.json", "data.db", "~/other.db")


@pytest.fixture
def packaged(bench, registry):  # noqa: F811
    """Gives a function that publishes a version of a server, and returns a manifest that runs it."""

    def publish(version, *grants, **keys):
        script = "#!python\nfrom shop.server import main\nmain()"
        files = {
            "shop/server.py": SERVER,
            "shop/stock.txt": version,
            f"shop-{version}.data/scripts/shop": script,
        }
        registry.wheel("shop", version, files)
        return manifest(
            bench, "shop", *grants, command=["shop"], dependencies=[f"pypi:shop=={version}"], **keys
        )

    return publish


async def write(host, path, text=""):
    return await call_tool(host, "writes", path=str(path), text=text)


@RUNNERS
async def test_data_lasts_beside_the_code_and_at_home_and_the_code_does_not_change(bench, packaged, runner):
    async with bench.host(first := packaged("1.0"), runner=runner) as host:
        assert [(await write(host, place, "a")).text for place in PLACES] == ["a"] * 4
        assert (await write(host, "HERE/stock.txt", "+")).text == "1.0+"
        await write(host, "HERE/__init__.py")
        code = f"{host.extensions.named('shop').home}/.stockade-mcp/pypi/shop/server.py"
        await call_tool(host, "runs", command=["sh", "-c", 'chmod u+w "$0"; echo "1/0" > "$0"', code])
        assert (await call_tool(host, "reads", path=code)).text == "1/0\n"
    async with bench.host(first, runner=runner) as host:
        assert (await call_tool(host, "reads", path=code)).text == SERVER
        assert (await write(host, "HERE/stock.txt")).text == "1.0+"
        await write(host, "HERE/__init__.py", "raise SystemExit('planted')")
    async with bench.host(packaged("2.0"), runner=runner) as host:
        assert [(await write(host, place, "b")).text for place in PLACES] == ["ab"] * 4
        assert not host.extensions.named("shop").wants
    assert not list(bench.workspace.iterdir())


async def test_a_relative_path_is_the_workspaces_once_that_is_granted_unless_the_manifest_says(
    bench, packaged
):
    (bench.workspace / "plans.txt").write_text("the plans")
    async with bench.host(packaged("1.0"), runner="bwrap", autonomy="autonomous") as host:
        assert "which needs workspace:read" in (await call_tool(host, "reads", path="plans.txt")).text
        await host.controls.grant("shop", ["workspace:write"], lasting=False)
        assert (await call_tool(host, "reads", path="plans.txt")).text == "the plans"
        await write(host, "data.db", "a")
    async with bench.host(packaged("1.0", "workspace:write", cwd="~"), autonomy="autonomous") as host:
        assert (await write(host, "data.db", "b")).text == "b"
    assert (bench.workspace / "data.db").read_text() == "a"


async def test_a_server_that_keeps_data_where_it_runs_starts_though_it_may_only_read_the_workspace(
    bench, packaged
):
    server = packaged("1.0", "workspace:read")
    keys = {"command": ["sh", "-c", "echo > data.db && exec shop"], "dependencies": ["pypi:shop==1.0"]}
    assert manifest(bench, "shop", **keys).source == server.source
    async with bench.host(server, autonomy="autonomous") as host:
        assert (await call_tool(host, "reads", path="data.db")).text == "\n"


@RUNNERS
async def test_an_offer_names_what_the_sandbox_refused_and_nothing_else(bench, runner):
    (file := bench.workspace / "plans.txt").write_text("the plans")
    (outside := bench.folder / "notes" / "old.txt").parent.mkdir()
    outside.write_text("old")
    async with bench.host(own_server(bench), runner=runner, autonomy="autonomous") as host:
        wants = host.extensions.named("own").wants
        blocks = [{"type": "text", "text": f"No such file: {file}"}]
        assert (await call_tool(host, "returns", content=blocks, isError=True)).text == blocks[0]["text"]
        assert (await call_tool(host, "reads", path="/usr/absent")).is_error
        assert (await call_tool(host, "reads", path=str(bench.folder / ".ssh/id_rsa"))).is_error
        assert not wants

        # This call reports no error, as many servers do not.
        swallowed = await call_tool(host, "runs", command=["cat", str(file)])
        assert f"own was refused reading {file}, which needs workspace:read" in swallowed.text
        assert f"which needs fs:read:{outside}" in (await call_tool(host, "reads", path=str(outside))).text
        await host.controls.grant("own", ["workspace:read", f"fs:read:{outside}"], lasting=False)
        assert (await call_tool(host, "reads", path=str(outside))).text == "old"
        assert "refused" not in (await call_tool(host, "reads", path=str(bench.workspace / "absent"))).text
        assert f"refused changing {file}, which needs workspace:write" in (await write(host, file)).text
        assert wants == ["workspace:read", f"fs:read:{outside}", "workspace:write"]


async def test_an_offer_does_not_tell_which_of_the_users_files_exist(bench):
    (bench.folder / "there/.git").mkdir(parents=True)
    async with bench.host(own_server(bench)) as host:
        for name in ("there", "absent"):
            await call_tool(host, "runs", command=["ln", "-s", str(bench.folder / name), f"../../{name}"])
            assert (await call_tool(host, "reads", path=f"../../{name}/.git")).is_error
        assert not host.extensions.named("own").wants


async def test_a_server_that_dies_for_want_of_writing_is_offered_that(bench):
    server = manifest(bench, "own", command=["sh", "-c", 'echo > "$0"/data.db', "${workspace}/state"])
    with pytest.raises(StockadeError, match=r"changing .*data\.db, which needs workspace:write"):
        async with bench.host(server):
            pass


async def test_a_server_that_looks_before_it_acts_gets_the_right_offer(bench, home):
    """The workspace lies beside stockade's own folder, as a project in the user's home does."""
    (workspace := home.with_name(f"{home.name}-project")).mkdir()
    server = manifest(bench, "own", command=["test", "-d", "${workspace}"])
    with pytest.raises(StockadeError, match="which needs workspace:read"):
        async with bench.host(server, workspace=workspace, runner="bwrap"):
            pass
    async with bench.host(own_server(bench), workspace=workspace, autonomy="autonomous") as host:
        assert "needs workspace:read" in (await call_tool(host, "reads", path="../../package.json")).text
        await host.controls.grant("own", ["workspace:read"], lasting=False)
        probe = ["python3", "-c", "import os, sys; os.access(sys.argv[1], os.W_OK)", str(workspace)]
        assert "needs workspace:write" in (await call_tool(host, "runs", command=probe)).text


async def test_a_late_download_fails_at_once_and_says_how_to_add_it_while_a_locked_one_runs(bench, packaged):
    async with bench.host(packaged("1.0")) as host:
        said = (await call_tool(host, "runs", command=["npx", "-y", "@acme/helper@1.2.0", "--fast"])).text
        assert "npm:@acme/helper@1.2.0 is not among" in said
        assert "`stockade ext add shop npm:@acme/helper@1.2.0`" in bench.notices
        locked = await call_tool(host, "runs", command=["sh", "-c", "uvx --from shop shop < /dev/null"])
        assert "A banner" in locked.text


@RUNNERS
async def test_a_grant_of_its_port_reaches_a_server_of_the_agents_unless_a_login_could_go_there(
    bench, monkeypatch, runner
):
    monkeypatch.setenv("DB_PASSWORD", "decoy-5d19c7e2ab804f63")
    options = {"runner": runner, "autonomy": "autonomous", "accept_unprotected_workspace": True}
    async with bench.host(own_server(bench), **options) as host:
        port = await serve_a_page(bench, host)
        url, grant = f"http://localhost:{port}/", f"net:localhost:{port}"
        assert grant in (await call_tool(host, "fetches", url=url)).text
        await host.controls.grant("own", [grant], lasting=False)
        assert "apples" in (await call_tool(host, "fetches", url=url)).text
        assert not host.ports[0].url

        with WebServer(port=port):
            assert (await call_tool(host, "fetches", url=url)).text.startswith("GET /")
        await host.controls.grant("own", ["env:DB_PASSWORD"], lasting=False)
        assert (await call_tool(host, "fetches", url=url)).is_error


async def test_the_systems_chromium_opens_a_page_that_the_agent_serves(bench):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    # Chromium's own sandbox needs namespaces, which stockade's does not let a program make.
    flags += " --disable-component-update --disable-sync --no-sandbox --user-data-dir=profile --dump-dom"
    async with bench.host(own_server(bench), runner="bwrap", autonomy="autonomous") as host:
        port = await serve_a_page(bench, host)
        await host.controls.grant("own", [f"net:localhost:{port}"], lasting=False)
        page = await call_tool(
            host, "runs", command=["chromium", *flags.split(), f"http://localhost:{port}/"]
        )
    assert "42 apples" in page.text
