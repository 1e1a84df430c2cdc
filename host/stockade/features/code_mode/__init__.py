"""The `codemode` tool: the model writes a script that calls tools, and only its output enters the context."""

from stockade.features.code_mode.feature import CodeMode

__all__ = ["CodeMode"]
