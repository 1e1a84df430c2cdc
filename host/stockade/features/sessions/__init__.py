"""Makes, copies, leaves and deletes sessions, and moves about in their trees."""

from stockade.features.sessions.changes import Blocked, Sessions

__all__ = ["Blocked", "Sessions"]
