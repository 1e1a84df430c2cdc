"""`stockade -p`: one run, with no questions."""

import sys
from collections.abc import Sequence
from functools import partial

from stockade.agent import usage
from stockade.base.errors import Refused, UsageError
from stockade.base.events import Event, RunResult
from stockade.base.text import inert
from stockade.boundary.audit.reading import Refusals
from stockade.frontends.activity import activity, describe_usage, notices
from stockade.frontends.interrupts import Interrupts
from stockade.frontends.json_events import JsonEvents
from stockade.frontends.stdio import Wire
from stockade.host import Options, Workbench, open_workbench
from stockade_protocol import pb


def run(
    options: Options,
    prompt: str,
    images: Sequence[pb.Image],
    piped: str = "",
    *,
    fail_on_refusal: bool = False,
) -> int:
    """The prompt may name a template, a skill or an extension's command. What was piped is only ever text."""
    interrupts, refusals = Interrupts(), Refusals()
    work = partial(_run, options, prompt, images, piped, interrupts, refusals)
    try:
        if options.front_end != "json":
            status = interrupts.run(work)
        else:
            wire = Wire()
            status = wire.run(partial(work, JsonEvents(wire.send, lambda: wire.behind)), interrupts)
    finally:
        if refused := refusals.take():
            print("stockade: Refused in this run:", *refused, sep="\n  ", file=sys.stderr)
    return status or (Refused.exit_status if refused and fail_on_refusal else 0)


async def _run(
    options: Options,
    prompt: str,
    images: Sequence[pb.Image],
    piped: str,
    interrupts: Interrupts,
    refusals: Refusals,
    records: JsonEvents | None = None,
) -> int:
    as_json = records is not None
    results: list[tuple[str, RunResult]] = []

    def draw(event: Event, session_id: str) -> None:
        if isinstance(event, RunResult):
            results.append((session_id, event))
        if records:
            records(event, session_id)
        (notices if as_json else activity)(sys.stderr, event)

    async with open_workbench(options, listener=draw) as workbench:
        if records:
            records.attach(workbench)
        workbench.env.audit.listeners.append(refusals.note)
        interrupts.gently = workbench.interrupt
        # Scripts pass on other people's text, and `!` and built-in commands act with no approval.
        _refuse_built_in(prompt, workbench)
        await workbench.enter(prompt, images, attached=piped, literal=prompt.startswith("!"))
        # An extension may have queued more, and then the last answer is the one that counts.
        await workbench.agent.wait_idle(settled=True)
        interrupts.gently = None
        own = [result for session_id, result in results if session_id == workbench.agent.session.id]
        return _report(workbench, own, as_json, interrupted=bool(interrupts.signal))


def _refuse_built_in(prompt: str, workbench: Workbench) -> None:
    built_in = {f"/{each.spec.name}" for each in workbench.features.commands.list() if each.kind == "builtin"}
    if prompt.startswith("/") and (name := prompt.split()[0]) in built_in:
        raise UsageError(
            f"-p does not run built-in commands such as {name}. Type it in the terminal, or use "
            "`--mode rpc`. To send it as a prompt, start with a space."
        )


def _report(workbench: Workbench, results: list[RunResult], as_json: bool, interrupted: bool) -> int:
    if not results:
        return 0
    last, session = results[-1], workbench.agent.session
    if last.error:
        raise last.error
    if last.stop_reason == pb.STOP_REASON_ABORTED:
        who = "Interrupted" if interrupted else "An extension stopped the run"
        print(f"stockade: {who}. Continue with -c, or --session {session.id}.", file=sys.stderr)
        return 1
    if not as_json:
        print(inert(last.text), flush=True)
        spent = describe_usage(usage.total(result.usage for result in results))
        print(f"stockade: {spent}; session {session.id}", file=sys.stderr)
        if task := workbench.features.tasks.occupied:
            print(
                f"stockade: see it with `stockade task diff {task}`, then merge or discard.", file=sys.stderr
            )
    if last.stop_reason == pb.STOP_REASON_LENGTH:
        print("stockade: The answer was cut off at a limit. Continue with -c.", file=sys.stderr)
        return 1
    return 0
