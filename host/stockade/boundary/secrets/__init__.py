"""The user's keys: where they are kept, which grants may touch them, and how they are kept out of text."""

from stockade.boundary.secrets.known import Secrets
from stockade.boundary.secrets.scrubber import REDACTED, Scrubber, ScrubStream
from stockade.policy.provider_keys import is_provider_key

__all__ = ["REDACTED", "ScrubStream", "Scrubber", "Secrets", "is_provider_key"]
