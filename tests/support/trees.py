"""Writes a folder, or describes its whole content for comparing it with another state or another folder."""

import json
import os
import stat


def tree(root):
    """For each path below `root`: its mode, and a file's bytes or a link's text."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (os.path.join(folder, name) for name in (*folders, *files)):
            mode, data = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                data = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    data = file.read()
            found[os.path.relpath(path, root)] = mode, data
    return found


def write_tree(folder, files):
    """A value of `files` that is not text is written as JSON."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder
