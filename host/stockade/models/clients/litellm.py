"""Every other provider, through litellm. This is the only module that imports it.

Each call hands litellm an HTTP client of its own, which leads to the call's `Exchange`. So the user's proxy,
the team's endpoints and the hooks on a request apply, and a program's other uses of litellm are left alone.
"""

import json
import logging
import warnings
from collections.abc import Awaitable, Callable
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx
import litellm
from litellm.llms.azure.common_utils import BaseAzureLLM
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

from stockade.models.clients.anthropic import thinking_block
from stockade.models.clients.client import Endings
from stockade.models.clients.fitting import Fitted
from stockade.models.clients.openai_chat import ChatClient
from stockade.models.draft import Draft
from stockade.models.history import Json, Transcript, Transcripts
from stockade.models.interface import Request, Watcher
from stockade.models.rounds import Round
from stockade.models.routes import key_variables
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

# Lists that belong to a whole message, from the Responses API on Azure and from Gemini on Vertex.
_MESSAGE_FIELDS = ("reasoning_items", "thought_signatures")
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

    def prepare(
        self, request: Request, transcripts: Transcripts, reply: pb.Message, watcher: Watcher
    ) -> Callable[[], Awaitable[None]]:
        variables = key_variables(self.route.provider)
        # Local servers and cloud platforms do without a key.
        if not self.key and set(variables) & set(litellm.validate_environment(request.model)["missing_keys"]):
            raise missing_key(request.model, variables[0])
        return super().prepare(request, transcripts, reply, watcher)

    def with_breakpoint(self, message: Json) -> Json:
        if message["role"] == "tool":
            return message | {"cache_control": {"type": "ephemeral"}}
        return super().with_breakpoint(message)

    def reasoning_fields(self, round_: Round) -> Json:
        if blocks := [block for thought in round_.thoughts if (block := thinking_block(thought))]:
            return {"thinking_blocks": blocks}
        fields = super().reasoning_fields(round_)
        for thought in round_.thoughts:
            if items := thought.data.get("reasoning_items"):
                fields["reasoning_items"] = items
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
        extras = delta.get("provider_specific_fields") or {}
        for name in _MESSAGE_FIELDS:
            if items := delta.get(name) or extras.get(name):
                draft.data.setdefault(name, []).extend(items)

    async def receive(self, call: Fitted, transcript: Transcript, exchange: Exchange, draft: Draft) -> None:
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        http = httpx.AsyncClient(transport=exchange, cookies=no_cookies, trust_env=False)

        async def ask(client: object) -> Any:
            arguments = self._arguments(
                call, transcript
            )  # They are built afresh, because litellm edits them.
            return await litellm.acompletion(**arguments, client=client, timeout=exchange.silence)

        try:
            answer = await ask(AsyncHTTPHandler(client=http))
        except Exception:
            # litellm reaches some of Azure's models through OpenAI's SDK. It says so only by refusing the
            # other kind of client, before it has sent anything.
            if self.route.provider != "azure" or exchange.traffic.address or exchange.traffic.error:
                raise
            answer = await ask(self._azure_sdk().with_options(http_client=http, max_retries=0))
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
        event = answer.model_dump(exclude_none=True)
        self.read_event(event, draft)
        for choice in event.get("choices", ())[:1]:
            # litellm calls every ending that it does not know a stop.
            native = choice.get("provider_specific_fields", {}).get("native_finish_reason")
            if native and draft.ending == "stop":
                draft.ending = str(native).lower()

    def _arguments(self, call: Fitted, transcript: Transcript) -> Json:
        arguments = self.fields(call) | {
            "model": self.route.model,
            "messages": [json.loads(item) for item in self.conversation(call, transcript)],
            "api_key": self.key,
            "drop_params": True,
            "thought_signature_in_tool_call_id": False,
            "max_retries": 0,
            "num_retries": 0,
        }
        if self.route.provider == "bedrock" and transcript.call_ids and not call.tools:
            arguments["tools"] = [{"type": "function", "function": dict(_PLACEHOLDER_TOOL)}]
        return arguments

    def _azure_sdk(self) -> Any:
        """The client that litellm would make, which knows each of Azure's ways to sign in."""
        return BaseAzureLLM().get_azure_openai_client(
            api_key=self.key or litellm.get_secret("AZURE_OPENAI_API_KEY"),
            api_base=litellm.get_secret("AZURE_API_BASE"),
            api_version=litellm.get_secret("AZURE_API_VERSION") or litellm.AZURE_DEFAULT_API_VERSION,
            model=self.route.name,
            _is_async=True,
        )


CLIENT = LitellmClient
