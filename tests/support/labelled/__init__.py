"""Model-labelled sets of credential files and of harmless files that look like them.

A set is a text file. A line `=== secret PATH` or `=== harmless PATH` starts each sample. In a sample, a mark
such as `«hex32»` stands for a decoy value that is generated here, so no key-like text is committed.
"""

import base64
import random
import re
import string
import textwrap
import uuid
from pathlib import Path

_ALPHABETS = {
    "hex": "0123456789abcdef",
    "any": string.ascii_letters + string.digits,
    "upper": string.ascii_uppercase + "234567",
    "lower": string.ascii_lowercase + string.digits,
    "digits": string.digits,
    "base": string.ascii_letters + string.digits + "+/",
}


def samples(name, seed=0):
    """Each sample's path, its bytes, and whether it is labelled a secret."""
    chance = random.Random(seed)

    def decoy(mark):
        kind, size = re.fullmatch(r"(.+?)(\d*)", mark[1]).groups()
        if kind in _ALPHABETS:
            return "".join(chance.choices(_ALPHABETS[kind], k=int(size)))
        if kind == "bytes":
            return chance.randbytes(int(size)).decode("latin-1")
        if kind == "uuid":
            return str(uuid.UUID(int=chance.getrandbits(128)))
        if kind == "password":
            word = chance.choice(["Maple", "orbit", "Tundra"])
            return f"{word}{chance.randrange(10, 9999)}{chance.choice('!x_')}"
        if kind == "zip":
            return "PK\x03\x04\0\0" + chance.randbytes(64).decode("latin-1")
        # Any other mark is the label of a PEM block, after `json ` or `base64 ` if it is written that way.
        form, label = re.fullmatch("(json |base64 |)(.*)", kind).groups()
        body = textwrap.fill(base64.b64encode(chance.randbytes(300)).decode(), 64)
        block = f"-----BEGIN {label}-----\n{body}\n-----END {label}-----\n"
        return {
            "json ": block.replace("\n", "\\n"),
            "base64 ": base64.b64encode(block.encode()).decode(),
        }.get(form, block)

    parts = re.split(r"(?m)^=== (secret|harmless) (.+)\n", Path(__file__).with_name(name).read_text())[1:]
    for label, path, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        filled = re.sub("«(.+?)»", decoy, text)
        yield (
            path,
            filled.encode("latin-1" if "«bytes" in text or "«zip" in text else "utf-8"),
            label == "secret",
        )
