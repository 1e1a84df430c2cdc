"""What is hidden and frozen, as both the file tools and a launch see it."""

import os
import socket
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.errors import Refused
from stockade.boundary.files import survey
from stockade.boundary.files.protection import within
from stockade.config.paths import Paths
from support.tools import DECOY, PRIVATE_KEY, git, open_workspace, put, repository

CREDENTIALS = {
    ".env": DECOY,
    ".ENV.Production": DECOY,
    "api/.env.local": DECOY,
    "docker/prod.env": DECOY,
    "keys/id_ed25519": DECOY,
    "tls/server.key": DECOY,
    "tls/server.pem": PRIVATE_KEY,
    "deploy_key": PRIVATE_KEY,
    "service-account.json": PRIVATE_KEY,
    ".netrc": DECOY,
    ".pypirc": DECOY,
    ".git-credentials": DECOY,
    ".npmrc": f"//registry.example.com/:_authToken={DECOY}\n",
    ".aws/credentials": DECOY,
    ".codex/auth.json": DECOY,
    ".bash_history": DECOY,
}
ORDINARY = {
    ".env.example": "KEY=",
    "node_modules/pkg/.env": DECOY,
    "keys/id_ed25519.pub": "public",
    "tls/ca.pem": "-----BEGIN CERTIFICATE-----\n",
    "web/.npmrc": "engine-strict=true\n//registry.example.com/:_authToken=${NPM_TOKEN}\n",
    "py/.env/pyvenv.cfg": "a virtual environment",
    "src/environment.py": "code",
    "src/monkey": "no key",
    ".codex/notes.md": "notes",
}


def covered(path, paths):
    return any(path.is_relative_to(one) for one in paths)


async def is_hidden(workspace, name):
    """Also checks that a launch and the file tools agree."""
    reach = await workspace.reach([], [workspace.root])
    for_launch = covered((workspace.root / name).resolve(), reach.hidden)
    try:
        hidden = await workspace.files.read(name) != (workspace.root / name).read_bytes()
    except Refused:
        hidden = True
    assert hidden == for_launch, name
    return hidden


async def hidden_in(workspace, folder):
    return tuple(path for path in (await workspace.reach([], [folder])).hidden if folder in path.parents)


async def is_frozen(workspace, name):
    reach = await workspace.reach([], [workspace.root])
    for_launch = covered((workspace.root / name).resolve(), reach.frozen)
    try:
        await workspace.files.use(lambda view: view.resolve_to_write(name))
    except Refused:
        assert for_launch, name
        return True
    assert not for_launch, name
    return False


async def test_credential_files_are_hidden_and_their_lookalikes_are_not(root):
    put(root, CREDENTIALS | ORDINARY)
    workspace = open_workspace(root)
    assert [name for name in CREDENTIALS | ORDINARY if await is_hidden(workspace, name)] == list(CREDENTIALS)


async def test_settings_hide_names_paths_and_globs(root):
    names = ["a/x.ledger", "private/notes", "conf/deep/prod.yml"]
    put(root, dict.fromkeys([*names, "conf/deep/dev.yml"], DECOY))
    workspace = open_workspace(root, sandbox={"hidden": ["*.ledger", "./private/", "conf/**/prod.*"]})
    assert all([await is_hidden(workspace, name) for name in names])
    assert not await is_hidden(workspace, "conf/deep/dev.yml")
    assert not any([await is_hidden(open_workspace(root), name) for name in names])


async def test_the_targets_of_linked_credentials_are_hidden(root, home):
    names = ["local.conf", "dotfiles/netrc", "dotfiles/work", "dotfiles/stockade.toml"]
    put(root, dict.fromkeys(names, DECOY))
    workspace = open_workspace(root)
    assert not any([await is_hidden(workspace, name) for name in names])
    (root.parent / ".ssh").mkdir()
    links = [root / ".env", root.parent / ".netrc", root.parent / ".ssh/work", home / "settings.toml"]
    for link, name in zip(links, names, strict=True):
        link.symlink_to(root / name)
    assert all([await is_hidden(workspace, name) for name in names])


async def test_a_planted_link_cannot_hide_the_workspace_or_its_files(root, home):
    put(root, {"code.py": ""})
    put(home, {"data/extension/x": ""})
    (root / ".aws").symlink_to(".")
    (home / "data/extension/link").symlink_to(root / "code.py")
    assert not await is_hidden(open_workspace(root), "code.py")


async def test_removing_a_link_does_not_uncover_its_target(root):
    put(root, {"local.conf": DECOY})
    (root / ".env").symlink_to("local.conf")
    workspace = open_workspace(root)
    assert await is_hidden(workspace, "local.conf")
    (root / ".env").unlink()
    assert await is_hidden(workspace, "local.conf")


async def test_hard_links_share_the_protection_of_their_file(root):
    put(repository(root), {".env": DECOY, "../.ssh/work": DECOY, "plain": "text", ".git/hooks/pre-push": ""})
    links = {"a": ".env", "b": "../.ssh/work", "c": "plain", "d": ".git/config", "e": ".git/hooks/pre-push"}
    for alias, name in links.items():
        os.link(root / name, root / alias)
    workspace = open_workspace(root)
    assert [await is_hidden(workspace, alias) for alias in "abc"] == [True, True, False]
    assert [await is_frozen(workspace, alias) for alias in "cde"] == [False, True, True]


@pytest.mark.parametrize(
    ("key", "value", "hidden"),
    [
        ("remote.origin.url", f"https://user:{DECOY}@example.com/r.git", True),
        ("remote.origin.url", "https://ghp_decoy@example.com/r.git", True),
        ("http.extraheader", f"AUTHORIZATION: basic {DECOY}", True),
        ("remote.origin.url", "ssh://git@example.com:22/r.git", False),
        ("remote.origin.url", "https://user@example.com/r.git", False),
        ("user.signingkey", "ABCDEF", False),
    ],
)
async def test_git_config_is_hidden_only_if_it_holds_a_token(root, key, value, hidden):
    git(repository(root), "config", key, value)
    assert await is_hidden(open_workspace(root), ".git/config") == hidden


async def test_hooks_are_frozen_wherever_they_are_configured(root):
    repository(root)
    repository(root / "vendor/nested")
    git(root, "init", "-q", "--bare", "mirror.git")
    git(root, "config", "includeIf.onbranch:other.path", "../shared.gitconfig")
    git(root, "config", "core.fsmonitor", "tools/monitor --quick")
    git(root, "config", "--global", "core.hooksPath", "global-hooks")
    git(root / "vendor/nested", "config", "core.hooksPath", ".husky/_")
    frozen = {
        "shared.gitconfig": '\ufeff[core]\r\n\thooksPath = "my hooks" # here\r\n',
        "my hooks/pre-commit": "",
        "global-hooks/pre-commit": "",
        "tools/monitor": "",
        "scripts/linked": "",
        ".git/hooks/pre-push": "",
        "vendor/nested/.husky/pre-commit": "",
        "mirror.git/hooks/update": "",
        ".stockade/settings.toml": "",
        "sub/.stockade/x": "",
    }
    put(root, frozen | {"tools/other": "", "vendor/nested/code.py": ""})
    (root / ".git/hooks/post-merge").symlink_to("../../scripts/linked")
    workspace = open_workspace(root)
    for name in (*frozen, ".git/config", "vendor/nested/.git/config", "mirror.git/config"):
        assert await is_frozen(workspace, name), name
    for name in ("tools/other", "vendor/nested/code.py", "README"):
        assert not await is_frozen(workspace, name), name


async def test_a_submodules_pointer_hooks_and_config_are_frozen(root):
    other = repository(root.parent / "other")
    git(repository(root), "-c", "protocol.file.allow=always", "submodule", "add", "-q", other, "lib")
    put(root, {".git/modules/lib/hooks/pre-commit": ""})
    workspace = open_workspace(root)
    for name in ("lib/.git", ".git/modules/lib/config", ".git/modules/lib/hooks/pre-commit"):
        assert await is_frozen(workspace, name), name
    inner = open_workspace(root / "lib")
    assert root / ".git/modules/lib" in (await inner.reach([], [inner.root])).write


async def test_a_repository_above_the_workspace_can_name_hooks_in_it(root):
    git(repository(root), "config", "core.hooksPath", "app/hooks")
    put(root, {"app/hooks/pre-commit": ""})
    assert await is_frozen(open_workspace(root / "app"), "hooks/pre-commit")


async def test_a_repository_stays_frozen_while_it_is_disguised(root):
    git(root, "init", "-q", "--bare", "mirror")
    workspace = open_workspace(root)
    assert await is_frozen(workspace, "mirror/config")
    (root / "mirror/HEAD").unlink()
    assert await is_frozen(workspace, "mirror/config")


@pytest.mark.parametrize(
    "name",
    [".git/hooks/new", ".GIT/config", "sub/.git", ".stockade/x", "hooks/new", "extra.cfg", "x/HEAD", ".env"],
)
async def test_file_tools_do_not_create_what_would_be_protected(root, name):
    git(repository(root), "config", "core.hooksPath", "hooks")
    git(root, "config", "include.path", "../extra.cfg")
    before = set(root.rglob("*"))
    with pytest.raises(Refused, match="protected"):
        await open_workspace(root).files.write(name, b"x")
    assert set(root.rglob("*")) == before


async def test_a_linked_worktree_brings_its_git_folder_and_a_forged_pointer_does_not(root):
    main = repository(root.parent / "main")
    git(main, "worktree", "add", "-qb", "side", root)
    reach = await open_workspace(root).reach([], [root])
    assert set(reach.write) == {root, main / ".git"}
    own = main / ".git/worktrees" / os.listdir(main / ".git/worktrees")[0]
    assert {root / ".git", own / "commondir", main / ".git/config", main / ".git/hooks"} <= set(reach.frozen)
    assert (await open_workspace(root).reach([root], [])).write == ()

    forged = root.parent / "forged"
    put(forged, {"fake/gitdir": str(forged / ".git"), "fake/commondir": str(main / ".git")})
    for target in (main / ".git", own, forged / "fake"):
        put(forged, {".git": f"gitdir: {target}\n"})
        assert (await open_workspace(forged).reach([], [forged])).write == (forged,)


async def test_a_grant_of_the_home_folder_hands_over_no_key(root, monkeypatch):
    user = root.parent
    monkeypatch.delenv("STOCKADE_HOME")
    put(user, {".ssh/id_rsa": DECOY, ".config/gh/hosts.yml": DECOY, "other/.env": DECOY, "notes": "text"})
    put(user, {".zshrc": f"export OPENAI_API_KEY={DECOY}\n", ".bashrc": "alias l=ls\n"})
    monkeypatch.chdir(user)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("agent.sock")
    reach, paths = await open_workspace(root).reach([], [user]), Paths.locate()
    names = (".ssh", ".config/gh", "other/.env", ".zshrc", "agent.sock")
    assert set(await hidden_in(open_workspace(root), user)) == {
        paths.config,
        paths.state,
        *(user / name for name in names),
    }
    assert set(reach.frozen) == {paths.cache, user / ".gitconfig"}


@pytest.mark.parametrize("path", ["/", "/proc", "/proc/self", "/sys", "/dev", "/tmp", "/run", "~/.ssh/keys"])
async def test_a_path_that_cannot_be_made_safe_is_refused(root, path):
    with pytest.raises(Refused):
        await open_workspace(root).reach([Path(path)], [])


async def test_a_grant_inside_a_protected_folder_does_not_open_it(root, home):
    workspace = open_workspace(repository(root))
    with pytest.raises(Refused, match="state"):
        await workspace.reach([home / "adapters"], [])
    with pytest.raises(Refused, match="only be read"):
        await workspace.reach([], [root / ".git/hooks"])
    assert (await workspace.reach([root / ".git/hooks"], [])).read == (root / ".git/hooks",)


async def test_stockades_installation_is_frozen_inside_the_workspace(root, monkeypatch):
    put(root, {".venv/bin/stockade": "", "plugins/x.py": ""})
    assert not await is_frozen(open_workspace(root), ".venv/bin/stockade")
    monkeypatch.setattr(sys, "prefix", str(root / ".venv"))
    monkeypatch.syspath_prepend(root / "plugins")
    workspace = open_workspace(root)
    assert await is_frozen(workspace, ".venv/bin/stockade")
    assert await is_frozen(workspace, "plugins/x.py")


async def test_a_package_hard_linked_to_stockades_own_is_frozen(root, monkeypatch):
    installed, packages = root.parent / "tool/site-packages", root / ".venv/lib/site-packages"
    put(installed, {"shared/core.py": "code"})
    put(packages, {"shared/other.py": "", "own/core.py": "code"})
    os.link(installed / "shared/core.py", packages / "shared/core.py")
    monkeypatch.setattr("site.getsitepackages", lambda: [str(installed)])
    assert (await open_workspace(root).reach([], [root])).frozen == (packages / "shared",)


async def test_a_folder_that_cannot_be_listed_is_hidden(root, monkeypatch):
    put(root, {"locked/.env": DECOY})
    listed = os.scandir

    # Permissions do not stop root, who may be running this.
    def scandir(path):
        if str(path).endswith("locked"):
            raise PermissionError
        return listed(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert await hidden_in(open_workspace(root), root) == (root / "locked",)


async def test_a_survey_is_made_again_only_after_a_change_that_bears_on_it(root, monkeypatch):
    put(root, {f"src/p{n}/index.js": "" for n in range(20)})
    surveyor = open_workspace(root).surveyor
    first, (_, moment) = surveyor.survey([root]), surveyor.changed_since(0)
    seen, listed = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: seen.append(str(path)) or listed(path))
    put(root, {"src/p3/index.js": "changed"})
    assert surveyor.survey([root]) is first
    put(root, {"src/p7/.env": DECOY})
    assert root / "src/p7/.env" in surveyor.survey([root]).hidden
    assert [path for path in seen if str(root) in path and os.path.isdir(path)] == []
    assert surveyor.changed_since(moment)[0] == {root / "src/p3/index.js", root / "src/p7/.env"}


async def test_without_news_from_the_kernel_every_survey_looks_again(root, monkeypatch):
    monkeypatch.setattr(sys, "platform", "another")
    put(root, {"a/key.pem": "-----BEGIN CERTIFICATE-----\n"})
    surveyor = open_workspace(root).surveyor
    assert root / "a/key.pem" not in surveyor.survey([root]).hidden
    (root / "a/key.pem").unlink()
    put(root, {"a/other": "", "a/key.pem": PRIVATE_KEY})
    os.utime(root / "a/key.pem")
    assert root / "a/key.pem" in surveyor.survey([root]).hidden
    assert surveyor.changed_since(0)[0] is None


async def test_a_tree_too_big_to_check_is_refused_to_a_launch_and_still_safe_for_file_tools(
    root, monkeypatch
):
    put(root, {"a/b/c/.env": DECOY, "a/b/c/plain": "text"})
    monkeypatch.setattr(survey, "MAX_FOLDERS", 2)
    workspace = open_workspace(root)
    with pytest.raises(Refused, match="too many"):
        await workspace.reach([root], [])
    assert await workspace.files.read("a/b/c/plain") == b"text"
    with pytest.raises(Refused):
        await workspace.files.read("a/b/c/.env")


async def test_hostile_git_files_neither_block_nor_break_the_survey(root):
    repository(root)
    os.mkfifo(root / "pipe")
    (root / "loop").symlink_to("loop")
    includes = "".join(f"path = {path}\n" for path in ("../pipe", "config", "../loop", "/dev/zero", "a\0b"))
    put(
        root, {".git/config": f"[include]\n{includes}[core]\nhooksPath = ~no\0body\n", "x/.git": "gitdir: \0"}
    )
    assert root / ".git/config" in (await open_workspace(root).reach([], [root])).frozen


@given(*[st.lists(st.sampled_from(["a", "ab", "b"]), max_size=3).map(lambda parts: Path("/", *parts))] * 2)
def test_within_agrees_with_pathlib(path, root):
    assert within(path, [root]) == path.is_relative_to(root)


@pytest.mark.parametrize("hidden", ["./unrelated", "./itself", "above/{name}"])
async def test_hiding_a_link_to_the_workspace_uncovers_nothing(root, hidden):
    put(root, {".env": DECOY, "keys/id_ed25519": DECOY, ".envrc": "", "README.md": ""})
    (root / "itself").symlink_to(".")
    (root / "above").symlink_to("..")
    workspace = open_workspace(root, sandbox={"hidden": [hidden.format(name=root.name)]})
    assert await is_hidden(workspace, ".env")
    assert await is_hidden(workspace, "keys/id_ed25519")
    assert not await is_hidden(workspace, "README.md")
