"""The models that the user can choose from, in the order in which they are likely to be wanted."""

import re
from contextlib import suppress
from pathlib import Path

from stockade.agent.agent import Agent
from stockade.agent.environment import Feature
from stockade.config.paths import private_folder
from stockade.models.builtin import Models
from stockade.policy.model_providers import WELL_KNOWN
from stockade_protocol import pb

_REMEMBERED = 5
_DEFAULTS = [f"{name}/{provider.default_model}" for name, provider in WELL_KNOWN.items()]
_DATED = re.compile(r"\d{8}|\d{4}-\d\d-\d\d|-\d{4}\b")
_VERSION = re.compile(r"(?<![\d.])(\d)(?:[.-](\d{1,2}))?(?![\db])")


class ModelMenu(Feature):
    """Orders the models for a picker, and keeps the short list that one key steps through.

    The short list holds the models that the user chose lately, and the default of each provider with a key.
    """

    def __init__(self, models: Models, state: Path) -> None:
        self._models, self._file = models, state / "recent-models"

    async def entries(self, agent: Agent) -> dict[str, str]:
        """Each model's name and description: the short list first, then each provider's newest first."""
        listed = {info.id: _described(info) for info in await self._models.available()}
        first = self._short_list(agent, listed)
        return {name: listed.get(name, "") for name in (*first, *sorted(listed, key=_rank))}

    async def beside(self, agent: Agent, step: int) -> str | None:
        """The model that many places from the current one in the short list. None if it is the only one."""
        names = sorted(self._short_list(agent, {info.id: "" for info in await self._models.available()}))
        if (now := agent.selection.model) not in names or len(names) < 2:
            return None
        return names[(names.index(now) + step) % len(names)]

    def remember(self, *names: str) -> None:
        """Puts these at the head of the short list. A full disk must not stop a change of model."""
        kept = list(dict.fromkeys(filter(None, (*names, *self._recent()))))[:_REMEMBERED]
        with suppress(OSError):
            private_folder(self._file.parent)
            self._file.write_text("\n".join(kept), "utf-8")

    def _short_list(self, agent: Agent, listed: dict[str, str]) -> list[str]:
        # A local model is in no list, but its provider needs no key either.
        usable = [name for name in self._recent() if name in listed or not _lacks_key(name, listed)]
        defaults = [name for name in _DEFAULTS if name in listed]
        return list(dict.fromkeys(filter(None, (agent.selection.model, *usable, *defaults))))

    def _recent(self) -> list[str]:
        with suppress(OSError):
            return self._file.read_text("utf-8", "replace").splitlines()
        return []


def _lacks_key(model: str, listed: dict[str, str]) -> bool:
    provider = model.partition("/")[0]
    return provider in WELL_KNOWN and not any(name.startswith(f"{provider}/") for name in listed)


def _rank(model: str) -> tuple[bool, str, float, str]:
    """Dated snapshots go last. A name gives no release date, so its version number stands in for one."""
    maker, _, name = model.rpartition("/")
    version = _VERSION.search(_DATED.sub("", name))
    return bool(_DATED.search(name)), maker, -float(f"{version[1]}.{version[2] or 0}") if version else 0, name


def _described(info: pb.ModelInfo) -> str:
    window = info.context_tokens
    parts = [
        (f"{window / 1e6:.2g}M" if window >= 1e6 else f"{window // 1000}k") if window else "",
        f"${info.input_cost * 1e6:.3g} in, ${info.output_cost * 1e6:.3g} out" if info.output_cost else "",
        "thinks" * info.reasoning,
    ]
    return " · ".join(filter(None, parts))
