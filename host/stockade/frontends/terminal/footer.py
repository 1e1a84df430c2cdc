"""The host's own line at the foot of the screen."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from textual.strip import Strip

from stockade.base.lazy import lazy_module
from stockade.frontends.terminal.lines import cut, line, spread
from stockade.frontends.terminal.look import Look

if TYPE_CHECKING:
    from stockade.host import Workbench
    from stockade.sessions.session import Session

if TYPE_CHECKING:
    from stockade.agent import usage
    from stockade.features.git import head
else:
    head = lazy_module("stockade.features.git.head")
    usage = lazy_module("stockade.agent.usage")

_BRANCH_SECONDS = 1


@dataclass
class Facts:
    """What is too slow to work out for each frame."""

    runner: tuple[str, str] = ("", "muted")  # and its colour
    model: str | None = None  # the one that `limit` is for
    limit: int = 0
    tokens: int = 0
    cost: float | None = None
    _session: "Session | None" = None
    _branch: tuple[float, str] = (0, "")  # and when to read it again

    def count(self, session: "Session") -> None:
        """Has the next frame count its tokens again."""
        self._session = session

    def draw(self, workbench: "Workbench | None", width: int, look: Look) -> Strip:
        if not workbench:
            return line("  ", ("starting…", look("muted")))
        self._recount()
        chosen, autonomy = workbench.agent.selection, workbench.agent.autonomy
        share = self.tokens / self.limit if self.limit else 0
        others = sorted({each.runner for each in workbench.extensions.all if each.running} - {self.runner[0]})
        parts = [
            (chosen.thinking * (chosen.thinking != "default"), "muted"),
            (chosen.mode, "accent"),
            (chosen.profile, "accent"),
            (autonomy * (autonomy != "manual"), "warning"),
            (
                f"{share:.0%} of {_short(self.limit)}" if self.limit else f"{_short(self.tokens)} tokens",
                "error" if share > 0.9 else "warning" if share > 0.7 else "muted",
            ),
            ("" if self.cost is None else f"${self.cost:.{2 if self.cost >= 1 else 3}f}", "muted"),
            self.runner,
            ("+".join(each for each in others if not self.runner[0].startswith(each)), "success"),
        ]
        rest = line(*(line((" · ", look("border")), (text, look(tone))) for text, tone in parts if text), " ")
        model = line((chosen.model, look("muted")) if chosen.model else ("no model", look("warning")))
        right = line(cut(model, max(width - rest.cell_length - 2, 8)), rest)
        root, name = workbench.env.workspace.root, workbench.agent.session.info.name
        if time.monotonic() > self._branch[0]:
            self._branch = (time.monotonic() + _BRANCH_SECONDS, head.branch_of(root))
        after = f" ({self._branch[1]})" * bool(self._branch[1]) + f" · {name}" * bool(name)
        root = workbench.env.origin
        place = _from_home(root)
        if len(place) + len(after) + right.cell_length + 4 > width:
            place = root.name
        return spread(line("  ", (place + after, look("muted"))), right, width)

    def _recount(self) -> None:
        if session := self._session:
            spent, self._session = usage.spent(session), None
            self.tokens = usage.context_tokens(session)
            self.cost = spent.cost if spent.HasField("cost") else None


def _short(count: int) -> str:
    return f"{count / 1e6:.2g}M" if count >= 1e6 else f"{count / 1e3:.0f}k" if count >= 1e3 else str(count)


def _from_home(path: Path) -> str:
    home = Path("~").expanduser()
    return str("~" / path.relative_to(home) if path.is_relative_to(home) else path)
