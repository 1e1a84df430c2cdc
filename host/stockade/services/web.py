from stockade.services.caller import Caller
from stockade_protocol import pb


async def refresh_data(request: pb.RefreshDataRequest, caller: Caller) -> pb.Truth:
    components = caller.features.components
    components.on_refresh(caller.name, request.component_id)
    return pb.Truth(value=components.drawn)
