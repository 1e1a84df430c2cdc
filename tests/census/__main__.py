"""Runs published extensions, each in its sandbox on a host of its own, and counts those that do their job.

Each part is a module here with a TITLE, a METHOD, `async def names()` and `async def survey(name)`.
"""

import argparse
import datetime
import importlib
import json
import os
import sys
import time
from dataclasses import asdict
from pathlib import Path

import anyio

from census.frame import Row, Unavailable
from support.pi import NO_NODE, node_folder

PARTS = {
    "pi": "pi_examples",
    "community": "pi_community",
    "known": "pi_known",
    "aiderdesk": "aiderdesk_gallery",
    "mcp": "mcp_servers",
}
UNFINISHED = 3


def describe(row):
    state = "passes" if row.passed else "FAILS" if row.checked or not row.loaded else "loads"
    words = [f"{row.name:44}", state, *row.grants, row.cause and f"[{row.cause}]", row.problem]
    return " ".join(filter(None, words))


def summary(title, method, rows):
    loaded, checked, passed = (
        sum(getattr(row, key) for row in rows) for key in ("loaded", "checked", "passed")
    )
    dates = " to ".join(dict.fromkeys((min(row.date for row in rows), max(row.date for row in rows))))
    share = f" ({passed / checked:.0%})" if checked else ""
    return (
        f"\n{title}, {dates}: {len(rows)} tried, {loaded} load, {checked} have a check, "
        f"{passed} pass it{share}.\nMethod: {' '.join(method.split())}\n"
    )


def earlier_rows(file):
    lines = file.read_text().splitlines() if file and file.exists() else []
    return {(each.pop("part"), each["name"]): Row(**each) for each in map(json.loads, lines)}


async def main(arguments):
    if not node_folder():
        sys.exit(NO_NODE)
    os.environ["PATH"] = f"{node_folder()}{os.pathsep}{os.environ['PATH']}"
    results = arguments.results and arguments.results.resolve()
    # stockade runs no Node from the repository that it is started in, which may be this checkout.
    os.chdir(Path.home())
    known, began, unexplained = earlier_rows(results), time.monotonic(), False
    for key in [arguments.part] if arguments.part else PARTS:
        part = importlib.import_module(f"census.{PARTS[key]}")
        try:
            names = list(await part.names())
        except Unavailable as why:
            print(f"{part.TITLE}: not counted. {why}\n")
            continue
        if unknown := set(arguments.names) - set(names):
            sys.exit(f"{part.TITLE}: there is none named {', '.join(sorted(unknown))}.")
        rows = []
        for name in arguments.names or names:
            row = None if arguments.names else known.get((key, name))
            if not row:
                if arguments.seconds and time.monotonic() - began > arguments.seconds:
                    print("Stopped before the end. Run it again with the same --results to go on.")
                    return UNFINISHED
                row = await part.survey(name)
                row.date = str(datetime.date.today())
                if results:
                    with results.open("a") as file:
                        print(json.dumps({"part": key, **asdict(row)}), file=file)
            rows.append(row)
            print(describe(row), flush=True)
        print(summary(part.TITLE, part.METHOD, rows))
        unexplained |= any(row.problem and not row.cause for row in rows)
    return int(unexplained)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make census ARGS=", description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="only this part")
    parser.add_argument("names", nargs="*", help="only these, even if they already have a result")
    parser.add_argument("--results", type=Path, help="add each result to this file, and skip those in it")
    parser.add_argument("--seconds", type=float, help="start no further extension after this long")
    sys.exit(anyio.run(main, parser.parse_args()))
