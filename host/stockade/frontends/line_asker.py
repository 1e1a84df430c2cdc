"""Asks questions a line at a time, for commands that have no interface of their own."""

import os
import sys

import anyio

from stockade.base.questions import Answer, Question
from stockade.base.text import inert, one_line


class LineAsker:
    """Writes to standard error, and asks only if that and standard input are both a terminal."""

    def __init__(self) -> None:
        self.interactive = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
        self._turn = anyio.Lock()

    async def ask(self, question: Question) -> Answer | None:
        if not self.interactive:
            return None
        async with self._turn:
            print(render(question), file=sys.stderr)
            if not question.choices:
                text = await _read("> ")
                return None if text is None else Answer(text=text)
            numbered = {str(number): choice for number, choice in enumerate(question.choices, 1)}
            while (typed := await _read(f"Choose 1-{len(numbered)}: ")) is not None:
                if choice := (numbered | {each.id: each for each in question.choices}).get(typed.strip()):
                    return Answer(choice.id, (await _read("> ") or "") if choice.takes_text else "")
            return None


def render(question: Question) -> str:
    """Every line of untrusted text is marked, so that none can pass for a choice or another question."""
    lines = [one_line(question.title, 400)]
    lines += [f"  | {line}" for line in inert(question.subject).splitlines()]
    lines += [f"  {one_line(note, 2000)}" for note in question.notes]
    lines += [f"  {n}. {one_line(choice.label)}" for n, choice in enumerate(question.choices, 1)]
    mark = f"[{one_line(question.extension)}] " if question.extension else ""
    return "\n".join(mark + line for line in lines)


async def _read(prompt: str) -> str | None:
    """None at the end of input. A terminal delivers a line at a time."""
    print(prompt, end="", file=sys.stderr, flush=True)
    await anyio.wait_readable(sys.stdin.fileno())
    line = os.read(sys.stdin.fileno(), 4096)
    return line.decode(errors="replace").rstrip("\r\n") if line else None
