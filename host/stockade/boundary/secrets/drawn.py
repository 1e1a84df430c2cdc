"""Scrubs text that was read off a terminal, where a secret may be wrapped, boxed or drawn in pieces."""

import re
from collections.abc import Mapping

from stockade.boundary.secrets.scrubber import REDACTED, Scrubber
from stockade.policy.secret_text import credentials_in, is_trivial

_SHORTEST_PIECE = 8
# Everything but white space and the characters that draw boxes.
_CONTENT = re.compile(r"[^\s|\u2500-\u259f]")


class DrawnTextScrubber:
    """Finds every known secret across line breaks, and any piece of those that the program was given.

    Matching a piece tells whoever chose the text that it is part of a secret. That is harmless only for the
    secrets in `given`, the program's own environment, which it knows already.
    """

    def __init__(self, known: Scrubber, given: Mapping[str, str]) -> None:
        secrets = ["".join(_CONTENT.findall(each)) for each in credentials_in(given) if not is_trivial(each)]
        self._known = known
        self._pieces = {
            secret[start : start + _SHORTEST_PIECE]
            for secret in secrets
            for start in range(len(secret) - _SHORTEST_PIECE + 1)
        }

    def text(self, text: str) -> str:
        text = self._known.text(text)
        places = [found.start() for found in _CONTENT.finditer(text)]
        content = "".join(text[place] for place in places)
        starts = (at for at in range(len(content)) if content[at : at + _SHORTEST_PIECE] in self._pieces)
        spans = [*self._known.spans(content), *((at, at + _SHORTEST_PIECE) for at in starts)]
        parts, done = [], 0
        for start, end in sorted(spans):
            if places[start] >= done:
                parts += [text[done : places[start]], REDACTED]
            done = max(done, places[end - 1] + 1)
        return "".join([*parts, text[done:]])
