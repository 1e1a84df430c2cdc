"""An extension that misbehaves costs only itself, and the user is told which one and why."""

import os
import tempfile

import anyio
import pytest

from stockade.base.errors import StockadeError
from stockade.policy.capabilities import Grants
from support import docker
from support.host import ScriptedAsker, call_tool
from support.model_server import call
from support.runners import eventually

NEIGHBOUR = """
@ext.tool
def neighbour() -> str:
    "Tells which process this is."
    return ID
ID = os.urandom(8).hex()
"""
UNRULY = """
import subprocess
ID = os.urandom(8).hex()

@ext.tool
async def do(code: str, ctx: Context) -> str:
    "Runs the body of an async function."
    exec("async def body(ctx):\\n " + code.replace("\\n", "\\n "), globals())
    return str(await body(ctx))
"""
GUARD = """
@ext.on("tool_call", tools=["write"])
async def guard(event, ctx):
    if "crash" in event.input["path"]:
        os._exit(3)
    if "hang" in event.input["path"]:
        print("hanging")
        time.sleep(600)
"""
FOREVER = "\nawait asyncio.sleep(600)"
FRAME = "ctx._channel._outbox.put_nowait({})" + FOREVER
# The limit to lower, what the extension does, and what the user is told. Each is bounded.
MISDEEDS = {
    "crash": ("", "os._exit(3)", "exited with status 3"),
    "segfault": ("", "import ctypes; ctypes.string_at(0)", "killed by SIGSEGV"),
    "memory hog": ("memory_mb = 150", "held = b'x' * (300 << 20)" + FOREVER, "over 150 MB of memory"),
    "process storm": (
        "processes = 40",
        "for _ in range(80): subprocess.Popen(['sleep', '600'])" + FOREVER,
        "over 40 processes",
    ),
    "log flood": ("log_mb = 1", "print('x' * (3 << 20))" + FOREVER, "limits.log_mb"),
    "flood of empty lines": ("log_mb = 1", "print('\\n' * 200_000)" + FOREVER, "limits.log_mb"),
    "flood of log calls": (
        "log_mb = 1",
        "for _ in range(200): await ctx.log.write('x' * 16000)",
        "limits.log_mb",
    ),
    "call flood": (
        "calls_per_minute = 50",
        "for _ in range(200): await ctx.storage.get('k')",
        "calls_per_minute",
    ),
    "full data folder": (
        "storage_mb = 1",
        "open(os.environ['HOME'] + '/big', 'wb').write(bytes(2 << 20))" + FOREVER,
        "holds over 1 MB",
    ),
    "malformed frame": ("", FRAME.format("b'\\xff\\xff'"), "malformed frame"),
    "empty frame": ("", FRAME.format("b''"), "no known kind"),
    "oversized frame": ("message_mb = 1", FRAME.format("bytes(2 << 20)"), "larger than max"),
}
# What a runner has a part in is tried on each.
CASES = [("auto", name) for name in MISDEEDS] + [
    (runner, name)
    for runner in ("landlock", "docker")
    for name in ("crash", "memory hog", "process storm", "log flood")
]


def limit(bench, *lines):
    patient = [f"{key} = 120" for key in ("start_seconds", "hook_seconds") if key not in "".join(lines)]
    bench.settings("\n".join(["[limits]", *patient, *lines]))


async def do(host, code):
    return await call_tool(host, "do", code=code)


async def write(host, path):
    return await call_tool(host, "write", path=path, content="")


@pytest.mark.parametrize(("runner", "misdeed"), CASES)
async def test_a_misdeed_costs_only_that_extension(bench, monkeypatch, runner, misdeed):
    setting, code, reason = MISDEEDS[misdeed]
    limit(bench, setting, "restarts = 0")
    if runner == "docker":
        monkeypatch.setenv("DOCKER_HOST", docker.engine())
    extensions = bench.extension("unruly", UNRULY), bench.extension("calm", NEIGHBOUR)
    async with bench.host(*extensions, runner=runner) as host:
        before = await call_tool(host, "neighbour")
        called = await do(host, code)
        await eventually(lambda: host.extensions.named("unruly").state == "off")
        assert called.is_error
        assert called.text.startswith("The extension unruly failed")
        assert (await call_tool(host, "neighbour")).text == before.text
    assert bench.notices.startswith("unruly: ")
    assert reason in bench.notices
    assert reason in host.extensions.named("unruly").log.path.read_text()
    assert "calm" not in bench.notices


async def test_a_data_folder_too_deep_to_measure_does_not_take_the_host_down(bench):
    limit(bench, "restarts = 0")
    async with bench.host(bench.extension("unruly", UNRULY)) as host:
        home = host.extensions.named("unruly").home
        try:
            nest = "os.chdir(os.environ['HOME'])\nfor _ in range(2100): os.mkdir('d'); os.chdir('d')"
            assert "cannot be measured" in (await do(host, nest + FOREVER)).text
        finally:
            await anyio.run_process(["rm", "-rf", home])


async def test_a_hung_tool_is_stopped_and_the_next_call_gets_a_new_process(bench):
    limit(bench, "tool_seconds = 1")
    async with bench.host(bench.extension("unruly", UNRULY)) as host:
        assert "within 1 s (limits.tool_seconds)" in (await do(host, "time.sleep(600)")).text
        await eventually(lambda: "Restarting" in bench.notices)
        await host.extensions.named("unruly").restarted()
        assert host.extensions.named("unruly").running


async def test_it_restarts_with_back_off_never_replays_a_call_and_is_then_switched_off(bench):
    limit(bench, "restarts = 2")
    effect = "with open(os.environ['HOME'] + '/effects', 'a') as file: file.write('x')\nos._exit(3)"
    async with bench.host(bench.extension("unruly", UNRULY)) as host:
        extension = host.extensions.named("unruly")
        for count in (1, 2, 3):
            assert "status 3" in (await do(host, effect)).text
            await extension.restarted()
            assert (extension.home / "effects").read_text() == "x" * count
        assert "switched off after repeated failures" in (await do(host, "return 1")).text
        assert [line.partition("3. ")[2] for line in bench.notices.splitlines()[:2]] == [
            "Restarting it in 0.25 s.",
            "Restarting it in 0.5 s.",
        ]
        await host.loader.reload(fresh_code=False)
        assert (await do(host, "return 1")).text == "1"


async def test_a_guard_blocks_when_it_crashes_and_while_it_is_off_until_it_is_disabled(bench):
    limit(bench, "restarts = 1")
    async with bench.host(bench.extension("warden", GUARD), allow=["write"]) as host:
        assert "Blocked by the extension warden" in (await write(host, "crash")).text
        assert not (await write(host, "restarted")).is_error
        assert (await write(host, "crash")).refused
        blocked = await write(host, "while-off")
        assert "switched off" in blocked.text
        assert "disable it" in blocked.text
        host.extensions.named("warden").disable()
        assert not (await write(host, "disabled")).is_error
    assert sorted(os.listdir(bench.workspace)) == ["disabled", "restarted"]


async def test_a_hook_that_never_returns_is_named_when_its_deadline_passes(bench):
    limit(bench, "hook_seconds = 0.5")
    async with bench.host(bench.extension("warden", GUARD), allow=["write"]) as host:
        called = await write(host, "hang")
    assert "warden: its tool_call hook failed: it did not answer within 0.5 s" in called.text
    assert os.listdir(bench.workspace) == []


async def test_a_run_can_be_cancelled_while_a_hook_never_returns(bench):
    limit(bench, "hook_seconds = 3600")
    with bench.model(call("write", path="hang", content="")):
        async with bench.host(bench.extension("warden", GUARD), allow=["write"]) as host:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(host.agent.run, "Go")
                await eventually(lambda: "hanging" in host.extensions.named("warden").log.recent)
                host.agent.interrupt()
            assert host.extensions.named("warden").running
    assert os.listdir(bench.workspace) == []


async def test_a_deadline_pauses_while_a_dialog_waits(bench):
    async def slowly(question):
        """Looks at the deadline itself, since waiting one out would depend on the machine's load."""
        (pending,) = host.extensions.named("unruly").link.pending.values()
        deadlines.append(pending.deadline)
        waiting.append(pending)
        return question.choices[0].id

    deadlines, waiting = [], []
    async with bench.host(bench.extension("unruly", UNRULY), asker=ScriptedAsker(slowly)) as host:
        assert (await do(host, "return await ctx.ui.select('Which?', ['this'])")).text == "this"
    assert deadlines == [float("inf")]
    assert waiting[0].deadline < float("inf")


async def test_reload_finishes_calls_in_flight_and_keeps_the_session(bench):
    extension = bench.extension("unruly", UNRULY)
    wait = "print('waiting')\nwhile not os.path.exists(os.environ['HOME'] + '/go'): await asyncio.sleep(0.02)"
    results = []

    async def slow():
        results.append((await do(host, f"{wait}\nreturn ID")).text)

    with bench.model("First.", lambda request: f"{len(request.messages)} so far"):
        async with bench.host(extension) as host:
            await host.agent.run("One")
            running, old = host.extensions.named("unruly"), (await do(host, "return ID")).text
            bench.extension("unruly", UNRULY + "ID = 'new code'")
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(slow)
                await eventually(lambda: "waiting" in running.log.recent)
                tasks.start_soon(host.loader.reload, True)
                await anyio.sleep(0.5)  # time in which a hasty reload would end the call
                (running.home / "go").touch()
            assert results == [old]
            assert (await do(host, "return ID")).text == "new code"
            assert (await host.agent.run("Two")).text == "3 so far"


async def test_a_revoked_folder_is_not_left_open_for_a_clean_up(bench):
    code = (
        UNRULY
        + f"""
@ext.disposable
def at_the_end():
    return lambda: (time.sleep(1.5), open({str(bench.folder / "out/late")!r}, "w"))
"""
    )
    (bench.folder / "out").mkdir()
    async with bench.host(bench.extension("unruly", code, f"fs:write:{bench.folder}/out")) as host:
        extension = host.extensions.named("unruly")
        extension.regrant(Grants(["tools"]))
        await extension.restarted()
        assert (await do(host, "return 1")).text == "1"
        assert os.listdir(bench.folder / "out") == []


@pytest.mark.parametrize("runner", ["auto", "docker"])
async def test_a_large_result_passes_and_one_past_the_limit_fails_that_call_alone(bench, monkeypatch, runner):
    limit(bench, "message_mb = 8")
    if runner == "docker":
        monkeypatch.setenv("DOCKER_HOST", docker.engine())
    code = """
@ext.tool
def large(megabytes: int) -> ToolResult:
    "Returns that much."
    return ToolResult(ID, details="x" * (megabytes << 20))
"""
    async with bench.host(bench.extension("unruly", UNRULY + code), runner=runner) as host:
        passed = await call_tool(host, "large", megabytes=6)
        assert len(passed.result.details.text) > 6 << 20
        assert "the host's limit is 8,388,608" in (await call_tool(host, "large", megabytes=9)).text
        assert (await do(host, "return ID")).text == passed.text


async def test_a_noisy_start_is_only_lines_in_the_log(bench):
    noise = "os.write(1, b''.join(b'line %d\\n' % n for n in range(1000)) + b'\\xff\\0\\x1b[2J\\n')"
    async with bench.host(bench.extension("calm", noise + NEIGHBOUR)) as host:
        assert not (await call_tool(host, "neighbour")).is_error
    log = host.extensions.named("calm").log.path.read_text()
    assert (log.count(" line "), "\x1b" in log, bench.notices) == (1000, False, "")


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("raise ValueError('no luck')", r"status 1(?s:.*)\| ValueError: no luck"),
        ("time.sleep(600)", "not ready within"),
    ],
)
async def test_one_that_cannot_start_is_named_with_its_last_words(bench, code, reason):
    if "sleep" in code:
        limit(bench, "start_seconds = 0.5")
    with pytest.raises(StockadeError, match=f"broken could not start.*{reason}"):
        async with bench.host(bench.extension("broken", code)):
            pass


@pytest.mark.parametrize("runner", ["bwrap", "landlock", "docker"])
async def test_it_starts_under_a_very_long_tmpdir_and_home(bench, monkeypatch, runner):
    if runner == "docker":
        monkeypatch.setenv("DOCKER_HOST", docker.engine())
    (long := bench.folder / ("long é " * 20)).mkdir()
    for name in ("TMPDIR", "HOME", "STOCKADE_HOME"):
        monkeypatch.setenv(name, str(long / name))
        (long / name).mkdir()
    (long / "STOCKADE_HOME/settings.toml").write_text((bench.home / "settings.toml").read_text())
    monkeypatch.setattr(tempfile, "tempdir", None)
    async with bench.host(bench.extension("calm", NEIGHBOUR), runner=runner) as host:
        assert not (await call_tool(host, "neighbour")).is_error
