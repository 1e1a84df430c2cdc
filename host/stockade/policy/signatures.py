"""Verifies what `ssh-keygen -Y sign` writes (OpenSSH's PROTOCOL.sshsig).

It is done in this process because the user's PATH would choose which ssh-keygen ran.
"""

import base64
import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from stockade.base.lazy import lazy_module

_ssh = lazy_module("stockade.policy.ssh_keys")

FILE_NAME = "stockade.sig"
NAMESPACE = "stockade"
MAX_BYTES = 64 << 10

_MAGIC = b"SSHSIG"
_ARMOUR = re.compile(r"-----BEGIN SSH SIGNATURE-----([A-Za-z0-9+/=\s]*)-----END SSH SIGNATURE-----")
_KEY_TYPES = ("ssh-ed25519", "ssh-rsa", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521")


@dataclass(frozen=True)
class Signer:
    blob: bytes
    comment: str
    key: Any = field(compare=False)

    @classmethod
    def parse(cls, line: str) -> "Signer":
        """One line of a .pub file."""
        try:
            kind, encoded, *comment = line.split()
            if kind not in _KEY_TYPES:
                raise ValueError(kind)
            key = _ssh.load_key(f"{kind} {encoded}".encode())
            blob = base64.b64decode(encoded)
        except ValueError:
            raise ValueError("give the line of an Ed25519, ECDSA or RSA .pub file.") from None
        if kind == "ssh-rsa" and getattr(key, "key_size", 0) < 2048:
            raise ValueError("an RSA key needs at least 2048 bits.")
        return cls(blob, " ".join(comment), key)

    def __str__(self) -> str:
        return f"{_fingerprint(self.blob)} {self.comment}".strip()


def problem(armoured: str, content: str, signers: Collection[Signer]) -> str | None:
    """None if one of the signatures in the text is a signer's, over this content hash. Else, why not."""
    reason = "it is not signed" if not armoured.strip() else "its signature is damaged"
    for block in _ARMOUR.findall(armoured):
        try:
            if not (found := _problem(base64.b64decode(block), f"{content}\n".encode(), signers)):
                return None
            reason = found
        except ValueError:
            continue
    return reason


def _problem(blob: bytes, message: bytes, signers: Collection[Signer]) -> str | None:
    if blob[:10] != _MAGIC + (1).to_bytes(4):
        raise ValueError("not version 1")
    public, namespace, reserved, algorithm, signature = _ssh.strings(blob[10:])
    signer = next((each for each in signers if each.blob == public), None)
    if not signer:
        return f"it is signed by {_fingerprint(public)}, which is not one of the team's keys"
    if namespace != NAMESPACE.encode():
        return f"its signature was not made with -n {NAMESPACE}"
    if algorithm not in (b"sha256", b"sha512"):
        raise ValueError("unknown hash")
    parts = (namespace, reserved, algorithm, hashlib.new(algorithm.decode(), message).digest())
    signed = _MAGIC + b"".join(len(part).to_bytes(4) + part for part in parts)
    return None if _ssh.verifies(signer.key, signature, signed) else "it has changed since it was signed"


def _fingerprint(blob: bytes) -> str:
    return f"SHA256:{base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip('=')}"
