import anyio

from stockade.base.content import from_json, to_json
from stockade.config.load import save_setting
from stockade.policy.settings_access import check_writable, readable
from stockade.services.caller import Caller
from stockade_protocol import pb


async def get(request: pb.Key, caller: Caller) -> pb.Value:
    return pb.Value(value=to_json(readable(caller.env.settings, request.key)))


async def set_(request: pb.KeyValue, caller: Caller) -> None:
    value, env = from_json(request.value), caller.env
    check_writable(request.key)
    saved = await anyio.to_thread.run_sync(save_setting, caller.parts.paths, request.key, value)
    # Only this key: the file may have other edits, which an extension must not be able to bring into force.
    env.settings = env.settings.with_key_from(saved, request.key)
