"""The proxy for `bash`: the hosts in `sandbox.hosts`, and those that the user allows when asked."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import anyio

from stockade.base.cause import Cause, current_cause
from stockade.base.errors import StockadeError, UsageError
from stockade.base.questions import Asker, Choice, Question
from stockade.base.settings import ProjectSettings, Settings
from stockade.base.tasks import in_background
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.files.openings import Openings
from stockade.boundary.network.binding import BoundSecret, SecretBinding
from stockade.boundary.network.egress import Egress, open_egress
from stockade.boundary.network.gate import NetworkAccess, Resolver, system_resolver
from stockade.boundary.network.ports import Ports
from stockade.boundary.secrets import Secrets
from stockade.config.load import update_setting
from stockade.config.paths import Paths
from stockade.policy.capabilities import LOCAL_HOSTS, Capability, Grants
from stockade.policy.ceiling import Ceiling
from stockade.policy.destination import Destination
from stockade.policy.network import RuleList, beyond_ceiling, reaches
from stockade.policy.registries import with_its_registry

_ACTOR = "bash"
_QUESTIONS_PER_COMMAND = 20
_REFUSALS_KEPT = 20


@dataclass(frozen=True)
class BashEgress(Egress):
    """The proxy for `bash`. Each command gets its own socket, so "once" opens a host to it alone."""

    # Gives a command's socket, and a list that holds its refusals once the block has ended. These belong in
    # the command's result, because few programs print them.
    for_command: Callable[[], AbstractContextManager[tuple[Path, list[str]]]]
    ports: Ports


@asynccontextmanager
async def bash_egress(
    settings: Settings,
    paths: Paths,
    asker: Asker,
    audit: AuditLog,
    *,
    project: Path,
    store: Secrets,
    ceiling: Ceiling,
    notify: Callable[[str], None] = lambda text: None,
    session: Callable[[], str] = str,
    resolver: Resolver = system_resolver,
    openings: Openings | None = None,
) -> AsyncIterator[BashEgress]:
    """`session` gives the id of the session that the user is in, for answers that last as long as it does."""
    own = settings.projects.get(str(project), ProjectSettings())
    openings = openings or Openings(project, ProjectSettings())
    bound = partial(_bound_secrets, openings, ceiling.forbids)
    hosts = _Hosts(listed_hosts(settings, project), bound, project, paths, asker, audit, ceiling, session)
    ports = Ports(
        [*settings.sandbox.ports, *own.ports],
        asker,
        audit,
        forbidden=ceiling.forbids,
        remember=partial(_add_to_setting, paths, ("projects", str(project), "ports")),
        commands_ended=hosts.commands_ended,
        notify=notify,
    )
    async with (
        in_background(ports.tasks),
        open_egress(
            actor=_ACTOR,
            access=hosts.access(hosts.background),
            ceiling=ceiling,
            changing=bound,
            store=store,
            settings=settings,
            audit=audit,
            resolver=resolver,
            ports=ports,
        ) as egress,
    ):
        if openings.bound:
            await egress.certificates.enable()
        # Only the runner knows whether the sandbox serves a local port itself, so those skip the proxy.
        env = {
            **egress.variables,
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost,127.0.0.1,::1,0.0.0.0"),
        }
        yield BashEgress(
            egress.socket,
            env,
            egress.certificates,
            egress.side_socket,
            partial(hosts.for_command, egress),
            ports,
        )


def listed_hosts(settings: Settings, project: Path) -> RuleList:
    """The hosts that the user has listed for `bash` in this project."""
    own = settings.projects.get(str(project), ProjectSettings())
    try:
        rules = Grants(map(Capability.parse_rule, [*settings.sandbox.hosts, *own.hosts]))
    except UsageError as error:
        raise UsageError(f"In sandbox.hosts, whose entries leave out the 'net:': {error}") from None
    return RuleList("Your list of hosts", rules, "To allow more, add a rule to sandbox.hosts.")


def _bound_secrets(openings: Openings, forbidden: Callable[[Capability], str | None]) -> list[BoundSecret]:
    """The values in the user's secret files that are bound to hosts now."""
    return [
        BoundSecret(
            SecretBinding(
                each.secret.name, each.secret.host, each.secret.port, requests=each.secret.requests
            ),
            each.placeholder,
            value,
        )
        for each in openings.bound
        if (value := openings.value_of(each)) and not forbidden(each.secret)
    ]


def _add_to_setting(paths: Paths, key: Sequence[str], value: str | int) -> None:
    update_setting(paths, key, lambda old: [*dict.fromkeys([*(old or ()), value])])


class _Command:
    """What the user has answered, and what the proxy has refused, for one command."""

    def __init__(self, running: bool) -> None:
        self.running = running
        self.cause = current_cause()
        self.answers: dict[Destination, bool] = {}
        self.refusals: dict[str, None] = {}
        self.asking = anyio.CancelScope()
        self.ended = anyio.Event()

    def note(self, text: str) -> None:
        if len(self.refusals) < _REFUSALS_KEPT:
            self.refusals[text] = None

    def end(self) -> list[str]:
        """Forgets the answers, withdraws an open question, and gives the refusals."""
        refusals, self.refusals, self.answers, self.running = list(self.refusals), {}, {}, False
        self.asking.cancel()
        self.ended.set()
        return refusals


class _Hosts:
    """Decides which hosts a command may reach, and asks the user about the others."""

    def __init__(
        self,
        listed: RuleList,
        bound: Callable[[], Sequence[BoundSecret]],
        project: Path,
        paths: Paths,
        asker: Asker,
        audit: AuditLog,
        ceiling: Ceiling,
        session: Callable[[], str],
    ) -> None:
        self._listed, self._ceiling = listed, ceiling
        self._paths, self._asker, self._audit = paths, asker, audit
        self._project, self._session, self._bound = project, session, bound
        self._by_session: dict[str, Grants] = {}
        self._running: set[_Command] = set()
        # Stands for all the processes that earlier commands have left running.
        self.background = _Command(running=False)
        self._turn = anyio.Lock()

    @contextmanager
    def for_command(self, egress: Egress) -> Iterator[tuple[Path, list[str]]]:
        command = _Command(running=True)
        refusals: list[str] = []
        self._running.add(command)
        try:
            with egress.side_socket(self.access(command)) as socket:
                yield socket, refusals
        finally:
            self._running.remove(command)
            refusals += dict.fromkeys(self.background.end() + command.end())

    def access(self, command: _Command) -> NetworkAccess:
        def note(text: str) -> None:
            (command if command.running else self.background).note(text)

        def causes() -> list[Cause]:
            return [command.cause] if command.running else []

        allows, refused = partial(self.allows, command), partial(self.refused, command)
        return NetworkAccess(allows, refused, self._rules, causes, note)

    def _rules(self) -> RuleList:
        """The listed hosts, and those that a value is bound to."""
        bound = [
            Capability("secret", one.name, host=one.host, port=one.port, requests=one.requests)
            for one in (secret.binding for secret in self._bound())
        ]
        return replace(self._listed, rules=Grants([*self._listed.rules, *bound])) if bound else self._listed

    async def commands_ended(self) -> None:
        for command in list(self._running):
            await command.ended.wait()

    def allows(self, command: _Command, to: Destination) -> bool:
        standing = (self._listed.rules, self._by_session.get(self._session(), Grants()))
        granted = any(reaches(each, to) for each in standing) or command.answers.get(_answer_key(to), False)
        return granted or any(secret.binding.covers(to) for secret in self._bound())

    async def refused(self, command: _Command, to: Destination) -> str | None:
        command = command if command.running else self.background
        answers = command.answers
        async with self._turn:
            # While this connection waited, its command may have ended, or another had the answer.
            unanswered = answers is command.answers and _answer_key(to) not in answers
            undecided = unanswered and not self.allows(command, to)
            if undecided and self._asker.interactive and len(answers) < _QUESTIONS_PER_COMMAND:
                with anyio.CancelScope() as command.asking:
                    hosts = [
                        one for one in with_its_registry(to) if one == to or not self._beyond_policy(one)
                    ]
                    answers |= dict.fromkeys(map(_answer_key, hosts), await self._ask(command, hosts))
        if self.allows(command, to):
            return None
        text = f'bash may not reach {to}. To allow it, add "{to}" to sandbox.hosts in {self._paths.settings}.'
        command.note(text)
        return text

    def _beyond_policy(self, to: Destination) -> bool:
        return bool(self._ceiling.forbids_host(to) or beyond_ceiling(self._ceiling.network, to))

    async def _ask(self, command: _Command, hosts: Sequence[Destination]) -> bool:
        """The first host is the one that was dialled. The others belong to the same package registry."""
        to, subject = hosts[0], "\n".join(map(str, hosts))
        # Background processes share one socket, so "once" could not be kept to one of them.
        once = [Choice("once", "Once, for this command")] if command.running else []
        asker = "this command" if command.running else "a command in the background"
        notes = ["Whatever the command can read could be sent there."]
        # A service on the user's own machine or network belongs to one project, unlike a package registry.
        local = to.is_private or to.host == "localhost"
        if local:
            whose = f"This is the address of {to.resolved_from}. It" if to.resolved_from else "This address"
            notes.append(f"{whose} is on your own machine or network.")
        always = Choice("always", "Always, in this project" if local else "Always")
        what = "a package registry" if hosts[1:] else "a host"
        question = Question(
            kind="host",
            title=f"Let {asker} connect to {what} that is not listed?",
            subject=subject,
            notes=tuple(notes),
            choices=(*once, always, Choice("no", "No"), Choice("run", "For this session")),
        )
        session = self._session()
        answer = await self._asker.ask(question)
        offered = [each.id for each in question.choices]
        choice = answer.choice if answer and answer.choice in offered else "no"
        decision = "deny" if choice == "no" else "allow"
        cause = command.cause if command.running else Cause()
        for host in hosts:
            self._audit.record(
                "host",
                decision,
                actor=_ACTOR,
                subject=str(host),
                rule=choice,
                approver="user",
                session=cause.session,
                call=cause.call,
            )
        if choice == "run":
            self._by_session[session] = Grants([*self._by_session.get(session, ()), *map(_capability, hosts)])
        elif choice == "always":
            self._listed = replace(
                self._listed, rules=Grants([*self._listed.rules, *map(_capability, hosts)])
            )
            table = ("projects", str(self._project)) if local else ("sandbox",)
            try:
                for host in hosts:
                    _add_to_setting(self._paths, (*table, "hosts"), str(host))
            except StockadeError as error:
                command.note(f"{to} is allowed only until stockade exits: {error}")
        return choice != "no"


def _capability(to: Destination) -> Capability:
    return Capability("net", host=to.host, port=to.port)


def _answer_key(to: Destination) -> Destination:
    """A client tries each address of `localhost`, and one answer serves for all of them."""
    return Destination("localhost", to.port) if to.host in LOCAL_HOSTS else to
