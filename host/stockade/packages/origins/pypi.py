"""Downloads one wheel from the user's package index, or builds one from source in a sandbox."""

import hashlib
import os
import platform
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from html.parser import HTMLParser
from netrc import NetrcParseError
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import anyio.to_thread
import httpx
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import sys_tags
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.text import one_line
from stockade.boundary.code import snapshot
from stockade.packages import archives, building
from stockade.packages.fetcher import Fetcher
from stockade.packages.runtimes import index
from stockade.policy.spec import Spec


@dataclass(frozen=True)
class _IndexFile:
    url: str
    version: Version
    wheel: bool
    rank: int  # among one version's files, the highest suits this machine best
    yanked: bool


async def download(spec: Spec, folder: Path, fetcher: Fetcher) -> Spec:
    try:
        wanted = SpecifierSet(spec.ref)
    except InvalidSpecifier:
        raise UsageError(f"{spec} has no valid version. Write pypi:{spec.name}==1.2.3.") from None
    options, env = index.configuration(os.environ, fetcher.settings.network)
    pages = await anyio.to_thread.run_sync(index.pages, spec.name, options, env, os.environ)
    try:
        async with _client(env, fetcher.settings.network.proxy) as client:
            page, file = await _choose(client, spec, wanted, pages)
            exact = spec.at(f"=={file.version}")
            fetcher.ceiling.check_spec(exact)
            suffix = ".zip" if file.wheel or _file_name(file.url).endswith(".zip") else ".tar.gz"
            archive = folder.with_name(f"download{suffix}")
            await _save(client, file.url, page, archive, exact)
    except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError) as error:
        # The error's own text may hold the index's address, and so its password.
        why = f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else error
        raise StockadeError(
            f"Cannot fetch {spec}: {one_line(str(why)) or type(error).__name__}. Check the package index, "
            "and the settings network.proxy and network.ca_bundle."
        ) from None
    if not file.wheel:
        source = folder.with_name("source")
        source.mkdir()
        await anyio.to_thread.run_sync(archives.unpack, archive, source, str(exact), 1)
        archive = folder.with_name("built.whl")
        archive.write_bytes(await building.wheel_of(exact, source, fetcher))
    await anyio.to_thread.run_sync(archives.unpack, archive, folder, str(exact))
    # These name the tool that built it, so they would give one source different hashes.
    for name in ("RECORD", "WHEEL"):
        for each in folder.glob(f"*.dist-info/{name}"):
            each.unlink()
    return exact


def _client(env: Mapping[str, str], proxy: str | None) -> httpx.AsyncClient:
    bundle = env.get("SSL_CERT_FILE")
    context = ssl.create_default_context(cafile=bundle) if bundle else httpx.create_ssl_context()
    if certificate := env.get("SSL_CLIENT_CERT"):
        context.load_cert_chain(certificate)
    # httpx reads the environment's proxy, with its exceptions, by itself.
    if not proxy and env.get("HTTPS_PROXY") != os.environ.get("HTTPS_PROXY"):
        proxy = env["HTTPS_PROXY"]
    return httpx.AsyncClient(verify=context, proxy=proxy, follow_redirects=True, timeout=60)


async def _choose(
    client: httpx.AsyncClient, spec: Spec, wanted: SpecifierSet, pages: list[str]
) -> tuple[str, _IndexFile]:
    """The first index that has the name is the only one that counts, so a public one cannot outbid it."""
    for page in pages:
        if files := _files(spec.name, await _links(client, page)):
            usable = [file for file in files if spec.exact or not file.yanked]
            versions = set(wanted.filter(file.version for file in usable))
            if fitting := [file for file in usable if file.version in versions]:
                return page, max(fitting, key=lambda file: (file.version, file.rank))
            newest = max(file.version for file in files)
            raise UsageError(f"There is no {spec} for this machine. The newest version is {newest}.")
    raise UsageError(f"The package index has no {spec.name} for this machine. Check the name.")


async def _links(client: httpx.AsyncClient, page: str) -> list[dict[str, str]]:
    if not page.startswith(("http://", "https://")):
        folder = Path(unquote(page.removeprefix("file://"))).expanduser().absolute()
        return [{"href": file.as_uri()} for file in sorted(folder.glob("*"))]
    response = await client.get(page, headers={"Accept": "text/html"}, auth=_login(page, page))
    if response.status_code == httpx.codes.NOT_FOUND:
        return []
    response.raise_for_status()
    links = []

    class Anchors(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            link = {key: value or "" for key, value in attrs}
            with suppress(ValueError):
                url = urljoin(str(response.url), link.get("href", ""))
                if tag == "a" and url.startswith(("http://", "https://")):
                    links.append(link | {"href": url})

    Anchors().feed(response.text)
    return links


def _files(name: str, links: list[dict[str, str]]) -> list[_IndexFile]:
    ranks = {tag: rank for rank, tag in enumerate(reversed(list(sys_tags())), 1)}
    files = []
    for link in links:
        file = _file_name(link["href"])
        with suppress(ValueError):
            if wheel := file.endswith(".whl"):
                project, version, _, tags = parse_wheel_filename(file)
                rank = max(ranks[tag] for tag in tags if tag in ranks)
            else:
                (project, version), rank = parse_sdist_filename(file), 0
            pythons = SpecifierSet(link.get("data-requires-python", ""))
            if project == name and pythons.contains(platform.python_version(), prereleases=True):
                files.append(_IndexFile(link["href"], version, wheel, rank, "data-yanked" in link))
    return files


def _file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def _login(url: str, page: str) -> httpx.Auth:
    """The index's own password goes to its own host alone."""
    there, home = httpx.URL(url), httpx.URL(page)
    if home.username and (there.scheme, there.netloc) == (home.scheme, home.netloc):
        return httpx.BasicAuth(home.username, home.password)
    try:
        return httpx.NetRCAuth(os.environ.get("NETRC"))
    except (OSError, NetrcParseError):
        return httpx.Auth()


async def _save(client: httpx.AsyncClient, url: str, page: str, target: Path, spec: Spec) -> None:
    total, room = hashlib.sha256(), snapshot.MAX_BYTES

    async def chunks() -> AsyncIterator[bytes]:
        if url.startswith("file:"):
            yield Path(unquote(urlsplit(url).path)).read_bytes()
            return
        plain = {"Accept-Encoding": "identity"}
        async with client.stream("GET", url, headers=plain, auth=_login(url, page)) as response:
            async for chunk in response.raise_for_status().aiter_raw():
                yield chunk

    with open(target, "wb") as file:
        async for chunk in chunks():
            if (room := room - len(chunk)) < 0:
                raise Refused(f"{spec} was refused: it is over {snapshot.MAX_BYTES >> 20} MiB.")
            total.update(chunk)
            file.write(chunk)
    method, _, expected = urlsplit(url).fragment.partition("=")
    if method == "sha256" and expected.lower() != total.hexdigest():
        raise Refused(f"{spec} was refused: its hash is not the one that the index lists. Try again.")
