"""Shares out the screen. The host's parts come first, and extensions get a bounded part of what is left."""

from dataclasses import dataclass

from textual.strip import Strip

from stockade.base.content import text_of
from stockade.base.text import one_line
from stockade.frontends.terminal.blocks import Canvas
from stockade.frontends.terminal.desk import Desk
from stockade.frontends.terminal.lines import BLANK, cut, from_extension, line, rule
from stockade.frontends.terminal.look import Look
from stockade.frontends.terminal.sheets import Drawn, Sheet
from stockade.frontends.terminal.surfaces import boxed, overlaid
from stockade.frontends.terminal.widgets import Field
from stockade_protocol import pb

ASKING = "stockade is asking"
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MENU_ROWS, _QUEUE_ROWS = 7, 3
_QUEUED = {pb.DELIVERY_STEER: "steering", pb.DELIVERY_NEXT_TURN: "with the next prompt"}
_SMALLEST = (30, 12)


@dataclass
class Frame:
    above: list[Strip]
    field: Field | None
    field_rows: int
    below: list[Strip]
    look: Look
    title: str


class Layout:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._busy_since: float | None = None

    def frame(self, width: int, height: int, now: float) -> Frame:
        desk, sheet = self._desk, self._desk.top_sheet()
        guarded = bool(sheet and sheet.hosts_own)
        look = desk.look.built_in if guarded else desk.look
        desk.size = (width, height)
        desk.publish_state()
        if width < _SMALLEST[0] or height < _SMALLEST[1]:
            if sheet:
                sheet.shown_at = None  # what cannot be read cannot be answered
            return Frame([line("The window is too small.")], None, 0, [], look, "stockade")

        waiting = bool(sheet and not sheet.has_keyboard)  # the editor is below it, and gets the keys
        field = (desk.entry if sheet.draft is not None else None) if sheet else self._editor_in_use()
        field = desk.editor if waiting else field
        field_rows = min(field.rows, height // (8 if waiting else 3)) if field else 0
        foot = [*desk.screen.desks.draw(width, look), desk.facts.draw(desk.workbench, width, look)]
        if sheet:
            middle = self._sheet(
                sheet, width, height - field_rows - waiting - len(foot) - (0 if guarded else 2), look, now
            )
            if waiting:
                middle = Drawn([*middle.above, *middle.below], [self._editor_rules(width, look)[0]])
        else:
            middle = self._editor(width, height, look)
        activity = [] if sheet else self._activity(width, look, now)
        room = height - field_rows - len(middle.above) - len(middle.below) - len(foot) - len(activity)

        def take(rows: list[Strip], spare: int = height // 4) -> list[Strip]:
            nonlocal room
            kept = rows[: max(room - spare, 0)]
            room -= len(kept)
            return kept

        def widgets(place: str) -> list[Strip]:
            return take(desk.widgets.draw(place, desk.components, width, max(height // 4, 1), look))

        header = panels = above = below = extra = []
        if not guarded:
            panels = [] if sheet else take(self._panels(width, room - 1, look), spare=1)
            extra = take(desk.widgets.statuses(width, look))
            above, below, header = widgets("above"), widgets("below"), widgets("header")
            extra = [*widgets("footer"), *extra]
        stage = self._stage(width, room, look, overlays=not sheet)
        rows = [*header, *stage, *activity, *panels, *above, *middle.above]
        return Frame(
            rows, field, field_rows, [*middle.below, *below, *extra, *foot], look, self._title(guarded)
        )

    def _editor_in_use(self) -> Field | None:
        desk = self._desk
        desk.editor.placeholder = "Steer with enter, or queue a follow-up with tab" if desk.working else ""
        return None if desk.focused or desk.replacement else desk.editor

    def _sheet(self, sheet: Sheet, width: int, height: int, look: Look, now: float) -> Drawn:
        self._desk.entry.set_classes("decision" if sheet.hosts_own else "dialog")
        sheet.shown_at = sheet.shown_at or now
        return sheet.draw(width, height, look, now)

    def _editor(self, width: int, height: int, look: Look) -> Drawn:
        desk = self._desk
        if desk.focused:
            return Drawn([])
        menu = desk.menu.draw(width, min(_MENU_ROWS, height // 3), look)
        if component := desk.replacement:
            return Drawn(
                boxed(component, width, height // 3 + 2, look, desk.hint or "ctrl+] own editor"), menu
            )
        top, bottom = self._editor_rules(width, look)
        return Drawn([top], [bottom, *menu])

    def _editor_rules(self, width: int, look: Look) -> tuple[Strip, Strip]:
        """The two lines that frame the editor. The first says what kind of text it holds."""
        desk, text = self._desk, self._desk.editor.text
        tone, label = "border", desk.hint or "" if desk.viewport.following else "↓ more below · ctrl+end"
        if desk.sheets and desk.workbench and (queued := len(desk.workbench.agent.queue)):
            label = f"{queued} queued"  # A question hides the list of queued messages.
        if text.startswith(("!", "/")) and not desk.editor.users_own:
            label = "you did not type this, so it is no shell or built-in command"
        elif text.startswith("!"):
            tone, label = "warning", "shell · unconfined" + " · hidden from the model" * text.startswith("!!")
        top = rule(width, look(tone), line((label, look("muted" if tone == "border" else tone))))
        return top, rule(width, look(tone))

    def _activity(self, width: int, look: Look, now: float) -> list[Strip]:
        desk = self._desk
        queue = [each for each in desk.workbench.agent.queue if each.message] if desk.workbench else []
        rows = []
        for prompt in queue[:_QUEUE_ROWS]:
            assert prompt.message
            mark = f"┆ {prompt.message.extension} " if prompt.message.extension else "↳ "
            when = _QUEUED.get(prompt.delivery, "follow-up")
            text = f"{mark}{when}: {one_line(text_of(prompt.message.content))}"
            rows.append(cut(line((text, look("muted"))), width))
        if count := len(desk.images):
            attached = f"{count} image{'s' * (count > 1)} will go with this prompt · ctrl+c clears"
            rows.append(cut(line("  ", (attached, look("muted"))), width))
        if not (desk.working or (desk.running and not desk.focused)):
            self._busy_since = None
            return rows
        self._busy_since = self._busy_since or now
        name, custom = self._indicator()
        if custom.hidden:
            return rows
        frames = custom.frames or _SPINNER
        frame = frames[int(now * 1000 / max(custom.interval_ms, 100)) % len(frames)]
        mark = f"┆ {name} " if custom.frames or custom.message else ""
        what = line(from_extension(frame), " ").apply_style(look("accent"))
        what = line((mark, look("muted")), what, from_extension(custom.message or "Working"))
        rest = (f" · {now - self._busy_since:.0f}s · esc to interrupt", look("muted"))
        return [line(cut(what, width - len(rest[0])), rest), *rows]

    def _indicator(self) -> tuple[str, pb.WorkingIndicator]:
        indicators = self._desk.terminal.indicators if self._desk.terminal else {}
        latest = ((owner.name, each) for owner, each in reversed(indicators.items()))
        return next(latest, ("", pb.WorkingIndicator()))

    def _panels(self, width: int, room: int, look: Look) -> list[Strip]:
        desk, rows = self._desk, list[Strip]()
        focused = desk.focused
        panels = [each for each in desk.components if each.layout.place == pb.PLACE_PANEL]
        # The one with the keys is never squeezed out.
        for panel in sorted(panels, key=lambda each: each is not focused):
            if (left := (room if panel is focused else room // 2) - len(rows)) >= 3:
                rows[:0] = boxed(panel, width, left, look, "ctrl+c close" * (panel is focused))
        return rows

    def _stage(self, width: int, room: int, look: Look, overlays: bool) -> list[Strip]:
        desk = self._desk
        name, custom = self._indicator()
        label = (name, custom.reasoning_label) if custom.reasoning_label else None
        desk.view, desk.view_rows = Canvas(width, look, desk.expanded, label), max(room - 1, 0)
        rows = [*desk.viewport.visible(desk.view, desk.view_rows), BLANK][:room]
        if desk.hosted:
            desk.hosted.follow_screen()
        focused = desk.focused
        shown = [each for each in desk.components if overlays and each.layout.place == pb.PLACE_OVERLAY]
        for overlay in sorted(shown, key=lambda each: each is focused):
            rows = overlaid(rows, overlay, width, look, "ctrl+c close" * (overlay is focused))
        return rows

    def _title(self, guarded: bool) -> str:
        desk = self._desk
        if guarded or desk.screen.desks.asking_elsewhere:
            return ASKING
        for owner, title in reversed(desk.terminal.titles.items() if desk.terminal else {}.items()):
            return f"[{owner.name}] {title}"
        return f"stockade · {desk.workbench.env.workspace.root.name}" if desk.workbench else "stockade"
