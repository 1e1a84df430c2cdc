"""Recognises terminal escape sequences in an agent's output, and removes those that do more than draw."""

import codecs
import re

ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]+[0-~]|[0-OQ-WYZ\\`-~])"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b]*\x1b?|[ -/]*)\Z")
_LONGEST_ESCAPE = 4096
# An escape character that starts no sequence, or an 8-bit control, could start one in the terminal.
_CONTROL = re.compile(rf"{ESCAPE.pattern}|[\x05\x1b\x80-\x9f]")
_HARMLESS = re.compile(
    r"""\x1b(?:
        \[ [0-?]* [ -/]* [@-hj-su-~]   # drawing and input modes, but not printing (i) or the window (t)
      | \[ (?:14|16|18|2[23](?:;\d)*) t  # asking for the window's size, and saving or restoring its title
      | \] (?: [02];[^\x00-\x1f\x7f-\x9f]* | 8;[\w=:-]*;(?:https?://[!-~]*)? | 1[01];\? ) (?:\x07|\x1b\\)
                                       # the title, a link to the web, and asking for the colours
      | [()][0AB] | [78=>DEM]          # character sets, the keypad and the cursor
    )""",
    re.VERBOSE,
)


class WholeSequences:
    """Decodes a terminal's bytes, and holds back a sequence until the rest of it arrives."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, data: bytes) -> str:
        text, self._held = self._held + self._decoder.decode(data), ""
        if unfinished := _UNFINISHED.search(text, max(0, len(text) - _LONGEST_ESCAPE)):
            text, self._held = text[: unfinished.start()], unfinished[0]
        return text


def drawing_only(text: str) -> str:
    """Removes every sequence that is not known to be harmless.

    Others can read or set the clipboard, transfer files, or be passed on by tmux to the terminal outside it.
    """
    return _CONTROL.sub(lambda found: found[0] if _HARMLESS.fullmatch(found[0]) else "", text)
