"""What each extension may spend of the user's money and disk, for as long as the host runs."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from stockade.agent.agent import Agent
from stockade.agent.environment import Environment, Feature
from stockade.agent.usage import estimate
from stockade.base.content import text_block
from stockade.base.errors import Refused
from stockade.models import Model, Request, Watcher
from stockade_protocol import pb

# For a call that sets no length: what it gets, and the least that is worth a call.
_USUAL_OUTPUT_TOKENS = 8192
_LEAST_OUTPUT_TOKENS = 256
_SAVED_BYTES = 64 << 20
_BYTES_PER_FILE = 64 << 10


@dataclass
class _Account:
    tokens: int = 0
    dollars: float = 0

    def add(self, usage: pb.Usage, sign: int = 1) -> None:
        self.tokens += sign * (usage.input_tokens + usage.output_tokens)
        self.dollars += sign * usage.cost


class Budget(Feature):
    """Counts what each extension spends, and refuses a model call that could take it over its limit."""

    def __init__(self, env: Environment) -> None:
        self._env = env
        # What has been spent, and what the calls under way could come to.
        self._accounts: defaultdict[str, _Account] = defaultdict(_Account)
        self._saved: Counter[str] = Counter()

    def check(self, extension: str) -> None:
        """Raises Refused if it has nothing left."""
        if min(self._left(extension)) <= 0:
            raise self._refusal(extension)

    def charge(self, extension: str, usage: pb.Usage) -> None:
        self._accounts[extension].add(usage)

    async def generate(self, extension: str, request: Request, reply: pb.Message, watcher: Watcher) -> None:
        """`Model.generate`, if the most that the call can cost fits in what is left."""
        self.check(extension)
        info, given = await self._env.models.info(request.model), request.settings
        sent = _size(request)
        tokens, dollars = self._left(extension)
        spare = dollars - sent * info.input_cost
        room = min(tokens - sent, spare / info.output_cost if info.output_cost else math.inf)
        most = min(given.max_output_tokens or _USUAL_OUTPUT_TOKENS, info.max_output_tokens or 2**31)
        if spare < 0 or room < (most if given.max_output_tokens else _LEAST_OUTPUT_TOKENS):
            raise self._refusal(extension)
        settings = pb.ModelCallSettings()
        settings.CopyFrom(given)
        settings.max_output_tokens = int(min(most, room))
        # An attempt that fails may be billed too.
        if given.max_retries > self._env.settings.limits.model_retries:
            settings.ClearField("max_retries")
        account, reserved = self._accounts[extension], _priced(sent, settings.max_output_tokens, info)
        account.add(reserved)
        unheard = settings.max_output_tokens
        try:
            await self._env.models.generate(replace(request, settings=settings), reply, watcher)
            unheard = 0
        except Exception:
            unheard = 0
            raise
        finally:
            # A provider may finish, and bill, a call that was cancelled.
            told = reply.usage
            written = told.output_tokens or unheard or estimate([reply])
            used = _priced(told.input_tokens or sent, written, info)
            used.cost = told.cost or used.cost
            account.add(reserved, -1)
            account.add(used)

    def models_for(self, agent: Agent, extension: str) -> Model:
        """Gives models whose calls the extension pays for. With no extension, gives the agent's own."""
        return _Budgeted(self, self._env.models, extension) if extension else agent.models

    def may_save(self, extension: str, size: int) -> bool:
        """Counts a file that the host would keep for it, and says whether that still fits."""
        self._saved[extension] += max(size, _BYTES_PER_FILE)
        return self._saved[extension] <= _SAVED_BYTES

    def _left(self, extension: str) -> tuple[int, float]:
        limits, account = self._env.settings.limits, self._accounts[extension]
        return (
            limits.extension_model_tokens - account.tokens,
            limits.extension_model_dollars - account.dollars,
        )

    def _refusal(self, extension: str) -> Refused:
        limits, account = self._env.settings.limits, self._accounts[extension]
        return Refused(
            f"This call does not fit in the model budget of {extension}, which has used or reserved "
            f"{account.tokens:,} of {limits.extension_model_tokens:,} tokens and ${account.dollars:.2f} of "
            f"${limits.extension_model_dollars:.2f}. Ask for less, or raise limits.extension_model_tokens "
            "or limits.extension_model_dollars."
        )


@dataclass(frozen=True)
class _Budgeted:
    budget: Budget
    models: Model
    extension: str

    async def generate(self, request: Request, reply: pb.Message, watcher: Watcher) -> None:
        await self.budget.generate(self.extension, request, reply, watcher)

    async def info(self, model: str) -> pb.ModelInfo:
        return await self.models.info(model)


def _size(request: Request) -> int:
    texts = [request.system, str(request.output_schema or "")]
    texts += (tool.description + tool.input_schema.text for tool in request.tools)
    return estimate([pb.Message(content=map(text_block, texts)), *request.messages])


def _priced(sent: int, written: int, info: pb.ModelInfo) -> pb.Usage:
    cost = sent * info.input_cost + written * info.output_cost
    return pb.Usage(input_tokens=sent, output_tokens=written, cost=cost)
