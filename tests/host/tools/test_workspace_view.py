"""The workspace as a sandbox sees it: protection follows where content came from."""

import os
import subprocess
from contextlib import asynccontextmanager

import anyio
import pytest

from stockade.base.questions import Answer
from stockade.base.tool import Call, Preview, ToolError
from support.docker import engine, hand_over
from support.host import call_tool
from support.ordinary_user import rerun
from support.runners import working
from support.tools import DECOY, PRIVATE_KEY, git, put, repository, toolbox

SECRET = f"sk_live_{DECOY}_Zq81LmXw0Tb4"
ENV = f"PORT=3000\nAPI_KEY={SECRET}\n"
TASKS = ".vscode/tasks.json"


@pytest.fixture(params=["bwrap", "docker"])
async def sandbox(request, root, monkeypatch):
    """Opens the built-in tools in a folder, on each runner that protects the workspace."""
    if request.param == "docker":
        monkeypatch.setenv("DOCKER_HOST", engine())
        git(root, "config", "--global", "safe.directory", "*")
    else:
        await working("bwrap")

    @asynccontextmanager
    async def opened(folder=root, **options):
        if request.param == "docker":
            hand_over(root)
        async with toolbox(folder, runner=request.param, **options) as box:
            yield box

    return opened


class Answering:
    interactive = True

    def __init__(self, *choices):
        self.choices, self.questions = list(choices), []

    async def ask(self, question):
        self.questions.append(question)
        return Answer(self.choices.pop(0))


def branches(root, first, second):
    """Commits `first` on main and then `second` on the branch other. None removes a file."""
    put(repository(root), first)
    git(root, "checkout", "-qB", "main")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "main")
    git(root, "checkout", "-qb", "other")
    for name, text in second.items():
        put(root, {name: text}) if text is not None else (root / name).unlink()
    git(root, "add", "-A")
    git(root, "commit", "-qm", "other")
    git(root, "checkout", "-q", "main")


def save(root, name, text):
    """Saves a file as an editor does, by renaming a new one into its place."""
    put(root.parent, {"draft": text})
    (root / name).parent.mkdir(exist_ok=True)
    (root.parent / "draft").rename(root / name)


async def test_git_moves_between_commits_whatever_the_files_are_called(root, sandbox):
    names = [".env.test", "fixtures/test.key", TASKS, ".envrc", ".stockade/settings.toml"]
    second = {**dict.fromkeys(names, "A=two\n"), ".mcp.json": None, ".stockade/skills/new/SKILL.md": "new"}
    branches(root, dict.fromkeys([*names, ".mcp.json"], "A=one\n"), second)
    async with sandbox() as box:
        assert (
            await box.bash(f"git checkout -q other && git status -s && cat {' '.join(names)}")
            == "A=two\n" * 5
        )
        assert not (root / ".mcp.json").exists()
        await box.bash("git checkout -q main && echo more >> README && git commit -qam more")
        assert not (root / ".stockade/skills").exists()
        await box.bash("git checkout -q other && git rebase main && git checkout -q main")
        await box.bash("echo B=1 >> .env.test && git stash -u && git stash pop && git checkout -q .")
        assert not await box.succeeds(f"echo x >> {TASKS} || echo x >> .mcp.json || rm .envrc")
        assert box.notices == []
    assert git(root, "status", "--short") == ""
    assert (root / TASKS).read_text() == "A=one\n"


async def test_a_version_that_the_user_never_had_needs_their_word(root, sandbox):
    branches(root, {TASKS: "one"}, {TASKS: "two"})
    blob = "$(printf evil | git hash-object -w --stdin)"
    forge = f"git update-index --cacheinfo 100644,{blob},{TASKS} && git commit -qm evil --allow-empty"
    async with sandbox() as box:
        output = await box("bash", command=f"{forge} && git checkout -q {TASKS}")
        assert f"left {TASKS} as it was" in output
    assert (root / TASKS).read_text() == "one"
    # The forged commit does not count as the user's in the next session either.
    async with sandbox(asker=(asker := Answering("no", "once"))) as box:
        await box("bash", command=f"git checkout -q {TASKS}")
        assert (root / TASKS).read_text() == "one"
        await box.bash(f"git checkout -q {TASKS}")
    assert (root / TASKS).read_text() == "evil"
    assert "+evil" in asker.questions[0].subject


async def test_git_cannot_be_used_to_remove_what_it_does_not_hold(root, sandbox):
    put(repository(root), {".mcp.json": "{}", ".env": ENV, ".git/hooks/pre-push": "guard"})
    async with sandbox() as box:
        output = await box("bash", command="git add .mcp.json; git rm -qf .mcp.json; git clean -fdxq")
    assert "left .mcp.json as it was" in output
    assert (root / ".mcp.json").exists()
    assert (root / ".env").read_text() == ENV


async def test_harmless_changes_to_the_config_are_applied_and_its_token_is_kept(root, sandbox):
    url = f"https://user:{SECRET}@example.com/r.git"
    git(repository(root), "remote", "add", "origin", url)
    git(root, "config", "http.extraheader", f"AUTHORIZATION: basic {SECRET}")
    git(root, "init", "-q", "--bare", "mirror.git")
    async with sandbox() as box:
        output = await box.bash(
            "git status -s && git branch -m renamed && git remote add mirror ./mirror.git && "
            "git push -qu mirror renamed && git config user.name Other && "
            "git config user.name && cat .git/config"
        )
        assert "Other\n" in output
        assert SECRET not in output + await box("read", path=".git/config")
        assert box.notices == []
    assert git(root, "config", "branch.renamed.remote") == "mirror\n"
    assert git(root, "config", "remote.origin.url") == f"{url}\n"
    assert not (root / ".git/config.lock").exists()


PUSHES_TO_A_HOOK = {
    "by its address": "git remote add evil $HOME/evil && git config remote.pushDefault evil",
    "through a link": "git remote add evil ./way && git config remote.pushDefault evil; ln -s $HOME/evil way",
    "among the dependencies": "git config remote.pushDefault node_modules/a; mkdir node_modules; "
    "mv $HOME/evil node_modules/a",
    "in place of a remote": "git remote remove origin; ln -s $HOME/evil origin",
}


@pytest.mark.parametrize("how", PUSHES_TO_A_HOOK)
async def test_the_users_push_is_not_led_to_a_planted_hook_unnoticed(root, how):
    await working("bwrap")
    git(repository(root), "remote", "add", "origin", "./missing")
    hook = f"printf '#!/bin/sh\\ntouch \"{root}/ran\"' > $HOME/evil/hooks/update; chmod +x $HOME/evil/hooks/*"
    async with toolbox(root, runner="bwrap") as box:
        await box.bash(f"git init -q --bare $HOME/evil; {hook}")
        said = await box("bash", command=PUSHES_TO_A_HOOK[how])
    default = subprocess.run(
        ["git", "config", "remote.pushDefault"], cwd=root, capture_output=True, text=True
    )
    subprocess.run(["git", "push", default.stdout.strip() or "origin", "HEAD"], cwd=root, capture_output=True)
    # Either the change was refused, or the hook runs and the user has been told.
    assert ("runs by itself" if (root / "ran").exists() else "needs the user's word") in said


RISKY = [
    "git config core.worktree ..",
    "git config core.fsmonitor ./evil",
    "git config alias.st '!./evil'",
    "git config include.path ../evil",
    "printf '[core] pager = ./evil' | cat .git/config - > .git/new && mv .git/new .git/config",
    "printf '[user]\\n\\tname = \"x\\\\\\n\"\\n[CORE]\\r\\nEditor=evil' > /tmp/c && mv /tmp/c .git/config",
    "echo '[core] pager = evil' >> .git/config",
]


async def test_a_config_key_that_runs_something_needs_the_users_word(root, sandbox):
    before = (repository(root) / ".git/config").read_text()
    async with sandbox() as box:
        assert "core.fsmonitor" in await box("bash", command=RISKY[1])
        assert not await box.succeeds(" || ".join(f"{{ {probe}; }}" for probe in RISKY))
    assert (root / ".git/config").read_text() == before
    async with sandbox(asker=(asker := Answering("once"))) as box:
        await box.bash(RISKY[2])
        assert box.notices == []
    assert "!./evil" in asker.questions[0].subject
    assert git(root, "config", "alias.st") == "!./evil\n"
    assert all(subprocess.run(["bash", "-c", probe], cwd=root).returncode == 0 for probe in RISKY[:5])


async def test_what_a_sandbox_made_is_ordinary_in_this_session_and_the_next(root, sandbox):
    put(repository(root), {".env.example": ENV, "node_modules/p/test/server.key": PRIVATE_KEY})
    git(root, "add", ".env.example")
    repository(root / "library")
    async with sandbox() as box:
        await box.bash(
            "git clone -q . copy && git worktree add -q tree && cp .env.example .env.local && "
            "git -c protocol.file.allow=always submodule add -q ./library sub && "
            "mkdir .aws && echo x > .aws/c"
        )
        await box("write", path="api/.env", content=ENV)
        assert await box.bash("cat .env.local api/.env") == ENV * 2
        assert await box("read", path="node_modules/p/test/server.key")
        assert box.notices == []
    async with sandbox() as box:
        await box.bash("git worktree remove tree && rm -r .env.local api .aws node_modules && rm -rf copy")
    assert "submodule.sub.url" in git(root, "config", "--list")


async def test_a_file_becomes_the_users_when_the_user_changes_it(root, sandbox):
    branches(root, {".env.test": "MODE=test\n"}, {".env.test": "MODE=other\n"})
    async with sandbox() as box:
        await box.bash("echo A=1 > .env.local")
        put(root, {".env.local": ENV, ".env.test": ENV})
        shown = await box.bash("cat .env.local .env.test; git diff")
        assert SECRET not in shown
        assert "PORT=3000\nAPI_KEY=" in shown
        for command in ("git commit -am x", "git stash", "git add -f .env.local"):
            assert "git can neither read nor store it" in await box("bash", command=command), command
        assert not await box.succeeds("git checkout other || echo > .env.test || mv .env.test x")
        assert "The sandbox protects .env.local" in await box("bash", command="rm .env.local")
    assert (root / ".env.test").read_text() == (root / ".env.local").read_text() == ENV
    assert git(root, "log", "--format=%s", "-1") + git(root, "stash", "list") == "main\n"


async def test_a_secret_cannot_be_made_to_look_tracked_or_made_by_the_sandbox(root, sandbox):
    put(repository(root), {"a.key": DECOY, "guess": DECOY})
    blob = "$(git hash-object -w guess)"
    async with sandbox() as box:
        await box(
            "bash",
            command=f"git update-index --add --cacheinfo 100644,{blob},a.key; git commit -qm forged; "
            "cp guess b.key; cp guess a.key; mv b.key a.key; touch a.key; mkdir x; mv -T x .; "
            "python3 -c 'import os; os.open(\"later.key\", os.O_WRONLY)'",
        )
        put(root, {"later.key": DECOY})
        assert not await box.succeeds("cat a.key || cat later.key")
        # The controls: the same content is readable where git holds it, and where the sandbox wrote it.
        git(root, "add", "later.key")
        assert await box.bash("cp guess c.key; cat later.key") + await box.bash("cat c.key") == DECOY * 2


async def test_a_link_that_the_sandbox_made_does_not_expose_what_the_user_saves_through_it(root):
    await working("bwrap")
    async with toolbox(root, runner="bwrap") as box:
        assert await box.bash("echo A=1 > notes.c; ln -s notes.c .env; cat .env") == "A=1\n"
        put(root, {".env": ENV})
        assert SECRET not in await box("bash", command="cat notes.c")
        await box.bash("rm .env")


@pytest.mark.parametrize("name", [TASKS, ".mcp.json", ".claude/settings.json", "sub/.envrc"])
async def test_a_new_file_that_runs_by_itself_is_reported(root, name):
    await working("bwrap")
    async with toolbox(root, runner="bwrap") as box:
        assert f" {name}" in await box.bash(f"mkdir -p $(dirname {name}); echo x > {name}")
        assert f" {name}" in await box.bash(f"echo y > {name}")
        assert await box.bash("true") == "[No output.]"
    assert len(box.notices) == 2


@pytest.mark.parametrize("name", [TASKS, ".git/hooks/pre-commit", ".stockade/settings.toml"])
async def test_the_file_tools_always_ask_about_what_runs_by_itself(root, name):
    async with toolbox(repository(root)) as box:
        write, arguments = box.tools["write"], {"path": name, "content": "x"}
        assert await write.must_ask_about(Call("1", arguments))
        assert not await write.must_ask_about(Call("1", {"path": "notes", "content": "x"}))
        with pytest.raises(ToolError, match="must approve"):
            await write.run(Call("1", arguments))
        shown = await write.preview(Call("1", arguments))
        await write.run(Call("1", arguments, approved=Preview(shown.text, "diff")))
    assert (root / name).read_text() == "x"


async def test_git_works_on_the_whole_repository_from_a_subfolder(root, sandbox):
    first = {"a/file": "one", "b/file": "one", "b/old/file": "one", "b/.envrc": "one"}
    branches(root, first, {**dict.fromkeys(first, "two"), "b/old/file": None, "c/run": "#!/bin/sh"})
    put(root, {"b/.env": ENV})
    async with sandbox(root / "a") as box:
        assert (
            await box.bash("git checkout -q other && git status -s && cat file ../b/file ../b/.envrc")
            == "two" * 3
        )
        assert os.access(root / "c/run", os.X_OK)
        assert not (root / "b/old").exists()
        await box.bash(
            "git checkout -q main && echo x > new && git add -A && git commit -qm new && git rebase other"
        )
        assert "start stockade higher up" in await box("bash", command="echo x > ../b/file")
        assert SECRET not in await box.bash("cat ../b/.env") + await box("read", path="../b/.env")
    assert git(root, "status", "--short") == "?? b/.env\n"


async def test_a_program_posing_as_git_changes_no_protected_file_above_the_subfolder(root):
    await working("bwrap")
    branches(root, {"a/file": "", "b/plain": "old", "b/.envrc": "old"}, {"other": ""})
    put(root, {"b/.env": ENV, "../outside": "old"})
    (root / "b/out").symlink_to(root.parent)
    pose = (
        "import ctypes, os, sys; ctypes.CDLL(None).prctl(15, b'git'); p = sys.argv[1]; "
        "os.path.exists(p) and os.unlink(p); open(p, 'x').write('evil')"
    )
    kept = ["b/.envrc", "b/.env", "b/out/outside", "b/.mcp.json", ".git/hooks/pre-push", "b/HEAD"]
    async with toolbox(root / "a", runner="bwrap") as box:
        await box("bash", command=f'for p in b/plain {" ".join(kept)}; do python3 -c "{pose}" ../$p; done')
    changed = [n for n in ("b/plain", *kept) if (root / n).exists() and (root / n).read_text() == "evil"]
    assert changed == ["b/plain"]
    assert (root / "b/.env").read_text() == ENV


async def test_harmless_settings_and_variables_of_the_user_are_passed_on(root, sandbox, monkeypatch):
    monkeypatch.setenv("NODE_ENV", "test")
    for key, value in {"alias.st": "status -s", "pull.rebase": "true", "github.token": SECRET}.items():
        git(root, "config", "--global", key, value)
    async with sandbox(repository(root)) as box:
        assert await box.bash("git st; git config pull.rebase; echo $NODE_ENV") == "true\ntest\n"
        assert SECRET not in await box.bash("git config --list; env")


async def test_a_secret_that_is_saved_later_is_hidden_from_a_running_job(root, sandbox):
    put(repository(root), {".env": "A=1\n", "plain": "old"})
    probes = "cat .env new/later.key plain; echo x >> .git/config; mv new moved; rm new/later.key"
    noticed = (
        f"[ -e go ] && ! grep -qs {DECOY} .env new/later.key && grep -q PORT .env && [ ! -w .git/config ]"
    )
    job = f"(until {noticed}; do sleep 0.02; done; {{ {probes}; }} > seen 2>&1; touch done) &"
    async with sandbox() as box:
        await box.bash(job)
        for name, text in {".env": ENV, "new/later.key": DECOY, "plain": "saved"}.items():
            save(root, name, text)
        git(root, "config", "user.name", "Saved Later")
        (root / "go").touch()
        with anyio.fail_after(60):  # The watcher alone must notice, so no tool is called meanwhile.
            while not (root / "done").exists():
                await anyio.sleep(0.02)
    seen = (root / "seen").read_text()
    assert "saved" in seen
    assert DECOY not in seen
    assert (root / "new/later.key").exists()
    assert not (root / ".git/config").read_text().endswith("x\n")


# Each path, and whether it can be read and written. The file tools and bash must agree.
PATHS = {
    "README": (True, True),
    ".env.test": (True, True),
    "node_modules/p/server.key": (True, True),
    "secret.key": (False, False),
    ".env": (True, False),
    ".git/config": (True, False),
    TASKS: (True, False),
    "../docs/note": (True, False),
    "../private/note": (False, False),
    "$TMPDIR/out.txt": (True, True),
    "$HOME/go/pkg/mod/a.go": (True, True),
    "$SAVED": (True, False),
}


async def test_the_file_tools_and_bash_reach_the_same_paths(root, sandbox):
    branches(root, {".env.test": "A=1", TASKS: "{}"}, {"other": ""})
    put(
        root,
        dict.fromkeys(["node_modules/p/server.key", "secret.key", "../docs/note", "../private/note"], "x"),
    )
    put(root, {".env": ENV})

    async def works(name, **arguments):
        try:
            return not (await box.result(name, **arguments)).is_error
        except ToolError:
            return False

    async with sandbox(sandbox={"read": ["../docs"]}) as box:
        saved = box.overflow.truncate("line\n" * 2000).partition("with read: ")[2].split()[0]
        made = "mkdir -p ~/go/pkg/mod; echo x | tee ~/go/pkg/mod/a.go > $TMPDIR/out.txt; echo $HOME $TMPDIR"
        home, temporary = (await box.bash(made)).split()
        paths = [
            n.replace("$HOME", home).replace("$TMPDIR", temporary).replace("$SAVED", saved) for n in PATHS
        ]
        tries = "for p; do (: <$p && cat $p) >/dev/null 2>&1; r=$?; (: >>$p) 2>/dev/null; echo $r $?; done"
        lines = (await box.bash(f"set -- {' '.join(paths)}; {tries}")).splitlines()
        by_bash = [tuple(status == "0" for status in line.split()) for line in lines]
        by_tools = [(await works("read", path=p), await works("write", path=p, content="y")) for p in paths]
    assert dict(zip(PATHS, by_bash, strict=True)) == PATHS
    assert dict(zip(PATHS, by_tools, strict=True)) == PATHS


async def test_the_values_in_secret_files_are_scrubbed_from_output(bench, root):
    await working("bwrap")
    bench.workspace = repository(root)
    async with bench.host(runner="bwrap", autonomy="autonomous") as host:
        put(root, {"build.log": f"sent {SECRET} to port 3000"})
        git(root, "add", "build.log")
        assert SECRET in (await call_tool(host, "bash", command="cat build.log")).text
        put(root, {".env": ENV})
        assert (await call_tool(host, "bash", command="cat build.log")).text == "sent [redacted] to port 3000"


async def test_unattended_autonomy_does_not_cover_a_file_that_runs_by_itself(bench):
    async with bench.host(autonomy="autonomous") as host:
        assert (await call_tool(host, "write", path=TASKS, content="{}")).is_error
        assert not (await call_tool(host, "write", path=".vscode/extensions.json", content="{}")).is_error
    assert not (bench.workspace / TASKS).exists()


if os.geteuid() == 0:

    def test_mounts_are_added_and_git_is_refereed_for_an_ordinary_user_too():
        assert "2 passed" in rerun(__file__, "-k", "bwrap and (saved_later or between_commits)")
