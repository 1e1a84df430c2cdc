"""What the agent asks of a model, whoever provides it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from stockade.errors import StockadeError
from stockade_protocol import pb


class ModelError(StockadeError):
    """A model call failed, and trying again as it is did not or would not help."""


class ContextOverflow(ModelError):
    """The conversation does not fit the model's context window."""


@dataclass
class Request:
    model: str
    system: str
    messages: Sequence[pb.Message]
    tools: Sequence[pb.ToolSpec] = ()
    settings: pb.ModelCallSettings = field(default_factory=pb.ModelCallSettings)
    # False still sends the schemas, which keeps the prompt cache warm, but forbids calls.
    tools_callable: bool = True
    # With a JSON Schema here, the reply's text is a JSON document.
    output_schema: dict[str, Any] | None = None
    stream: bool = True


class Watcher:
    """Follows one model call. Override what you need."""

    # Unless this is true, `headers`, `payload` and `response` are not called.
    wants_transport: bool = False

    def delta(self, delta: pb.Delta) -> None:
        """A piece of the reply arrived."""

    def retrying(self, attempt: int, seconds: float, reason: str) -> None:
        """What streamed so far is discarded, and retry number `attempt` starts after `seconds`."""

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
