import os
import re
from collections.abc import Sequence

import anyio

from stockade.agent import system_prompt
from stockade.agent.call_settings import check_settings
from stockade.agent.watcher import EventWatcher
from stockade.base.content import check_plain, from_json, parse_json, text_block, text_of, to_json, tool_calls
from stockade.base.errors import StockadeError, UsageError
from stockade.boundary.calls.schema import schema_of, vet_schema
from stockade.models import Request, Watcher
from stockade.policy import permitted_models as permitted
from stockade.services.caller import Caller
from stockade.sessions import conversation
from stockade_protocol import pb

_FENCE = re.compile(r"\A```(?:json)?\n(.*)\n```\Z", re.DOTALL)


async def list_(request: pb.Empty, caller: Caller) -> pb.ModelInfos:
    models, own = await caller.parts.models.available(), caller.env.default_model
    if own and all(model.id != own for model in models):
        models.insert(0, await caller.env.models.info(own))
    return pb.ModelInfos(models=models)


async def providers(request: pb.Empty, caller: Caller) -> pb.ProviderList:
    env = caller.env
    names = await anyio.to_thread.run_sync(permitted.providers, env.default_model, env.secrets.get)
    if provided := caller.parts.models.provided:
        names = list(dict.fromkeys([*names, *provided.ids()]))
    return pb.ProviderList(providers=(pb.Provider(id=name, base_url=_base_url(name)) for name in names))


async def generate(request: pb.GenerateRequest, caller: Caller) -> pb.Generation:
    agent, env = caller.agent, caller.env
    if request.model and request.model != agent.selection.model:
        await anyio.to_thread.run_sync(env.check_model, request.model)
    conversation.check(request.messages)
    for message in request.messages:
        check_plain(block for block in message.content if block.WhichOneof("kind") in ("image", None))
    messages = [*request.messages, *_asked(request.prompt)]
    if not messages:
        raise UsageError("Give a prompt or messages.")
    for spec in request.tools:
        try:
            vet_schema(from_json(spec.input_schema))
        except ValueError as error:
            raise UsageError(f"The schema of the tool {spec.name} is invalid: {error}.") from None
    call = Request(request.model or agent.model(), request.system, messages, request.tools, request.settings)
    return await _generate(caller, call, request.schema, Watcher())


async def generate_from_context(request: pb.GenerateFromContextRequest, caller: Caller) -> pb.Generation:
    agent = caller.agent
    caller.features.budget.check(caller.name)
    if not request.prompt:
        raise UsageError("Give a prompt.")
    tools = agent.tools().values()
    settings = pb.ModelCallSettings(thinking=agent.selection.thinking)
    settings.MergeFrom(agent.profile.settings)
    settings.MergeFrom(request.settings)
    call = Request(
        model=agent.model(),
        system=(await system_prompt.build(agent, tools)).text,
        messages=[*await agent.context(), *_asked(request.prompt)],
        tools=[tool.spec for tool in tools],
        settings=settings,
        tools_callable=False,
    )
    return await _generate(caller, call, request.schema, _Unseen(agent))


class _Unseen(EventWatcher):
    """Runs the hooks on the request, and shows nothing of the reply."""

    def delta(self, delta: pb.Delta) -> None:
        pass

    def retrying(self, attempt: int, seconds: float, reason: str) -> None:
        pass


async def _generate(caller: Caller, call: Request, schema: pb.Json, watcher: Watcher) -> pb.Generation:
    check_settings(call.settings)
    call.output_schema, call.stream = from_json(schema), False
    if not isinstance(call.output_schema, dict | None):
        raise UsageError("The schema must be a JSON object.")
    reply = pb.Message()
    await caller.features.budget.generate(caller.name, call, reply, watcher)
    if tool_calls(reply) and not (call.tools and call.tools_callable):
        raise StockadeError("The model called a tool, which did not run. Tell it to answer without tools.")
    text = text_of(reply.content)
    usage = reply.usage if reply.HasField("usage") else None
    generation = pb.Generation(text=text, usage=usage, stop_reason=reply.stop_reason, message=reply)
    if call.output_schema is not None:
        try:
            value = parse_json(_FENCE.sub(r"\1", text.strip()))
            schema_of(schema.text).check(value)
        except ValueError as error:
            cut = " It was cut off; raise max_output_tokens." * (reply.stop_reason == pb.STOP_REASON_LENGTH)
            raise StockadeError(f"The model's answer does not fit the schema: {error}.{cut}") from None
        generation.object.CopyFrom(to_json(value))
    return generation


def _asked(prompt: str) -> Sequence[pb.Message]:
    return [pb.Message(role=pb.ROLE_USER, content=[text_block(prompt)])] if prompt else []


def _base_url(provider: str) -> str:
    """Less its user name, password and query, where gateways take their tokens."""
    for value in filter(None, map(os.environ.get, permitted.base_variables(provider))):
        scheme, _, rest = value.strip().partition("://")
        return f"{scheme}://{re.split('[?#]', rest.rpartition('@')[2])[0]}" if rest else ""
    return ""
