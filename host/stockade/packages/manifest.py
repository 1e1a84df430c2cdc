"""What an extension says about itself: a folder's stockade.toml, or a Python file's PEP 723 metadata."""

import posixpath
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    field_validator,
    model_validator,
)

from stockade.base.errors import UsageError
from stockade.base.lazy import lazy_module
from stockade.base.settings import Filters
from stockade.base.text import did_you_mean, one_line
from stockade.config import toml_file
from stockade.packages.resources import is_inside
from stockade.policy.applicant import CapabilityList
from stockade.policy.capabilities import Grants
from stockade.policy.destination import Target
from stockade.policy.proxy_failure import Failure

if TYPE_CHECKING:
    from packaging import requirements as pep508
else:
    pep508 = lazy_module("packaging.requirements")

FILE_NAME = "stockade.toml"
# Skills and prompts speak to the model.
RESOURCES_NEED = Grants(["session:write"])

Runtime = Literal["python", "node", "pi", "aiderdesk", "exec", "mcp", "none"]

_Texts = Annotated[tuple[str, ...], BeforeValidator(lambda v: tuple(v) if isinstance(v, list) else v)]

# The audit log and approval questions use these for those who are not extensions.
_RESERVED = ("user", "model", "host", "stockade")


class SecretPlace(BaseModel):
    """Where in a request the proxy swaps a secret's placeholder, if not in an authentication header."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    header: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]+$")
    query: str | None = Field(None, pattern=r"^[A-Za-z0-9_.-]+$")

    @model_validator(mode="after")
    def _one(self) -> Self:
        if (self.header is None) == (self.query is None):
            raise ValueError('give either header = "…" or query = "…".')
        return self


class OAuthClient(BaseModel):
    """How to sign in to a remote MCP server, if the server does not say it all itself."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    client_id: str = Field(
        default="", pattern=r"^[!-~]{0,500}$", description="If you registered a client yourself."
    )
    scopes: Annotated[_Texts, Field(description="In place of those that the server suggests.")] = ()
    port: int = Field(
        default=0, ge=0, lt=65536, description="For the redirect to this machine. 0 is any free port."
    )


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    version: str = Field("0.0.0", pattern=r"^[A-Za-z0-9][A-Za-z0-9.+!_-]{0,63}$")
    description: str = Field("", max_length=2000)
    runtime: Runtime
    entry: str | None = None
    command: _Texts = ()
    url: str | None = Field(None, description="A remote MCP server, in place of command.")
    headers: dict[str, str] = Field({}, description="Sent to url. ${NAME} is a granted secret or variable.")
    env: dict[str, str] = Field({}, description="Plain values for an MCP server's command. Never a key.")
    cwd: str = Field("", pattern=r"^[^\x00]*$", description="Where an MCP server runs, such as ${workspace}.")
    oauth: OAuthClient = OAuthClient()
    image: str | None = Field(None, pattern=r"^[A-Za-z0-9][A-Za-z0-9._:/@-]*$")
    needs_image: bool = Field(False, description="Its command is the image's, so no other runner will do.")
    dependencies: _Texts = ()
    capabilities: CapabilityList = Grants()
    optional: CapabilityList = Grants()
    guard: bool = False
    secrets: dict[str, SecretPlace] = {}
    resources: Filters = Field(
        Filters(), description="Paths and globs, in place of the conventional folders."
    )

    # The host's findings, which no manifest can state.
    _pins: Mapping[str, Mapping[str, Any]] = PrivateAttr(default={})
    _entries: tuple[str, ...] = PrivateAttr(default=())
    _skipped: tuple[str, ...] = PrivateAttr(default=())

    @property
    def skipped(self) -> tuple[str, ...]:
        """A sentence for each resource path that it lists and that was left out."""
        return self._skipped

    @property
    def pins(self) -> Mapping[str, Mapping[str, Any]]:
        """Its locked dependencies, with their hashes. Empty if they are left open."""
        return self._pins

    @property
    def entries(self) -> tuple[str, ...]:
        """The files to load, after the user's filters."""
        return self._entries or ((self.entry,) if self.entry else ())

    def settled(
        self,
        *,
        pins: Mapping[str, Mapping[str, Any]] | None = None,
        entries: Sequence[str] = (),
        skipped: Sequence[str] = (),
    ) -> Self:
        copy = self.model_copy()
        copy._pins, copy._entries = self._pins if pins is None else pins, tuple(entries) or self._entries
        copy._skipped = tuple(skipped) or self._skipped
        return copy

    @property
    def declared(self) -> bool:
        """If not, it requests the basic capabilities and may be granted any other."""
        return not self.model_fields_set.isdisjoint({"capabilities", "optional"})

    def packages(self, registry: Literal["npm", "pypi"]) -> list[str]:
        """Its dependencies from one registry, for a runtime that takes them from either."""
        prefix = f"{registry}:"
        return [each.removeprefix(prefix) for each in self.dependencies if each.startswith(prefix)]

    @field_validator("url")
    @classmethod
    def _web_address(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[\w.:\[\]-]+([/?][!-~]*)?", url, re.ASCII):
            raise ValueError('write it like "https://example.com/mcp", with no space, user or password.')
        try:
            Target.parse(url.partition("#")[0])
        except Failure:
            raise ValueError(
                'its host or port is not valid. Write it like "https://example.com/mcp".'
            ) from None
        return url

    @field_validator("headers")
    @classmethod
    def _headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or not re.fullmatch(r"[ -~]*", value):
                raise ValueError(f"{one_line(name)} needs a plain name, and one line of ASCII as its value.")
        return headers

    @field_validator("env")
    @classmethod
    def _variables(cls, env: dict[str, str]) -> dict[str, str]:
        for name, value in env.items():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
                raise ValueError(
                    f"{one_line(name)} needs letters, digits and _ as its name, and text as its value."
                )
        return env

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
            raise ValueError("use up to 64 ASCII letters, digits, - and _, starting with a letter or digit.")
        if name.lower() in _RESERVED:
            raise ValueError(f"{name} is reserved. Choose another name.")
        return name

    @field_validator("entry")
    @classmethod
    def _inside(cls, entry: str) -> str:
        path = posixpath.normpath(entry)
        if posixpath.isabs(path) or path.split("/")[0] in ("..", ".") or not path.isprintable():
            raise ValueError('name a file inside the extension\'s folder, such as "main.py".')
        return path

    @field_validator("resources")
    @classmethod
    def _resources_inside(cls, resources: Filters) -> Filters:
        for pattern in (each for patterns in resources.model_dump().values() for each in patterns or ()):
            if not is_inside(pattern):
                raise ValueError(f"'{one_line(pattern)}' is not a path or glob inside the package.")
        return resources

    @model_validator(mode="before")
    @classmethod
    def _resources_ask(cls, data: Any) -> Any:
        bare = isinstance(data, dict) and data.get("runtime") == "none"
        return {"capabilities": RESOURCES_NEED} | data if bare else data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.runtime != "mcp" and (self.url or self.env or self.headers or self.cwd):
            raise ValueError("url, headers, env and cwd are for the mcp runtime.")
        if (self.headers or "oauth" in self.model_fields_set) and not self.url:
            raise ValueError("headers and oauth go with a url.")
        if self.needs_image and not self.image:
            raise ValueError("needs_image goes with an image.")
        if self.runtime == "none":
            if (
                self.entry
                or self.command
                or self.guard
                or self.capabilities | self.optional != RESOURCES_NEED
            ):
                raise ValueError("the none runtime runs no code: it takes no entry, command or capability.")
        elif self.url:
            if self.entry or self.command or self.env or self.cwd or self.dependencies:
                raise ValueError("a server at a url takes no command, entry, env, cwd or dependencies.")
        elif self.runtime in ("exec", "mcp"):
            if self.entry or not self.command or not self.command[0] or "\0" in "".join(self.command):
                raise ValueError(
                    f'the {self.runtime} runtime takes command = ["program", "…"], and no entry.'
                )
        elif self.command or not self.entry:
            raise ValueError(f'the {self.runtime} runtime takes entry = "FILE", and no command.')
        if self.runtime == "python":
            for dependency in self.dependencies:
                _check_requirement(dependency)
        if self.runtime == "mcp":
            for dependency in self.dependencies:
                if not dependency.startswith(("npm:", "pypi:")):
                    raise ValueError(
                        f"dependencies: say where '{one_line(dependency)}' comes from, "
                        'as in "npm:name@1.2.3" or "pypi:name==1.2.3".'
                    )
            for dependency in self.packages("pypi"):
                _check_requirement(dependency)
        bound = [c.name for c in self.capabilities | self.optional if c.kind == "secret"]
        for name in self.secrets:
            if self.declared and name not in bound:
                hint = did_you_mean(name, bound) or f" Add secret:{one_line(name)}@HOST to capabilities."
                raise ValueError(f"secrets.{one_line(name)} is not a secret that it requests.{hint}")
        return self


def read_folder(code: Path, origin: Path | str) -> Manifest:
    """Reads the copy in `code`. Errors name the user's own folder, `origin`."""
    where = f"{origin}/{FILE_NAME}"
    data = toml_file.parse(toml_file.read_text(code / FILE_NAME, where), where)
    manifest = toml_file.validate(data, Manifest, where)
    if manifest.entry and not _is_file(code / manifest.entry):
        hint = did_you_mean(manifest.entry, (file.name for file in code.iterdir()))
        raise UsageError(
            f"{where}: entry: there is no file {one_line(manifest.entry)}.{hint or ' Create it.'}"
        )
    return manifest


def read_script(script: Path, origin: Path) -> Manifest:
    """Reads the copy, `script`. Errors name the user's own file, `origin`."""
    # Python reads the code itself; only the metadata has to be UTF-8.
    metadata = toml_file.parse(_metadata(script.read_text("utf-8-sig", "replace"), origin), str(origin))
    tools = metadata.get("tool", {})
    table = tools.get("stockade", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise UsageError(f"{origin}: tool.stockade must be a table. Write [tool.stockade].")
    # Ignoring these would quietly treat the file as having no manifest.
    for key in metadata.keys() & (Manifest.model_fields.keys() - {"dependencies"}):
        raise UsageError(f"{origin}: the key {key} belongs under [tool.stockade].")
    fixed = {"runtime": "python", "entry": script.name}
    for key, value in fixed.items():
        if table.get(key, value) != value:
            raise UsageError(
                f"{origin}: a single file is its own entry, run by Python. Remove the key {key}."
            )
    defaults: dict[str, Any] = {
        "name": name_from(script.stem),
        "dependencies": metadata.get("dependencies", ()),
    }
    return toml_file.validate(defaults | table | fixed, Manifest, f"{origin}, [tool.stockade]")


def _metadata(code: str, origin: Path) -> str:
    """The TOML of the `script` block, on the lines that it has in the file."""
    lines = [line.rstrip() for line in code.split("\n")]
    if "# /// script" not in lines:
        return ""
    start = lines.index("# /// script") + 1
    for end in range(start, len(lines)):
        if lines[end] == "# ///":
            return "\n" * start + "\n".join(line[1:].removeprefix(" ") for line in lines[start:end])
        if not lines[end].startswith("#"):
            break
    raise UsageError(
        f"{origin}, line {start}: the metadata never ends. Start each line with #, and end with # ///."
    )


def name_from(stem: str) -> str:
    plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = re.sub(r"[^\w-]+", "-", plain).strip("-_")[:64] or "extension"
    return f"{name}-extension" if name.lower() in _RESERVED else name


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # the name is too long
        return False


def _check_requirement(text: str) -> None:
    try:
        # An installer would take a name such as x.tar.gz for a local file.
        requirement = pep508.Requirement(text)
        plain = not requirement.url and not re.search(r"\.(whl|zip|tar|t?gz|bz2|xz|zst)$", requirement.name)
    except pep508.InvalidRequirement:
        plain = False
    if not plain or not text.isprintable():
        raise ValueError(
            f"dependencies: '{one_line(text)}' is not a package from an index, such as \"httpx>=0.28\"."
        )
