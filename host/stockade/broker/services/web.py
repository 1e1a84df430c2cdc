from stockade.broker.caller import Caller
from stockade.features.components import Components
from stockade_protocol import pb


async def set_components(request: pb.SetComponentsRequest, caller: Caller) -> pb.Truth:
    components = caller.host.feature(Components)
    components.set(caller.extension, caller.link, request)
    return pb.Truth(value=components.drawn)


async def refresh_data(request: pb.RefreshDataRequest, caller: Caller) -> pb.Truth:
    components = caller.host.feature(Components)
    components.refresh(caller.name, request.component_id)
    return pb.Truth(value=components.drawn)
