"""The user's package index, proxy and certificates, in the form that uv takes. Nothing else is passed on."""

import configparser
import re
import subprocess
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import platformdirs

from stockade.base.errors import StockadeError, UsageError
from stockade.base.lazy import lazy_module
from stockade.base.settings import NetworkSettings
from stockade.packages.runtimes import installation

if TYPE_CHECKING:
    import uv
else:
    uv = lazy_module("uv")

_PASSED = {
    *("HOME", "PATH", "TMPDIR", "NETRC", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "SYSTEMROOT", "TEMP"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "SSL_CLIENT_CERT"),
    *("UV_INDEX", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_INSECURE_HOST"),
    *("UV_CACHE_DIR", "UV_NO_CACHE", "UV_CONFIG_FILE", "UV_NO_CONFIG", "UV_OFFLINE", "UV_EXCLUDE_NEWER"),
    *("UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_KEYRING_PROVIDER"),
}  # fmt: skip
_PASSED_PREFIXES = ("UV_INDEX_", "UV_HTTP_")
_PIP_INDEX = {"index-url": "UV_INDEX_URL", "extra-index-url": "UV_EXTRA_INDEX_URL"}
_PIP_TRANSPORT = {
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "trusted-host": "UV_INSECURE_HOST",
}
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")


def configuration(environ: Mapping[str, str], network: NetworkSettings) -> tuple[list[str], dict[str, str]]:
    """uv's options and whole environment. stockade's settings win over uv's, and uv's over pip's.

    Addresses go in the environment because they may hold passwords, and anyone can read a command line.
    """
    env = {
        name: value
        for name, value in environ.items()
        if name.upper() in _PASSED or name.startswith(_PASSED_PREFIXES)
    }
    uv, pip = _uv_settings(environ), _pip_settings(environ)
    if source_builds := uv.get("no-binary") or uv.get("no-binary-package"):
        raise UsageError(
            f"uv's settings ask for source builds ({source_builds}), which would run code outside "
            "the sandbox. Remove no-binary from uv.toml, or set UV_NO_CONFIG=1."
        )
    options = []
    translated = _PIP_TRANSPORT
    if {"UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL"}.isdisjoint(env) and {"index", "index-url"}.isdisjoint(
        uv
    ):
        translated = translated | _PIP_INDEX
        if "find-links" in pip:
            env.setdefault("UV_FIND_LINKS", ",".join(pip["find-links"].split()))
        if pip.get("no-index", "").lower() in ("1", "true", "yes", "on"):
            options.append("--no-index")
    for key, name in translated.items():
        if key in pip:
            env.setdefault(name, " ".join(pip[key].split()))
    if proxy := network.proxy or (env.keys().isdisjoint(_PROXIES) and pip.get("proxy")):
        env |= dict.fromkeys(_PROXIES, proxy)
    if bundle := network.ca_bundle or env.get("SSL_CERT_FILE") or environ.get("REQUESTS_CA_BUNDLE"):
        env["SSL_CERT_FILE"] = str(Path(bundle).expanduser().absolute())
    return options, env


def pages(project: str, options: list[str], env: Mapping[str, str], environ: Mapping[str, str]) -> list[str]:
    """Where uv would look for a project, in its order. `options` and `env` come from `configuration`."""
    uv = _uv_settings(environ)
    tables = [each for each in uv.get("index", ()) if not each.get("explicit")]
    first = [*env.get("UV_INDEX", "").split(), *env.get("UV_EXTRA_INDEX_URL", "").split()]
    first += [f"{each.get('name', '')}={each['url']}" for each in tables if not each.get("default")]
    defaults = [env.get("UV_DEFAULT_INDEX"), env.get("UV_INDEX_URL")]
    defaults += [f"{each.get('name', '')}={each['url']}" for each in tables if each.get("default")]
    indexes = [
        *first,
        *uv.get("extra-index-url", ()),
        next(filter(None, defaults), None) or uv.get("index-url") or _default_index(),
    ]
    flat = [*filter(None, env.get("UV_FIND_LINKS", "").split(",")), *uv.get("find-links", ())]
    if "--no-index" in options or uv.get("no-index"):
        return flat
    return [*flat, *(f"{_with_login(each, env).rstrip('/')}/{project}/" for each in indexes)]


def _default_index() -> str:
    """The one that uv uses when nothing is configured. Blocks."""
    options = ("--no-config", "--offline", "--no-cache", "--no-header", "--emit-index-url")
    command = [uv.find_uv_bin(), "pip", "compile", *options, f"--python={installation.interpreter()}", "-"]
    said = subprocess.run(command, input="", capture_output=True, text=True, cwd="/", env={}, check=False)
    if not (found := re.search(r"^--index-url (\S+)", said.stdout, re.MULTILINE)):
        raise StockadeError("uv did not name its default package index. Name one in UV_DEFAULT_INDEX.")
    return found[1]


def _with_login(index: str, env: Mapping[str, str]) -> str:
    """An index may be written NAME=URL, and then its password may be in variables named after it."""
    named = re.fullmatch(r"([\w.-]*)=(.*)", index)
    prefix, url = (f"UV_INDEX_{re.sub('[.-]', '_', named[1]).upper()}_", named[2]) if named else ("", index)
    login = [quote(env.get(prefix + part, ""), safe="") for part in ("USERNAME", "PASSWORD")]
    return url.replace("://", f"://{':'.join(login)}@", 1) if prefix and any(login) else url


def _config_folders(environ: Mapping[str, str]) -> list[Path]:
    """From the weakest to the strongest."""
    system = (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    user = environ.get("XDG_CONFIG_HOME") or environ.get("APPDATA") or Path.home() / ".config"
    return [Path(folder) for folder in ("/etc", *reversed(system), user)]


def _uv_settings(environ: Mapping[str, str]) -> dict[str, Any]:
    files = [folder / "uv" / "uv.toml" for folder in _config_folders(environ)]
    if named := environ.get("UV_CONFIG_FILE"):
        files = [Path(named)]
    elif environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        files = []
    settings: dict[str, Any] = {}
    for file in filter(Path.is_file, files):
        try:
            table = tomllib.loads(file.read_text("utf-8-sig"))
        except ValueError as error:
            raise UsageError(f"{file} is not valid TOML: {error}. Correct it.") from error
        settings |= table | table.get("pip", {})
    return settings


def _pip_settings(environ: Mapping[str, str]) -> dict[str, str]:
    *system, user = (folder / "pip" / "pip.conf" for folder in _config_folders(environ))
    native = platformdirs.user_config_path("pip", appauthor=False, roaming=True)
    files = [*system, Path("/etc/pip.conf"), Path.home() / ".pip/pip.conf", native / "pip.ini"]
    files += [native / "pip.conf", user]
    if named := environ.get("PIP_CONFIG_FILE"):
        files = [] if named == "/dev/null" else [*files, Path(named)]
    parser = configparser.RawConfigParser()
    try:
        parser.read(files, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        # The parser's own message quotes the line, which may hold a password.
        raise UsageError(f"Cannot read {getattr(error, 'source', 'pip.conf')}. Correct it.") from error
    pairs = [pair for section in ("global", "install") if section in parser for pair in parser.items(section)]
    pairs += [(name[4:], value) for name, value in environ.items() if name.startswith("PIP_")]
    return {key.lower().replace("_", "-"): value for key, value in pairs if value}
