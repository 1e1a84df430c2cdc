from contextlib import nullcontext

from stockade.agent import system_prompt as prompts
from stockade.agent import usage
from stockade.agent.agent import Agent
from stockade.agent.call_settings import check_settings
from stockade.agent.prompts import Prompt
from stockade.base.cause import Cause
from stockade.base.content import check_plain, text_block
from stockade.base.errors import UsageError
from stockade.base.events import RunResult
from stockade.base.text import one_line
from stockade.services.caller import Caller
from stockade_protocol import pb


async def state(request: pb.Empty, caller: Caller) -> pb.AgentState:
    agent = caller.agent
    # The first look at a model's limits waits for the model library to load.
    with caller.invocation.paused() if caller.invocation else nullcontext():
        limit = await usage.context_limit(agent)
    return pb.AgentState(
        idle=agent.idle,
        queued=len(agent.queue),
        selection=agent.selection,
        context_tokens=usage.context_tokens(agent.session),
        context_limit=limit or None,
        usage=usage.spent(agent.session),
        autonomy=agent.autonomy,
    )


async def wait_idle(request: pb.Empty, caller: Caller) -> None:
    await caller.agent.wait_idle()


async def system_prompt(request: pb.Empty, caller: Caller) -> pb.SystemPromptInfo:
    agent, run = caller.agent, caller.agent.current_run
    info = pb.SystemPromptInfo(skills=caller.features.resources.skills())
    info.MergeFrom((run and run.system) or await prompts.build(agent, agent.tools().values()))
    return info


async def abort(request: pb.Empty, caller: Caller) -> None:
    caller.agent.interrupt()


async def select(request: pb.Selection, caller: Caller) -> None:
    agent = caller.agent
    other = request.profile and request.profile != agent.selection.profile
    if request.HasField("model") or (other and agent.setup.profile_named(request.profile).model):
        caller.extension.require("model")
    await agent.select(request, caller.name)


async def send(request: pb.SendRequest, caller: Caller) -> pb.Id:
    agent = caller.agent
    # A custom message may hold only details, for its renderer.
    images = _checked(request.text or request.custom_type, request)
    if request.delivery not in pb.Delivery.values():
        raise UsageError("A delivery is steer, follow_up or next_turn.")
    if request.custom_type:
        message = pb.Message(role=pb.ROLE_USER, content=[text_block(request.text), *images])
        message.extension, message.custom_type = caller.name, request.custom_type
    elif composed := await agent.compose(
        request.text, request.images, caller.name, request.delivery, literal=request.literal
    ):
        message = composed
    else:
        return pb.Id()
    if request.HasField("details"):
        message.details.CopyFrom(request.details)
    # Nothing waits for this run, so the runs that wait for the caller are not its concern.
    prompt = Prompt(message, request.delivery or pb.DELIVERY_FOLLOW_UP, cause=Cause((caller.name,)))
    return pb.Id(id=caller.agent.submit(prompt, caller.name).id)


async def queued(request: pb.Empty, caller: Caller) -> pb.QueuedMessages:
    waiting = caller.agent.queue
    return pb.QueuedMessages(
        messages=[
            pb.QueuedMessage(id=each.id, message=each.message, delivery=each.delivery) for each in waiting
        ]
    )


async def send_queued_now(request: pb.Id, caller: Caller) -> None:
    agent = caller.agent
    prompt = _waiting(agent, request.id)
    if prompt.mode:
        raise UsageError("That prompt has a mode of its own, so it cannot join the run under way.")
    prompt.delivery = pb.DELIVERY_STEER
    agent.wake()


async def remove_queued(request: pb.Id, caller: Caller) -> None:
    caller.agent.queue.withdraw(_waiting(caller.agent, request.id), give_back=False)


async def run(request: pb.RunRequest, caller: Caller) -> pb.RunResponse:
    agent = caller.agent
    _checked(request.prompt, request)
    result = await agent.run(request.prompt, request.images, sender=caller.name, mode=request.mode or None)
    return _response(result, agent.session.id)


async def run_command(request: pb.RunCommandRequest, caller: Caller) -> None:
    await caller.features.commands.run_for(caller.name, caller.agent, request.name, request.arguments)


async def run_subagent(request: pb.RunSubagentRequest, caller: Caller) -> pb.RunResponse:
    agent, profile = caller.agent, request.profile
    if request.profile_name:
        if request.HasField("profile"):
            raise UsageError("Give profile_name or profile, not both.")
        profile = agent.setup.profile_named(request.profile_name)
    elif profile.model:
        agent.env.check_model(profile.model)
    check_settings(profile.settings)
    return _response(*await caller.features.subagents.run(agent, profile, request.prompt, caller.name))


async def redo(request: pb.RedoRequest, caller: Caller) -> pb.RunResponse:
    agent, text = caller.agent, request.prompt or None
    result = await caller.features.sessions.redo(agent, text, request.mode or None, caller.name)
    return _response(result, agent.session.id)


async def resume(request: pb.Empty, caller: Caller) -> pb.RunResponse:
    agent = caller.agent
    return _response(await caller.features.sessions.resume(agent, caller.name), agent.session.id)


def _checked(text: str, request: pb.SendRequest | pb.RunRequest) -> list[pb.Content]:
    """The images of a prompt that a model can take."""
    images = [pb.Content(image=image) for image in request.images]
    check_plain(images)
    if not text.strip() and not images:
        raise UsageError("A prompt needs text or an image.")
    return images


def _waiting(agent: Agent, prompt_id: str) -> Prompt:
    for prompt in agent.queue:
        if prompt.id == prompt_id:
            return prompt
    raise UsageError(f"No message {one_line(prompt_id, 40)!r} is waiting. It may have been delivered.")


def _response(result: RunResult, session_id: str) -> pb.RunResponse:
    if result.error:
        raise result.error
    return pb.RunResponse(
        text=result.text, stop_reason=result.stop_reason, session_id=session_id, usage=result.usage
    )
