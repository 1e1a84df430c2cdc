"""The cryptography behind SSH signatures. It is slow to import, so `signatures` loads it by name."""

from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

# SHA-1 is left out on purpose.
_DIGESTS = {
    b"rsa-sha2-256": "SHA256",
    b"rsa-sha2-512": "SHA512",
    b"ecdsa-sha2-nistp256": "SHA256",
    b"ecdsa-sha2-nistp384": "SHA384",
    b"ecdsa-sha2-nistp521": "SHA512",
}

load_key = load_ssh_public_key


def verifies(key: Any, signature: bytes, signed: bytes) -> bool:

    kind, value = strings(signature)
    try:
        if isinstance(key, ed25519.Ed25519PublicKey) and kind == b"ssh-ed25519":
            key.verify(value, signed)
        elif isinstance(key, rsa.RSAPublicKey) and kind in _DIGESTS and kind.startswith(b"rsa"):
            key.verify(value, signed, padding.PKCS1v15(), getattr(hashes, _DIGESTS[kind])())
        elif isinstance(key, ec.EllipticCurvePublicKey) and kind == b"ecdsa-sha2-nistp%d" % key.key_size:
            r, s = map(int.from_bytes, strings(value))
            key.verify(utils.encode_dss_signature(r, s), signed, ec.ECDSA(getattr(hashes, _DIGESTS[kind])()))
        else:
            raise ValueError("unknown signature type")
    except InvalidSignature:
        return False
    return True


def strings(data: bytes) -> list[bytes]:
    found, at = [], 0
    while at < len(data):
        start, at = at + 4, at + 4 + int.from_bytes(data[at : at + 4])
        if at > len(data):
            raise ValueError("cut short")
        found.append(data[start:at])
    return found
