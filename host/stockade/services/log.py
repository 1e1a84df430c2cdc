from stockade.services.caller import Caller
from stockade_protocol import pb

_MAX_CHARACTERS = 16_000


async def write(request: pb.LogRequest, caller: Caller) -> None:
    level = pb.Level.Name(request.level or pb.LEVEL_INFO).removeprefix("LEVEL_").lower()
    message = caller.env.secrets.scrub(request.message)[:_MAX_CHARACTERS]
    caller.extension.log.write(f"[{level}] {message}")
