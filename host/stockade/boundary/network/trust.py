"""The certificates that the user trusts, and how a sandbox's programs are told of them."""

import hashlib
import re
import ssl
import struct
from base64 import b64decode
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from stockade.base.errors import UsageError
from stockade.base.lazy import lazy_module
from stockade.base.settings import NetworkSettings

if TYPE_CHECKING:
    import certifi
else:
    certifi = lazy_module("certifi")

_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
CA_VARIABLES = (
    *_BUNDLE_VARIABLES,
    *("GIT_SSL_CAINFO", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT"),
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def user_roots(settings: NetworkSettings, environ: Mapping[str, str]) -> str:
    """The root certificates that the user's settings or variables name, as PEM. Empty if there are none."""
    if settings.ca_bundle:
        if not (named := _certificates(settings.ca_bundle)):
            raise UsageError(f"network.ca_bundle is {settings.ca_bundle}, which is not a readable PEM file.")
        return _pem(named)
    files = dict.fromkeys(environ.get(name) for name in _BUNDLE_VARIABLES)
    roots = [certificate for file in files for certificate in _certificates(file)]
    if extra := _certificates(environ.get("NODE_EXTRA_CA_CERTS")):
        return (_pem(roots) or system_roots()) + _pem([one for one in extra if one not in roots])
    return _pem(roots)


def system_roots() -> str:
    paths = ssl.get_default_verify_paths()
    roots = _certificates(paths.openssl_cafile) or _certificates("/etc/ssl/certs/ca-certificates.crt")
    if not roots:
        roots = _certificates(certifi.where())
    return _pem(roots)


def java_trust_store(pem: str) -> bytes:
    """The same certificates in the JKS format. Java reads no PEM, and every version of it reads this."""

    def text(value: str) -> bytes:
        return struct.pack(">H", len(value)) + value.encode()

    certificates = [b64decode(each.split(b"-----")[2]) for each in _CERTIFICATE.findall(pem.encode())]
    # After the magic number and version, each entry has its kind, alias, date, type and certificate.
    store = struct.pack(">III", 0xFEEDFEED, 2, len(certificates)) + b"".join(
        struct.pack(">I", 2) + text(str(alias)) + bytes(8) + text("X.509") + struct.pack(">I", len(der)) + der
        for alias, der in enumerate(certificates)
    )
    # The format ends in a checksum over a password and a fixed phrase. This is Java's customary password.
    checked = "changeit".encode("utf-16-be") + b"Mighty Aphrodite" + store
    return store + hashlib.sha1(checked, usedforsecurity=False).digest()


@lru_cache(maxsize=4)
def client_context(roots: str) -> ssl.SSLContext:
    """Verifies servers against `roots`, or the system's if it is empty."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=roots or system_roots())
    # As curl does: a company's bundle often holds the inspecting CA without the root above it.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.set_alpn_protocols(["http/1.1"])
    return context


def _certificates(file: str | None) -> list[bytes]:
    """Reads only the certificates, because a PEM file can also hold a private key."""
    try:
        return _CERTIFICATE.findall(Path(file).expanduser().read_bytes()) if file else []
    except OSError:
        return []


def _pem(certificates: list[bytes]) -> str:
    return "".join(f"{certificate.decode()}\n" for certificate in dict.fromkeys(certificates))
