"""The Responses API on the user's ChatGPT plan, which takes a sign-in's token and only part of that API."""

import re
from collections.abc import AsyncIterator
from contextlib import nullcontext
from typing import Any

import httpx

from stockade.base.errors import StockadeError
from stockade.boundary.oauth.http import Http
from stockade.boundary.oauth.tokens import CHATGPT, SignedOut, SignIns
from stockade.models.catalogue import ModelListing
from stockade.models.clients import discovery
from stockade.models.clients.fitting import Fitted
from stockade.models.clients.openai_responses import ResponsesClient
from stockade.models.connections import Connections
from stockade.models.draft import Draft
from stockade.models.failures import Reported
from stockade.models.history import Json, WireTranscript
from stockade.models.interface import ModelError
from stockade.models.rounds import Round
from stockade.models.routes import Route
from stockade.models.transport import Exchange

_NAMESPACE = "stockade"
_SIGN_IN = "Run `stockade login chatgpt`, or type /login."
_REFUSED_FIELDS = ("max_output_tokens", "temperature", "top_p")
# The list of models also names levels that the API refuses.
_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
# Trying again cannot help with these.
_FINAL = {
    "subscription_sharing_usage_limit_exceeded": (
        "Your ChatGPT plan has reached its limit for stockade. See https://chatgpt.com/settings/usage, or "
        "choose another model."
    ),
    "subscription_sharing_user_not_eligible": "Your ChatGPT plan does not cover other apps. Use a key.",
}


class PlanClient(ResponsesClient):
    def __init__(self, route: Route, connections: Connections, sign_ins: SignIns) -> None:
        super().__init__(route, connections, None, None)
        self._sign_ins = sign_ins

    def convert(self, round_: Round) -> list[Json]:
        items = super().convert(round_)
        return [
            item | {"namespace": _NAMESPACE} if item["type"] == "function_call" else item for item in items
        ]

    def fields(self, call: Fitted) -> Json:
        body = {name: value for name, value in super().fields(call).items() if name not in _REFUSED_FIELDS}
        if tools := body.get("tools"):
            group = {"type": "namespace", "name": _NAMESPACE, "description": "The agent's tools."}
            body["tools"] = [group | {"tools": tools}]
        return body

    async def receive(
        self, call: Fitted, transcript: WireTranscript, exchange: Exchange, draft: Draft
    ) -> None:
        call.stream, rejected = True, ""  # It gives no reply in one piece.
        while True:
            await self._use_token(rejected)
            try:
                return await super().receive(call, transcript, exchange, draft)
            except Reported as error:
                status, said = (
                    exchange.traffic.responses[-1].status_code,
                    f"{exchange.traffic.error_body} {error}",
                )
                if code := re.search("|".join(_FINAL), said):
                    raise ModelError(_FINAL[code[0]]) from None
                if status != 401:
                    raise
                if rejected:
                    raise ModelError(f"ChatGPT did not accept your sign-in. {_SIGN_IN}") from None
                rejected = self.key or ""

    def events(self, response: httpx.Response) -> AsyncIterator[str]:
        response.headers.setdefault("content-type", "text/event-stream")  # Its streams may name no type.
        return super().events(response)

    async def ask_about_model(self) -> ModelListing:
        """A plan has no prices."""
        await self._use_token()
        listed = _list(await self.ask("/models"), "models")
        model = next((each for each in listed if discovery.dig(each, "slug") == self.route.name), None)
        efforts = [discovery.dig(each, "effort") for each in _list(model, "supported_reasoning_levels")]
        inputs = _list(model, "input_modalities")
        return ModelListing(
            context_tokens=discovery.tokens(discovery.dig(model, "context_window")),
            images="image" in inputs if inputs else None,
            thinking_levels=tuple(level for level in _LEVELS if level in efforts) or None,
            reasoning=True if efforts else None,
            sampling=False,
        )

    async def _use_token(self, rejected: str = "") -> None:
        try:
            sign_in = await self._sign_ins.current(
                CHATGPT, lambda: nullcontext(Http(self._connections.to)), rejected
            )
        except SignedOut as error:
            raise SignedOut(f"{self.route.model} needs a sign-in. {error} {_SIGN_IN}") from None
        except StockadeError as error:
            raise ModelError(str(error)) from None
        self.key = sign_in.access_token


def _list(value: object, key: str) -> list[Any]:
    found = discovery.dig(value, key)
    return found if isinstance(found, list) else []


CLIENT = PlanClient
