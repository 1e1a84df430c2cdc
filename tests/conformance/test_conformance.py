from pathlib import Path

import pytest

from stockade.authoring import conformance
from stockade.authoring.conformance.cases import CASES
from support.docker import engine
from support.host import call_tool
from support.model_server import call
from support.node import shared_node_runtime  # noqa: F401

HERE = Path(__file__).parent
LANGUAGES = ["python", "typescript", "go"]
# A client with these faults never answers, so the case fails however short its time-out is.
HANGING = {"progress", "overlapping", "nested", "cancellation"}


@pytest.fixture(autouse=True)
def toolchains(shared_node_runtime, go):  # noqa: F811
    """In this order, because the first moves the cache."""


def raw(bench, fault):
    return bench.extension(
        "raw", (HERE / "raw_client.py").read_text(), preamble=f"FAULT = {fault!r}\n"
    ).source


@pytest.mark.parametrize("runner", ["bwrap", "landlock", "docker", "kubernetes"])
@pytest.mark.parametrize("language", LANGUAGES)
def test_each_sdk_passes_on_each_runner(bench, language, runner):
    env = {"DOCKER_HOST": engine(shared=False)} if runner == "docker" else {}
    done = bench.command("conformance", HERE / language, "--runner", runner, "--timeout", 100, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith(f"{len(CASES)} of {len(CASES)} cases pass on {runner}.\n")


async def test_a_client_with_no_sdk_passes(bench, capsys):
    assert await conformance.run(raw(bench, None), list(CASES), None, 100) == 0, capsys.readouterr().out


@pytest.mark.parametrize("name", CASES)
async def test_each_case_fails_a_client_that_is_broken_in_that_way(bench, capsys, name):
    assert await conformance.run(raw(bench, name), [name], None, 0.5 if name in HANGING else 100) == 1
    out = capsys.readouterr().out
    assert out.startswith(f"FAIL {name}:")
    assert ("did not finish" in out) == (name in HANGING)


async def test_one_run_uses_all_three_languages(bench):
    def check(request):
        assert request.messages[0].text == "Go!?!?!?"
        assert [each.text for each in request.messages if each.role == "tool"] == ['"p"', '"t"', '"g"']
        return "Done."

    calls = [call("echo", value="p"), call("typescript_echo", value="t"), call("go_echo", value="g")]
    with bench.model(calls, check):
        sources = [HERE / language for language in LANGUAGES]
        async with bench.host(*sources, grants=["session:write"], autonomy="autonomous") as host:
            assert (await host.agent.run("Go")).text == "Done."
            assert (await call_tool(host, "echo", value="blocked")).refused


def test_the_exported_protocol_is_the_one_that_the_host_speaks(bench):
    assert bench.command("proto", "export", "my protos").returncode == 0
    exported = {file.name: file.read_text() for file in (bench.workspace / "my protos/stockade/v1").iterdir()}
    assert exported == {file.name: file.read_text() for file in HERE.parents[1].glob("proto/stockade/v1/*")}
