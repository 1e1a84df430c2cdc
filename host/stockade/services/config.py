from stockade.base.content import from_json, parse_json, to_json
from stockade.base.errors import UsageError
from stockade.services.caller import Caller
from stockade_protocol import pb


async def get(request: pb.Key, caller: Caller) -> pb.Value:
    storage = caller.extension.storage
    own = {key: parse_json(storage.get("config", key) or "null") for key in storage.keys("config")}
    settings = caller.env.settings
    if (teams := caller.parts.ceiling.config_of(caller.extension.source.id)) is not None:
        settings = settings.model_copy(update={"config": {caller.name: teams}})
    values = settings.model_dump(mode="json")["config"].get(caller.name, {}) | own
    return pb.Value(value=to_json(values.get(request.key) if request.key else values))


async def set_(request: pb.KeyValue, caller: Caller) -> None:
    if not request.key:
        raise UsageError("Name the key to set.")
    caller.extension.storage.set(
        "config", request.key, None if from_json(request.value) is None else request.value.text
    )
