"""What the agent asks of a model, whoever provides it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from stockade.base.errors import StockadeError
from stockade_protocol import pb


class ModelError(StockadeError):
    """A model call failed, and trying again as it is did not or would not help."""


class ContextOverflow(ModelError):
    """The conversation does not fit the model's context window."""


class Turn(Protocol):
    """The conversation that a reply is part of, for a provider that acts before its reply has ended."""

    session_id: str
    handle: str
    # The extension that is the model, if one is. It sets this.
    provider: str

    async def approve(self, call: pb.ToolCall) -> pb.ToolDecision:
        """Whether the provider may run the call itself."""

    def show(self, call: pb.ToolCall) -> None:
        """The call has begun."""

    async def run(self, call: pb.ToolCall) -> pb.ToolResult:
        """Takes a call that was shown the whole way."""

    async def report(self, call: pb.ToolCall, result: pb.ToolResult) -> None:
        """Scrubs, shortens and shows the result of a call that the host did not run."""

    async def keep(self, messages: list[pb.Message]) -> None:
        """Stores the reply so far, and the results of its calls, even if cancelled."""


@dataclass
class Request:
    model: str
    system: str
    # A message must not be changed once it has been sent, because its encoded form is kept.
    messages: Sequence[pb.Message]
    tools: Sequence[pb.ToolSpec] = ()
    settings: pb.ModelCallSettings = field(default_factory=pb.ModelCallSettings)
    # False still sends the schemas, which keeps the prompt cache warm, but forbids calls.
    tools_callable: bool = True
    # With a JSON Schema here, the reply's text is a JSON document.
    output_schema: dict[str, Any] | None = None
    # What the caller prefers. The model's needs and the user's settings come first.
    stream: bool = True
    # None for a side generation.
    turn: Turn | None = None


class Watcher:
    """Follows one model call. Override what you need."""

    # Unless this is true, `headers`, `payload` and `response` are not called.
    wants_transport: bool = False
    # False skips `payload` alone, which spares parsing the whole conversation for each request.
    wants_payload: bool = True

    def delta(self, delta: pb.Delta) -> None:
        """A piece of the reply arrived."""

    def retrying(self, attempt: int, seconds: float, reason: str) -> None:
        """What streamed so far is discarded, and retry number `attempt` starts after `seconds`."""

    def notice(self, text: str) -> None:
        """Something was left out of the request, and the user should know."""

    async def headers(self, headers: dict[str, str]) -> dict[str, str]:
        """Returns the headers to send. Those that carry a key or steer the request are not offered."""
        return headers

    async def payload(self, payload: dict[str, Any]) -> dict[str, Any]:
        """Returns the body to send, in the provider's own format."""
        return payload

    async def response(self, status: int, headers: dict[str, str]) -> None:
        """The provider answered an attempt; its body is not read yet."""


class Model(Protocol):
    async def generate(self, request: Request, reply: pb.Message, watcher: Watcher) -> None:
        """Fills `reply` in place, so that after cancellation or failure it holds what arrived."""

    async def info(self, model: str) -> pb.ModelInfo:
        """The model's limits and prices. What is unknown is absent."""


class Provided(Protocol):
    """The models of extensions. None stands for a model that is no extension's."""

    def ids(self) -> list[str]:
        """Of the providers."""

    def available(self) -> list[pb.ModelInfo]: ...

    async def info(self, model: str) -> pb.ModelInfo | None: ...

    async def prepare(
        self, request: Request, reply: pb.Message, watcher: Watcher
    ) -> Callable[[], Awaitable[None]] | None:
        """A function that makes one attempt at the request."""
