"""The user's word that one value in a secret file may be sent to one host."""

import hashlib
import os
import re
from dataclasses import dataclass, replace

from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.policy.capabilities import Capability
from stockade.policy.env_files import PLACEHOLDER

_ENTRY = re.compile(r"(?P<file>.+?):(?P<name>\w+)@(?P<host>.+)")


@dataclass(frozen=True)
class BoundValue:
    """One entry of a project's `bind` setting, which is written `FILE:NAME@HOST`."""

    file: str  # from the project's folder
    secret: Capability

    @classmethod
    def parse(cls, text: str) -> "BoundValue":
        problem = f"Cannot bind '{one_line(text)}'. Write FILE:NAME@HOST, as in .env:API_KEY@api.example.com"
        if not (found := _ENTRY.fullmatch(text)):
            raise UsageError(f"{problem}.")
        try:
            secret = Capability.parse(f"secret:{found['name']}@{found['host']}")
        except UsageError:
            narrowed = "It may be narrowed, as in GET api.example.com/v1/*"
            raise UsageError(f"{problem}, with one host and no wildcard. {narrowed}.") from None
        # Without a port, the proxy would try to read every other protocol that the host serves.
        return cls(os.path.normpath(found["file"]), replace(secret, port=secret.port or 443))

    @property
    def placeholder(self) -> str:
        """It differs between files, so that a test file's key is never swapped for the production one."""
        digest = hashlib.sha256(os.fsencode(f"{self.file}:{self.secret.name}")).hexdigest()
        return f"{PLACEHOLDER}-{digest[:16]}"

    def __str__(self) -> str:
        secret = replace(self.secret, port=None) if self.secret.port == 443 else self.secret
        return f"{self.file}:{secret.name}@{secret.rule}"
