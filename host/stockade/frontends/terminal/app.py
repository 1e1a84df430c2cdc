"""The Textual application: it paints the desk, hands it input, and runs the host beside it."""

import asyncio
import importlib
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import anyio
from textual import events
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.message import Message
from textual.worker import WorkerFailed

from stockade.base.lazy import lazy_module
from stockade.base.text import one_line
from stockade.frontends.terminal.allowance import ALLOWANCE
from stockade.frontends.terminal.controls import Controls
from stockade.frontends.terminal.desk import Desk
from stockade.frontends.terminal.desks import Desks
from stockade.frontends.terminal.layout import ASKING, Layout
from stockade.frontends.terminal.look import Look
from stockade.frontends.terminal.widgets import Field, LinesWidget

if TYPE_CHECKING:
    from stockade.frontends.terminal import hosting, outside
else:
    hosting = lazy_module("stockade.frontends.terminal.hosting")
    outside = lazy_module("stockade.frontends.terminal.outside")

_FRAME_SECONDS = 1 / 40
_WHEEL_LINES = 3
_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"


class TerminalApp(App[None], inherit_bindings=False):
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    Screen { overflow: hidden hidden; }
    Field, Field:focus {
        height: 1; border: none; padding: 0 1 0 2; background: $background; scrollbar-size: 0 0;
    }
    Field.dialog, Field.dialog:focus { border-left: solid $frame; border-right: solid $frame; padding: 0 1; }
    Field.decision, Field.decision:focus {
        border-left: double $warning; border-right: double $warning; padding: 0 1; background: $surface;
    }
    Field > .text-area--placeholder { color: $muted; }
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        # With NO_COLOR, Textual would otherwise draw in shades of grey.
        super().__init__(ansi_color=bool(os.environ.get("NO_COLOR")))
        self.failure: BaseException | None = None
        self._options = options
        self._above, self._below = LinesWidget(), LinesWidget()
        self._stale, self._is_lent = anyio.Event(), False
        self._parts: dict[Desk, tuple[Controls, Layout]] = {}
        self._spare_fields: list[tuple[Field, Field]] = []
        self.desks = Desks(self._make_desk, self._drop_desk)
        self._look: Look | None = None
        self._title = ""
        self._wear(self.desk.look)

    @property
    def desk(self) -> Desk:
        """The desk that is on the screen."""
        return self.desks.current

    @property
    def _controls(self) -> Controls:
        return self._parts[self.desk][0]

    def get_theme_variable_defaults(self) -> dict[str, str]:
        return {"muted": "grey", "frame": "grey"}

    def compose(self) -> ComposeResult:
        yield from (self._above, self.desk.editor, self.desk.entry, self._below)

    def on_mount(self) -> None:
        # Textual makes tasks start eagerly, which the host is neither written nor tested for.
        asyncio.get_running_loop().set_task_factory(None)
        self._emit(_SAVE_TITLE)
        self.paint()
        self.run_worker(self._paint_on(), exit_on_error=True)
        self.call_after_refresh(lambda: self.run_worker(self._serve()))

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key):
            await self._controls.press(event)
        elif isinstance(event, events.Paste):
            self._controls.paste(event)
        elif isinstance(event, events.MouseScrollUp | events.MouseScrollDown):
            self._controls.scroll(_WHEEL_LINES * (1 if isinstance(event, events.MouseScrollDown) else -1))
        else:
            await super().on_event(event)
            if not isinstance(event, events.Resize | events.MouseUp):
                return
        self.desk.redraw()

    def on_text_selected(self) -> None:
        if text := self.screen.get_selected_text():
            self.copy_to_clipboard(text)

    def redraw(self) -> None:
        self._stale.set()

    def suspend_job(self) -> None:
        if self._driver and self._driver.can_suspend:
            with self.lent():
                outside.stop_until_resumed()

    @contextmanager
    def lent(self) -> Iterator[None]:
        self._emit(_RESTORE_TITLE)
        # The stack is closed with no error in it, since Textual would not take the terminal back after one.
        stack, self._is_lent = ExitStack(), True
        try:
            stack.enter_context(self.batch_update())
            with suppress(SuspendNotSupported):
                stack.enter_context(self.suspend())
            yield
        finally:
            stack.close()
            self._is_lent, self._title = False, ""
            self._emit(_SAVE_TITLE)
            self.refresh(layout=True)
            self.redraw()

    def paint(self) -> None:
        now = Message().time  # by the clock that keys are stamped with
        with ALLOWANCE.frame(again=self.desk.redraw):
            frame = self._parts[self.desk][1].frame(self.size.width, self.size.height, now)
        self._wear(frame.look)
        ground = frame.look("text on background")
        self._above.show(frame.above, ground)
        self._below.show(frame.below, ground)
        for field in (each for desk in self.desks for each in (desk.editor, desk.entry)):
            field.display = field is frame.field
        if frame.field:
            frame.field.styles.height = frame.field_rows
        if self.focused is not frame.field:
            self.set_focus(frame.field, scroll_visible=False)
        if frame.title != self._title:
            self._title = frame.title
            if frame.title == ASKING and not self.app_focus:
                self.bell()
            self._emit(f"\x1b]2;{one_line(frame.title)}\x07")

    async def _paint_on(self) -> None:
        while True:
            with anyio.move_on_after(0.1 if any(desk.in_motion for desk in self.desks) else 1):
                await self._stale.wait()
            self._stale, began = anyio.Event(), time.thread_time()
            if not self._is_lent:
                self.paint()
            # However much there is to draw, most of the time is left for keys.
            await anyio.sleep(max(_FRAME_SECONDS, 3 * (time.thread_time() - began)))

    async def _serve(self) -> None:
        try:
            await anyio.to_thread.run_sync(_import_the_rest)
            await hosting.serve(self.desks.main, self._options)
        except Exception as error:
            self.failure = error
        self._emit(_RESTORE_TITLE)
        self.exit()

    def _make_desk(self, name: str) -> Desk:
        fields = self._spare_fields.pop() if self._spare_fields else (Field(), Field())
        if self._parts and not fields[0].is_attached:  # `compose` mounts the first desk's fields.
            fields[0].display = fields[1].display = False
            self.screen.mount(*fields, before=self._below)
        desk = Desk(name, *fields, self)
        self._parts[desk] = Controls(desk), Layout(desk)
        return desk

    def _drop_desk(self, desk: Desk) -> None:
        """Its fields are hidden and used again, since Textual fails if it draws one that is being removed."""
        del self._parts[desk]
        desk.editor.display = desk.entry.display = False
        self._spare_fields.append((desk.editor, desk.entry))

    def _wear(self, look: Look) -> None:
        if look != self._look:
            self._look = look
            self.register_theme(theme := look.theme())
            self.theme = theme.name

    def _emit(self, sequence: str) -> None:
        if self._driver and not self._is_lent:
            self._driver.write(sequence)

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, which may hold a key."""
        error = self._exception
        self.failure = error.error if isinstance(error, WorkerFailed) else error
        self._close_messages_no_wait()


def _import_the_rest() -> None:
    for name in ("hosting", "markdown"):
        importlib.import_module(f"{__package__}.{name}")
