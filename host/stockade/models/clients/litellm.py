"""Every other provider, through litellm. This is the only module that imports it.

Each call hands litellm an HTTP client of its own, which leads to the call's `Exchange`. So the user's proxy,
the team's endpoints and the hooks on a request apply, and a program's other uses of litellm are left alone.
"""

import json
import logging
import re
import warnings
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx
import litellm
import openai
from litellm.llms.azure.common_utils import BaseAzureLLM
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
from litellm.main import responses_api_bridge_check

from stockade.base.errors import UsageError
from stockade.models.clients.anthropic import thinking_block
from stockade.models.clients.client import Client, Endings
from stockade.models.clients.fitting import Fitted
from stockade.models.clients.openai_chat import ChatClient, chat_usage
from stockade.models.clients.openai_responses import ResponsesClient
from stockade.models.connections import Connections
from stockade.models.draft import Draft
from stockade.models.history import Json, WireTranscript
from stockade.models.rounds import Round
from stockade.models.routes import Route, base_variables, key_variables
from stockade.models.transport import Exchange
from stockade.policy.model_providers import missing_key
from stockade_protocol import pb

# litellm has no setting for a single call that does what these do.
for _logger in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
    logging.getLogger(_logger).disabled = True  # Its logs would print requests over the terminal.
warnings.filterwarnings("ignore", module=r"litellm\b")
warnings.filterwarnings("ignore", message="Pydantic serializer warnings")
litellm.suppress_debug_info = True
# Otherwise it downloads tokenizers, and passes off its own estimates as the provider's counts.
litellm.disable_token_counter = True

_WANTS_SDK = re.compile("AsyncHTTPHandler|not an instance of (Async)?(Azure)?OpenAI")
# Bedrock refuses a conversation that has tool calls, if the request has no tools.
_PLACEHOLDER_TOOL = {
    "name": "unavailable",
    "description": "Never call this.",
    "parameters": {"type": "object"},
}


class LitellmClient(ChatClient):
    endings = Endings(
        complete=(
            *ChatClient.endings.complete,
            "tool_use",
            "stop_sequence",
            "complete",
            "tool_call",
            "eos_token",
        ),
        out_of_tokens=(*ChatClient.endings.out_of_tokens, "max_tokens", "model_context_window_exceeded"),
        worth_retrying=(*ChatClient.endings.worth_retrying, "malformed_function_call", "malformed_tool_use"),
    )

    def takes_schema(self, schema: Json) -> bool:
        return bool(self.route.listing.schemas)

    def with_breakpoint(self, message: Json) -> Json:
        if message["role"] == "tool":
            return message | {"cache_control": {"type": "ephemeral"}}
        return super().with_breakpoint(message)

    def reasoning_fields(self, round_: Round) -> Json:
        if blocks := [block for thought in round_.thoughts if (block := thinking_block(thought))]:
            return {"thinking_blocks": blocks}
        fields = super().reasoning_fields(round_)
        for thought in round_.thoughts:
            if signatures := thought.data.get("thought_signatures"):
                fields["provider_specific_fields"] = {"thought_signatures": signatures}
        return fields

    def read_delta(self, delta: Json, draft: Draft) -> None:
        for thought in delta.get("thinking_blocks") or ():
            if thought.get("type") == "redacted_thinking":
                draft.start("reasoning").data |= {"redacted": thought.get("data"), "signature": ""}
                continue
            if thought.get("thinking"):
                draft.write("reasoning", thought["thinking"])
                delta["reasoning_content"] = None  # It repeats the same text.
            if signature := thought.get("signature"):
                draft.latest("reasoning").data["signature"] = signature
        super().read_delta(delta, draft)
        if signatures := delta.get("provider_specific_fields", {}).get("thought_signatures"):  # Gemini's.
            draft.data.setdefault("thought_signatures", []).extend(signatures)

    async def receive(
        self, call: Fitted, transcript: WireTranscript, exchange: Exchange, draft: Draft
    ) -> None:
        http = _http_client(exchange)

        async def ask(client: object) -> Any:
            arguments = self._arguments(
                call, transcript
            )  # They are built afresh, because litellm edits them.
            return await litellm.acompletion(**arguments, client=client, timeout=exchange.silence)

        try:
            answer = await ask(AsyncHTTPHandler(client=http))
        except Exception as error:
            # litellm reaches some models through OpenAI's SDK. It tells which only by refusing the other
            # kind of client, before it has sent anything.
            if exchange.traffic.address or not _WANTS_SDK.search(str(error)):
                raise
            answer = await ask(self._sdk_client(http))
        if not call.stream:
            return self._read(answer, draft)
        try:
            async for chunk in answer:
                self._read(chunk, draft)
        finally:
            # When a stream just ends, litellm makes up "stop". These hold what the provider sent.
            sent = answer.received_finish_reason or answer.intermittent_finish_reason or ""
            draft.ending = str(sent).lower() if draft.ending in ("", "stop", "tool_calls") else draft.ending

    def _read(self, answer: Any, draft: Draft) -> None:
        event = answer.model_dump(exclude_none=True, warnings=False)
        self.read_event(event, draft)
        for choice in event.get("choices", ())[:1]:
            # litellm calls every ending that it does not know a stop.
            native = choice.get("provider_specific_fields", {}).get("native_finish_reason")
            if native and draft.ending == "stop":
                draft.ending = str(native).lower()

    def _arguments(self, call: Fitted, transcript: WireTranscript) -> Json:
        arguments = self.fields(call) | {
            "model": self.route.model,
            "messages": [json.loads(item) for item in self.conversation(call, transcript)],
            "api_key": self.key,
            "drop_params": True,
            "thought_signature_in_tool_call_id": False,
            # litellm's own bridge to the Responses API drops the client that it is given.
            "_skip_responses_api_bridge": True,
            "max_retries": 0,
            "num_retries": 0,
        }
        if self.route.provider == "bedrock" and transcript.call_ids and not call.tools:
            arguments["tools"] = [{"type": "function", "function": dict(_PLACEHOLDER_TOOL)}]
        return arguments

    def _sdk_client(self, http: httpx.AsyncClient) -> Any:
        """The SDK's client with the address and the sign-in that litellm would give it."""
        if self.route.provider == "azure":
            return (
                BaseAzureLLM()
                .get_azure_openai_client(
                    api_key=self.key or litellm.get_secret("AZURE_OPENAI_API_KEY"),
                    api_base=litellm.get_secret("AZURE_API_BASE"),
                    api_version=litellm.get_secret("AZURE_API_VERSION") or litellm.AZURE_DEFAULT_API_VERSION,
                    model=self.route.name,
                    _is_async=True,
                )
                .with_options(http_client=http, max_retries=0)
            )
        _, _, key, base = litellm.get_llm_provider(self.route.model, api_key=self.key)
        if not base:  # The SDK would send the key and the conversation to OpenAI.
            variable = base_variables(self.route.provider)[0]
            raise UsageError(f"{self.route.model} needs its server's address. Set {variable}.")
        return openai.AsyncOpenAI(
            api_key=key or self.key or "none", base_url=base, http_client=http, max_retries=0
        )


class LitellmResponsesClient(ResponsesClient):
    """For the models that Azure, Bedrock and others serve through the Responses API."""

    async def receive(
        self, call: Fitted, transcript: WireTranscript, exchange: Exchange, draft: Draft
    ) -> None:
        arguments = self.fields(call) | {
            "model": f"{self.route.provider}/{self.route.name.removeprefix('responses/')}",
            "input": [json.loads(item) for item in transcript.items],
            "client": AsyncHTTPHandler(client=_http_client(exchange)),
        }
        answer = await litellm.aresponses(
            **arguments, api_key=self.key, drop_params=True, timeout=exchange.silence, num_retries=0
        )
        if not call.stream:
            return self.read_whole(answer.model_dump(mode="json", exclude_none=True, warnings=False), draft)
        async for event in answer:
            self.read_event(event.model_dump(mode="json", exclude_none=True, warnings=False), draft)

    def usage(self, counts: Json) -> pb.Usage:
        """litellm's logging may have turned the counts into those of chat completions by now."""
        return chat_usage(counts) if "prompt_tokens" in counts else super().usage(counts)


def _http_client(exchange: Exchange) -> httpx.AsyncClient:
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx.AsyncClient(transport=exchange, cookies=no_cookies, trust_env=False)


def _client_for(route: Route, connections: Connections, key: str | None, token: str | None) -> Client:
    variables = key_variables(route.provider)
    # Local servers and cloud platforms do without a key.
    if not key and set(variables) & set(litellm.validate_environment(route.model)["missing_keys"]):
        raise missing_key(route.model, variables[0])
    # The question is put for a call with tools and thinking, so that a session stays with one API.
    tools = [{"type": "function", "function": _PLACEHOLDER_TOOL}]
    found, _ = responses_api_bridge_check(route.name, route.provider, tools=tools, reasoning_effort="medium")
    kind = LitellmResponsesClient if found.get("mode") == "responses" else LitellmClient
    return kind(route, connections, key, token)


CLIENT = _client_for
