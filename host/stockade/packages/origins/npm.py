"""Has the user's npm download a tarball, which stockade unpacks itself."""

import json
from pathlib import Path

import anyio.to_thread

from stockade.base.errors import Refused, StockadeError
from stockade.base.text import one_line
from stockade.packages import archives
from stockade.packages.fetcher import Fetcher
from stockade.packages.formats import Found
from stockade.packages.pinning import npm_for
from stockade.policy.spec import Spec


async def download(spec: Spec, folder: Path, fetcher: Fetcher) -> Spec:
    npm, work = await npm_for(str(spec), fetcher), folder.with_name("npm")
    work.mkdir()
    (work / "package.json").write_text("{}")
    wanted = f"{spec.name}@{spec.ref or 'latest'}"
    # `pack` takes the registry's own tarball for a remote one. It follows no dependency.
    options = ("--json", "--allow-remote=all", f"--pack-destination={work}")
    listed = await npm.run(str(spec), work, "pack", *options, "--", wanted)
    tarballs = list(work.glob("*.tgz"))
    if len(tarballs) != 1:
        raise StockadeError(f"npm gave no tarball for {spec}. Check the setting npm_command.")
    await anyio.to_thread.run_sync(archives.unpack, tarballs[0], folder, str(spec), 1)
    found = Found(folder, str(spec))
    name, version = (str(found.package_json.get(key)) for key in ("name", "version"))
    exact = spec.at(version)
    # Or a banned version could pass under another's number.
    if name != spec.name or not exact.exact or version not in _versions(listed, version):
        raise Refused(f"{spec} was refused: its tarball says that it is {one_line(f'{name}@{version}')}.")
    return exact


def _versions(listed: bytes, default: str) -> list[str]:
    """What the registry called it. A wrapper around npm may print more than JSON."""
    try:
        packed = json.loads(listed)
        return [each["version"] for each in (packed.values() if isinstance(packed, dict) else packed)]
    except (ValueError, TypeError, KeyError):
        return [default]
