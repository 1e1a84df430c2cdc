"""Counts how many of the examples in Pi's npm package load in the sandbox, and pass a check of what they do.

The checks are in tests/support/pi_checks.py. It needs Node 22.19 or later, git and ripgrep.
"""

import argparse
import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import anyio


def describe(row: dict[str, Any]) -> str:
    state = "passes" if row["passed"] else "FAILS" if row["checked"] else "loads"
    refused = f"(was refused {', '.join(row['refused'])})" if row["refused"] else ""
    words = [
        f"{row['name']:28}",
        state if row["loaded"] else "REFUSED",
        *row["grants"],
        refused,
        row["problem"],
    ]
    return " ".join(filter(None, words))


async def main(arguments: argparse.Namespace) -> int:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    support, census = map(importlib.import_module, ("support.pi", "support.pi_census"))
    if not support.node_folder():
        sys.exit(support.NO_NODE)
    os.environ["PATH"] = f"{support.node_folder()}{os.pathsep}{os.environ['PATH']}"
    # stockade runs no Node from the folder that it is started in, which may be this checkout.
    os.chdir(Path(__file__).parent)
    examples = await census.examples()
    if unknown := set(arguments.names) - set(examples):
        sys.exit(f"Pi has no example named {', '.join(sorted(unknown))}.")
    rows = []
    for name in arguments.names or examples:
        rows.append(await census.survey(name, examples[name], arguments.fewest))
        print(json.dumps(rows[-1]) if arguments.json else describe(rows[-1]), flush=True)
    loaded, checked, passed = (sum(row[key] for row in rows) for key in ("loaded", "checked", "passed"))
    print(f"{len(rows)} examples: {loaded} load, {checked} have a check, {passed} pass it.", file=sys.stderr)
    return int(passed < checked)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these examples")
    parser.add_argument(
        "--fewest", action="store_true", help="also show that a check needs each of its grants"
    )
    parser.add_argument("--json", action="store_true", help="one line of JSON for each example")
    sys.exit(anyio.run(main, parser.parse_args()))
