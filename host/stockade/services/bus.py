from stockade.base.errors import UsageError
from stockade.services.caller import Caller
from stockade_protocol import pb

_MAX_KB = 1024


async def emit(request: pb.EmitRequest, caller: Caller) -> None:
    if request.ByteSize() > _MAX_KB << 10:
        raise UsageError(f"A message on the bus can take {_MAX_KB} KB at most.")
    message = pb.BusMessage(channel=request.channel, data=request.data, sender=caller.name)
    # The session in front, not the caller's: a handle must not be a way to pass on `tasks`.
    handle = caller.parts.agents.lead.handle
    for extension, number, spec in caller.parts.extensions.registered("bus"):
        if spec.channel == request.channel:
            extension.tell(pb.Invocation(registration_id=number, session=handle, bus=message))
