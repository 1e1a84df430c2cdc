from stockade.base.content import to_json
from stockade.features.memory import Memory
from stockade.services import settings
from stockade.services.caller import Caller
from stockade_protocol import pb


async def store(request: pb.StoreMemoryRequest, caller: Caller) -> pb.Id:
    content, memories = caller.host.env.secrets.scrub(request.content), caller.host.feature(Memory).store
    return pb.Id(id=memories.add(content, request.type, request.scope, caller.agent.session.id))


async def search(request: pb.SearchMemoryRequest, caller: Caller) -> pb.MemoryMatches:
    limit = request.limit if request.HasField("limit") else None
    return await caller.host.feature(Memory).search(request.query, [request.scope or "project"], limit)


async def get(request: pb.Id, caller: Caller) -> pb.OptionalMemory:
    return pb.OptionalMemory(memory=caller.host.feature(Memory).store.get(request.id))


async def list_(request: pb.ListMemoryRequest, caller: Caller) -> pb.Memories:
    return pb.Memories(memories=caller.host.feature(Memory).store.all(request.scope))


async def update(request: pb.UpdateMemoryRequest, caller: Caller) -> pb.Truth:
    content = caller.host.env.secrets.scrub(request.content)
    return pb.Truth(value=caller.host.feature(Memory).store.update(request.id, content))


async def delete(request: pb.Id, caller: Caller) -> pb.Truth:
    return pb.Truth(value=caller.host.feature(Memory).store.delete(request.id))


async def enabled(request: pb.Empty, caller: Caller) -> pb.Truth:
    return pb.Truth(value=caller.host.feature(Memory).enabled)


async def set_enabled(request: pb.Truth, caller: Caller) -> None:
    await settings.set_(pb.KeyValue(key="memory.enabled", value=to_json(request.value)), caller)
