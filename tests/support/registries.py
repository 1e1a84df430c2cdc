"""Packages, and an npm registry and Python index on loopback that serve them."""

import base64
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import textwrap
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from support.host import PREAMBLE


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def extension_files(name="greeter", says="'hello'", about="Greets.", version="1.0.0", more="", **keys):
    """An extension with one tool, `greet`, which returns the expression `says`."""
    keys = {"name": name, "version": version, "runtime": "python", "entry": "main.py", **keys}
    code = f'@ext.tool\ndef greet() -> str:\n    """{about}"""\n    return {says}\n'
    return {
        "stockade.toml": "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()),
        "main.py": PREAMBLE + code + textwrap.dedent(more),
    }


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def tarball(files, top="package"):
    """A value may be a TarInfo, which goes in as it is."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as tar:
        for name, text in files.items():
            if isinstance(text, tarfile.TarInfo):
                tar.addfile(text)
            else:
                info = tarfile.TarInfo(f"{top}/{name}")
                info.size = len(text.encode())
                tar.addfile(info, io.BytesIO(text.encode()))
    return out.getvalue()


def wheel_files(name, version, files, requires=()):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    return files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }


def git(folder, *arguments):
    need("git")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode().strip()


def commit(folder, files):
    """Makes the repository if need be, and gives the commit."""
    git(write(folder, files), "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Change")
    return git(folder, "rev-parse", "HEAD")


class Registry:
    """Serves npm's @acme scope, and a whole Python index."""

    def __init__(self):
        self.files, self.requests, self._npm, self._python = {}, [], {}, {}
        files, requests = self.files, self.requests

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append(path := unquote(self.path))
                body = files.get(path, b"")
                self.send_response(200 if path in files else 404)
                self.send_header("Content-Type", "text/html" if "/simple/" in path else "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Cache-Control", "no-store")
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

            do_HEAD = do_GET

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def npm(self, name, version, files, **keys):
        need("npm")
        package = {"name": name, "version": version, **keys}
        path = f"/{name}/-/{name.partition('/')[2]}-{version}.tgz"
        data = self.files[path] = tarball({"package.json": json.dumps(package), **files})
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(data).digest()).decode()}"
        versions = self._npm.setdefault(name, {})
        versions[version] = package | {"dist": {"tarball": self.url + path, "integrity": integrity}}
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": versions}
        self.files[f"/{name}"] = json.dumps(listing).encode()

    def wheel(self, name, version, files, requires=()):
        out = io.BytesIO()
        with zipfile.ZipFile(out, "w") as archive:
            for path, text in wheel_files(name, version, files, requires).items():
                archive.writestr(path, text)
        self._list(name, f"{name}-{version}-py3-none-any.whl", out.getvalue())

    def sdist(self, name, version, files):
        self._list(name, f"{name}-{version}.tar.gz", tarball(files, f"{name}-{version}"))

    def _list(self, name, file, data):
        self.files[f"/files/{file}"] = data
        links = self._python.setdefault(name, {})
        links[file] = f'<a href="/files/{file}#sha256={hashlib.sha256(data).hexdigest()}">{file}</a>'
        self.files[f"/simple/{name}/"] = "".join(links.values()).encode()


@contextmanager
def served_registry():
    served = Registry()
    threading.Thread(target=served.server.serve_forever, args=(0.02,), daemon=True).start()
    with served.server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("npm_config_@acme:registry", served.url)
        patch.setenv("UV_DEFAULT_INDEX", f"{served.url}/simple")
        patch.setenv("UV_NO_CACHE", "1")
        for name in ("NO_PROXY", "no_proxy"):
            patch.setenv(name, "127.0.0.1")
        try:
            yield served
        finally:
            served.server.shutdown()


@pytest.fixture
def registry():
    with served_registry() as served:
        yield served
