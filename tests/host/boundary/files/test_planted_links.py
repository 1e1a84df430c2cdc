"""What a sandbox writes never decides what the next one is given."""

import pytest

from stockade.base.errors import Refused, UsageError
from stockade.boundary.files import git as gits
from stockade.config.paths import Paths
from stockade_runner import RunnerError
from support.host import call_tool
from support.runners import run, shell, working
from support.tools import DECOY, git, open_workspace, put, repository, toolbox

SWAP = """
@ext.tool
def swap(path: str, target: str) -> str:
    "Puts a link in a folder's place."
    os.rmdir(path)
    os.symlink(target, path)
    return "swapped"
"""
POSES = {
    "python": "mkdir -p .venv {0}/bin {0}/lib/python3; touch {0}/lib/python3/os.py; ln -s {1} {0}/include;"
    "echo home = {0}/bin > .venv/pyvenv.cfg",
    "environment": "mkdir -p {0}; touch {0}/pyvenv.cfg; ln -s {1} {0}/lib; ln -s {0} .venv",
}


@pytest.fixture
def private(root):
    put(root.parent, {"private/note": DECOY})
    return root.parent / "private"


async def test_an_extension_cannot_move_one_grant_by_writing_in_another(bench, tmp_path):
    await working("bwrap")
    outer, private = tmp_path / "data", tmp_path / "private"
    put(tmp_path, {"private/note": DECOY})
    (outer / "inner").mkdir(parents=True)
    extension = bench.extension("mover", SWAP, f"fs:write:{outer}", f"fs:read:{outer}/inner")
    async with bench.host(extension, allow=["swap"]) as host:
        assert (await call_tool(host, "swap", path=f"{outer}/inner", target=str(private))).text == "swapped"
    with pytest.raises(Refused, match=r"inner is a link in a folder that a sandbox can write"):
        async with bench.host(extension):
            pass


async def test_a_granted_path_follows_the_users_links_but_none_in_a_writable_folder(root, private):
    workspace, own, planted = open_workspace(root), root.parent / "own", root / "planted"
    chained = root.parent / "chained"
    for link, target in ((own, private), (planted, private), (chained, planted)):
        link.symlink_to(target)
    assert (await workspace.reach([own], [])).read == (private,)
    assert await workspace.files_for([own], []).read(own / "note") == DECOY.encode()
    for path in (planted, planted / "note", chained):
        with pytest.raises(Refused, match="planted is a link"):
            await workspace.reach([path], [])
        with pytest.raises(Refused, match="planted is a link"):
            workspace.files_for([], [path])
    with pytest.raises(UsageError, match=r"sandbox\.read.*planted is a link"):
        open_workspace(root, sandbox={"read": ["planted"]})


@pytest.mark.parametrize("runner", ["bwrap", "landlock"])
async def test_a_link_swapped_in_after_a_grant_was_checked_stops_the_launch(root, private, runner):
    put(root, {"data/note": "plain"})
    reach = await open_workspace(root).reach([root / "data"], [])
    launch = shell(f"cat '{root}/data/note'", **reach.fields(root.parent))
    assert (await run(await working(runner), launch)).output == "plain"
    (root / "data").rename(root / "old")
    (root / "data").symlink_to(private)
    with pytest.raises(RunnerError, match="through a symlink"):
        await run(await working(runner), launch)


@pytest.mark.parametrize("pose", POSES)
async def test_a_command_cannot_pose_as_a_toolchain_from_its_temporary_folder(root, private, pose):
    await working("landlock")
    options = {"runner": "landlock", "accept_unprotected_workspace": True}
    async with toolbox(root, **options) as box:
        await box.bash(POSES[pose].format("$TMPDIR/x", private))
        assert not await box.succeeds(f"cat {private}/note")
    async with toolbox(root, sandbox={"read": [str(private)]}, **options) as box:
        assert await box.succeeds(f"cat {private}/note")


async def test_a_worktrees_git_folder_is_not_taken_from_where_a_sandbox_writes(root):
    for main, given in ((root.parent / "main", True), (Paths.locate().state / "main", False)):
        tree = root.parent / f"tree-{given}"
        git(repository(main), "worktree", "add", "-qb", "side", tree)
        assert (main / ".git" in (await open_workspace(tree).reach([], [tree])).write) == given


async def test_a_pointer_that_changes_after_it_was_checked_opens_nothing(root, private, monkeypatch):
    main, read = repository(root.parent / "main"), gits._pointer
    git(main, "worktree", "add", "-qb", "side", root)

    def then_changed(file, prefix=""):
        found = read(file, prefix)
        if file.name == "commondir" and found:
            file.write_text(str(private))
        return found

    monkeypatch.setattr(gits, "_pointer", then_changed)
    assert set((await open_workspace(root).reach([], [root])).write) == {root, main / ".git"}


async def test_an_unprotected_workspace_may_not_hold_stockades_own_state(root, monkeypatch):
    await working("landlock")
    monkeypatch.delenv("STOCKADE_HOME")
    grants, options = Paths.locate().grants, {"runner": "landlock", "accept_unprotected_workspace": True}
    async with toolbox(root.parent, **options) as box:
        with pytest.raises(Refused, match="Start stockade in a project's folder"):
            await box.bash(f"touch {grants}")
    assert not grants.exists()
    async with toolbox(root, **options) as box:
        await box.bash("touch new")
