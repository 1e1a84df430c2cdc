"""The keys of policy.toml."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, field_validator, model_validator

from stockade.base.errors import UsageError
from stockade.base.runners import RunnerKind
from stockade.base.settings import Autonomy, LimitSettings, Pattern, Section
from stockade.policy.applicant import CapabilityList
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.endpoints import Endpoint
from stockade.policy.signatures import Signer
from stockade.policy.source_patterns import SourcePattern, parse_source
from stockade.policy.spec import Spec

NativeAgents = Literal["allowed", "confined", "forbidden"]

_HASH = r"^sha256:[0-9a-f]{64}$"


def _written(parse: Callable[[str, Path | None], object]) -> PlainValidator:
    """For a value that is written as text. `parse` also gets the folder that relative paths start at."""

    def validate(value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str):
            raise ValueError("write it as text in quotes.")
        try:
            return parse(value, info.context)
        except UsageError as error:
            raise ValueError(str(error)) from None

    return PlainValidator(validate, json_schema_input_type=str)


def _ban(text: str, base: Path | None) -> SourcePattern | str:
    if not text.startswith("sha256:"):
        return SourcePattern.parse(text, base)
    if not re.fullmatch(_HASH, text.lower()):
        raise ValueError("a hash is sha256: and 64 hexadecimal digits.")
    return text.lower()


_Address = Annotated[Endpoint, _written(lambda text, _: Endpoint.parse(text))]
_Denial = Annotated[Capability, _written(lambda text, _: Capability.parse_denial(text))]
_Rule = Annotated[Capability, _written(lambda text, _: Capability.parse_rule(text))]
_Signer = Annotated[Signer, _written(lambda text, _: Signer.parse(text))]


class Required(Section):
    """An extension that the team's policy makes every run load."""

    source: Annotated[Spec, _written(parse_source)]
    hash: str = Field(default="", pattern=_HASH, description="What `stockade policy hash` prints for it.")
    grants: CapabilityList = Field(default=Grants(), description="Only the machine's policy can grant.")
    config: dict[str, Any] = Field(default={}, description="Its table, in place of the user's.")

    @model_validator(mode="after")
    def _pinned(self) -> Self:
        if self.source.kind != "path" and not self.source.exact and not self.hash:
            raise ValueError(f"{self.source} could change. Give an exact version or commit, or its hash.")
        return self


_Required = Annotated[
    Required,
    BeforeValidator(
        lambda value: {"source": value} if isinstance(value, str) else value,
        json_schema_input_type=str | Required,
    ),
]


class ApprovalRules(Section):
    """The team's rules for tool calls. They can forbid or ask, but never allow."""

    tools: dict[str, Literal["ask", "never"]] = Field(default={}, description="By name or glob.")
    bash_allow: list[Pattern] = Field(default=[], description='The commands that bash = "ask" leaves out.')
    bash_deny: list[Pattern] = Field(default=[], description="Commands that never run.")

    @field_validator("tools")
    @classmethod
    def _names(cls, tools: dict[str, str]) -> dict[str, str]:
        if not all(re.fullmatch(r"[\w.*-]+", name, re.ASCII) for name in tools):
            raise ValueError("each key is one tool's name, in which * matches any text.")
        return tools

    @model_validator(mode="after")
    def _has_effect(self) -> Self:
        if self.bash_allow and "ask" not in (self.tools.get("bash"), self.tools.get("*")):
            raise ValueError('bash_allow lists exceptions to tools = { bash = "ask" }. Add that.')
        return self


class NetworkRules(Section):
    """The team's ceiling on where sandboxes connect."""

    allow: list[_Rule] | None = Field(
        default=None, description="The only destinations, each written [METHODS ]HOST[:PORT][/PATH]."
    )


class HiddenFiles(Section):
    """The files that the team hides from every sandbox and tool."""

    hidden: list[Pattern] = Field(default=[], description="As in the setting of the same name.")


class Policy(Section):
    """One policy.toml. A key that is absent sets no limit."""

    deny: list[_Denial] = Field(default=[], description="Capabilities that nobody holds.")
    runners: list[RunnerKind] | None = Field(default=None, description="The only runners.")
    max_autonomy: Autonomy = "autonomous"
    sources: list[Annotated[SourcePattern, _written(SourcePattern.parse)]] | None = Field(
        default=None, description="The only sources, besides those that are required."
    )
    required: list[_Required] = Field(default=[], description="Extensions that every run loads.")
    banned: list[Annotated[SourcePattern | str, _written(_ban)]] = Field(
        default=[], description="Sources, versions and content hashes."
    )
    signers: list[_Signer] | None = Field(
        default=None, description="SSH public keys, one of which must have signed each extension."
    )
    allow_unprotected_workspace: bool = True
    models: list[Pattern] | None = Field(default=None, description="The only models, as PROVIDER/NAME.")
    endpoints: list[_Address] | None = Field(default=None, description="Where model requests may go.")
    native_agents: NativeAgents = "allowed"
    otel_endpoint: _Address | None = Field(default=None, description="An OTLP/HTTP collector.")
    approval: ApprovalRules = ApprovalRules()
    network: NetworkRules = NetworkRules()
    sandbox: HiddenFiles = HiddenFiles()
    limits: LimitSettings = Field(default=LimitSettings(), description="The most that each may be.")

    def rules(self) -> Iterator[tuple[str, Any]]:
        """Each dotted key that the file sets, with its value."""
        for key, value in _given(self):
            if isinstance(value, Section):
                yield from ((f"{key}.{name}", inner) for name, inner in _given(value))
            else:
                yield key, value


def _given(section: Section) -> Iterator[tuple[str, Any]]:
    return ((key, value) for key, value in section if key in section.model_fields_set)


@dataclass(frozen=True)
class Layer:
    """One policy file with its path. Everything must pass every layer, so another layer can only tighten."""

    path: Path
    policy: Policy
    # Whoever sets a variable, a project's .envrc say, must not thereby answer for the user.
    may_grant: bool = True

    @property
    def lock_file(self) -> Path:
        """Where the team can fix the dependencies of extensions."""
        return self.path.with_name("extensions.lock")

    def required(self, source_id: str) -> Required | None:
        return next((each for each in self.policy.required if each.source.id == source_id), None)

    def __str__(self) -> str:
        return f"The team's policy ({self.path})"
