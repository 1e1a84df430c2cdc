"""Everyday command sequences end in the sandbox as they do outside it, or are refused whole.

Each sequence in `sequences.toml` runs twice in the same folder, from the same start: once in a plain shell,
and once through the agent's `bash` tool with default settings. Only this test's own servers are listed.
"""

import glob
import os
import re
import shutil
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import anyio
import pytest

from support import docker
from support.host import call_tool
from support.https_server import WebServer
from support.registries import need, served_registry
from support.runners import working
from support.servers import free_port
from support.trees import tree

FILE = tomllib.loads(Path(__file__).with_name("sequences.toml").read_text())
START = FILE.pop("start")
SEQUENCES = {f"{group}.{name}": each for group, table in FILE.items() for name, each in table.items()}
# The test image has git, Python and Node, and no package manager or compiler.
CASES = [(name, "bwrap") for name in SEQUENCES]
CASES += [(name, "docker") for name, each in SEQUENCES.items() if each.get("docker")]
# Builds put times and random names in these, so they are compared by what the commands print.
BUILT = re.compile(r"(^|/)(\.git|\.venv|target|__pycache__|\.pytest_cache|out)/")
DATES = "export GIT_AUTHOR_DATE='2026-01-01 12:00 +0000' GIT_COMMITTER_DATE='2026-01-01 12:00 +0000'\n"
GIT_STATE = """git for-each-ref; git symbolic-ref -q HEAD; git rev-parse -q --verify HEAD
git ls-files --stage
git status --porcelain --ignored; git config --local --list; git stash list; git worktree list
ls "$(git rev-parse --git-dir)" | grep -E 'lock|rebase|MERGE_HEAD|BISECT_LOG'"""
PARENT_POM = """<project><modelVersion>4.0.0</modelVersion><groupId>acme</groupId>
<artifactId>parent</artifactId><version>1</version><packaging>pom</packaging></project>"""


@pytest.fixture(scope="module")
def services(postgres, redis):
    """Registries and databases on loopback, by the word that stands for each in a sequence."""
    maven = {"/acme/parent/1/parent-1.pom": lambda exchange: exchange.reply(PARENT_POM)}
    with served_registry() as registry, WebServer(routes=maven) as web:
        files = {"index.js": "exports.word = 'hello'", "test/server.key": "a fixture", ".env": "A=1"}
        files["cli.js"] = "#!/usr/bin/env node\nconsole.log('greetings')"
        registry.npm("@acme/greet", "1.0.0", files, bin={"greet": "cli.js"})
        registry.wheel("greet", "1.0", {"greet/__init__.py": "WORD = 'hello'", "greet/test.pem": "a fixture"})
        yield {"REGISTRY": registry.server.server_port, "WEB": web.port, "POSTGRES": postgres, "REDIS": redis}


@pytest.fixture
def root(tmp_path_factory, monkeypatch, bench, runner):
    """One folder for each runner, so that both sides keep their compilers' caches.

    Runners do not share one, because under root a container has another user, who then owns its home folder.
    """
    user = tmp_path_factory.getbasetemp().resolve() / f"differential-{runner}"
    user.mkdir(exist_ok=True)
    for name, folder in {"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv"}.items():
        monkeypatch.setenv(name, os.environ.get(name, str(Path.home() / folder)))
    for name in list(os.environ):
        if re.match(r"(?i)git_|npm_|pip_|uv_|go|cargo_|maven_|virtual_env|python(?!_keyring)|.*_proxy", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("LANG", "C.UTF-8")
    folders = [sysconfig.get_path("scripts"), *glob.glob("/usr/lib/postgresql/*/bin")]
    monkeypatch.setenv("PATH", ":".join(folders), prepend=":")
    (user / ".gitconfig").write_text(START["gitconfig"])
    return user / "my project"


def outside(command, folder):
    env = os.environ | {"GIT_EDITOR": "true"}
    # A file, and not a pipe, since a server that is left running would hold a pipe open.
    with open(os.memfd_create("output"), "w+") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        status = subprocess.run(["bash", "-c", DATES + command], cwd=folder, env=env, **streams).returncode
        output.seek(0)
        return status, output.read()


def start(root, sequence, runner):
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    status, output = outside(f"set -e\n{START['user']}\n{sequence.get('user', '')}", root)
    assert status == 0, output
    if runner == "docker":
        docker.hand_over(root)


def state(root):
    files = tree(root)
    repositories = sorted(os.path.dirname(path) for path in files if os.path.basename(path) == ".git")
    found = {path: each for path, each in files.items() if not BUILT.search(path)}
    return found | {f"git in ./{each}": outside(GIT_STATE, root / each)[1] for each in repositories}


@pytest.mark.parametrize(
    ("name", "runner"),
    [
        pytest.param(*case, marks=pytest.mark.xdist_group(f"differential-{case[0].split('.')[0]}"))
        for case in CASES
    ],
)
async def test_a_sequence_ends_as_it_does_outside(bench, root, services, monkeypatch, name, runner):
    words = {**services, "PORT": free_port()}

    def filled(text):
        return re.sub(r"<([A-Z]+)>", lambda found: str(words[found[1]]), text)

    sequence = SEQUENCES[name] | {"user": filled(SEQUENCES[name].get("user", ""))}
    for program in sequence.get("needs", ()):
        need(program)
    if runner == "docker":
        monkeypatch.setenv("DOCKER_HOST", docker.engine())
    else:
        await working(runner)
    steps, refused = list(map(filled, sequence["steps"])), sequence.get("refused")
    folder = root / sequence.get("folder", "")

    start(root, sequence, runner)
    expected = [outside(step, folder) for step in steps]
    assert [status for status, _ in expected] == sequence.get("statuses", [0] * len(steps)), expected
    expected_state = state(root)
    if refused:
        assert outside(refused["step"], folder)[0] == 0
        assert state(root) != expected_state

    start(root, sequence, runner)
    bench.settings(f"sandbox.hosts = {[f'localhost:{port}' for port in services.values()]}")
    async with bench.host(workspace=folder, runner=runner, autonomy="autonomous") as host:
        for step, (status, output) in zip(steps, expected, strict=True):
            said = (await call_tool(host, "bash", command=DATES + step)).text
            ended = re.search(r"exited with status (\d+)", said)
            assert int(ended[1] if ended else 0) == status, f"{step}\n{said}"
            # The tool adds its notes after the output.
            assert said.startswith(output.rstrip("\n")), f"{step}\n{said}\nOutside:\n{output}"
        if refused:
            result = await call_tool(host, "bash", command=DATES + refused["step"])
            assert result.is_error, result.text
            assert refused["reason"] in result.text
    assert await anyio.to_thread.run_sync(state, root) == expected_state


def test_the_readme_gives_the_count():
    refused = sum("refused" in each for each in SEQUENCES.values())
    readme = " ".join((Path(__file__).parents[2] / "README.md").read_text().split())
    assert f"Of {len(SEQUENCES)} everyday command sequences, {len(SEQUENCES) - refused} end" in readme
