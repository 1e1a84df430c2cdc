"""The built-in tools on a scratch project, with a scratch home folder."""

import os
import subprocess
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from stockade.base.content import text_of
from stockade.base.questions import Unattended
from stockade.base.settings import Settings
from stockade.base.tool import Call
from stockade.boundary.files import Workspace
from stockade.boundary.files.exposure import WritableFolders
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from stockade.tools.builtin import builtin_tools
from stockade.tools.overflow import Overflow

DECOY = "decoy-7f3a9c"
PRIVATE_KEY = f"-----BEGIN PRIVATE KEY-----\n{DECOY}\n-----END PRIVATE KEY-----\n"


def scratch_project(tmp_path, monkeypatch):
    """An empty project, in a home folder of its own."""
    user = tmp_path.resolve() / "user"
    root = user / "my projé"
    root.mkdir(parents=True)
    for name in list(os.environ):
        if name.startswith(("GIT_", "XDG_", "PYENV_", "RUSTUP_", "NVM_", "CARGO_", "VIRTUAL_ENV", "CONDA_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("PATH", "/usr/local/bin:/usr/sbin:/usr/bin:/bin")
    (user / ".gitconfig").write_text("[user]\n\tname = Test User\n\temail = user@example.com\n")
    return root


def put(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if path.read_bytes().startswith(b"#!"):
            path.chmod(0o755)


def git(folder, *arguments):
    done = subprocess.run(["git", *map(str, arguments)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def repository(folder):
    put(folder, {"README": "hello\n"})
    git(folder, "init", "-q")
    put(folder, {".git/hooks/.keep": ""})
    git(folder, "add", "README")
    git(folder, "commit", "-qm", "first")
    return folder


def open_workspace(root, **settings):
    return Workspace(root, Paths.locate(), Settings.model_validate(settings), WritableFolders(Paths.locate()))


@dataclass
class Toolbox:
    tools: dict
    overflow: Overflow
    notices: list
    progress: list = field(default_factory=list)

    async def result(self, name, **arguments):
        return await self.tools[name].run(Call("call-1", arguments, progress=self.progress.append))

    async def __call__(self, name, **arguments):
        return text_of((await self.result(name, **arguments)).content)

    async def bash(self, command):
        """The output of a command that must succeed."""
        result = await self.result("bash", command=command)
        assert not result.is_error, text_of(result.content)
        return text_of(result.content)

    async def succeeds(self, command):
        return not (await self.result("bash", command=command)).is_error


@asynccontextmanager
async def toolbox(root, *, asker=None, env=None, egress=None, **settings):
    from stockade.boundary.launch.launcher import Launcher
    from stockade.boundary.launch.shell import Shell
    from stockade.config.team import read_ceiling

    paths, parsed, notices = Paths.locate(), Settings.model_validate(settings), []
    workspace, launcher = (
        Workspace(root, paths, parsed, WritableFolders(paths)),
        Launcher(parsed, read_ceiling()),
    )
    overflow, asker = Overflow(paths, workspace.saved_output), asker or Unattended()
    async with builtin_tools(
        workspace,
        Shell(workspace, launcher, paths, env=env or {}, notify=notices.append, asker=asker, egress=egress),
        settings=parsed,
        paths=paths,
        asker=asker,
        notify=notices.append,
        overflow=overflow,
        secrets=Secrets(paths),
    ) as tools:
        yield Toolbox({tool.spec.name: tool for tool in tools}, overflow, notices)
