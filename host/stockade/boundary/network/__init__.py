"""The one way out of a sandbox: a proxy in the host, which also opens the sandbox's servers."""

from stockade.boundary.network.binding import Placement, SecretBinding
from stockade.boundary.network.egress import Egress, open_egress
from stockade.boundary.network.for_bash import BashEgress, bash_egress
from stockade.boundary.network.for_extension import extension_egress
from stockade.boundary.network.gate import NetworkAccess

__all__ = [
    "BashEgress",
    "Egress",
    "NetworkAccess",
    "Placement",
    "SecretBinding",
    "bash_egress",
    "extension_egress",
    "open_egress",
]
