"""All that is on the screen. To the host it is the listener, the asker and the extensions' display."""

import math
import tomllib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Protocol

import anyio

from stockade.base.content import text_of
from stockade.base.events import Event, Notice, PromptReturned, Surface
from stockade.base.questions import Answer, Question
from stockade.boundary.calls.meter import Meter
from stockade.config.paths import Paths
from stockade.frontends.terminal.blocks import Canvas
from stockade.frontends.terminal.completion import Menu
from stockade.frontends.terminal.decision import DecisionSheet
from stockade.frontends.terminal.footer import Facts
from stockade.frontends.terminal.look import DARK, LIGHT, Look, automatic, custom
from stockade.frontends.terminal.sheets import Dialog, Sheet
from stockade.frontends.terminal.surfaces import Widgets
from stockade.frontends.terminal.viewport import Viewport
from stockade.frontends.terminal.widgets import Field
from stockade.frontends.transcript import Level
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.features.resources.themes import Theme
    from stockade.features.terminal import Component, Terminal
    from stockade.frontends.terminal.desks import Desks
    from stockade.frontends.terminal.hosting import Hosted
    from stockade.host import Workbench

Job = Callable[["Hosted"], Awaitable[object]]
_NOTICES_PER_MINUTE = 200  # from one extension; each stays in memory
_DIALOGS = ("select", "input", "editor")


class Screen(Protocol):
    """The terminal that a desk is drawn on."""

    desks: "Desks"

    def redraw(self) -> None: ...

    def copy_to_clipboard(self, text: str) -> None: ...

    def suspend_job(self) -> None: ...

    def lent(self) -> AbstractContextManager[None]:
        """Leaves the terminal to another program until the block ends. The host carries on meanwhile."""


class Desk:
    """What the screen shows of one workbench: its conversation, its editor and its open questions."""

    interactive = True

    def __init__(self, name: str, editor: Field, entry: Field, screen: Screen) -> None:
        """`editor` holds the prompt, and `entry` the text of whichever sheet is on top."""
        self.name, self.editor, self.entry, self.screen = name, editor, entry, screen
        self.workbench: Workbench | None = None
        self.terminal: Terminal | None = None
        self.hosted: Hosted | None = None  # set once the host has started
        self.viewport, self.widgets, self.menu, self.facts = Viewport(), Widgets(), Menu(), Facts()
        self.transcript = self.viewport.transcript
        self.images: list[pb.Image] = []  # these go with the next prompt
        self.look = {"dark": DARK, "light": LIGHT}.get(_saved_theme()) or automatic()
        self.size = (80, 24)
        self.view, self.view_rows = Canvas(80, self.look), 1
        self.expanded = self.theme_chosen = False
        self.own_editor = False  # chosen over an extension's
        self.editor_has_keys = False  # an extension's editor has had a key since it last sent a prompt
        self.hint = ""
        self.running = 0  # commands
        self.sheets: list[Sheet] = []
        self.leaving = anyio.Event()
        self.lifetime = anyio.CancelScope()
        self._jobs, self.jobs = anyio.create_memory_object_stream[Job](math.inf)
        self._notices = defaultdict[str, Meter](lambda: Meter(_NOTICES_PER_MINUTE))
        self._on_top: Sheet | None = None
        self._entry_of: Sheet | None = None

    @property
    def working(self) -> bool:
        return bool(self.workbench and not self.workbench.agent.idle)

    @property
    def state(self) -> str:
        if any(not sheet.done.is_set() and (sheet.hosts_own or sheet.extension) for sheet in self.sheets):
            return "needs an answer"
        return "starting" if not self.hosted else "working" if self.working or self.running else "idle"

    @property
    def has_answered(self) -> bool:
        return bool(self.workbench and self.workbench.agent.last_result)

    @property
    def in_motion(self) -> bool:
        return self.working or bool(self.running) or not self.hosted

    @property
    def components(self) -> list["Component"]:
        return list(self.terminal.components.values()) if self.terminal else []

    @property
    def focused(self) -> "Component | None":
        return next((each for each in reversed(self.components) if each.takes_focus), None)

    @property
    def replacement(self) -> "Component | None":
        editors = (each for each in reversed(self.components) if each.is_editor)
        return None if self.own_editor else next(editors, None)

    def has_shortcut(self, key: str) -> bool:
        return bool(self.hosted and self.hosted.has_shortcut(key))

    def do(self, job: Job) -> None:
        """Runs it once the host has started, and shows its error."""
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            self._jobs.send_nowait(job)

    def say(self, text: str, level: Level = "info") -> None:
        self.transcript.say(text, level)
        self.redraw()

    def leave(self) -> None:
        """Quits stockade."""
        for desk in self.screen.desks:
            desk.close()

    def hand_draft_to(self, other: "Desk") -> None:
        """Moves what is written or attached here to the end of what is written there."""
        other.images += self.images
        if text := self.editor.whole_text:
            users_own = self.editor.users_own and other.editor.users_own
            other.editor.put("\n\n".join(filter(None, (other.editor.whole_text, text))), users_own)
            other.edited()
        self.images = []
        self.editor.put("", users_own=True)

    def close(self) -> None:
        """Ends this desk's workbench. The first time, its extensions get to clean up."""
        if self.leaving.is_set() or not self.hosted:
            self.lifetime.cancel()
        self.leaving.set()
        self._jobs.close()
        for sheet in self.sheets:
            sheet.finish()

    def top_sheet(self) -> Sheet | None:
        """Also takes away what an extension may no longer show, and gives the sheet its text field."""
        if self.workbench and self.terminal:
            self.terminal.sweep()
            self.widgets.sweep(self.workbench)
            lapsed = {each.name for each in self.workbench.extensions.all if not each.allows("ui")}
            for sheet in self.sheets:
                if sheet.extension in lapsed:
                    sheet.finish()
        top = max(
            (each for each in self.sheets if not each.done.is_set()), key=lambda s: s.rank, default=None
        )
        if top is not self._on_top:
            if top:
                top.shown_at = None
            self._on_top = top
        if (writing := top if top and top.draft is not None else None) is not self._entry_of:
            self._entry_of = writing
            self.entry.put(writing.draft or "" if writing else "", users_own=False)
        return top

    async def show(self, sheet: Sheet) -> Answer | None:
        if self.leaving.is_set():
            return None
        self.sheets.append(sheet)
        try:
            self.redraw()
            await sheet.done.wait()
            return sheet.answer
        finally:
            self.sheets.remove(sheet)
            self.redraw()

    def looks(self) -> dict[str, Look]:
        found = {"auto": automatic(), "dark": DARK, "light": LIGHT}
        themes = self._themes()
        return found | {name: custom(name, each.colors) for name, each in themes.items() if name not in found}

    def edited(self) -> None:
        """Follows any change to the editor."""
        state = pb.EditorState(text=self.editor.text, cursor=self.editor.cursor)
        if self.menu.moved_to(state.text, state.cursor):
            self.do(lambda hosted: hosted.complete())
        if self.terminal:
            # Extensions can watch the editor, and a `!!` command is the user's alone.
            self.terminal.editor.set(pb.EditorState() if state.text.startswith("!!") else state)
        self.redraw()

    def _take_back(self, message: pb.Message) -> None:
        """Puts a prompt back in the editor. Hooks may have rewritten it, so it no longer counts as typed."""
        self.images += [block.image for block in message.content if block.HasField("image")]
        parts = (self.editor.text, text_of(message.content))
        self.editor.put("\n\n".join(filter(None, parts)), users_own=False)
        self.edited()

    def _themes(self) -> Mapping[str, "Theme"]:
        return self.workbench.features.resources.themes() if self.workbench else {}

    # The listener and the asker.

    def listen(self, event: Event, session_id: str) -> None:
        if self.workbench:
            if self.transcript.sync(self.workbench.agent.session):
                self.facts.count(self.workbench.agent.session)
            if session_id not in ("", self.workbench.agent.session.id) and not isinstance(event, Notice):
                return
        match event:
            case Notice(level="debug"):
                return
            case Notice() if event.extension and self._notices[event.extension].exceeded_by():
                return
            case Surface():
                self.widgets.put(event)
            case PromptReturned():
                self._take_back(event.message)
        self.transcript.take(event)
        self.redraw()

    async def ask(self, question: Question) -> Answer | None:
        if question.extension or question.kind in _DIALOGS or not question.choices:
            # The host opens a list only when the user asks for one. An extension can ask at any moment, so
            # its dialog gets the keyboard only while the user waits for a command and has written nothing.
            expected = not question.extension or bool(self.running and not self.editor.text)
            return await self.show(Dialog(question, has_keyboard=expected))
        return await self.show(DecisionSheet(question))

    # The display.

    def attach(self, workbench: "Workbench") -> None:
        self.workbench, self.terminal = workbench, workbench.features.terminal
        self.terminal.display = self
        self.transcript.sync(workbench.agent.session)
        self.facts.count(workbench.agent.session)
        self.publish_state()
        self.edited()

    def publish_state(self) -> None:
        if self.terminal:
            look, (width, height) = self.look, self.size
            state = pb.TerminalState(
                width=width,
                height=height,
                theme=look.name,
                themes=dict.fromkeys(["auto", "dark", "light", *self._themes()]),
                dark=look.dark,
                colors=look.colors,
                expanded=self.expanded,
            )
            self.terminal.state.set(state)

    def redraw(self) -> None:
        self.screen.redraw()

    def set_theme(self, name: str) -> bool:
        look = self.looks().get(name)
        if look:
            self.look, self.theme_chosen = look, True
        self.redraw()
        return bool(look)

    def set_expanded(self, expanded: bool) -> None:
        self.expanded = expanded
        self.redraw()

    def edit(self, extension: str, text: str, insert: bool) -> None:
        if insert:
            self.editor.write(text, users_own=False)
        else:
            self.editor.put(text, users_own=False)
        self.edited()

    def suggest(self, extension: str, prefix: str, items: Sequence[pb.Completion]) -> None:
        self.menu.offer(extension, len(prefix), items)
        self.redraw()

    async def submit(self, extension: str, text: str) -> bool:
        editor = self.replacement
        if not (editor and editor.owner.name == extension and self.editor_has_keys):
            return False
        self.editor_has_keys = False
        self.edit(extension, "", insert=False)
        self.viewport.follow()
        self.do(lambda hosted: hosted.prompt(text))
        return True


def _saved_theme() -> str:
    """A glance at the settings, so that the first frame has the right colours. The host reports mistakes."""
    with suppress(OSError, ValueError):
        return str(tomllib.loads(Paths.locate().settings.read_text(encoding="utf-8-sig")).get("theme"))
    return ""
