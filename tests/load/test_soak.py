"""Many calls over twenty extensions in three languages, while they are killed, reloaded and cancelled.

SOAK_CALLS sets the length and SOAK_SEED the plan. Each tool has two guards, in the other two languages.
"""

import gc
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import anyio
import pytest

from stockade.base.content import text_of
from stockade.boundary.audit.log import read_records, verify
from stockade.boundary.calls.tool_call import ToolCall
from stockade.host import Options, open_workbench
from stockade_protocol import pb
from support.go import BUILD_CACHE
from support.host import PATIENT, call_tool
from support.node import shared_node_runtime  # noqa: F401
from support.usage import counts, descendants, resident_mb

HERE = Path(__file__).parent
CALLS, SEED = int(os.environ.get("SOAK_CALLS", 1200)), int(os.environ.get("SOAK_SEED", 1))
WARM_UP = min(CALLS // 3, 10_000)
FAULTS = max(12, CALLS // 400)
CALLERS = 16
NAMES = [f"soak{index:02}" for index in range(20)]
# One in each language is never harmed, because a restart would hide its leaks.
SPARED = NAMES[:3]
# Allocators keep freed pages, and collected heaps grow in steps. Over 100,000 calls, these still catch a
# leak of 170 bytes a call in the host; its count of live blocks catches one object in every five calls.
HOST_MB, EXTENSION_MB, HOST_BLOCKS = 16, 32, 20_000
OUTCOMES = ("unfinished", "answered", "refused", "failed", "cancelled")


def guards_of(name):
    return [NAMES[NAMES.index(name) - step] for step in (1, 2)]


def plan(rng):
    """For each call: its tool, what it asks for, when it is cancelled, and a fault to start beside it."""
    calls = []
    for _ in range(WARM_UP + CALLS):
        name = rng.choice(NAMES)
        acts = ["answer", "store", "hold", f"block {rng.choice(guards_of(name))}"]
        act = rng.choices(acts, [80, 5, 3, 12])[0]
        calls.append([name, act, rng.uniform(0, 0.05) if rng.random() < 0.05 else None, None])
    kinds = ["kill", "reload", "crash the tool", "reload", "crash a guard", "kill its sandbox"]
    for index, number in enumerate(sorted(rng.sample(range(len(calls)), FAULTS))):
        kind, victim = kinds[index % len(kinds)], rng.choice(NAMES[len(SPARED) :])
        if kind == "crash the tool":
            calls[number][:3] = victim, "crash", None
        elif kind == "crash a guard":
            calls[number][:3] = next(n for n in NAMES if victim in guards_of(n)), f"crash {victim}", None
        calls[number][3] = kind, victim
    return calls


@pytest.fixture
def sources(bench):
    """The Go program is built once, rather than by the host for each copy."""
    if not BUILD_CACHE:
        pytest.skip("go is not installed")
    module, root = bench.folder / "module", HERE.parents[1]
    shutil.copytree(root / "tests/conformance/go", module)
    shutil.copy(HERE / "soak/main.go", module)
    for command in (
        ["mod", "edit", f"-replace=stockade/sdk={root}/sdk/go"],
        ["build", "-trimpath", "-ldflags=-s -w", "-o", "soak"],
    ):
        env = os.environ | {"GOCACHE": BUILD_CACHE, "CGO_ENABLED": "0"}
        subprocess.run(["go", *command], cwd=module, env=env, check=True)
    for index, name in enumerate(NAMES):
        folder = bench.folder / name
        folder.mkdir()
        words = [name, *(each for each in NAMES if name in guards_of(each))]
        runtime, suffix = [("python", "py"), ("node", "ts"), ("exec", "")][index % 3]
        if suffix:
            code = (HERE / f"soak/main.{suffix}").read_text().replace('["@words@"]', json.dumps(words))
            (folder / f"{name}.{suffix}").write_text(code)
            start = f'entry = "{name}.{suffix}"'
        else:
            os.link(module / "soak", folder / f"{name}.bin")
            start = f"command = {json.dumps([f'./{name}.bin', *words])}"
        (folder / "stockade.toml").write_text(f'name = "{name}"\nruntime = "{runtime}"\n{start}\n')
    return [str(bench.folder / name) for name in NAMES]


@pytest.fixture
def own_temporary_folder(monkeypatch):
    # Not under tmp_path, which is too long for a socket.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield
        monkeypatch.undo()


class Soak:
    """Its records are allocated at the start, so that they do not count as growth."""

    def __init__(self):
        self.calls = plan(random.Random(SEED))
        self.outcomes, self.ends = bytearray(len(self.calls)), bytearray(len(self.calls))
        self.faults, self.seen, self.holding, self.reasons = Counter(), set(), {}, Counter()

    def listen(self, event, session_id):
        if isinstance(event, pb.ToolExecutionEndEvent) and event.tool_call_id.isdigit():
            self.ends[int(event.tool_call_id)] += 1
        elif isinstance(event, pb.ToolExecutionUpdateEvent) and event.tool_call_id in self.holding:
            self.holding[event.tool_call_id].cancel()

    async def run(self, host, numbers):
        async def caller():
            for number in numbers:
                if fault := self.calls[number][3]:
                    tasks.start_soon(self.harm, host, *fault)
                with anyio.fail_after(200):
                    self.outcomes[number] = OUTCOMES.index(await self.call(host, number))

        async with anyio.create_task_group() as tasks:
            for _ in range(CALLERS):
                tasks.start_soon(caller)
        for name in NAMES:
            # Each comes back, and is rid of the calls that were cancelled.
            with anyio.fail_after(200):
                while (await call_tool(host, f"{name}_busy")).text != "0":
                    await anyio.sleep(0.05)

    async def call(self, host, number):
        name, act, patience, _ = self.calls[number]
        call = pb.ToolCall(id=str(number), name=name, arguments=json.dumps({"number": number, "act": act}))
        with anyio.move_on_after(patience) as self.holding[call.id]:
            try:
                ended = await ToolCall(host.agent, call, host.agent.tools()).run()
            finally:
                del self.holding[call.id]
            text = text_of(ended.result.content)
            if not ended.result.is_error:
                assert text == f"{name} {number}"
                return "answered"
            self.reasons[text] += 1
            return "refused" if ended.refused else "failed"
        return "cancelled"

    async def harm(self, host, kind, name):
        extension = host.extensions.named(name)
        await extension.restarted()
        if kind == "reload":
            await extension.reload(extension.source)
        elif kind.startswith("kill"):
            if not (found := self.processes_of(name)):
                return
            with suppress(ProcessLookupError):
                os.kill(found[-1 if kind == "kill" else 0].pid, signal.SIGKILL)
        self.faults[kind] += 1

    def processes_of(self, name):
        """The outermost first."""
        self.seen.update(children := descendants())
        return [each for each in children if f"{name}." in each.command]

    def memory(self):
        gc.collect()
        spared = {name: round(resident_mb(self.processes_of(name)[-1].pid), 1) for name in SPARED}
        return {"host": round(resident_mb(os.getpid()), 1), "blocks": sys.getallocatedblocks(), **spared}


async def returns_to(expected):
    def excess():
        return {kind: count - expected[kind] for kind, count in counts().items() if count > expected[kind]}

    with anyio.move_on_after(30):
        while excess():
            await anyio.sleep(0.2)
    assert not excess()


def witnessed(extension, file):
    path = extension.home / file
    return Counter(map(int, path.read_text().split())) if path.exists() else Counter()


def check_calls(soak, host):
    ran = {each.name: witnessed(each, "ran") for each in host.extensions.all}
    passed = {each.name: witnessed(each, "passed") for each in host.extensions.all}
    verify(host.paths.audit)
    audited = Counter(
        (record["detail"]["call"], record["decision"])
        for record in read_records(host.paths.audit, pytest.fail)
        if record["action"] == "tool"
    )
    for number, (name, act, patience, _) in enumerate(soak.calls):
        outcome, runs = OUTCOMES[soak.outcomes[number]], ran[name].pop(number, 0)
        allowed, denied = audited[str(number), "allow"], audited[str(number), "deny"]
        which = f"call {number}, {act} on {name}, was {outcome} and ran {runs} times"
        assert outcome != "unfinished", which
        assert soak.ends[number] == (outcome != "cancelled"), which
        assert runs <= allowed <= allowed + denied <= 1, which
        if outcome == "answered":
            assert runs == 1, which
        if outcome == "refused":
            assert denied, which
        if outcome == "cancelled":
            assert act == "hold" or patience is not None, which
        if allowed:
            assert " " not in act, f"{which}, although a guard blocked it or died"
            assert [passed[guard][number] for guard in guards_of(name)] == [1, 1], which
    assert not any(ran.values()), "calls reached the wrong extension"
    assert not [text for text in soak.reasons if any(f"{name} failed" in text for name in SPARED)]


@pytest.mark.usefixtures("own_temporary_folder")
async def test_calls_end_once_guards_hold_and_nothing_leaks_under_faults(bench, sources):
    bench.settings(f"{PATIENT}restarts = 1000\ncalls_per_minute = 1000000\n")
    soak, outside = Soak(), counts()
    options = Options(workspace=bench.workspace, extensions=sources)
    async with open_workbench(options, listener=soak.listen, preload=False) as host:
        at_start = counts()
        await soak.run(host, iter(range(WARM_UP)))
        before, began = soak.memory(), time.monotonic()
        await soak.run(host, iter(range(WARM_UP, WARM_UP + CALLS)))
        seconds = time.monotonic() - began
        await returns_to(at_start)
        at_end, after = counts(), soak.memory()
    outcomes = Counter(OUTCOMES[each] for each in soak.outcomes)
    print(
        f"\n{CALLS} calls in {seconds:.0f} s, after {WARM_UP} to warm up: {dict(outcomes)}",
        f"faults: {dict(soak.faults)}",
        f"before: {at_start}",
        f"after:  {at_end}",
        f"MB before: {before}",
        f"MB after:  {after}",
        f"with no host, before: {outside}, after: {counts()}",
        sep="\n",
    )
    check_calls(soak, host)
    assert outcomes["answered"] > len(soak.calls) / 2
    assert all(outcomes[each] for each in OUTCOMES[1:])
    assert len(soak.faults) == 5
    assert after["host"] - before["host"] < HOST_MB
    assert after["blocks"] - before["blocks"] < HOST_BLOCKS
    assert all(after[name] - before[name] < EXTENSION_MB for name in SPARED)
    assert not [each.command for each in soak.seen if each.alive and "soak" in each.command]
    await returns_to(outside)
