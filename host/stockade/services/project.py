from stockade.base.content import to_json
from stockade.policy.settings_access import redact
from stockade.services.caller import Caller
from stockade_protocol import pb


async def sessions(request: pb.Empty, caller: Caller) -> pb.SessionInfos:
    return pb.SessionInfos(sessions=map(caller.features.tasks.located, caller.parts.agents.store.all()))


async def create_session(request: pb.CreateSessionRequest, caller: Caller) -> pb.SessionInfo:
    return (await caller.features.sessions.create(request.name, request.parent_id)).info


async def fork_session(request: pb.ForkSessionRequest, caller: Caller) -> pb.SessionInfo:
    original = caller.parts.agents.get(request.session_id) if request.session_id else caller.agent
    return (await caller.features.sessions.duplicate(original, request.entry_id or None)).info


async def delete_session(request: pb.Id, caller: Caller) -> None:
    await caller.features.sessions.delete(request.id)


async def input_history(request: pb.Empty, caller: Caller) -> pb.Texts:
    return pb.Texts(texts=caller.features.commands.history.recent())


async def commands(request: pb.Empty, caller: Caller) -> pb.CommandInfos:
    return pb.CommandInfos(commands=caller.features.commands.list())


async def modes(request: pb.Empty, caller: Caller) -> pb.ModeList:
    return pb.ModeList(modes=map(caller.parts.agents.lead.setup.mode_named, caller.env.modes()))


async def profiles(request: pb.Empty, caller: Caller) -> pb.ProfileList:
    return pb.ProfileList(profiles=map(caller.parts.agents.lead.setup.profile_named, caller.env.profiles()))


async def update_profile(request: pb.Profile, caller: Caller) -> pb.Profile:
    return await caller.features.resources.update_profile(caller.agent, caller.name, request)


async def settings(request: pb.Key, caller: Caller) -> pb.Value:
    value = redact(
        project.settings.model_dump(exclude_unset=True) if (project := caller.parts.project) else {}
    )
    for part in () if request.key == "*" else request.key.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return pb.Value(value=to_json(value))
