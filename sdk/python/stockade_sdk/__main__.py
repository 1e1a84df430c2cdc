"""`python -m stockade_sdk ENTRY`: how the host starts a Python extension, inside its sandbox."""

import asyncio
import importlib.machinery
import importlib.util
import io
import os
import sys
from pathlib import Path

from stockade_sdk._errors import HostError, log, log_traceback
from stockade_sdk._extension import Extension


def load(entry: Path) -> Extension:
    taken = entry.stem in sys.modules or entry.stem in sys.stdlib_module_names or "." in entry.stem
    name = "stockade_extension" if taken else entry.stem
    loader = importlib.machinery.SourceFileLoader(name, str(entry))
    spec = importlib.util.spec_from_file_location(name, entry, loader=loader, submodule_search_locations=None)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # An entry called secrets.py must not stand in for that module when a library imports it.
    sys.path.insert(len(sys.path) if taken else 0, str(entry.parent))
    loader.exec_module(module)
    found = {value for value in vars(module).values() if isinstance(value, Extension)}
    if len(found) != 1:
        raise ImportError(
            f"{entry.name} must have one `ext = Extension()` at its top level, not {len(found)}."
        )
    return found.pop()


def main() -> int:
    socket = os.environ.get("STOCKADE_SOCKET")
    if len(sys.argv) != 2 or not socket:
        log("stockade starts this itself. To run an extension: stockade -e PATH, or stockade call PATH TOOL.")
        return 2
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, encoding="utf-8", errors="backslashreplace")
    # gRPC reads this on import. Its fork handlers would stall and log whenever a tool starts a program.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    from stockade_sdk._serve import serve

    try:
        extension = load(Path(sys.argv[1]).absolute())
    except BaseException as error:
        log_traceback(error)
        return 1
    try:
        # Not asyncio.run, which would wait for the extension's own tasks to agree to stop.
        return asyncio.new_event_loop().run_until_complete(serve(extension, socket))
    except HostError as error:
        log(f"The connection to the host ended: {error}")
        return 1


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    sys.stderr.flush()
    # A thread cannot be cancelled, and an ordinary exit would wait for one that is stuck.
    os._exit(status)
