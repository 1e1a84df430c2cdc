"""What an implementation must do. docs/protocol.md describes the extension that these cases expect."""

import math
from collections.abc import Awaitable, Callable

import anyio

from stockade.authoring.conformance.subject import Subject, expect, until
from stockade.base.content import parse_json, text_block, text_of
from stockade.base.tool import Call
from stockade.boundary.calls.link import PROTOCOL, Link
from stockade_protocol import pb

MESSAGE_MB = 8
CORE = ("handshake", "tool", "veto")
Case = Callable[[Subject], Awaitable[None]]
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    CASES[function.__name__.replace("_", "-")] = function
    return function


@case
async def handshake(subject: Subject) -> None:
    """names itself, and registers before it says that it is ready"""
    expect(bool(subject.link.client), True, "Hello.sdk is set")
    expect("echo" in subject.workbench.agent.all_tools(), True, "echo is registered")


@case
async def version_mismatch(subject: Subject) -> None:
    """exits with a failure when the host refuses its version"""
    extension, limits = subject.extension, subject.workbench.env.settings.limits
    welcome = pb.Welcome(protocol=PROTOCOL + 1, max_message_bytes=1 << 20)
    link = Link(welcome=welcome, limits=limits, scrub=lambda frame: None, register=lambda link, each: None)
    async with extension.confined(link) as process:
        status = (await process.wait()).status
    expect("speaks protocol" in str(link.error), True, "the host refused its Hello")
    expect(status != 0, True, "its exit status is not 0")


@case
async def tool(subject: Subject) -> None:
    """passes a tool its arguments, and returns its result"""
    value = {"list": [1, 2.5, True, None], "text": "hello"}
    expect(parse_json(await subject.call("echo", value=value)), value, "echo")


@case
async def failure(subject: Subject) -> None:
    """turns an error into a Failure, and lives on"""
    link = subject.link
    result = (await subject.attempt("fail", message="on purpose")).result
    expect(
        (result.is_error, "on purpose" in text_of(result.content)), (True, True), "an error with the message"
    )
    expect(link.ending.is_set(), False, "the process ended")


@case
async def integers(subject: Subject) -> None:
    """keeps 64-bit integers exact"""
    value = [2**53 + 1, 2**63 - 1, -(2**63), 2**64 - 1]
    expect(parse_json(await subject.call("echo", value=value)), value, "echo")


@case
async def text(subject: Subject) -> None:
    """keeps non-ASCII text whole"""
    value = {"clé": 'naïve 日本語 🧱 \u2028 \0 "\\'}
    expect(parse_json(await subject.call("echo", value=value)), value, "echo")


@case
async def large_messages(subject: Subject) -> None:
    """passes 5 MB each way"""
    value = "x" * (5 << 20)
    # Straight to the tool, because the host would cut a result of this size.
    result = await subject.workbench.agent.all_tools()["echo"].run(Call("large", {"value": value}))
    expect(parse_json(text_of(result.content)) == value, True, "echo gave it back")


@case
async def oversize(subject: Subject) -> None:
    """fails just the one call whose result is past the limit"""
    link = subject.link
    expect(await subject.call("big", size=3), "xxx", "big")
    expect((await subject.attempt("big", size=(MESSAGE_MB + 1) << 20)).result.is_error, True, "an error")
    expect(link.ending.is_set(), False, "the process ended")


@case
async def veto(subject: Subject) -> None:
    """a guard blocks one call and passes another"""
    ended = await subject.attempt("echo", value="blocked")
    expect(
        (ended.refused, text_of(ended.result.content).endswith(": vetoed")), (True, True), "blocked as vetoed"
    )
    expect(await subject.call("echo", value="fine"), '"fine"', "echo")


@case
async def chain(subject: Subject) -> None:
    """two hooks change an event in turn"""
    expect((await subject.workbench.agent.emit(pb.InputEvent(text="hi"))).event.text, "hi!?", "the input")


@case
async def first(subject: Subject) -> None:
    """the first answer wins"""
    outcome = await subject.workbench.agent.emit(pb.UserBashEvent(command="true"))
    expect(outcome.result.user_bash.output, "first", "the output")


@case
async def collect(subject: Subject) -> None:
    """the lists of two hooks are joined"""
    outcome = await subject.workbench.agent.emit(pb.ResourcesDiscoverEvent(reason="conformance"))
    expect(list(outcome.result.resources_discover.skill_paths), ["a", "b"], "the skill paths")


@case
async def observe(subject: Subject) -> None:
    """an awaited hook has finished when it replies"""
    await subject.workbench.agent.emit(pb.TurnStartEvent(turn_index=7))
    expect(subject.stored("turn"), "7", "the stored turn")


@case
async def stream(subject: Subject) -> None:
    """handles streamed events in order"""
    pieces = [f"{number} " for number in range(50)]
    for piece in pieces:
        subject.workbench.agent.publish(pb.MessageUpdateEvent(delta=pb.Delta(text=piece)))
    while len(collected := await subject.call("streamed")) < len("".join(pieces)):
        await anyio.lowlevel.checkpoint()
    expect(collected, "".join(pieces), "the collected text")


@case
async def history(subject: Subject) -> None:
    """mirrors the conversation as it grows, changes and shrinks"""
    for texts in ("a", "abc", "axc", "ax"):
        messages = [pb.Message(role=pb.ROLE_USER, content=[text_block(each)]) for each in texts]
        outcome = await subject.workbench.agent.emit(pb.ContextEvent(), history=messages)
        expect([text_of(each.content) for each in outcome.history], [*texts, ",".join(texts)], "the context")


@case
async def progress(subject: Subject) -> None:
    """sends progress while a tool is still running"""
    async with subject.waiting("progress") as results:
        expect(results, [], "the results so far")


@case
async def overlapping(subject: Subject) -> None:
    """serves a call while another waits"""
    async with subject.waiting("overlap") as results:
        await subject.call("release", key="overlap")
        await until(lambda: results)
    expect(results, ["released"], "wait")


@case
async def nested(subject: Subject) -> None:
    """serves a call that its own context call led to"""
    expect(await subject.call("nest", value=[1]), "[1]", "nest")


@case
async def cancellation(subject: Subject) -> None:
    """stops a call that the host cancels"""
    async with subject.waiting("cancel"):
        pass
    await until(lambda: subject.stored("cancel") == "true")


@case
async def deadlines(subject: Subject) -> None:
    """names its invocation, so that the deadline pauses while the user is asked"""
    seen: list[float] = []
    subject.user.while_asked = lambda: seen.extend(each.deadline for each in subject.link.pending.values())
    expect(await subject.call("confirm"), "true", "confirm")
    expect(math.inf in seen, True, "the deadline was paused")


@case
async def handles(subject: Subject) -> None:
    """makes a context call in the session of its invocation"""
    other = subject.workbench.agents.get(subject.workbench.agents.store.create().id)
    expect(await subject.call("session", other), other.session.id, "the session's id")


@case
async def refusals(subject: Subject) -> None:
    """passes on which capability was lacking"""
    ended = await subject.attempt("refused")
    expect((ended.refused, "settings:read:model" in text_of(ended.result.content)), (True, True), "a refusal")


@case
async def late_registration(subject: Subject) -> None:
    """registers a tool after it is ready"""
    await subject.call("grow", name="late")
    expect(await subject.call("late", value=1), "1", "the new tool")


@case
async def shutdown(subject: Subject) -> None:
    """cleans up when it is told to go"""
    subject.extension.storage.set("storage", "goodbye", None)
    subject.extension.restart()
    await subject.extension.restarted()
    expect(subject.stored("goodbye"), "true", "what it stored at shutdown")
