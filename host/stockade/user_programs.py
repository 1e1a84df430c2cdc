"""The environment of programs that the user starts, outside any sandbox."""

import os

# stockade sets these for its own libraries. Keys and addresses under the same prefixes are the user's.
_OURS = ("LITELLM_", "GRPC_ENABLE_FORK_SUPPORT", "GRPC_VERBOSITY", "TIKTOKEN_CACHE_DIR")
_THEIRS = ("_KEY", "_API_BASE", "_URL")


def user_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_OURS) or name.endswith(_THEIRS)
    }
