from stockade.base.content import from_json, to_json
from stockade.base.errors import UsageError
from stockade.extensions.configuration import configured
from stockade.services.caller import Caller
from stockade_protocol import pb


async def get(request: pb.Key, caller: Caller) -> pb.Value:
    values = configured(caller.extension, caller.env.settings, caller.parts.ceiling)
    return pb.Value(value=to_json(values.get(request.key) if request.key else values))


async def set_(request: pb.KeyValue, caller: Caller) -> None:
    if not request.key:
        raise UsageError("Name the key to set.")
    caller.extension.storage.set(
        "config", request.key, None if from_json(request.value) is None else request.value.text
    )
