"""/extensions: what each extension is and holds, and the means to change that."""

import anyio
from textual.events import Key
from textual.strip import Strip

from stockade.base.errors import StockadeError
from stockade.base.questions import Answer, Choice, Question
from stockade.extensions.extension import Extension
from stockade.frontends.terminal.decision import hosts_frame
from stockade.frontends.terminal.desk import Desk
from stockade.frontends.terminal.lines import BLANK, cut, fill, hang, line, prose, window
from stockade.frontends.terminal.look import Look
from stockade.frontends.terminal.sheets import Drawn, Sheet
from stockade.host import Workbench
from stockade.policy.capabilities import Grants

_ACTIONS = {"g": "grant", "r": "revoke", "s": "restart", "d": "disable"}
_TONES = {"idle": "muted", "running": "success", "starting": "warning", "disabled": "muted"}
_COLUMNS = (("NAME", 24), ("STATE", 10), ("RUNNER", 10), ("MEMORY", 9), ("MEAN HOOK TIME", 21))
_LIST_ROWS, _REFUSALS = 5, 3
_ANOTHER = "another…"


class Inspector(Sheet):
    rank = 2
    hosts_own = True

    def __init__(
        self, workbench: Workbench, chosen: str, outcome: tuple[str, str], memory: dict[str, int]
    ) -> None:
        """`outcome` tells how the last action went, and in what colour."""
        super().__init__()
        self._workbench, self._outcome, self._memory = workbench, outcome, memory
        self._chosen = self._names.index(chosen) if chosen in self._names else 0

    @property
    def _names(self) -> list[str]:
        return list(
            dict.fromkeys(
                [*(each.name for each in self._workbench.extensions.all), *self._workbench.loader.failed]
            )
        )

    def draw(self, width: int, height: int, look: Look, now: float) -> Drawn:
        names, inner = self._names, width - 4
        if not names:
            hint = "None is loaded. Start with -e SOURCE, or run `stockade ext install SOURCE`."
            return hosts_frame("EXTENSIONS", prose(hint, inner), "esc close", width, look)
        self._chosen %= len(names)
        rows = [line("  ", *(fill(line((title, look("muted"))), size) for title, size in _COLUMNS))]
        rows += [
            self._row(names[i], i == self._chosen, look) for i in window(len(names), self._chosen, _LIST_ROWS)
        ]
        outcome = prose(self._outcome[0], inner, look(self._outcome[1]))[:3] if self._outcome[0] else []
        room = max(height - 3 - len(rows) - len(outcome), 1)
        details = self._details(names[self._chosen], inner, look)
        hint = "g grant · r revoke · s restart · d disable, enable" + " · pgdn" * (len(details) > room)
        shown = [*rows, BLANK, *details[self.page(len(details), room)], *outcome]
        return hosts_frame("EXTENSIONS", shown, f"{hint} · esc close", width, look)

    def press(self, key: Key) -> bool:
        if key.key in ("escape", "f2", "q"):
            self.finish()
        elif key.key in ("up", "down"):
            self._chosen, self.offset = self._chosen + (1 if key.key == "down" else -1), 0
        elif key.key in _ACTIONS and (names := self._names):
            self.finish(Answer(_ACTIONS[key.key], names[self._chosen % len(names)]))
        return True

    def _row(self, name: str, chosen: bool, look: Look) -> Strip:
        cells = [(name, "bold warning" if chosen else "text"), ("left out", "error")]
        if extension := _loaded(self._workbench, name):
            memory, calls = self._memory.get(name), extension.hook_calls
            cells[1:] = [
                (extension.state, _TONES.get(extension.state, "error")),
                (extension.runner or "-", "text"),
                (f"{memory >> 20} MB" if memory else "-", "text"),
                (f"{extension.hook_seconds * 1000 / calls:.1f} ms ({calls})" if calls else "-", "text"),
            ]
        sized = zip(cells, _COLUMNS, strict=False)
        drawn = (fill(cut(line((text, look(tone))), size - 1), size) for (text, tone), (_, size) in sized)
        return line(("▶ " if chosen else "  ", look("warning")), *drawn)

    def _details(self, name: str, width: int, look: Look) -> list[Strip]:
        facts = [("Problem", str(self._workbench.loader.failed.get(name, "")), "error")]
        if extension := _loaded(self._workbench, name):
            refused = list(dict.fromkeys(each.capability for each in reversed(extension.refusals)))
            facts = [
                ("Source", extension.source.id, "muted"),
                ("Problem", str(extension.error or ""), "error"),
                ("Holds", ", ".join(map(str, extension.grants)) or "nothing", "text"),
                ("Refused", "\n".join(refused[:_REFUSALS]), "warning"),
                ("Log", "\n".join(f"┆ {row[:200]}" for row in list(extension.log.recent)[:-51:-1]), "muted"),
            ]
        return [
            row
            for label, text, tone in facts
            if text
            for row in hang(prose(text, width - 11, look(tone)), line((f"  {label:<9}", look("muted"))))
        ]


async def show(desk: Desk, workbench: Workbench) -> None:
    memory: dict[str, int] = {}

    async def measure() -> None:
        while True:
            for extension in list(workbench.extensions.all):
                memory[extension.name] = (extension.process and await extension.process.memory()) or 0
            desk.redraw()
            await anyio.sleep(1)

    name, outcome = "", ("", "")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(measure)
        while answer := await desk.show(Inspector(workbench, name, outcome, memory)):
            name = answer.text
            try:
                outcome = (await _act(desk, workbench, answer.choice, name), "success")
            except StockadeError as error:
                outcome = (str(error), "error")
        tasks.cancel_scope.cancel()


async def _act(desk: Desk, workbench: Workbench, action: str, name: str) -> str:
    if action == "grant":
        return await _grant(desk, workbench, name)
    extension = workbench.extensions.named(name)
    if action == "restart":
        workbench.controls.restart(name)
        return f"Restarted {name}."
    if action == "disable" and extension.state == "disabled":
        workbench.controls.enable(name)
        return f"Enabled {name}."
    if action == "disable":
        workbench.controls.disable(name)
        return f"Disabled {name} until stockade exits."
    if not extension.grants:
        return f"{name} holds nothing."
    if capability := await _pick(desk, f"Take what from {name}?", extension.grants):
        await workbench.controls.revoke(name, [capability])
        lasts = " It stays denied until you grant it again." * (not Grants([capability]).sensitive)
        return f"Revoked {capability} from {name}.{lasts}"
    return ""


async def _grant(desk: Desk, workbench: Workbench, name: str) -> str:
    extension = _loaded(workbench, name)
    source = workbench.controls.source_of(name)
    held = extension.grants if extension else Grants()
    refused = [each.capability for each in extension.refusals] if extension else []
    wanted = Grants(
        [*source.manifest.capabilities, *source.manifest.optional, *filter(_is_capability, refused)]
    )
    lacking = Grants(each for each in wanted if not held.allows(each))
    # One that was left out starts only with all that it requires.
    chosen = Grants(source.manifest.capabilities)
    if extension:
        text = await _pick(desk, f"Give what to {name}?", lacking, Choice(_ANOTHER, _ANOTHER))
        if text == _ANOTHER:
            question = Question(
                kind="input", title="Name the capability", notes=("As in net:api.example.com",)
            )
            text = typed.text.strip() if (typed := await desk.ask(question)) else ""
        if not text:
            return ""
        chosen = Grants([text])
    if not await workbench.controls.ask_grant(name, chosen):
        return ""
    return f"Granted {', '.join(map(str, chosen))} to {name}."


async def _pick(desk: Desk, title: str, capabilities: Grants, *more: Choice) -> str:
    choices = (*(Choice(str(each), f"{each}: {each.describe()}") for each in capabilities), *more)
    answer = await desk.ask(Question(kind="select", title=title, choices=choices))
    return answer.choice if answer else ""


def _loaded(workbench: Workbench, name: str) -> Extension | None:
    return next((each for each in workbench.extensions.all if each.name == name), None)


def _is_capability(text: str) -> bool:
    """A refusal names whatever the extension asked for, which may be nonsense."""
    try:
        return bool(Grants([text]))
    except StockadeError:
        return False
