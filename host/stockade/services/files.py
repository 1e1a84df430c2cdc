from stockade.base.errors import StockadeError, UsageError
from stockade.base.tool import ToolError
from stockade.boundary.files.files import View
from stockade.services.caller import Caller
from stockade.tools.listing import files_under, name_of
from stockade.tools.patterns import Deadline, compile_search
from stockade_protocol import pb

_LIST_SECONDS = 30


async def in_context(request: pb.Empty, caller: Caller) -> pb.ContextFiles:
    return pb.ContextFiles(files=caller.features.context_files.of(caller.agent))


async def add(request: pb.ContextFiles, caller: Caller) -> None:
    await caller.features.context_files.add(caller.agent, request.files, caller.name)


async def drop(request: pb.Paths, caller: Caller) -> None:
    await caller.features.context_files.drop(caller.agent, request.paths)


async def list_(request: pb.ListFilesRequest, caller: Caller) -> pb.Paths:
    root, taken = caller.env.workspace.root, set()
    if request.addable:
        taken = {file.path for file in caller.features.context_files.of(caller.agent)}

    def work(view: View) -> list[str]:
        deadline = Deadline(_LIST_SECONDS)
        pattern = compile_search(request.pattern, literal=False, ignore_case=False)
        found = files_under(view, view.resolve(root), deadline, request.include_ignored)
        names = (name_of(path, root) for path in found)
        return [name for name in names if name not in taken and deadline.search(pattern, name)]

    try:
        return pb.Paths(paths=await caller.files.use(work))
    except ToolError:
        raise UsageError("The pattern is not a regular expression, or is too complex. Simplify it.") from None
    except TimeoutError:
        raise StockadeError(f"Listing the files took over {_LIST_SECONDS} s.") from None


async def repo_map(request: pb.RepoMapRequest, caller: Caller) -> pb.Text:
    tokens = request.max_tokens if request.HasField("max_tokens") else None
    return pb.Text(text=await caller.features.repo_map.draw(caller.files, tokens))
