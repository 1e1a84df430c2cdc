"""Checks each context call, hook result and tool call."""

import os

# gRPC reads these when it is imported. Its fork handlers and its log would disturb the terminal.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
