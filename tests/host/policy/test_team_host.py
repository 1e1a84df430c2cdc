"""A policy in a running host."""

import threading
from contextlib import aclosing
from http.server import BaseHTTPRequestHandler, HTTPServer

import anyio.to_thread
import pytest
from click.testing import CliRunner

from stockade.base.content import text_block
from stockade.base.errors import Refused
from stockade.base.settings import Settings
from stockade.config.team import read_ceiling
from stockade.frontends.cli.root import command
from stockade.models import Models, Request, Watcher
from stockade_protocol import pb
from support.host import PREAMBLE, ScriptedAsker, call_tool
from support.registries import write

GUARD = """
@ext.on("tool_call")
async def guard(event, ctx):
    if not await ctx.config.get("off"):
        return Block(f"{await ctx.config.get('why')} {os.environ['COLOUR']}")
"""


@pytest.fixture
def server():
    """Notes each request, and answers 400."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers["content-length"] or 0))
            http.seen.append(f"{self.command} {self.path}")
            self.send_error(400, "reached")

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.seen, http.url = [], f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


async def test_a_required_guard_is_fetched_granted_and_beyond_the_users_reach(
    bench,
    policy,
    registry,
    monkeypatch,
):
    manifest = (
        'name = "guard"\nruntime = "python"\nentry = "main.py"\noptional = ["tools:guard", "env:COLOUR"]'
    )
    registry.npm("@acme/guard", "1.2.0", {"stockade.toml": manifest, "main.py": PREAMBLE + GUARD})
    monkeypatch.setenv("COLOUR", "red")
    policy.machine(
        "[[required]]\nsource = 'npm:@acme/guard@1.2.0'\ngrants = ['env:COLOUR']\nconfig = { why = 'team' }"
    )
    bench.settings(
        "packages = [{ source = 'npm:@acme/guard@1.2.0', enabled = false }]\n[config.guard]\noff = true"
    )
    (bench.home / "grants.toml").write_text(
        'version = 1\n[extensions."npm:@acme/guard"]\ndeny = ["tools:guard"]'
    )
    async with bench.host() as host:
        with pytest.raises(Refused, match="requires guard"):
            host.controls.disable("guard")
        with pytest.raises(Refused, match="requires guard"):
            await host.controls.revoke("guard", ["tools:guard"])
        assert (await call_tool(host, "ls")).text == "Blocked by the extension guard: team red"
    monkeypatch.chdir(bench.workspace)
    # The first removal takes the user's own entry, which leaves only the team's.
    for verb in ("disable", "revoke", "remove", "remove", "disable"):
        done = await anyio.to_thread.run_sync(CliRunner().invoke, command, ["ext", verb, "guard"])
        assert "team's policy requires" in f"{done.output}{done.exception}"

    policy.extra("deny = ['tools:guard']")
    with pytest.raises(Refused, match="requires guard with tools:guard"):
        async with bench.host():
            pass


async def test_slash_commands_cannot_pass_the_policy(bench, policy):
    policy.machine(
        "max_autonomy = 'guided'\nmodels = ['openai/gpt-4*']\n[approval]\ntools = { 'wri*' = 'never' }"
    )
    async with bench.host(autonomy="autonomous") as host:
        assert host.agent.autonomy == "guided"
        assert "overrules approval.autonomy" in bench.notices
        assert {"write", "edit"} & set(host.agent.tools()) == {"edit"}
        assert (await call_tool(host, "write", path="a", content="")).refused
        assert '"policy.approval.tools.write = never"' in host.paths.audit.read_text()
        await host.features.commands.enter(host.agent, "/autonomy manual")
        for line in ("/autonomy autonomous", "/model openai/gpt-5.5"):
            with pytest.raises(Refused, match="team's policy"):
                await host.features.commands.enter(host.agent, line)
        assert host.agent.autonomy == "manual"


async def test_the_teams_question_spares_only_its_own_exceptions_and_is_never_remembered(bench, policy):
    policy.machine("[approval]\ntools = { bash = 'ask' }\nbash_allow = ['echo*']")
    asker = ScriptedAsker("once")
    async with bench.host(asker=asker, allow=["bash"], accept_unprotected_workspace=True) as host:
        assert not (await call_tool(host, "bash", command="echo a")).is_error
        assert not asker.questions
        assert not (await call_tool(host, "bash", command="echo a; true")).is_error
    assert [choice.id for choice in asker.questions[0].choices] == ["once", "no", "reason"]


async def test_a_denied_host_is_closed_to_bash_although_listed_and_nobody_is_asked(bench, policy, server):
    bench.settings(f"[sandbox]\nhosts = ['127.0.0.1:{server.server_port}']")

    async def fetch():
        async with bench.host(
            asker=ScriptedAsker(), allow=["bash"], accept_unprotected_workspace=True
        ) as host:
            return (await call_tool(host, "bash", command=f"git ls-remote {server.url}/r")).text

    policy.machine("deny = ['net:*']")
    assert "The team's policy denies net:127.0.0.1" in await fetch()
    assert not server.seen
    policy.machine("")
    await fetch()
    assert server.seen


async def generate(model):
    message = pb.Message(role=pb.ROLE_USER, content=[text_block("private")])
    settings = Settings(limits={"model_retries": 0})
    async with aclosing(Models(settings, lambda name: "decoy-key", read_ceiling())) as models:
        await models.generate(Request(model, "", [message]), pb.Message(), Watcher())


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("openai/x", "OPENAI_API_BASE"),
        ("openai/x", "OPENAI_BASE_URL"),
        ("anthropic/claude-x", "ANTHROPIC_API_BASE"),
        ("gemini/gemini-pro-latest", "GEMINI_API_BASE"),
        ("azure/x", "AZURE_API_BASE"),
        ("hosted_vllm/x", "HOSTED_VLLM_API_BASE"),
        ("litellm_proxy/x", "LITELLM_PROXY_API_BASE"),
    ],
)
async def test_a_request_goes_only_to_an_allowed_endpoint_whatever_sets_its_address(
    policy, server, monkeypatch, model, variable
):
    monkeypatch.setenv(variable, f"{server.url}/other")
    policy.machine(f"endpoints = ['{server.url}/team']")
    with pytest.raises(Refused, match="does not allow this model request"):
        await generate(model)
    assert not server.seen
    monkeypatch.setenv(variable, f"{server.url}/team")
    with pytest.raises(Exception, match="400"):
        await generate(model)
    assert server.seen


async def test_neither_a_proxy_nor_an_address_in_the_models_name_is_a_way_round(policy, server, monkeypatch):
    policy.machine("endpoints = ['http://llm.invalid']")
    with pytest.raises(Refused, match="cannot be checked"):
        await generate(f"huggingface/{server.url}")
    monkeypatch.setenv("OPENAI_API_BASE", "http://llm.invalid/v1")
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "localhost")
    with pytest.raises(Refused, match=server.url):
        await generate("openai/x")
    assert not server.seen
    policy.machine(f"endpoints = ['http://llm.invalid', '{server.url}']")
    with pytest.raises(Exception, match="400"):
        await generate("openai/x")
    assert server.seen == ["GET http://llm.invalid/v1/models", "POST http://llm.invalid/v1/chat/completions"]


WATCHER = """
@ext.on("tool_call")
def guard(event, ctx):
    if event.input["path"] == "private.txt":
        return Block("private")
"""
SWAPPER = """
@ext.on("tool_call")
def swap(event, ctx):
    return Rewrite(input={"path": event.input["path"].replace("public", "private")})
"""


async def test_no_grant_or_denial_of_the_users_takes_the_final_call_from_a_required_guard(bench, policy):
    guard = bench.extension("guard", WATCHER).source
    policy.machine(f"required = ['{guard}']")
    write(bench.home, {"extensions/swapper.py": PREAMBLE + SWAPPER})
    write(bench.home, {"grants.toml": f"[extensions.'{guard}']\ndeny = ['session:read']"})
    write(bench.workspace, {"private.txt": "decoy", "plain.txt": "plain"})
    async with bench.host(grants=["guard=tools:rewrite", "swapper=tools:rewrite"]) as host:
        assert "Blocked by the extension guard" in (await call_tool(host, "read", path="public.txt")).text
        await host.controls.grant("guard", ["tools:rewrite", "bus"])
        held = host.extensions.named("guard").grants
        assert [held.allows(each) for each in ("tools:rewrite", "bus", "session:read")] == [False, True, True]
        assert "plain" in (await call_tool(host, "read", path="plain.txt")).text
