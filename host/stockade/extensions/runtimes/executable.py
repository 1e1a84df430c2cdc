"""The `exec` runtime: the manifest's command, run in the extension's folder."""

from stockade.extensions.runtimes.request import Request
from stockade_runner import Image, Launch

_IMAGE = Image("python:3.13-slim")


async def prepare(request: Request) -> Launch:
    image = request.image(_IMAGE)
    await request.runner.prepare(image, request.progress)
    return Launch(argv=request.manifest.command, cwd=request.code, code=(request.code,), image=image)
