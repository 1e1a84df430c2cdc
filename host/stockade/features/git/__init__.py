"""The workspace's repository, and /commit."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import anyio

from stockade.agent.agent import Agent
from stockade.agent.environment import Command, Environment, Feature
from stockade.base.content import text_block, text_of
from stockade.base.errors import Refused, UsageError
from stockade.base.events import Notice
from stockade.base.text import one_line
from stockade.boundary.launch.launcher import Launcher
from stockade.boundary.launch.shell import Shell
from stockade.features.git.sandboxed import SandboxedGit, open_git
from stockade.features.git.working_tree import WorkingTree
from stockade.models import Request, Watcher
from stockade_protocol import pb

_MAX_MESSAGE_BYTES = 64 << 10
_MAX_DIFF_CHARACTERS = 60_000
_WRITE_MESSAGE = (
    "Write the commit message for the diff that the user sends: an imperative subject of at most 72 "
    "characters and, only if the reason is not obvious, a short body. Reply with the message alone."
)


class Git(Feature):
    def __init__(self, env: Environment, shell: Shell, launcher: Launcher) -> None:
        self._env, self._open = env, partial(open_git, env, shell, launcher)
        # One sandbox at a time: writers would fight over the index, and callers could start any number.
        self._lock = anyio.Lock()

    @asynccontextmanager
    async def tree(self, *, write: bool = False, for_user: bool = False) -> AsyncIterator[WorkingTree]:
        async with self._lock, self._open(write=write, for_user=for_user) as git:
            yield WorkingTree(git, self._env.workspace.files)

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[SandboxedGit]:
        """Git for the host's own questions about the repository, which every runner can allow."""
        async with self._lock, self._open(write=False, for_user=False) as git:
            yield git

    @asynccontextmanager
    async def sandboxed(
        self, *, also_read: Sequence[Path] = (), also_write: Sequence[Path] = ()
    ) -> AsyncIterator[SandboxedGit]:
        """Git as the user has it, for the host's own steps, which may name folders beyond the workspace."""
        opened = self._open(write=True, for_user=True, also_read=also_read, also_write=also_write)
        async with self._lock, opened as git:
            yield git

    async def commit(
        self, agent: Agent, message: str, *, amend: bool = False, stage: bool = False, for_user: bool = False
    ) -> str:
        """Gives the new commit's hash. Amending with no message keeps the old one."""
        _check(message, amend)
        outcome = await agent.emit(
            pb.BeforeCommitEvent(message=message, amend=amend),
            check=lambda to: _check(to.event.message, amend),
        )
        if outcome.blocked_by:
            raise Refused(f"The extension {outcome.blocked_by} blocked the commit: {outcome.reason}")
        message = agent.env.secrets.scrub(outcome.event.message)
        async with self._lock, self._open(write=True, for_user=for_user) as git:
            tree = WorkingTree(git, agent.env.workspace.files)
            if stage:
                await tree.add([])
            if not amend and not await tree.has_staged():
                raise UsageError("Nothing is staged, so there is nothing to commit. Add files first.")
            wording = f"--message={message}" if message.strip() else "--no-edit"
            await git.run("commit", "--quiet", wording, *(["--amend"] if amend else []))
            commit = (await git.run("rev-parse", "HEAD")).strip()
        await agent.emit(pb.AfterCommitEvent(message=message, amend=amend, commit=commit))
        subject = one_line(message.strip().partition("\n")[0])
        agent.publish(Notice(f"{'Amended as' if amend else 'Committed'} {commit[:10]} {subject}"))
        return commit

    def commands(self) -> Sequence[Command]:
        description = "Commit what is staged, or else every change. With no message, the model writes one"
        return [Command(pb.CommandSpec(name="commit", description=description), self._commit_command)]

    async def _commit_command(self, agent: Agent, message: str) -> None:
        async with self.tree(for_user=True) as tree:
            staged = await tree.has_staged()
            diff = await tree.diff(staged=staged)
        if not staged and not diff:
            raise UsageError("There is nothing to commit.")
        message = message.strip() or await _written_by_model(agent, diff)
        await self.commit(agent, message, stage=not staged, for_user=True)


async def _written_by_model(agent: Agent, diff: str) -> str:
    shown = agent.env.secrets.scrub(diff)[:_MAX_DIFF_CHARACTERS] or "Only protected files changed."
    request = Request(
        model=agent.model(),
        system=await agent.template("commit", _WRITE_MESSAGE),
        messages=[pb.Message(role=pb.ROLE_USER, content=[text_block(shown)])],
    )
    reply = pb.Message(role=pb.ROLE_ASSISTANT)
    await agent.env.models.generate(request, reply, Watcher())
    lines = text_of(reply.content).strip().splitlines()
    return "\n".join(line for line in lines if not line.startswith("```"))


def _check(message: str, amend: bool) -> None:
    if not message.strip() and not amend:
        raise UsageError("A commit needs a message.")
    if "\0" in message or len(message.encode()) > _MAX_MESSAGE_BYTES:
        raise UsageError(f"A commit's message must be text of at most {_MAX_MESSAGE_BYTES >> 10} KB.")
