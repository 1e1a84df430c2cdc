"""The user's keys: where they are kept, which grants may touch them, and how they are kept out of text."""

from stockade.secrets.known import Secrets
from stockade.secrets.providers import is_provider_key
from stockade.secrets.scrubber import REDACTED, Scrubber, ScrubStream

__all__ = ["REDACTED", "ScrubStream", "Scrubber", "Secrets", "is_provider_key"]
