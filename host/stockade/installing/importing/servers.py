"""Turns an entry of an `mcpServers` file into a manifest that holds no key."""

import base64
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.boundary.network.binding import AUTHENTICATION_HEADERS
from stockade.boundary.secrets.imported_keys import REFERENCE, holds_key, is_path, option_name
from stockade.config import toml_file
from stockade.installing.importing import containers, inputs, launchers
from stockade.installing.importing.inputs import variable_name as _variable
from stockade.installing.importing.places import ServerListing
from stockade.packages.manifest import Manifest
from stockade.policy.capabilities import Grants
from stockade.policy.env_files import is_harmless

_WORKSPACE = ("workspace", "workspaceFolder", "workspaceRoot", "projectDir", "taskDir", "CLAUDE_PROJECT_DIR")
_FOLDER_OR_SCRIPT = ("", ".js", ".mjs", ".cjs", ".ts", ".py", ".sh")
_SYSTEM = ("/usr/", "/bin/", "/lib/", "/etc/", "/dev/", "/proc/")
# The key alone, where a value has more to it: what surrounds it can stay in the manifest.
_TOKEN = r"[^\s\"':]+"
_SCHEME = rf"(.*\b(?:Bearer|Basic|Token) +)({_TOKEN})(.*)"
_ASSIGNMENT = rf"([\w-]+(?:=|: +))(?!=)({_TOKEN})()"


@dataclass(frozen=True)
class Key:
    name: str  # as the user knows it
    variable: str  # as the manifest has it: the same, unless another secret has that name
    value: str | None = field(repr=False)  # None if the file refers to a variable of the user's
    for_http: bool = True  # whether a placeholder could stand in for it


@dataclass
class Server:
    manifest: dict[str, Any]
    keys: list[Key] = field(default_factory=list)
    host: str = ""  # of a remote one, with its port
    paths: Grants = field(default_factory=Grants)  # what its command line suggests that it reads
    notes: list[str] = field(default_factory=list)  # how it will differ from what the entry ran
    optional: set[str] = field(
        default_factory=set
    )  # the variables from an envFile, which other programs may share


def is_enabled(listing: ServerListing) -> bool:
    entry = listing.entry if isinstance(listing.entry, dict) else {}
    return entry.get("disabled") is not True and entry.get("enabled") is not False


def convert(name: str, listing: ServerListing, variable_for: Callable[[str, str], str]) -> Server:
    """`variable_for(name, value)` names the variable for a key. Raises UsageError, which holds no key."""
    entry = listing.entry
    if not isinstance(entry, dict):
        raise UsageError('It must be an object, with "command" or "url".')
    server = Server({"name": name, "description": f"Imported from {one_line(str(listing.file), 1000)}."})
    server.manifest["runtime"] = "mcp"
    conversion = _Conversion(server, listing, variable_for)
    url, command = entry.get("url") or entry.get("serverUrl") or entry.get("httpUrl"), entry.get("command")
    if isinstance(command, str) and command.strip():
        conversion.local(command.strip())
    elif isinstance(url, str):
        conversion.remote(url.strip())
    else:
        raise UsageError('It needs "command" or "url", as text.')
    server.manifest = {key: value for key, value in server.manifest.items() if value}
    toml_file.validate(server.manifest, Manifest, "Its manifest")
    return server


class _Conversion:
    def __init__(
        self, server: Server, listing: ServerListing, variable_for: Callable[[str, str], str]
    ) -> None:
        self._server, self._entry, self._variable_for = server, listing.entry, variable_for
        self._listing, self._in_image = listing, False
        self._mounted: list[str] = []
        self._own: dict[str, str] = {}  # the entry's env, which its arguments may refer to
        self._prefix = _variable(server.manifest["name"])
        self._base = listing.file.parent / os.path.expanduser(_text(self._entry.get("cwd") or "", "cwd"))

    def local(self, program: str) -> None:
        arguments = self._entry.get("args") or []
        if not isinstance(arguments, list):
            raise UsageError("Its args must be a list.")
        try:
            whole = arguments or " " not in program or os.path.exists(program)
            words = [program] if whole else shlex.split(program)
        except ValueError:
            raise UsageError("A quote in its command is never closed.") from None
        words = [*words, *(_text(each, "args") for each in arguments)]
        if (client := (plain := launchers.plain(words))[0]) in ("docker", "podman") and not self._in_image:
            return self._container(client, plain[1:])
        dependencies, (program, *words) = ([], words) if self._in_image else launchers.locked(words)
        if [each.rpartition("@")[0] or each for each in dependencies] == ["npm:mcp-remote"] and words:
            return self._bridged(words)
        if os.path.basename(program) == "node" and not self._in_image:
            program = "node"
        # The sandbox has its own, and those of the other program would lead nowhere in it.
        given = {k: v for k, v in self._variables().items() if k not in ("PATH", "HOME", "TMPDIR")}
        env = self._own = {name: self._from_env(name, value) for name, value in given.items()}
        command = [
            program if dependencies or self._in_image else self._place(self._references(program), code=True)
        ]
        for before, word in zip(["", *words], words, strict=False):
            option = option_name(before) if not word.startswith("-") else ""
            own = re.match(r"-*([A-Za-z][\w-]*)[=:](?!//)", word)
            name = f"{self._prefix}_{_variable(own[1] if own else option or 'secret')}"
            command.append(self._value(option or (own[1] if own else ""), word, name, code=not dependencies))
        self._server.manifest |= {"command": command, "dependencies": dependencies, "env": env}
        if (folder := self._references(_text(self._entry.get("cwd") or "", "cwd"))).startswith(
            "${workspace}"
        ):
            self._server.manifest["cwd"] = self._place(folder, code=False)

    def _from_env(self, name: str, value: str) -> str:
        """An envFile may be any file of the user's, so only what is plainly harmless is copied unasked."""
        if name in self._server.optional and not is_harmless(name, value) and not holds_key(name, value):
            return self._key(name, value)
        return self._value(name, value, name)

    def _variables(self) -> dict[str, str]:
        """The entry's own `env` wins over its `envFile`."""
        named, own = self._entry.get("envFile") or [], self._table("env")
        found: dict[str, str] = {}
        for each in named if isinstance(named, list) else [named]:
            found |= {name: value for name, value in inputs.env_file(each, self._listing).items() if value}
        if found:
            self._server.optional = found.keys() - own.keys()
            self._server.notes.append(
                "It gets a copy of its envFile's values, which later changes do not reach."
            )
        return found | own

    def _container(self, client: str, words: list[str]) -> None:
        self._entry, keys, note = containers.without_engine(client, words, self._variables())
        self._mounted = self._entry.get("mounted", [])
        self._in_image, manifest = bool(keys), self._server.manifest
        self._server.notes.append(note)
        if "url" in self._entry:
            return self.remote(self._entry["url"])
        self.local(self._entry["command"])
        manifest |= keys | {"env": keys.get("env", {}) | manifest["env"]}

    def _bridged(self, words: list[str]) -> None:
        """mcp-remote is a bridge to a remote server, and would sign in where no browser or token can be."""
        given = self._variables()
        lines = [word for before, word in pairwise(words) if before == "--header"]
        lines = [REFERENCE.sub(lambda found: given.get(found[1], found[0]), line) for line in lines]
        self._entry = {
            "headers": {line.partition(":")[0].strip(): line.partition(":")[2].strip() for line in lines}
        }
        self._server.notes.append("It connects by itself, in place of mcp-remote.")
        self.remote(next((word for word in words if "://" in word), ""))

    def remote(self, text: str) -> None:
        try:
            url = urlsplit(text)
            host, port = url.hostname or "", url.port
        except ValueError:
            host = ""
        if not host or url.scheme not in ("http", "https") or "$" in host:
            raise UsageError(
                "Its url must start with https:// or http://, and a host. Others are not supported."
            )
        # The proxy sends a key over plain HTTP only to a literal loopback address.
        host = "127.0.0.1" if host == "localhost" else f"[{host}]" if ":" in host else host
        self._server.host = f"{host}:{port}" if port else host
        Grants([f"net:{self._server.host}"])
        given = self._table("headers")
        if url.username:
            login = f"{unquote(url.username)}:{unquote(url.password or '')}".encode()
            given.setdefault("Authorization", f"Basic {base64.b64encode(login).decode()}")
        headers = {}
        for name, value in given.items():
            usual = name.lower() in AUTHENTICATION_HEADERS
            variable = f"{self._prefix}_{'TOKEN' if name.lower() == 'authorization' else _variable(name)}"
            headers[name] = self._placed(name, value, variable, {} if usual else {"header": name})
        query = []
        for name, equals, value in (each.partition("=") for each in url.query.split("&") if each):
            if not equals:
                query.append(self._in_path(name))
                continue
            secret = holds_key(name, unquote(value))
            variable = f"{self._prefix}_{_variable(name)}"
            query.append(
                f"{name}={self._placed(name, unquote(value) if secret else value, variable, {'query': name})}"
            )
        path = "/".join(map(self._in_path, url.path.split("/")))
        address = f"{url.scheme}://{self._server.host}{path}{'?' * bool(query)}{'&'.join(query)}"
        self._server.manifest |= {"url": address, "headers": headers}

    def _in_path(self, part: str) -> str:
        """The proxy never swaps a placeholder there."""
        if holds_key("", part):
            return self._key(f"{self._prefix}_URL_KEY", part, for_http=False)
        return self._references(part, for_http=False)

    def _placed(self, name: str, value: str, variable: str, place: dict[str, str]) -> str:
        text = self._without_key(name, value, variable)
        for found in REFERENCE.finditer(text) if place else ():
            self._server.manifest.setdefault("secrets", {})[found[1]] = place
        return text

    def _value(self, name: str, value: str, variable: str, code: bool = False) -> str:
        return self._place(self._without_key(name, value, variable), code)

    def _without_key(self, name: str, value: str, variable: str) -> str:
        if not holds_key(name, value):
            return self._references(value)
        # A password may look like NAME=VALUE, and then all of it is the secret.
        whole = holds_key(name, "value") and not value.lstrip("-").startswith(name)
        for pattern in (_SCHEME,) if whole else (_SCHEME, _ASSIGNMENT):
            found = re.fullmatch(pattern, value, re.IGNORECASE | re.DOTALL)
            if found and not holds_key("", f"{found[1]}${{KEY}}{found[3]}"):
                return self._references(found[1]) + self._key(variable, found[2]) + self._references(found[3])
        return self._key(variable, value, for_http=not re.search(r"[\s\"']|://", value))

    def _key(self, name: str, value: str, for_http: bool = True) -> str:
        if "${" in value:
            raise UsageError(f"{one_line(name)} mixes a key with a variable. Make it one or the other.")
        keys, stem = self._server.keys, name
        for count in range(2, len(keys) + 2):
            if any(key.name == name and key.value != value for key in keys):
                name = f"{stem}_{count}"
        if not (known := next((key for key in keys if key.name == name), None)):
            keys.append(known := Key(name, self._variable_for(name, value), value, for_http))
        return f"${{{known.variable}}}"

    def _references(self, text: str, for_http: bool = True) -> str:
        def replace(found: re.Match[str]) -> str:
            name, default = found.groups()
            if name in self._own:
                return self._own[name]
            if name in _WORKSPACE:
                return "${workspace}"
            if name in ("HOME", "userHome"):
                return str(Path.home())
            if default is not None and not holds_key(name, default) and not holds_key(name, "value"):
                return default
            if all(key.name != name for key in self._server.keys):
                self._server.keys.append(Key(name, name, None, for_http))
            return f"${{{name}}}"

        if odd := re.search(r"\$\{(input|command|config):", text):
            raise UsageError(f"${{{odd[1]}:…}} is not supported. Write ${{NAME}}, for a secret of that name.")
        return REFERENCE.sub(replace, text)

    def _place(self, text: str, code: bool) -> str:
        """The server will not run where it used to, so a relative path has to say where it starts."""
        relative = re.search(r"^[\w.].*[./]", text) and os.path.isfile(self._base / text)
        has_folder = self._entry.get("cwd") and "${" not in str(self._entry["cwd"])
        in_home = re.sub(rf"^{re.escape(str(Path.home()))}(?=/)", "~", text)
        if self._in_image and not text.startswith(("~", "${")) and not self._is_mounted(text):
            return text
        if relative or (has_folder and is_path(text) and text[0] == "."):
            text = os.path.abspath(self._base / text)
        elif text == "." or (text.startswith("./") and Path(text).suffix in _FOLDER_OR_SCRIPT):
            # A relative data file, such as ./data.db, stays relative, and so goes where the server works.
            text = "${workspace}" + text[1:]
        elif text == "~" or in_home.startswith("~/"):
            # What is not there yet is the server's to make, which it can do in a home of its own.
            real = os.path.expanduser(in_home)
            text = real if os.path.lexists(real) else in_home
        if "${workspace}" in text:
            self._server.paths = Grants([*self._server.paths, "workspace:read"])
        elif (
            text.startswith("/")
            and text.isprintable()
            and os.path.exists(text)
            and not text.startswith(_SYSTEM)
        ):
            needed = _project_of(Path(text)) if code and os.path.isfile(text) else text
            self._server.paths = Grants([*self._server.paths, f"fs:read:{needed}"])
        return text

    def _is_mounted(self, text: str) -> bool:
        """Whether a path is the user's, and not the image's."""
        return text.startswith("/") and any(text.startswith(each) for each in self._mounted)

    def _table(self, key: str) -> dict[str, str]:
        table = self._entry.get(key) or {}
        if not isinstance(table, dict):
            raise UsageError(f"Its {key} must be an object.")
        return {name: _text(value, key) for name, value in table.items() if value is not None}


def _project_of(file: Path) -> Path:
    """A script needs the packages around it."""
    marks = ("package.json", "pyproject.toml", "pyvenv.cfg")
    near = (folder for folder in file.parents[:3] if not Path.home().is_relative_to(folder))
    return next((folder for folder in near if any((folder / mark).exists() for mark in marks)), file)


def _text(value: object, where: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float) or re.search(r"[\0\ud800-\udfff]", str(value)):
        raise UsageError(f"Each value of its {where} must be text.")
    return str(value)
