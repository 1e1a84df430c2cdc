"""Makes, copies, leaves and deletes sessions, and moves about in their trees."""

from typing import TYPE_CHECKING

from stockade.features.sessions.changes import Blocked, Sessions

if TYPE_CHECKING:
    from stockade.host import Host

__all__ = ["Blocked", "Sessions", "create"]


def create(host: "Host") -> Sessions:
    return Sessions(host)
