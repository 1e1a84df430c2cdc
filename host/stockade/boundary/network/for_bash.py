"""The proxy for `bash`: the hosts in `sandbox.hosts`, and those that the user allows when asked."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio

from stockade.base.errors import StockadeError, UsageError
from stockade.base.questions import Asker, Choice, Question
from stockade.base.settings import Settings
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.network.egress import Egress, open_egress
from stockade.boundary.network.gate import Resolver, is_private, reaches, system_resolver
from stockade.boundary.secrets import Secrets
from stockade.config.load import update_setting
from stockade.config.paths import Paths
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.destination import Destination

_ACTOR = "bash"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_QUESTIONS_PER_COMMAND = 20
_REFUSALS_KEPT = 20


@dataclass(frozen=True)
class BashEgress(Egress):
    # Call it after each command. It ends what was allowed once, withdraws any open question, and returns
    # the refusals since the last call, which belong in the command's result: few programs print them.
    finish_command: Callable[[], list[str]]


@asynccontextmanager
async def bash_egress(
    settings: Settings,
    paths: Paths,
    asker: Asker,
    audit: AuditLog,
    *,
    store: Secrets,
    forbidden: Callable[[Capability], str | None] = lambda capability: None,
    resolver: Resolver = system_resolver,
) -> AsyncIterator[BashEgress]:
    """`forbidden` gives the reason if the team's policy denies a `net:` capability."""
    hosts = _Hosts(settings, paths, asker, audit, forbidden)
    async with open_egress(
        actor=_ACTOR,
        allows=hosts.allows,
        refused=hosts.refused,
        store=store,
        settings=settings,
        audit=audit,
        resolver=resolver,
    ) as egress:
        # Commands reach each other's servers directly, unless the user listed this machine's own.
        direct = ",".join(host for host in _LOOPBACK if host not in {held.host for held in hosts.listed})
        env = {**egress.env, "NO_PROXY": direct, "no_proxy": direct}
        yield BashEgress(egress.socket, env, egress.files, hosts.finish_command)


class _Command:
    """What lasts until the running command ends."""

    def __init__(self) -> None:
        self.answers: dict[Destination, bool] = {}
        self.refusals: dict[str, None] = {}
        self.asking = anyio.CancelScope()


class _Hosts:
    def __init__(
        self,
        settings: Settings,
        paths: Paths,
        asker: Asker,
        audit: AuditLog,
        forbidden: Callable[[Capability], str | None],
    ) -> None:
        try:
            self.listed = Grants(f"net:{host}" for host in settings.sandbox.hosts)
        except UsageError as error:
            raise UsageError(f"In sandbox.hosts, whose entries leave out the 'net:': {error}") from None
        self._paths, self._asker, self._audit, self._forbidden = paths, asker, audit, forbidden
        self._command = _Command()
        self._turn = anyio.Lock()

    def allows(self, to: Destination) -> bool:
        granted = reaches(self.listed, to) or self._command.answers.get(to, False)
        return granted and not self._forbidden(_capability(to))

    async def refused(self, to: Destination) -> str | None:
        command = self._command
        if not (reason := self._forbidden(_capability(to))):
            async with self._turn:
                # Another connection may have had the answer while this one waited.
                undecided = command is self._command and to not in command.answers and not self.allows(to)
                if undecided and self._asker.interactive and len(command.answers) < _QUESTIONS_PER_COMMAND:
                    with anyio.CancelScope() as command.asking:
                        command.answers[to] = await self._ask(to)
            if self.allows(to):
                return None
            reason = f'To allow it, add "{to}" to sandbox.hosts in {self._paths.settings}.'
        text = f"bash may not reach {to}. {reason}"
        if len(command.refusals) < _REFUSALS_KEPT:
            command.refusals[text] = None
        return text

    def finish_command(self) -> list[str]:
        command, self._command = self._command, _Command()
        command.asking.cancel()
        return list(command.refusals)

    async def _ask(self, to: Destination) -> bool:
        notes = ["Whatever the command can read could be sent there."]
        if is_private(to):
            notes.append("This address is on your own machine or network.")
        question = Question(
            kind="host",
            title="Let this command connect to a host that is not listed?",
            subject=str(to),
            notes=tuple(notes),
            choices=(
                Choice("once", "Once, for this command"),
                Choice("always", "Always"),
                Choice("no", "No"),
            ),
        )
        answer = await self._asker.ask(question)
        choice = answer.choice if answer and answer.choice in ("once", "always") else "no"
        decision = "deny" if choice == "no" else "allow"
        self._audit.record("host", decision, actor=_ACTOR, subject=str(to), rule=choice, approver="user")
        if choice == "always":
            self.listed = Grants([*self.listed, _capability(to)])
            try:
                update_setting(
                    self._paths, "sandbox.hosts", lambda old: [*dict.fromkeys([*(old or ()), str(to)])]
                )
            except StockadeError as error:
                self._command.refusals[f"{to} is allowed for this session only: {error}"] = None
        return choice != "no"


def _capability(to: Destination) -> Capability:
    return Capability("net", host=to.host, port=to.port)
