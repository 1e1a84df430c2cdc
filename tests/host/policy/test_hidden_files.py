"""A policy and an untrusted project can hide files."""

import re
from pathlib import Path

import pytest

from support.host import call_tool
from support.tools import put

FILES = {"a.dump": "MODE=rows\n", "data/customers/list.csv": "rows\n"}
HIDDEN = '[sandbox]\nhidden = ["*.dump", "**/customers"]'


@pytest.mark.parametrize("who", ["team", "untrusted project", "nobody"])
async def test_a_hidden_file_is_unreadable_and_cannot_be_revealed(bench, policy, who):
    put(bench.workspace, FILES)
    (bench.workspace / "everything").symlink_to("/")  # A search that followed it would not end.
    policy.machine(HIDDEN * (who == "team"))
    if who == "untrusted project":
        put(bench.workspace, {".stockade/settings.toml": f"\ufeffmisspelt = 1\r\n{HIDDEN}"})
    bench.settings(f'[projects."{bench.workspace}"]\nreveal = {list(FILES)}')
    async with bench.host(allow=["bash"]) as host:
        seen = [await call_tool(host, "read", path=name) for name in FILES]
        seen += [await call_tool(host, "bash", command=f"cat {name}") for name in FILES]
        seen.append(await call_tool(host, "grep", pattern="row."))
    assert ["rows" in each.text for each in seen] == [who == "nobody"] * 5


async def test_an_untrusted_project_hides_only_its_own_files_and_a_mistake_is_named(bench):
    put(bench.workspace, {".stockade/settings.toml": "sandbox.hidden = ['/usr', '../*', '~', 'a.dump']"})
    async with bench.host() as host:
        assert host.env.settings.sandbox.hidden == ["a.dump"]
    put(bench.workspace, {".stockade/settings.toml": "sandbox.hidden = 'a.dump'"})
    async with bench.host():
        assert "write sandbox.hidden as a list" in bench.notices


def test_the_manuals_policy_can_be_checked_in_ci_as_written(bench, policy):
    manual = (Path(__file__).parents[3] / "docs/teams.md").read_text()
    policy.extra(re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)[0])
    done = bench.command("policy", "explain")
    assert (done.returncode, "give nothing" in done.stdout) == (0, True)
    assert bench.command("policy", "explain", "DELETE api.github.com/repos/acme/shop").returncode == 3
