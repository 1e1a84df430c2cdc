"""Write a stockade extension in Python. The protocol's messages are in `stockade_sdk.types`."""

from stockade_sdk._context import Context
from stockade_sdk._errors import CapabilityDenied, HostError, ProviderError, ToolError
from stockade_sdk._extension import Extension
from stockade_sdk._hooks import Block, Rewrite
from stockade_sdk.types import Image, ToolResult

__all__ = [
    "Block",
    "CapabilityDenied",
    "Context",
    "Extension",
    "HostError",
    "Image",
    "ProviderError",
    "Rewrite",
    "ToolError",
    "ToolResult",
]
