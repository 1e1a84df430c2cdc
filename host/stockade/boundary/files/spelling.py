"""Finds a file whose stored name looks the same as the name that was typed."""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path

# macOS puts a narrow no-break space in the names of screenshots, and a curly apostrophe in French ones.
_LOOKALIKES = str.maketrans("\u00a0\u2007\u2009\u202f\u2018\u2019", "    ''")


def as_typed(name: str) -> str:
    """The name with composed accents, and with plain spaces and apostrophes."""
    return name if name.isascii() else unicodedata.normalize("NFC", name).translate(_LOOKALIKES)


def as_stored(path: Path) -> Path:
    """Replaces each part of an absolute path that does not exist, if exactly one entry looks like it."""
    if not _has_other_spellings(str(path)) or os.path.lexists(path):
        return path
    found = Path(path.anchor)
    for name in path.parts[1:]:
        if _has_other_spellings(name) and not os.path.lexists(found / name):
            with suppress(OSError):
                alike = [entry for entry in os.listdir(found) if as_typed(entry) == as_typed(name)]
                name = alike[0] if len(alike) == 1 else name
        found /= name
    return found


def _has_other_spellings(name: str) -> bool:
    return not name.isascii() or " " in name or "'" in name
