import json
import subprocess
import sys

import anyio
import pytest

from stockade.base.errors import Refused, StockadeError, UsageError

SAMPLE = """
@ext.tool
def read_file(path: str) -> ToolResult:
    "Read a file."
    return ToolResult(open(path).read(), details={"big": 2**63 - 1})

@ext.tool
def variable(name: str) -> str:
    "Show a variable."
    return os.environ.get(name, "unset")

@ext.tool
async def interview(ctx: Context) -> str:
    "Ask, and let no failure out."
    await ctx.ui.set_status("state", "asking")
    return str([await ctx.ui.input("Name?"), await ctx.ui.select("Colour?", ["red", "green"])])

@ext.tool
async def hang() -> None:
    "Never return."
    print("hanging")
    await asyncio.Event().wait()
"""


@pytest.fixture
def sample(bench):
    return bench.extension("sample", SAMPLE).source


def test_the_extension_has_the_chosen_grants_and_nothing_of_the_testers(
    start_extension, sample, home, monkeypatch
):
    monkeypatch.setenv("DECOY", "the tester's")
    before = set(home.iterdir())
    files = {"notes/a.txt": "é\n"}
    bare = start_extension(sample, files=files, grants=["env:DECOY"])
    assert bare.call("read_file", path=str(bare.workspace / "notes/a.txt")).is_error
    assert bare.call("variable", name="DECOY").text == "unset"

    granted = start_extension(
        sample, files=files, grants=["workspace:read", "env:DECOY"], env={"DECOY": "ours"}
    )
    result = granted.call("read_file", path=str(granted.workspace / "notes/a.txt"))
    assert (result.text, result.details) == ("é\n", {"big": 2**63 - 1})
    assert granted.call("variable", name="DECOY").text == "ours"
    assert set(home.iterdir()) == before


def test_a_script_that_runs_out_or_does_not_fit_fails_the_test(start_extension, sample):
    ext = start_extension(sample, answers=["Ada", "green", None, "blue"])
    assert ext.call("interview").text == "['Ada', 'green']"
    assert ext.widgets == {"state": ["asking"]}
    with pytest.raises(StockadeError, match="'blue' does not answer 'Colour\\?'"):
        ext.call("interview")
    with pytest.raises(StockadeError, match="no answer for 'Name\\?'"):
        ext.call("interview")
    with pytest.raises(StockadeError, match="no reply for model call 1"):
        ext.prompt("hello")


def test_approvals_can_be_scripted_for_parallel_calls(start_extension, sample):
    writes = [{"tool": "write", "input": {"path": name, "content": "x"}} for name in "ab"]
    ext = start_extension(
        sample,
        model=[["Writing.", *writes], "Done."],
        answers=["once", "no"],
        settings={"approval": {"autonomy": "manual"}},
    )
    assert ext.prompt("Write") == "Done."
    assert [question.kind for question in ext.questions] == ["approval"] * 2
    assert [path.name for path in ext.workspace.iterdir()] == ["a"]
    assert [each.is_error for each in ext.requests[1].messages if each.role == "tool"] == [False, True]
    assert "interview" in ext.requests[0].tools


async def test_an_async_test_can_overlap_calls_and_give_one_up(start_extension_async, sample):
    ext = await start_extension_async(sample)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(ext.call, "hang")
        assert "hanging" in await ext.log(until="hanging")
        tasks.cancel_scope.cancel()
    assert (await ext.call("interview")).text == "[None, None]"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"grant": []}, "Did you mean grants"),
        ({"model": [{"tol": "x"}]}, "model: give a list of replies"),
        ({"settings": {"limits": {"hook_second": 1}}}, "hook_seconds"),
        ({"files": {"../out": ""}}, "outside the workspace"),
    ],
)
def test_a_wrong_option_is_named(start_extension, sample, options, named):
    with pytest.raises(UsageError, match=named):
        start_extension(sample, **options)


def test_a_needed_capability_is_not_granted_by_an_answer(start_extension, tmp_path):
    (tmp_path / "main.py").touch()
    manifest = 'name = "needy"\nruntime = "python"\nentry = "main.py"\ncapabilities = ["bus"]\n'
    (tmp_path / "stockade.toml").write_text(manifest)
    with pytest.raises(Refused, match="cannot start without bus"):
        start_extension(tmp_path, answers=["run"])


def test_the_plugin_loads_none_of_the_host():
    code = "import sys, stockade.authoring.pytest_plugin; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    loaded = sorted(name for name in modules if name.startswith("stockade"))
    assert loaded == [
        "stockade",
        "stockade.authoring",
        "stockade.authoring.pytest_plugin",
        "stockade.base",
        "stockade.base.lazy",
    ]


def test_the_harness_outlives_a_bad_line_loads_no_litellm_and_ends_with_its_input(bench, sample):
    traced = {"PYTHONPROFILEIMPORTTIME": "1"}
    with (
        (bench.folder / "err").open("w") as err,
        bench.popen("ext", "harness", stdin=subprocess.PIPE, stderr=err, env=traced) as harness,
    ):

        def ask(line):
            print(line, file=harness.stdin, flush=True)
            return json.loads(harness.stdout.readline())

        start = {"source": sample, "model": ["Hi."]}
        assert "hang" in ask(json.dumps({"version": 1, "start": start}))["seen"]["tools"]
        assert "JSON" in ask("{")["error"]
        assert "A request is" in ask("[]")["error"]
        answer = ask('{"prompt": "Hello"}')
        assert answer["result"] == "Hi."
        harness.communicate('{"call": "hang", "input": {}}\n')
    assert harness.returncode == 0
    imported = (bench.folder / "err").read_text()
    assert "stockade.authoring.harness" in imported
    assert "litellm" not in imported


def test_a_kit_of_another_version_is_told_how_to_renew_itself(bench):
    with bench.popen("ext", "harness", stdin=subprocess.PIPE) as harness:
        print('{"version": 2, "start": {}}', file=harness.stdin, flush=True)
        assert "stockade ext sdk" in json.loads(harness.stdout.readline())["error"]
        assert harness.wait() == 2
