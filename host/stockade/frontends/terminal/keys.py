"""What the keys do, and how they are told to an extension."""

from textual.events import Key
from textual.keys import _character_to_key

from stockade_protocol import pb

HELP = """\
enter            send; while the agent works, steer it
tab, alt+enter   while the agent works, queue a follow-up
ctrl+j           new line (also shift+enter, or \\ then enter)
esc              interrupt
shift+tab        go to a question, to answer it
alt+up           take back what is queued
up, down         history; ctrl+r searches it
ctrl+g           write the prompt in your own editor
ctrl+v           attach the clipboard's image
ctrl+_, ctrl+y   undo an edit; put back what was deleted
ctrl+o           unfold tool calls and reasoning
pgup, pgdn       scroll (also the wheel, ctrl+home and ctrl+end)
/  @  !  !!      command, file, shell, shell that the model does not see
ctrl+l           choose a model
ctrl+p, ctrl+t   next of your recent models; next thinking level
ctrl+n, F3       next task; /task NAME starts one
F2               extensions
F4               stop asking before edits and commands, or ask again
ctrl+]           leave or return to an extension's editor
ctrl+c           clear, close or interrupt; twice to quit
ctrl+z           suspend
ctrl+d, ctrl+q   quit"""

ANSWER_KEY = "shift+tab"
NEW_LINE_KEYS = ("shift+enter", "ctrl+j")

_FINALS = {"up": "A", "down": "B", "right": "C", "left": "D", "end": "F", "home": "H"}
_NUMBERS = {"insert": 2, "delete": 3, "pageup": 5, "pagedown": 6}
_NUMBERS |= {f"f{n}": code for n, code in enumerate((11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 23, 24), 1)}
_CHARACTERS = {"enter": "\r", "escape": "\x1b", "tab": "\t", "backspace": "\x7f", "space": " "}
_MODIFIERS = {"shift": 1, "alt": 2, "ctrl": 4, "super": 8}


def chord(key: str) -> frozenset[str]:
    """A key's name, whatever the order of its modifiers, and whether punctuation is spelt out."""
    return frozenset(_character_to_key(part) if len(part) == 1 else part for part in key.lower().split("+"))


def typed(key: Key) -> str:
    """The text that it types, if any."""
    return key.character or "" if key.is_printable and not chord(key.key) & {"alt", "ctrl"} else ""


def for_extension(key: Key) -> pb.ComponentEvent:
    return pb.ComponentEvent(kind="key", key=key.key, text=typed(key), data=typed(key) or _sequence(key.key))


def _sequence(key: str) -> str:
    """As xterm sends it, or as kitty does where xterm cannot."""
    *held, name = key.split("+")
    modifiers = 1 + sum(_MODIFIERS.get(each, 0) for each in held)
    if name in _FINALS:
        return f"\x1b[{f'1;{modifiers}' if held else ''}{_FINALS[name]}"
    if name in _NUMBERS:
        return f"\x1b[{_NUMBERS[name]}{f';{modifiers}' if held else ''}~"
    if key == "shift+tab":
        return "\x1b[Z"
    if len(character := _CHARACTERS.get(name, name)) != 1:
        return ""
    if held == ["ctrl"] and "a" <= character <= "z":
        return chr(ord(character) - ord("a") + 1)
    if held in ([], ["alt"]):
        return "\x1b" * len(held) + character
    return f"\x1b[{ord(character)};{modifiers}u"
