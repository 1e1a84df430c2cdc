"""Prints the table in docs/performance.md. Name benchmarks to run only those."""

import gc
import importlib
import json
import os
import sys

import anyio

import beside_pi
import calls
import commands
import growth
import sandboxed
import searching
import workbenches

BENCHMARKS = [
    *(calls.hooks, calls.tools, calls.launch, calls.idle),
    *(commands.start_up, growth.growth),
    *(beside_pi.first_request, beside_pi.turns, beside_pi.long_session),
    *(sandboxed.bash, sandboxed.npm, sandboxed.window),
    searching.grep,
    *(workbenches.second_workbench, workbenches.undo),
]
# These have figures of their own, and no peer.
INTERFACES = ["terminal", "web"]


async def table(chosen: list[str]) -> None:
    print("| Measure | Ours: median (p99) | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for benchmark in BENCHMARKS:
        if not chosen or benchmark.__name__ in chosen:
            async for row in benchmark():
                print(row, flush=True)


if __name__ == "__main__":
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}\n")
    gc.set_threshold(50_000)  # as the command does
    anyio.run(table, sys.argv[1:])
    for name in INTERFACES:
        if name in (sys.argv[1:] or INTERFACES):
            print(f"\n{name}: {json.dumps(importlib.import_module(name).measure())}")
