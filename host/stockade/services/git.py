from stockade.services.caller import Caller
from stockade_protocol import pb


async def changes(request: pb.Empty, caller: Caller) -> pb.ChangedFiles:
    async with caller.features.git.tree() as tree:
        return pb.ChangedFiles(files=await tree.changes())


async def diff(request: pb.DiffRequest, caller: Caller) -> pb.Text:
    paths = [path for path in (request.path, request.previous_path) if path]
    async with caller.features.git.tree() as tree:
        return pb.Text(text=await tree.diff(paths, request.commit))


async def add(request: pb.Paths, caller: Caller) -> None:
    if request.paths:
        async with caller.features.git.tree(write=True) as tree:
            await tree.add(request.paths)


async def commit(request: pb.CommitRequest, caller: Caller) -> pb.Id:
    return pb.Id(id=await caller.features.git.commit(caller.agent, request.message, amend=request.amend))
