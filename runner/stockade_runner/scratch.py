"""Where sandboxes on this machine have their temporary folders."""

import os
import tempfile

_SHORT_PATH = 48  # leaves room for a socket's name in the temporary folder


def scratch_folder() -> str:
    """The folder that holds the temporary folders of all this user's sandboxes."""
    base = os.path.realpath(tempfile.gettempdir())
    if len(os.fsencode(base)) > _SHORT_PATH and os.access("/tmp", os.W_OK):
        base = os.path.realpath("/tmp")
    return os.path.join(base, f"stockade-sandboxes-{os.geteuid()}")
