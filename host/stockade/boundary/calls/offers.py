"""Checks what a model provider registers, and which of its certificate authorities the proxy may trust."""

import hashlib
import math
import re
import ssl
from collections.abc import Iterable

from stockade.base.settings import NetworkSettings
from stockade.base.text import one_line
from stockade_protocol import pb

_MODEL = re.compile(r"[!-~]{1,200}")
_HOST = re.compile(r"[a-z0-9.:-]{1,253}")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_MAX_AUTHORITIES = 8


def check_provider(spec: pb.ProviderSpec) -> None:
    """Raises ValueError if a model or a certificate authority (CA) in the spec is invalid."""
    if len({model.id for model in spec.models}) < len(spec.models):
        raise ValueError(f"the provider {spec.name} lists a model twice")
    for model in spec.models:
        if not _MODEL.fullmatch(model.id):
            shown = one_line(model.id, 80)
            raise ValueError(f"{shown!r} cannot name a model. Use up to 200 ASCII characters, and no spaces.")
        if not all(is_amount(value) for _, value in model.ListFields() if isinstance(value, float)):
            raise ValueError(f"each price of the model {model.id} must be a number, 0 or more")
    if len(spec.authorities) > _MAX_AUTHORITIES:
        raise ValueError(f"a provider can bring {_MAX_AUTHORITIES} CAs at most")
    for authority in spec.authorities:
        if not _HOST.fullmatch(authority.host):
            raise ValueError("a CA's host must be a name in lower case, with no scheme or port")
        try:
            if not _CERTIFICATE.fullmatch(authority.pem.strip()):
                raise ValueError
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=_der(authority))
        except (ValueError, ssl.SSLError):
            raise ValueError(f"the CA for {authority.host} must be one certificate, as PEM") from None


def is_amount(dollars: float) -> bool:
    return math.isfinite(dollars) and dollars >= 0


def fingerprint(authority: pb.HostAuthority) -> str:
    return f"sha256:{hashlib.sha256(_der(authority)).hexdigest()}"


def is_accepted(authority: pb.HostAuthority, settings: NetworkSettings) -> bool:
    """Whether the user has accepted this CA. Its owner could pose as the host and be sent the secret."""
    return settings.accepted_authorities.get(authority.host) == fingerprint(authority)


def authority_for(host: str, specs: Iterable[pb.ProviderSpec], settings: NetworkSettings) -> str:
    """The accepted CA that a provider brings for this host, as PEM. Empty if there is none."""
    offered = (each for spec in specs for each in spec.authorities if each.host == host)
    return next((ssl.DER_cert_to_PEM_cert(_der(each)) for each in offered if is_accepted(each, settings)), "")


def _der(authority: pb.HostAuthority) -> bytes:
    return ssl.PEM_cert_to_DER_cert(authority.pem.strip())
