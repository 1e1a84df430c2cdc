"""The `exec` runtime: the manifest's command, run in the extension's folder."""

from stockade.boundary.launch import Image, Launch
from stockade.packages.runtimes import go
from stockade.packages.runtimes.request import RuntimeRequest

_IMAGE = Image("python:3.13-slim")


async def prepare(request: RuntimeRequest) -> Launch:
    """In a Go module, a command such as ./name that does not exist yet is built."""
    image, code = request.image(_IMAGE), request.code
    platform = await request.runner.prepare(image, request.progress)
    if go.needs_build(request.manifest, code):
        binary = await go.built(request, platform)
        argv = (str(binary), *request.manifest.command[1:])
        return Launch(argv=argv, cwd=code, code=(code, binary.parent), image=image)
    return Launch(argv=request.manifest.command, cwd=code, code=(code,), image=image)
