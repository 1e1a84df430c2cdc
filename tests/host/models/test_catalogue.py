"""What is known of each model, and where its requests would go. Nothing here dials a default address."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from stockade.base.errors import UsageError
from stockade.models import catalogue, default_model, loading
from stockade.models.routes import find_route
from stockade.policy.model_providers import WELL_KNOWN
from stockade_protocol import pb
from support.model_calls import ask, models_for
from support.model_server import ModelServer, Reply

GENERATOR = Path(__file__).parents[3] / "scripts/generate_catalogue.py"


async def info(server, model=None, **options):
    async with models_for(server, **options) as models:
        return await models.info(model or server.model)


def test_the_catalogue_is_what_the_installed_litellm_lists():
    current = runpy.run_path(str(GENERATOR))["text"]() == catalogue.FILE.read_text()
    assert current, "Run make generate."


@pytest.mark.parametrize("tokens", [1000, 300_000])
@pytest.mark.parametrize(
    "model",
    ["anthropic/claude-sonnet-5-5", "openai/gpt-6.2-sol", "gemini/gemini-3.1-pro-preview", "xai/grok-4.7"],
)
def test_limits_and_costs_agree_with_litellms(model, tokens):
    litellm = loading.start("litellm").result().litellm
    listing = find_route(model).listing
    usage = litellm.Usage(
        prompt_tokens=tokens, completion_tokens=70, prompt_tokens_details={"cached_tokens": 600}
    )
    ours = listing.cost(pb.Usage(input_tokens=tokens, output_tokens=70, cache_read_tokens=600))
    assert ours == pytest.approx(sum(litellm.cost_per_token(model, usage_object=usage)))
    assert listing.context_tokens == litellm.get_model_info(model)["max_input_tokens"]


@pytest.mark.parametrize("provider", WELL_KNOWN)
async def test_a_key_makes_its_providers_models_available_and_picks_a_listed_default(provider):
    keys = {WELL_KNOWN[provider].variables[-1]: "decoy"}
    async with models_for(SimpleNamespace(env=keys)) as models:
        available = [model.id for model in await models.available()]
    assert {model.split("/")[0] for model in available} == {provider}
    assert default_model(keys.get) in available


def test_there_is_no_default_model_without_a_key():
    assert default_model({}.get) is None


@pytest.mark.parametrize(
    ("model", "client", "name", "base"),
    [
        ("claude-sonnet-5-5", "anthropic", "claude-sonnet-5-5", "https://api.anthropic.com"),
        ("anthropic/claude-opus-latest", "anthropic", "claude-opus-5-5", "https://api.anthropic.com"),
        ("openai/gpt-6.2-sol", "responses", "gpt-6.2-sol", "https://api.openai.com/v1"),
        ("openai/gpt-3.5-turbo", "chat", "gpt-3.5-turbo", "https://api.openai.com/v1"),
        ("groq/openai/gpt-oss-120b", "chat", "openai/gpt-oss-120b", "https://api.groq.com/openai/v1"),
        ("ollama/llama3", "ollama", "llama3", "http://localhost:11434"),
        ("bedrock/us.anthropic.claude-opus-5-5", "litellm", "us.anthropic.claude-opus-5-5", ""),
    ],
)
def test_a_name_leads_to_its_client_and_default_address(model, client, name, base):
    route = find_route(model)
    assert (route.client, route.name, route.base) == (client, name, base)


def test_a_compatible_server_gets_chat_completions_unless_the_model_needs_responses(monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", "http://model.invalid/v1")
    assert find_route("openai/gpt-5.5").client == find_route("openai/home-made", "high").client == "chat"
    assert (
        find_route("openai/gpt-5.5", "high").client == find_route("openai/gpt-5.5-pro").client == "responses"
    )


@pytest.mark.parametrize("name", ["#providers", "gpt-4.1\topenai", "\ngpt-4.1", "gpt-4.", ""])
def test_a_name_matches_a_whole_entry_or_none(name):
    with pytest.raises(UsageError, match="PROVIDER/NAME"):
        find_route(name)


async def test_info_gives_what_is_known_and_nothing_else():
    with ModelServer() as server:
        known = await info(server, "anthropic/claude-sonnet-4-5")
        assert (known.context_tokens, known.input_cost, known.images) == (200_000, 3e-6, True)
        assert await info(server, "openai/home-made") == pb.ModelInfo(id="openai/home-made")


async def test_the_settings_describe_a_model_that_the_catalogue_lacks():
    given = {"context_tokens": 32_000, "input_cost": 1e-6, "output_cost": 2e-6, "images": False}
    config = {"providers": {"openai": {"models": {"home-made": given}}}}
    with ModelServer(Reply("Hi", usage={"input": 100, "output": 10}), name="home-made") as server:
        async with models_for(server, config) as models:
            assert await models.info(server.model) == pb.ModelInfo(id=server.model, **given)
            assert pb.ModelInfo(id=server.model, **given) in await models.available()
            assert (await ask(server, models=models)).usage.cost == pytest.approx(120e-6)


@pytest.mark.parametrize(
    ("facts", "window"),
    [
        (
            {
                "/v1/models": {
                    "data": [{"id": "other", "max_model_len": 1}, {"id": "mine", "max_model_len": 4096}]
                }
            },
            4096,
        ),
        ({"/v1/models": {"data": [{"id": "mine", "context_length": 2**40}]}}, 0),
        ({"/v1/models": {"data": "nonsense"}}, 0),
        ({"/v1/models": [None]}, 0),
    ],
)
async def test_a_server_is_asked_once_about_an_unlisted_model(facts, window):
    with ModelServer("Hi", name="mine") as server:
        server.facts = facts
        async with models_for(server) as models:
            assert (await models.info(server.model)).context_tokens == window
            await ask(server, models=models)
    assert len(server.asked) == 1


@pytest.mark.parametrize(
    ("shown", "setting", "window"),
    [
        ({}, None, 65_536),
        ({"model_info": {"general.architecture": "llama", "llama.context_length": 8192}}, None, 8192),
        ({"parameters": "stop  x\nnum_ctx      20000"}, None, 20_000),
        ({}, 100_000, 100_000),
    ],
)
async def test_ollama_is_sent_tools_and_the_window_that_compaction_counts_on(shown, setting, window):
    with ModelServer("Hi", wire="ollama") as server:
        server.facts = {"/api/show": server.facts["/api/show"] | shown}
        async with models_for(server, {"providers": {"ollama": {"context_tokens": setting}}}) as models:
            assert (await models.info(server.model)).context_tokens == window
            await ask(server, models=models)
    [request] = server.requests
    assert (request.body["options"]["num_ctx"], list(request.tools), request.system) == (
        window,
        ["read"],
        "Be brief.",
    )


async def test_a_model_whose_server_tells_its_window_is_compacted_before_it_overflows(bench):
    full = Reply("One.", usage={"input": 7000, "output": 10})
    with bench.model(full, "A summary.", "Two.", name="mine") as server:
        server.facts = {"/v1/models": {"data": [{"id": "mine", "max_model_len": 8000}]}}
        async with bench.host() as host:
            await host.agent.run("Long " * 3000)
            assert (await host.agent.run("Again")).text == "Two."
    assert "A summary." in server.requests[2].text
