"""The only module that imports litellm. Reach it through `loading`, which prepares the environment."""

import logging
import math
import os
import warnings
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx
import litellm
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

from stockade.base.content import from_json, tool_calls
from stockade.base.errors import Refused, UsageError
from stockade.base.settings import Settings
from stockade.base.text import did_you_mean, one_line
from stockade.models.connections import Connections
from stockade.models.draft import Draft
from stockade.models.failures import CutShort, explain
from stockade.models.history import Chat, Dialect, chat_messages
from stockade.models.interface import ModelError, Request, Watcher
from stockade.models.transport import Exchange, Switch
from stockade.policy.ceiling import Ceiling
from stockade.policy.model_providers import WELL_KNOWN, KeySource, find_key, missing_key
from stockade_protocol import pb

# Our names for the settings that litellm takes as they are.
_PARAMETERS = {
    "max_output_tokens": "max_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
    "seed": "seed",
}
# Some of litellm's other providers bring a client of their own, which `Switch` would never see.
_THROUGH_SWITCH = (
    *(
        f"{name}/"
        for name in (*WELL_KNOWN, "azure", "bedrock", "hosted_vllm", "litellm_proxy", "ollama_chat")
    ),
    "vertex_ai/gemini",
    "vertex_ai/claude",
)


def _http_client(*_: object, **__: object) -> httpx.AsyncClient:
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx.AsyncClient(transport=Switch(), cookies=no_cookies, timeout=600, trust_env=False)


def _configure() -> None:
    for name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
        logging.getLogger(name).disabled = True
    warnings.filterwarnings("ignore", module=r"litellm\b")
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings")
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    # Otherwise it passes off its own estimates as the provider's counts.
    litellm.disable_token_counter = True
    # Lets it meet Anthropic's rules, as when thinking is switched on in the middle of a turn.
    litellm.modify_params = True
    # Its two ways to the network: OpenAI's SDK, and its own handler for every other provider.
    litellm.aclient_session = _http_client()
    AsyncHTTPHandler.create_client = _http_client


_configure()


@dataclass(frozen=True)
class _Route:
    provider: str
    name: str
    # Its entry in the price list; empty for a model that is not listed.
    listing: dict[str, Any]


@cache
def _route(model: str) -> _Route:
    try:
        name, provider, _, _ = litellm.get_llm_provider(model)
    except Exception:
        providers = [getattr(known, "value", known) for known in litellm.provider_list]
        hint = did_you_mean(model.partition("/")[0], providers) if "/" in model else ""
        raise UsageError(
            f"No provider is known for the model {one_line(model)!r}.{hint} Write it as PROVIDER/NAME; "
            "for a server that speaks OpenAI's format, use openai/NAME and set OPENAI_API_BASE."
        ) from None
    if not name:
        raise UsageError(f"{model} names no model. Write it as PROVIDER/NAME.")
    listing = litellm.model_cost.get(f"{provider}/{name}") or litellm.model_cost.get(name) or {}
    return _Route(provider, name, listing)


def _describe(model: str, listing: dict[str, Any]) -> pb.ModelInfo:
    return pb.ModelInfo(
        id=model,
        context_tokens=int(listing.get("max_input_tokens") or 0) or None,
        max_output_tokens=int(listing.get("max_output_tokens") or 0) or None,
        input_cost=listing.get("input_cost_per_token"),
        output_cost=listing.get("output_cost_per_token"),
        images=listing.get("supports_vision", False) if listing else None,
        reasoning=listing.get("supports_reasoning", False) if listing else None,
    )


def _key_variables(provider: str) -> tuple[str, ...]:
    if provider in WELL_KNOWN:
        return WELL_KNOWN[provider].variables
    spellings = (provider.upper(), provider.upper().replace("_", ""))
    return tuple(dict.fromkeys(f"{spelling}_API_KEY" for spelling in spellings))


class Backend:
    def __init__(self, settings: Settings, key: KeySource, ceiling: Ceiling) -> None:
        self._settings, self._key, self._ceiling = settings, key, ceiling
        self._connections = Connections(settings.network, ceiling.check_endpoint)

    def info(self, model: str) -> pb.ModelInfo:
        return _describe(model, _route(model).listing)

    def split(self, model: str) -> tuple[str, str]:
        """Its provider, and its name there."""
        route = _route(model)
        return route.provider, route.name

    def available(self) -> list[pb.ModelInfo]:
        has_key = cache(lambda provider: any(map(self._key, _key_variables(provider))))
        found = {}
        for name, listing in litellm.model_cost.items():
            provider = listing.get("litellm_provider", "")
            usable = listing.get("mode") in ("chat", "responses") and listing.get("supports_function_calling")
            if usable and not name.startswith("ft:") and has_key(provider):
                found[f"{provider}/{name.removeprefix(f'{provider}/')}"] = listing
        return [_describe(model, found[model]) for model in sorted(found)]

    async def aclose(self) -> None:
        await self._connections.aclose()

    def prepare(self, request: Request, reply: pb.Message, watcher: Watcher) -> Callable[[], Awaitable[None]]:
        """A function that makes one attempt at the request."""
        if self._ceiling.limits_endpoints and not request.model.startswith(_THROUGH_SWITCH):
            raise Refused(
                f"The team's policy limits where model requests go, which cannot be checked for "
                f"{one_line(request.model)}. Choose a model that starts with: {', '.join(_THROUGH_SWITCH)}."
            )
        route = _route(request.model)
        variables = _key_variables(route.provider)
        key = find_key(variables, self._key)
        # Local servers and cloud platforms do without one.
        if not key and set(variables) & set(litellm.validate_environment(request.model)["missing_keys"]):
            raise missing_key(request.model, variables[0])
        silence = request.settings.chunk_seconds or self._settings.limits.model_silence_seconds
        exchange = Exchange(self._connections, watcher, key, silence)
        call = partial(litellm.acompletion, api_key=key, timeout=silence, max_retries=0, num_retries=0)

        async def attempt() -> None:
            for name in ("content", "usage", "stop_reason"):
                reply.ClearField(name)
            # Built afresh, because litellm edits its arguments.
            arguments = _arguments(request, route, request.settings.thinking or self._settings.thinking)
            try:
                async with exchange.attempt():
                    await _receive(await call(**arguments), request, route, reply, Draft(exchange.show))
            except Exception as error:
                # Not chained: litellm's exceptions hold the request, key and all.
                raise explain(error, exchange, request.model, variables[0]) from None

        return attempt


def _arguments(request: Request, route: _Route, thinking: str) -> dict[str, Any]:
    claude = route.provider == "anthropic" or "claude" in route.name.lower()
    dialect = Dialect(
        request.model,
        images=not route.listing or bool(route.listing.get("supports_vision")),
        claude=claude and route.provider != "openai",
        images_in_results=claude and route.provider in ("anthropic", "bedrock", "vertex_ai"),
    )
    arguments: dict[str, Any] = {
        "model": request.model,
        "messages": chat_messages(request.system, request.messages, dialect),
        "drop_params": True,
        "thought_signature_in_tool_call_id": False,
    }
    for described, value in request.settings.ListFields():
        if described.name in _PARAMETERS:
            arguments[_PARAMETERS[described.name]] = value
    if request.settings.stop_sequences:
        arguments["stop"] = list(request.settings.stop_sequences)
    if route.listing.get("litellm_provider") in ("openai", "azure"):
        arguments.pop("top_k", None)  # OpenAI rejects it, and litellm would pass it on.
    if claude and thinking not in ("default", "none"):
        # Claude rejects thinking that would not fit in the reply, and thinking beside sampling settings.
        if arguments.get("max_tokens", math.inf) <= _thinking_budget(thinking):
            thinking = "default"
        else:
            arguments = {k: v for k, v in arguments.items() if k not in ("temperature", "top_p", "top_k")}
    if thinking != "default":
        arguments["reasoning_effort"] = thinking
        if route.provider == "openai" and not route.listing:
            arguments["allowed_openai_params"] = ["reasoning_effort"]
    if route.provider == "mistral":  # litellm overlooks this one, and would send the key to Mistral.
        arguments["api_base"] = os.environ.get("MISTRAL_API_BASE")
    if request.stream:
        arguments |= {"stream": True, "stream_options": {"include_usage": True}}
    if request.tools:
        arguments["tools"] = [_tool(spec) for spec in request.tools]
        if not request.tools_callable:
            arguments["tool_choice"] = "none"
    if request.output_schema is not None:
        schema = {"name": "output", "schema": request.output_schema}
        arguments["response_format"] = {"type": "json_schema", "json_schema": schema}
    return arguments


def _thinking_budget(level: str) -> int:
    budget: int = getattr(litellm.constants, f"DEFAULT_REASONING_EFFORT_{level.upper()}_THINKING_BUDGET", 0)
    return max(budget, 1024)  # The least that Anthropic takes.


def _tool(spec: pb.ToolSpec) -> Chat:
    schema = {"type": "object", "properties": {}} | (from_json(spec.input_schema) or {})
    function = {"name": spec.name, "description": spec.description, "parameters": schema}
    return {"type": "function", "function": function}


async def _receive(answer: Any, request: Request, route: _Route, reply: pb.Message, draft: Draft) -> None:
    finish = usage = None
    try:
        if request.stream:
            async for chunk in answer:
                usage = getattr(chunk, "usage", None) or usage
                for choice in chunk.choices[:1]:
                    draft.add(choice.delta.model_dump(exclude_none=True))
                    finish = choice.finish_reason or finish
            # When a stream just ends, litellm makes up "stop". These hold what the provider sent.
            if not (answer.received_finish_reason or answer.intermittent_finish_reason):
                finish = None
        else:
            usage, finish = getattr(answer, "usage", None), answer.choices[0].finish_reason
            draft.add(answer.choices[0].message.model_dump(exclude_none=True))
    finally:
        used_ids = (call.id for message in request.messages for call in tool_calls(message))
        reply.content.extend(draft.content(used_ids, finished=finish not in (None, "length")))
        if usage and (usage.prompt_tokens or usage.completion_tokens):
            reply.usage.CopyFrom(_usage(usage, route))
    if finish is None:
        raise CutShort
    if finish == "content_filter":
        raise ModelError(f"The content filter of {request.model} stopped the reply. Reword the request.")
    if finish == "length":
        reply.stop_reason = pb.STOP_REASON_LENGTH
    else:
        reply.stop_reason = pb.STOP_REASON_TOOL_USE if tool_calls(reply) else pb.STOP_REASON_STOP


def _usage(usage: Any, route: _Route) -> pb.Usage:
    """litellm writes zero for a count that it was not given, so zero is read as absent."""
    cost = getattr(usage, "cost", None) or None
    if cost is None and "input_cost_per_token" in route.listing:
        with suppress(Exception):  # A gap in the price list must not cost the user the reply.
            prices = litellm.cost_per_token(
                route.name, custom_llm_provider=route.provider, usage_object=usage
            )
            cost = sum(prices)
    return pb.Usage(
        input_tokens=usage.prompt_tokens or None,
        output_tokens=usage.completion_tokens or None,
        cache_read_tokens=getattr(usage.prompt_tokens_details, "cached_tokens", None) or None,
        cache_write_tokens=getattr(usage.prompt_tokens_details, "cache_creation_tokens", None) or None,
        reasoning_tokens=getattr(usage.completion_tokens_details, "reasoning_tokens", None) or None,
        cost=cost,
    )
