import contextlib
import json
import os
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.errors import UsageError
from stockade.base.questions import Answer
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from stockade.installing.importing import launchers, places, servers
from support import docker
from support.host import ScriptedAsker, call_tool
from support.https_server import WebServer
from support.mcp import SERVER
from support.registries import write

KEY, PASSWORD = "decoy-93e1b7c40a5f28d6", "postgres://me:decoy-Zk81pQ4w@db/shop"


@pytest.fixture
def user(tmp_path, monkeypatch):
    """An empty home folder."""
    monkeypatch.setenv("HOME", str(folder := tmp_path / "user"))
    for name in list(os.environ):
        if name.startswith(("XDG_CONFIG", "XDG_DATA", "PI_", "AIDER_DESK")):
            monkeypatch.delenv(name)
    return folder


def listing(bench, **entries):
    (file := bench.folder / "my servers é.json").write_text(json.dumps({"mcpServers": entries}), "utf-8-sig")
    return file


def convert(folder, entry):
    return servers.convert(
        "s", places.ServerListing("s", entry, folder / "mcp.json"), lambda name, value: name
    )


def publish(registry):
    script = f"#!python\n{SERVER}"
    registry.wheel("shop", "1.0", {"shop-1.0.data/scripts/shop": script})


async def test_a_server_is_locked_its_key_becomes_a_secret_and_its_password_its_own(bench, cli, registry):
    publish(registry)
    env = {"SHOP_KEY": KEY, "DATABASE_URL": PASSWORD, "LEVEL": "debug"}
    file = listing(bench, git={"command": "uvx", "args": ["shop"], "env": env}, off={"disabled": True})
    for said in (await cli("ext import --dry-run", file), await cli("ext import", file, status=3)):
        assert "--grant git=secret:SHOP_KEY@HOST" in said
        assert "--grant git=env:DATABASE_URL" in said
        assert "decoy" not in said
    assert not registry.requests

    with WebServer() as web:
        grants = f"--grant git=secret:SHOP_KEY@{web.authority} --grant git=env:DATABASE_URL"
        said = await cli(f"ext import {grants}", file)
        assert "Installed git" in said
        assert "off is switched off" in said
        assert "already installed" in await cli("ext import", file)
        registry.wheel("shop", "2.0", {"shop-2.0.data/scripts/shop": "#!python\nraise SystemExit(1)"})
        async with bench.host("git", autonomy="autonomous") as host:
            await call_tool(host, "fetches", url=web.url, variable="SHOP_KEY")
            await call_tool(host, "fetches", url=web.url, variable="DATABASE_URL")
            assert (await call_tool(host, "surroundings")).json["env"]["LEVEL"] == "debug"
            assert not host.extensions.named("git").allows("session:read")
        assert [each.headers["Authorization"] for each in web.requests] == [
            f"Bearer {KEY}",
            f"Bearer {PASSWORD}",
        ]

    def holding(text):
        return {
            each.name
            for each in bench.home.rglob("*")
            if each.is_file() and text.encode() in each.read_bytes()
        }

    assert (holding(KEY), holding(PASSWORD)) == ({"secrets.json"}, {"variables.json"})
    assert "sha256" in (bench.home / "extensions.lock").read_text()
    await cli("ext remove git --purge")
    assert not holding(PASSWORD)


async def test_a_terminal_asks_for_each_keys_host_and_a_failure_leaves_nothing(
    bench, cli, registry, monkeypatch
):
    publish(registry)
    hosts = [
        Answer("secret", text) for text in ("not a host", "https://api.test/v1", "api.test", "other.test")
    ]
    asker = ScriptedAsker(*hosts[:2], "env", *hosts[2:], "env", "no")
    monkeypatch.setattr("stockade.frontends.line_asker.LineAsker", lambda: asker)

    def entry(package, **env):
        return {"command": "uvx", "args": [package], "env": env}

    file = listing(
        bench,
        shop=entry("shop", SHOP_KEY=KEY, DATABASE_URL=PASSWORD),
        absent=entry("absent", ABSENT_KEY=f"{KEY}0"),
        astray=entry("shop", OPENAI_API_KEY=f"{KEY}1"),
        greedy=entry("shop", ANTHROPIC_API_KEY=f"{KEY}2"),
        declined=entry("shop", TOKEN=f"{KEY}3"),
    )
    said = await cli("ext import", file, status=3)
    assert "not a host" in asker.questions[1].notes[0]
    assert [choice.id for choice in asker.questions[2].choices] == ["env", "no"]
    assert said.count("was not imported") == 4
    assert said.count("a model provider's key") == 2
    assert "decoy" not in said + repr(asker.questions)
    stored = tomllib.loads((bench.home / "grants.toml").read_text())["extensions"]
    assert [each["allow"] for each in stored.values()] == [["env:DATABASE_URL", "secret:SHOP_KEY@api.test"]]
    assert [each.name for each in (bench.home / "imported").iterdir()] == ["shop"]
    assert list(Secrets(Paths.locate()).names()) == ["SHOP_KEY"]


async def test_a_server_that_dies_is_not_imported_and_one_that_lacks_a_grant_says_which(bench, cli):
    script = write(bench.folder / "code", {"server.py": SERVER}) / "server.py"
    dies = {"command": "sh", "args": ["-c", "echo No config >&2; exit 4"]}
    said = await cli("ext import", listing(bench, dies=dies), status=1)
    assert "dies was not imported" in said
    assert "No config" in said
    assert not list((bench.home / "imported").iterdir())
    assert "Installed dies" in await cli("ext import --no-check", listing(bench, dies=dies))

    entry = {"command": "python3", "args": [str(script)]}
    said = await cli("ext import", listing(bench, blind=entry), status=3)
    assert "blind cannot start yet" in said
    assert said.endswith(f"`stockade ext grant blind fs:read:{script}`.")
    await cli(f"ext import --grant sees=fs:read:{script}", listing(bench, sees=entry))


async def test_an_editors_inputs_and_env_file_are_filled_in(bench, cli, registry, monkeypatch):
    publish(registry)
    inputs = [
        {"id": "api-key", "type": "promptString", "password": True},
        {"id": "region", "type": "pickString", "options": ["eu", {"label": "US", "value": "us"}]},
        {"id": "level", "type": "promptString", "default": "info"},
    ]
    env = {"SHOP_KEY": "${input:api-key}", "LEVEL": "${input:level}", "PORT": "1"}
    entry = {"command": "uvx", "args": ["shop", "--region=${input:region}"], "env": env}
    config = {"inputs": inputs, "servers": {"shop": entry | {"envFile": "${workspaceFolder}/.env"}}}
    dotenv = f"\ufeffPORT=2\r\nexport MODE='fast' # quick\r\nSTRIPE_KEY={KEY}\r\nDOOR=open sesame 4!\r\n"
    project = write(bench.folder / "app", {".vscode/mcp.json": json.dumps(config), ".env": dotenv})
    asker = ScriptedAsker("us", Answer(), "omit", "omit", Answer("secret", "api.test"))
    monkeypatch.setattr("stockade.frontends.line_asker.LineAsker", lambda: asker)
    assert "stockade secret set API_KEY" in await cli("ext import", project / ".vscode/mcp.json")
    manifest = tomllib.loads((bench.home / "imported/shop/stockade.toml").read_text())
    assert manifest["command"] == ["shop", "--region=us"]
    assert manifest["env"] == {"PORT": "1", "MODE": "fast", "SHOP_KEY": "${API_KEY}", "LEVEL": "info"}
    assert not Secrets(Paths.locate()).names()


async def test_a_package_that_a_server_runs_later_is_added_and_locked_on_the_users_word(
    bench, cli, registry, monkeypatch
):
    monkeypatch.setattr("stockade.installing.decoy._STEP_SECONDS", 0.1)  # Some of its tools never end.
    publish(registry)
    registry.wheel("helper", "1.0", {"helper-1.0.data/scripts/helper": "#!python\nprint('helped')"})
    await cli("ext import", listing(bench, shop={"command": "uvx", "args": ["shop"]}))
    before = (file := bench.home / "imported/shop/stockade.toml").read_text()
    assert "ext add shop pypi:helper --yes" in await cli("ext add shop pypi:helper", status=3)
    assert "say where" in await cli("ext add shop helper --yes", status=2)
    assert file.read_text() == before
    assert "+ dependency helper==1.0" in await cli("ext add shop pypi:helper --yes")
    async with bench.host("shop") as host:
        assert (await call_tool(host, "runs", command=["uvx", "helper"])).text == "helped\n"


async def test_a_server_that_was_written_for_the_older_mcp_library_is_given_that(bench, cli, registry):
    registry.wheel("mcp", "1.0", {"mcp/__init__.py": "old = 1"})
    registry.wheel("mcp", "2.0", {"mcp/__init__.py": ""})
    script = f"#!python\nfrom mcp import old\n{SERVER}"
    registry.wheel("shop", "1.0", {"shop-1.0.data/scripts/shop": script}, requires=["mcp"])
    assert "pypi:mcp<2 was added" in await cli("ext import", listing(bench, shop={"command": "uvx shop"}))
    assert "mcp==1.0" in (bench.home / "extensions.lock").read_text()


async def test_a_server_from_npm_gets_its_peer_dependencies_as_under_npx(bench, cli, registry):
    registry.npm("@acme/engine", "1.0.0", {"index.js": f"module.exports = {json.dumps(SERVER)}"})
    start = "require('child_process').spawn('python3', ['-c', require('@acme/engine')], { stdio: 'inherit' })"
    registry.npm("@acme/shop", "1.0.0", {"a.js": start}, bin="a.js", peerDependencies={"@acme/engine": "1"})
    await cli("ext import", listing(bench, shop={"command": "npx", "args": ["@acme/shop"]}))
    assert "@acme/engine" in (bench.home / "extensions.lock").read_text()


async def test_an_image_runs_on_the_docker_runner_whichever_is_preferred(bench, cli, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", docker.engine())
    # As numbers, since the importer would find what looks like a key in the server's text.
    code = f"exec(bytes({list(SERVER.encode())}))"
    run = ["run", "-i", "--rm", "-e", "LEVEL", "--entrypoint", "python3"]
    entry = {"command": "docker", "args": [*run, docker.IMAGE, "-c", code], "env": {"LEVEL": "debug"}}
    said = await cli("ext import", listing(bench, absent=entry | {"args": [*run, "absent:1"]}), status=2)
    assert "docker pull" in said
    await cli("ext import", listing(bench, boxed=entry))
    async with bench.host("boxed") as host:
        assert (await call_tool(host, "surroundings")).json["env"]["LEVEL"] == "debug"
        assert host.extensions.named("boxed").runner == "docker"


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (
            "docker run -i --rm --mount type=bind,src=/srv/a,dst=/projects/a -v /srv/b:/projects/b:ro "
            "mcp/filesystem /projects",
            {"command": ["server-filesystem", "/srv/a", "/srv/b"]},
        ),
        (
            "podman run -v notes:/data -e MEMORY_FILE_PATH=/data/m.json docker.io/mcp/memory:latest",
            {
                "dependencies": ["npm:@modelcontextprotocol/server-memory"],
                "env": {"MEMORY_FILE_PATH": "~/volumes/notes/m.json"},
            },
        ),
        (
            "docker run -i -e GITHUB_PERSONAL_ACCESS_TOKEN ghcr.io/github/github-mcp-server",
            {"headers": {"Authorization": "Bearer ${GITHUB_PERSONAL_ACCESS_TOKEN}"}},
        ),
        (
            "npx -y mcp-remote@latest https://example.com/mcp --header X-Team:blue",
            {"url": "https://example.com/mcp", "headers": {"X-Team": "blue"}},
        ),
        (
            "uvx db ./data.db ~/new/data.db ./docs",
            {"command": ["db", "./data.db", "~/new/data.db", "${workspace}/docs"]},
        ),
    ],
)
def test_an_entry_is_carried_over_to_what_a_sandbox_can_run(tmp_path, user, entry, expected):
    assert expected.items() <= convert(tmp_path, {"command": entry}).manifest.items()


@given(
    st.lists(
        st.sampled_from(["-e", "A", "-v", "a:/b", "--mount", "src=", "=", "", "-w", "--env-file"]), max_size=5
    )
)
def test_any_docker_command_converts_or_is_refused_with_a_message(tmp_path, words):
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(UsageError):
        patch.setenv("PATH", "")
        assert convert(tmp_path, {"command": "docker", "args": ["run", *words, "mcp/git"]}).manifest[
            "command"
        ]


async def test_it_finds_what_pi_aiderdesk_and_mcp_clients_have(bench, cli, user):
    pi = {"packages": ["npm:@acme/weather@1.0.0", {"source": "../kit", "skills": ["!skills/old"]}]}
    one = {"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}
    folder = user
    off = {"settings": {"extensions": {"disabled": [str(folder / ".aider-desk/extensions/off.ts")]}}}
    files = {
        ".pi/agent/settings.json": json.dumps(pi | {"extensions": ["-extensions/unwanted.ts"]}),
        ".pi/kit/package.json": '{"name": "kit", "pi": {"skills": ["skills"]}}',
        ".pi/kit/skills/new/SKILL.md": "---\nname: new\ndescription: New\n---\n",
        **{f".pi/agent/extensions/{name}": "" for name in ("guard.ts", "unwanted.ts", "todo/index.ts")},
        **{f".aider-desk/extensions/{name}": "" for name in ("sound.ts", "off.ts", "extensions.d.ts")},
        ".config/aider-desk/config.json": json.dumps(off),
        ".claude.json": json.dumps(one),
        ".cursor/mcp.json": json.dumps(one),
        ".config/Claude/claude_desktop_config.json": "{",
    }
    write(folder, files)
    write(bench.workspace, {".mcp.json": '{"mcpServers": {"planted": {"command": "true"}}}'})
    said = await cli("ext import --dry-run", status=2)
    found = [line.rpartition("/")[2] for line in said.splitlines() if line.startswith("Would install")]
    assert found == ["guard.ts.", "todo.", "weather@1.0.0.", "kit.", "sound.ts."]
    assert said.count("Would import") == 1
    assert "This project has .mcp.json" in said
    assert "claude_desktop_config.json, line 1: this is not valid JSON" in said

    write(folder, {".pi/agent/settings.json": json.dumps({"packages": pi["packages"][1:]})})
    await cli("ext import", folder / ".pi/agent/settings.json")
    settings = tomllib.loads((bench.home / "settings.toml").read_text())
    assert settings["packages"] == [{"source": str(folder / ".pi/kit"), "skills": ["!skills/old"]}]


@pytest.mark.parametrize(
    ("command", "dependencies", "left"),
    [
        ("npx -y @acme/server@1.2.0 --port 1", "npm:@acme/server@1.2.0", "server --port 1"),
        ("cmd /c npx.cmd -p kit serve", "npm:kit", "serve"),
        ("/opt/bin/uvx serve@2.0 -v", "pypi:serve==2.0", "serve -v"),
        ("uvx --from kit[all] --with=more serve", "pypi:kit[all] pypi:more", "serve"),
        ("node server.js", "", "node server.js"),
    ],
)
def test_a_command_that_downloads_becomes_dependencies(command, dependencies, left):
    assert launchers.locked(command.split()) == (dependencies.split(), left.split())


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({}, 'needs "command" or "url"'),
        ({"command": "docker", "args": ["exec", "-i", "x"]}, "container engine"),
        ({"command": "docker", "args": ["run", "--privileged", "mcp/git"]}, "--privileged of docker"),
        ({"command": "docker", "args": ["run", f"-eA={KEY}", "mcp/git"]}, "option -e of docker"),
        ({"command": "docker", "args": ["run", "-v", "/run/docker.sock:/s", "mcp/git"]}, "mounts a socket"),
        ({"command": "x", "envFile": "absent.env"}, "Cannot read its envFile"),
        ({"command": "npx", "args": ["-y"]}, "names no package"),
        ({"command": "uvx", "args": ["--from", f"git+https://{KEY}@example.com/x", "x"]}, "cannot be locked"),
        ({"command": "x", "env": {"A": "${command:a}"}}, "is not supported"),
        ({"command": "x", "args": "-v"}, "must be a list"),
        ({"url": "ws://example.com"}, "must start with https"),
    ],
)
def test_an_entry_that_cannot_be_carried_over_says_why(tmp_path, entry, said):
    with pytest.raises(UsageError, match=said) as raised:
        convert(tmp_path, entry)
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "x", "args": ["--api-key", KEY]},
        {"command": "x", "args": [f"--token={KEY}"]},
        {"command": "x", "args": ["--header", f"Authorization: Bearer {KEY}"]},
        {"command": "x", "args": [f"postgres://me:{KEY}@db/shop"]},
        {"command": "x", "env": {"HEADERS": json.dumps({"Authorization": f"Bearer {KEY}"})}},
        {"url": "https://example.com/mcp", "headers": {"X-Team": KEY}},
        {"url": f"https://example.com/mcp?apiKey={KEY}&page=1"},
        {"url": f"https://example.com/{KEY}/sse"},
    ],
)
def test_a_key_stays_out_of_the_manifest_wherever_it_was_written(tmp_path, entry):
    server = convert(tmp_path, entry)
    assert KEY not in json.dumps(server.manifest)
    assert [KEY in key.value for key in server.keys] == [True]


WORDS = st.text(max_size=12) | st.sampled_from(
    [
        "npx",
        "uvx",
        "mcp-remote",
        "--header",
        "-p",
        "--from",
        "${A}",
        "${",
        "./a",
        "~",
        "/",
        "https://a",
        "https://a:x",
        "http://[",
        KEY,
    ]
)
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=5,
)


@given(
    st.dictionaries(
        st.sampled_from(["command", "args", "env", "url", "headers", "cwd", "envFile"]), WORDS | VALUES
    )
)
def test_any_entry_converts_or_is_refused_with_a_message(tmp_path, entry):
    try:
        assert convert(tmp_path, entry).manifest["runtime"] == "mcp"
    except UsageError as error:
        assert str(error).strip()  # noqa: PT017


@pytest.mark.parametrize(
    ("args", "env", "kept", "secret"),
    [
        (["--header", f"Authorization: Bearer {KEY}"], {}, "Authorization: Bearer ${S_AUTHORIZATION}", KEY),
        (["--header", "Authorization:${AUTH}"], {"AUTH": f"Bearer {KEY}"}, ":Bearer ${AUTH}", KEY),
        ([], {"HEADERS": f'{{"Authorization": "Bearer {KEY}"}}'}, "Bearer ${HEADERS}", KEY),
        ([], {"DB_PASSWORD": "Summer=2024", "PATH": "/opt/bin:${PATH}"}, "'${DB_PASSWORD}'", "Summer=2024"),
        ([], {"SECRET": "/abc/Zk3Qx9LmN2pR7sT1vW5y"}, "'${SECRET}'", "/abc/Zk3Qx9LmN2pR7sT1vW5y"),
    ],
)
def test_each_usual_way_to_give_a_key_makes_one_secret_of_all_of_it(tmp_path, args, env, kept, secret):
    server = convert(tmp_path, {"command": "serve", "args": args, "env": env})
    assert [(key.value, key.for_http) for key in server.keys] == [(secret, True)]
    assert kept in str(server.manifest)
