"""The limits, prices and abilities of known models.

`make generate` writes catalogue.tsv with one model on each line. A look-up searches the text and parses only
the line that it finds, so starting up costs one read of the file.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from stockade_protocol import pb

FILE = Path(__file__).with_name("catalogue.tsv")


class Prices(NamedTuple):
    """US dollars a token, for a prompt of more than `above` tokens."""

    above: int = 0
    input_cost: float | None = None
    output_cost: float | None = None
    cache_read_cost: float | None = None
    cache_write_cost: float | None = None


@dataclass(frozen=True)
class ModelListing:
    """What is known of one model. The defaults describe a model of which nothing is known."""

    # Empty for a model that the catalogue lacks.
    provider: str = ""
    # The model that this name stands for, if it is an alias such as claude-opus-latest.
    alias_of: str = ""
    context_tokens: int = 0
    max_output_tokens: int = 0
    prices: tuple[Prices, ...] = ()
    thinking_levels: tuple[str, ...] | None = None
    images: bool | None = None
    reasoning: bool | None = None
    tools: bool = True
    # Whether it takes temperature, top_p and top_k.
    sampling: bool = True
    # Whether it can be held to a JSON Schema.
    schemas: bool | None = None
    # Which of OpenAI's two APIs serve it.
    chat: bool = True
    responses: bool = False

    def describe(self, model: str) -> pb.ModelInfo:
        prices = self.prices[0] if self.prices else Prices()
        return pb.ModelInfo(
            id=model,
            context_tokens=self.context_tokens or None,
            max_output_tokens=self.max_output_tokens or None,
            input_cost=prices.input_cost,
            output_cost=prices.output_cost,
            cache_read_cost=prices.cache_read_cost,
            cache_write_cost=prices.cache_write_cost,
            images=self.images,
            reasoning=self.reasoning,
        )

    def cost(self, usage: pb.Usage) -> float | None:
        """None if the prices are not known."""
        if not self.prices:
            return None
        prices = [tier for tier in self.prices if not tier.above or usage.input_tokens > tier.above][-1]
        plain = prices.input_cost or 0
        read = plain if prices.cache_read_cost is None else prices.cache_read_cost
        return (
            max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0) * plain
            + usage.cache_read_tokens * read
            + usage.cache_write_tokens * (prices.cache_write_cost or plain)
            + usage.output_tokens * (prices.output_cost or 0)
        )


@lru_cache(maxsize=256)
def find(name: str) -> ModelListing | None:
    """Looks up a name as litellm lists it, which for some providers is without `PROVIDER/`."""
    row = _row(name)
    return _parse(row) if row and not name.startswith("#") else None


def models_of(provider: str) -> Iterator[tuple[str, ModelListing]]:
    """Each of a provider's models, by its `PROVIDER/NAME`."""
    for line in _text().splitlines():
        if f"\t{provider}\t" in line and (row := line.split("\t"))[1] == provider and line[0] != "#":
            yield f"{provider}/{row[0].removeprefix(f'{provider}/')}", _parse(row)


@cache
def providers() -> frozenset[str]:
    """Every provider that litellm can call."""
    return frozenset(_row("#providers")[1:])


@cache
def prefixes() -> frozenset[str]:
    """The first parts of listed names that are no provider's, such as meta-llama."""
    return frozenset(_row("#prefixes")[1:])


@cache
def _text() -> str:
    return FILE.read_text("utf-8")


def _row(name: str) -> list[str]:
    text = _text()
    start = text.find(f"\n{name}\t") + 1
    row = text[start : text.index("\n", start)].split("\t")
    return row if row[0] == name else []


def _parse(row: list[str]) -> ModelListing:
    _, provider, alias_of, context, output, tiers, levels, flags = row
    return ModelListing(
        provider=provider,
        alias_of=alias_of,
        context_tokens=int(context),
        max_output_tokens=int(output),
        prices=tuple(
            Prices(int(above), *(float(price) if price else None for price in prices.split(",")))
            for above, prices in (tier.split(":") for tier in tiers.split())
        ),
        thinking_levels=tuple(filter(None, levels.split(","))),
        images="i" in flags,
        reasoning="r" in flags,
        tools="t" in flags,
        sampling="s" in flags,
        schemas="j" in flags,
        chat="c" in flags,
        responses="p" in flags,
    )
