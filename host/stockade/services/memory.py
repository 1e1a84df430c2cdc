from stockade.base.content import to_json
from stockade.services import settings
from stockade.services.caller import Caller
from stockade_protocol import pb


async def store(request: pb.StoreMemoryRequest, caller: Caller) -> pb.Id:
    content, memories = caller.env.secrets.scrub(request.content), caller.features.memory.store
    return pb.Id(id=memories.add(content, request.type, request.scope, caller.agent.session.id))


async def search(request: pb.SearchMemoryRequest, caller: Caller) -> pb.MemoryMatches:
    limit = request.limit if request.HasField("limit") else None
    return await caller.features.memory.search(request.query, [request.scope or "project"], limit)


async def get(request: pb.Id, caller: Caller) -> pb.OptionalMemory:
    return pb.OptionalMemory(memory=caller.features.memory.store.get(request.id))


async def list_(request: pb.ListMemoryRequest, caller: Caller) -> pb.Memories:
    return pb.Memories(memories=caller.features.memory.store.all(request.scope))


async def update(request: pb.UpdateMemoryRequest, caller: Caller) -> pb.Truth:
    content = caller.env.secrets.scrub(request.content)
    return pb.Truth(value=caller.features.memory.store.update(request.id, content))


async def delete(request: pb.Id, caller: Caller) -> pb.Truth:
    return pb.Truth(value=caller.features.memory.store.delete(request.id))


async def enabled(request: pb.Empty, caller: Caller) -> pb.Truth:
    return pb.Truth(value=caller.features.memory.enabled)


async def set_enabled(request: pb.Truth, caller: Caller) -> None:
    await settings.set_(pb.KeyValue(key="memory.enabled", value=to_json(request.value)), caller)
