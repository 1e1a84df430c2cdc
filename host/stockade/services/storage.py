from stockade.services.caller import Caller
from stockade_protocol import pb


async def get(request: pb.Key, caller: Caller) -> pb.Value:
    return pb.Value(value=pb.Json(text=caller.extension.storage.get("storage", request.key) or "null"))


async def set_(request: pb.KeyValue, caller: Caller) -> None:
    caller.extension.storage.set("storage", request.key, request.value.text or "null")


async def delete(request: pb.Key, caller: Caller) -> None:
    caller.extension.storage.set("storage", request.key, None)


async def keys(request: pb.KeysRequest, caller: Caller) -> pb.Names:
    return pb.Names(names=caller.extension.storage.keys("storage", request.prefix))
