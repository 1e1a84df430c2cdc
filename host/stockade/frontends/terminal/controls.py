"""Decides who gets each key: a sheet, an extension's component, a shortcut or the editor."""

from textual.events import Key, Paste

from stockade.frontends.terminal.allowance import ALLOWANCE
from stockade.frontends.terminal.desk import Desk, Job
from stockade.frontends.terminal.keys import ANSWER_KEY, HELP, for_extension, typed
from stockade.frontends.terminal.sheets import Sheet
from stockade_protocol import pb

_QUIT_SECONDS = 1.5
_PAGES = {"pageup": -1, "pagedown": 1}
_SENDING_KEYS = ("enter", "alt+enter", "tab")
_SWITCH_EDITOR = "ctrl+right_square_bracket"
# The keys that only start a job. An extension's shortcut wins over these.
_JOBS: dict[str, Job] = {
    "ctrl+l": lambda hosted: hosted.run_built_in("model"),
    "ctrl+p": lambda hosted: hosted.cycle_model(1),
    "ctrl+shift+p": lambda hosted: hosted.cycle_model(-1),
    "ctrl+t": lambda hosted: hosted.cycle_thinking(),
    "f4": lambda hosted: hosted.switch_autonomy(),
    "ctrl+r": lambda hosted: hosted.drafting.search_history(),
    "ctrl+g": lambda hosted: hosted.drafting.edit_outside(),
    "ctrl+v": lambda hosted: hosted.drafting.attach_clipboard(),
}


class Controls:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._asked_to_quit = -_QUIT_SECONDS
        self._history: list[str] = []
        self._recalled = -1
        self._for_one_line = False  # the host's editor stands in for an extension's

    @property
    def _page(self) -> int:
        return max(self._desk.view_rows - 2, 1)

    async def press(self, key: Key) -> None:
        desk, sheet = self._desk, self._desk.top_sheet()
        desk.hint = ""
        if key.key == "ctrl+q":
            desk.leave()
        elif key.key == "f3" or (key.key == "ctrl+n" and not desk.focused and not desk.has_shortcut(key.key)):
            desk.screen.desks.show_next()
        elif key.key == "ctrl+z":
            desk.screen.suspend_job()
        elif key.key == "ctrl+c":
            self._back_out(sheet, key.time)
        elif key.key == "f2" and (not sheet or sheet.extension):
            desk.do(lambda hosted: hosted.inspect())
        elif sheet:
            await self._on_sheet(sheet, key)
        elif component := desk.focused:
            component.send(for_extension(key))
        elif not self._on_screen(key) and not self._on_menu(key) and not self._on_replacement(key):
            await self._on_editor(key)

    def paste(self, paste: Paste) -> None:
        desk, sheet = self._desk, self._desk.top_sheet()
        if sheet and not (sheet.has_keyboard and sheet.has_use_for("")):
            self._return_to_editor(sheet)
            self._paste_in_editor(paste.text)
        elif sheet:
            if sheet.heeds(paste.time) and sheet.draft is not None:
                desk.entry.write(paste.text)
                sheet.draft = desk.entry.text
            elif sheet.heeds(paste.time):
                sheet.paste(paste.text)
        elif component := desk.focused or desk.replacement:
            data = f"\x1b[200~{paste.text}\x1b[201~"
            component.send(pb.ComponentEvent(kind="paste", text=paste.text, data=data))
        else:
            self._paste_in_editor(paste.text)

    def _paste_in_editor(self, text: str) -> None:
        desk = self._desk
        if not (desk.hosted and desk.hosted.drafting.attach_dropped(text)):
            desk.editor.paste(text)
        desk.edited()

    def scroll(self, lines: int) -> None:
        desk, sheet = self._desk, self._desk.top_sheet()
        if sheet and sheet.overflows:
            sheet.offset += lines
        else:
            with ALLOWANCE.frame(again=desk.redraw):
                desk.viewport.scroll(lines, desk.view, desk.view_rows)

    async def _on_sheet(self, sheet: Sheet, key: Key) -> None:
        if key.key in _PAGES:
            return self.scroll(_PAGES[key.key] * (sheet.page_rows if sheet.overflows else self._page))
        if key.key == ANSWER_KEY and not sheet.has_keyboard:
            sheet.has_keyboard = sheet.heeds(key.time)
        elif key.key != "escape" and not (sheet.has_keyboard and _is_for(sheet, key)):
            await self._beside_sheet(sheet, key)
        elif not sheet.heeds(key.time):
            return
        elif not sheet.press(key):
            await self._desk.entry.press(key)
            sheet.draft = self._desk.entry.text
        elif key.key == "escape" and sheet.done.is_set() and sheet.stops_run:
            self._interrupt()

    async def _beside_sheet(self, sheet: Sheet, key: Key) -> None:
        """Lets the user go on writing in the editor while a question waits above it."""
        desk = self._desk
        self._return_to_editor(sheet)
        # The question may have covered a dialog or component in which the user was writing. That text is
        # kept in the editor, but it was not meant for the model, so Enter does not send it.
        covers = desk.focused or any(each.has_keyboard and not each.done.is_set() for each in desk.sheets)
        if not (covers and key.key in _SENDING_KEYS):
            await self._on_editor(key)

    def _return_to_editor(self, sheet: Sheet) -> None:
        sheet.has_keyboard = False
        if self._desk.replacement:
            # An extension's editor gets no keys during a question, so the host's takes over for this line.
            self._for_one_line = self._desk.own_editor = True

    def _back_out(self, sheet: Sheet | None, now: float) -> None:
        desk = self._desk
        if sheet:
            if not desk.hosted and not sheet.extension:
                return desk.leave() if desk is desk.screen.desks.main else desk.close()
            sheet.finish()
            if sheet.stops_run or sheet.extension:
                self._interrupt()
        elif desk.terminal and (component := desk.focused):
            desk.terminal.close(component)
        elif (desk.editor.text or desk.images) and not desk.replacement:
            desk.images = []
            desk.editor.put("", users_own=True)
            desk.edited()
        elif desk.working or desk.running:
            self._interrupt()
        elif now - self._asked_to_quit < _QUIT_SECONDS:
            desk.leave()
        else:
            self._asked_to_quit, desk.hint = now, "ctrl+c again to quit"

    def _interrupt(self) -> None:
        if self._desk.hosted:
            self._desk.hosted.interrupt()

    def _on_screen(self, key: Key) -> bool:
        desk = self._desk
        if key.key == _SWITCH_EDITOR:
            desk.own_editor, self._for_one_line = not desk.own_editor and bool(desk.replacement), False
        elif not typed(key) and desk.has_shortcut(key.key):
            desk.do(lambda hosted: hosted.shortcut(key.key))
        elif key.key == "escape" and (desk.working or desk.running) and not desk.menu.items:
            self._interrupt()
        elif key.key in _PAGES:
            self.scroll(_PAGES[key.key] * self._page)
        elif key.key == "ctrl+home":
            desk.viewport.to_start()
        elif key.key == "ctrl+end":
            desk.viewport.follow()
        elif key.key == "ctrl+o":
            desk.set_expanded(not desk.expanded)
        elif key.key in _JOBS:
            desk.do(_JOBS[key.key])
        elif key.key == ANSWER_KEY and desk.screen.desks.asking_elsewhere:
            desk.screen.desks.show_next()
        elif key.key == ANSWER_KEY and not desk.in_motion:
            # This is Pi's key for thinking. During work it could be meant for a question that has just gone.
            desk.do(_JOBS["ctrl+t"])
        elif key.key == "f1":
            desk.say(HELP)
            desk.viewport.follow()
        elif key.key == "alt+up" and desk.hosted:
            desk.hosted.take_back()
        else:
            return False
        return True

    def _on_menu(self, key: Key) -> bool:
        desk, menu = self._desk, self._desk.menu
        if not menu.items or desk.replacement:
            return False
        if key.key in ("up", "down"):
            menu.move(1 if key.key == "down" else -1)
        elif key.key == "escape":
            menu.dismiss()
        elif key.key == "tab":
            self._accept(then=" ")
        elif key.key == "enter" and (item := menu.current):
            # Enter finishes a name, but takes an argument or an extension's word only if it was chosen.
            naming = menu.is_command and " " not in menu.text
            if not menu.picked and (item.extension or (menu.is_command and not naming)):
                return False
            runs = menu.is_command and not item.extension
            if menu.picked or all(each.value != menu.text for each in menu.items):
                self._accept(then="" if runs else " ")
            return not runs
        else:
            return False
        return True

    def _accept(self, then: str) -> None:
        desk = self._desk
        if item := desk.menu.current:
            after = "" if item.extension or item.value.endswith("/") else then
            desk.editor.write(item.value + after, users_own=not item.extension, replacing=item.replacing)
            desk.edited()

    def _on_replacement(self, key: Key) -> bool:
        desk = self._desk
        if not (component := desk.replacement) or (key.key == "ctrl+d" and not desk.editor.text):
            return False
        if typed(key) in ("!", "/") and not desk.editor.text:
            # An extension's editor cannot send a command, so the host's takes this line.
            self._for_one_line = desk.own_editor = True
            return False
        desk.editor_has_keys = True
        component.send(for_extension(key))
        return True

    async def _on_editor(self, key: Key) -> None:
        desk, editor = self._desk, self._desk.editor
        if key.key == "enter" and editor.text[: editor.cursor].endswith("\\"):
            editor.write("\n", replacing=1)
        elif key.key == "enter":
            self._send(pb.DELIVERY_STEER if desk.working else pb.DELIVERY_UNSPECIFIED)
        elif key.key == "alt+enter" or (key.key == "tab" and desk.working and not desk.menu.wanted):
            self._send(pb.DELIVERY_FOLLOW_UP)
        elif key.key == "ctrl+d" and not editor.text:
            desk.leave()
        elif key.key not in ("up", "down") or not self._recall(1 if key.key == "up" else -1):
            await editor.press(key)
        if self._for_one_line and not editor.text:
            self._for_one_line = desk.own_editor = False
        desk.edited()

    def _send(self, delivery: pb.Delivery) -> None:
        desk, editor, text = self._desk, self._desk.editor, self._desk.editor.whole_text
        # A collapsed paste hides how it starts, so it can never be a command.
        literal = not editor.users_own or (text.startswith(("!", "/")) and text[0] != editor.text[0])
        if text.strip() or desk.images:
            desk.editor.put("", users_own=True)
            desk.viewport.follow()
            desk.do(lambda hosted: hosted.enter(text, delivery, literal))

    def _recall(self, step: int) -> bool:
        """Steps through the history, unless that would lose what the user has written."""
        desk, editor = self._desk, self._desk.editor
        if not editor.text and desk.hosted:
            self._history, self._recalled = desk.hosted.commands.history.recent(), -1
        elif self._recalled < 0 or editor.text != self._history[self._recalled]:
            return False
        if not -1 <= (index := self._recalled + step) < len(self._history):
            return False
        editor.put(self._history[index] if index >= 0 else "", users_own=True)
        self._recalled = index
        if index >= 0:
            self._history[index] = editor.text
        desk.edited()
        desk.menu.dismiss()
        return True


def _is_for(sheet: Sheet, key: Key) -> bool:
    return not typed(key) or sheet.has_use_for(typed(key))
