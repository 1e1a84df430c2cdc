"""The host's own questions. Each has a double frame in the first column, which no extension can reach."""

import sys
from collections.abc import Sequence

from textual.events import Key
from textual.strip import Strip

from stockade.base.questions import Answer, Choice, Question
from stockade.base.text import inert
from stockade.frontends.terminal.keys import ANSWER_KEY
from stockade.frontends.terminal.lines import BLANK, chop, cut, diff_style, fill, line, prose, rule
from stockade.frontends.terminal.look import Look
from stockade.frontends.terminal.sheets import Drawn, Sheet

_HEADINGS = {"approval": "APPROVAL", "grant": "GRANT", "host": "NETWORK", "trust": "TRUST"}


class DecisionSheet(Sheet):
    """An approval, a grant or another question whose answer allows something.

    It never appears with the keyboard, and no choice is selected until the user selects one.
    """

    rank = 3
    hosts_own = True
    has_keyboard = False

    def __init__(self, question: Question) -> None:
        super().__init__()
        self.question = question
        self.stops_run = question.kind == "approval"
        self._numbers = [str(number + 1) for number in range(len(question.choices))]
        self._chosen: int | None = None
        self._explaining: Choice | None = None
        self._at_end = False
        self._rows: tuple[int, list[tuple[str, str]]] | None = None

    def has_use_for(self, text: str) -> bool:
        return bool(self._explaining) or text in self._numbers

    def draw(self, width: int, height: int, look: Look, now: float) -> Drawn:
        look, inner, question = look.built_in, width - 4, self.question
        title = prose(question.title, inner, look("bold"))[:3]
        choices = self._choices(inner, look)
        notes = [row for note in question.notes for row in prose(note, inner, look(_tone(note)))]
        room = max(height - 2 - len(title) - len(choices), 1)
        # Who asked and who rewrote stay in view; only a great many notes scroll with the subject.
        pinned = notes[: room // 2]
        if pinned and room - len(pinned) > 3:
            pinned = [*pinned, BLANK] if pinned == notes else pinned
        body = self._body(inner, room - len(pinned), notes[len(pinned) :], look)
        refuse = "refuse and stop" if self.stops_run else "refuse"
        keys = "a number, or ↑↓ enter" if self.has_keyboard else f"{ANSWER_KEY}, then a number"
        hint = "enter send · esc back" if self._explaining else f"{keys} · esc {refuse}"
        heading = _HEADINGS.get(question.kind, "QUESTION") + f" · task {question.task}" * bool(question.task)
        return hosts_frame(heading, [*title, *body, *pinned, *choices], hint, width, look)

    def press(self, key: Key) -> bool:
        choices = self.question.choices
        if self._explaining:
            if key.key == "enter":
                self.finish(Answer(self._explaining.id, self.draft or ""))
            elif key.key == "escape":
                self._explaining = self.draft = None
            return key.key in ("enter", "escape")
        elif key.key == "escape":
            self.finish()
        elif key.key in ("home", "end"):
            self.offset = sys.maxsize if key.key == "end" else 0
        elif key.key in ("up", "down"):
            step = 1 if key.key == "down" else -1
            self._chosen = 0 if self._chosen is None else (self._chosen + step) % len(choices)
        elif key.key in self._numbers:
            self._chosen = int(key.key) - 1
            self._choose(choices[self._chosen])
        elif key.key == "enter" and self._chosen is not None:
            self._choose(choices[self._chosen])
        return True

    def _choose(self, choice: Choice) -> None:
        if choice.takes_text:
            self._explaining, self.draft = choice, ""
        elif self._at_end or self.question.syntax == "diff" or choice.id in ("no", "never"):
            self.finish(Answer(choice.id))
        else:
            # Padding could push the part of a command that matters out of sight.
            self.offset += self.page_rows

    def _body(self, width: int, room: int, notes: Sequence[Strip], look: Look) -> list[Strip]:
        rows = self._subject(width - 2)
        total = len(rows) + len(notes)
        fits = total <= room
        page = self.page(total, total if fits else max(room - 1, 1))
        first, last = page.start, page.stop
        self._at_end = last >= total
        shown = [line(("▏ ", look("muted")), (text, look(tone))) for text, tone in rows[first:last]] + list(
            notes[max(first - len(rows), 0) : max(last - len(rows), 0)]
        )
        if fits:
            return [*shown, *[BLANK] * (0 < total < room)]
        more = "the end" if self._at_end else f"↓ {total - last} more"
        place = f"{more} · lines {first + 1}-{last} of {total} · pgup, pgdn"
        return [*shown, line((place, look("bold warning")))]

    def _subject(self, width: int) -> list[tuple[str, str]]:
        if not self._rows or self._rows[0] != width:
            question, rows = self.question, []
            for text in question.subject.rstrip("\n").split("\n") if question.subject else ():
                tone = diff_style(text) if question.syntax == "diff" else "text"
                plain = _spelt_out(text)
                pieces = (
                    chop(plain, width) if question.syntax else [each.text for each in prose(plain, width)]
                )
                rows += [(piece, tone) for piece in pieces]
            self._rows = (width, rows)
        return self._rows[1]

    def _choices(self, width: int, look: Look) -> list[Strip]:
        if self._explaining:
            return [line((f"{self._explaining.label}:", look("bold warning")))]
        rows = []
        for index, choice in enumerate(self.question.choices):
            chosen = self.has_keyboard and index == self._chosen
            style = look("bold warning" if chosen else "text" if self.has_keyboard else "muted")
            rows.append(cut(line((f"{'▶' if chosen else ' '} {index + 1}. {choice.label}", style)), width))
        return rows


class KeyEntry(Sheet):
    """Takes a secret, which is never drawn and never enters an editor."""

    rank = 3
    hosts_own = True

    def __init__(self, title: str, note: str) -> None:
        super().__init__()
        self._title, self._note, self._value = title, note, ""

    def draw(self, width: int, height: int, look: Look, now: float) -> Drawn:
        look = look.built_in
        rows = [*prose(self._title, width - 4, look("bold")), *prose(self._note, width - 4, look("muted"))]
        dots = line(("▶ ", look("warning")), "•" * min(len(self._value), 48), (" ", look("reverse")))
        return hosts_frame("KEY", [*rows, BLANK, dots], "enter store · esc cancel", width, look)

    def press(self, key: Key) -> bool:
        if key.key == "escape":
            self.finish()
        elif key.key == "enter" and self._value.strip():
            self.finish(Answer(text=self._value.strip()))
        elif key.key in ("backspace", "ctrl+u"):
            self._value = self._value[:-1] if key.key == "backspace" else ""
        elif key.is_printable:
            self.paste(key.character or "")
        return True

    def paste(self, text: str) -> None:
        self._value += text


def hosts_frame(heading: str, rows: Sequence[Strip], hint: str, width: int, look: Look) -> Drawn:
    edge, ground = look("warning"), look("text on surface")
    label = line((f" STOCKADE · {heading} ", look("bold reverse warning")))
    sided = [line(("║ ", edge), fill(row, width - 4), (" ║", edge)) for row in rows]
    top, bottom = rule(width, edge, label, "╔╗", "═"), rule(width, edge, line((hint, edge)), "╚╝", "═")
    return Drawn([row.apply_style(ground) for row in (top, *sided)], [bottom.apply_style(ground)])


def _spelt_out(text: str) -> str:
    """Also what is merely invisible, such as a zero-width or no-break space, since it changes what runs."""
    text = inert(text).expandtabs(4)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _tone(note: str) -> str:
    return "bold warning" if note.startswith(("Warning", "Rewritten")) else "muted"
