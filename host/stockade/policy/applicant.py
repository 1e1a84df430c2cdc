"""What the policy needs to know of an extension that asks for grants."""

from collections.abc import Mapping
from typing import Annotated, Any, Protocol

from pydantic import PlainValidator

from stockade.base.errors import UsageError
from stockade.policy.capabilities import Capability, Grants


def parse_all(value: object) -> Grants:
    if not isinstance(value, list | tuple | frozenset) or not all(
        isinstance(c, str | Capability) for c in value
    ):
        raise ValueError('write a list of capabilities, such as ["tools", "ui"].')
    try:
        return Grants(value)
    except UsageError as error:
        raise ValueError(str(error)) from None


CapabilityList = Annotated[Grants, PlainValidator(parse_all, json_schema_input_type=list[str])]


class GrantRequest(Protocol):
    """What policy needs of a manifest."""

    @property
    def name(self) -> str: ...
    @property
    def capabilities(self) -> Grants: ...
    @property
    def optional(self) -> Grants: ...
    @property
    def declared(self) -> bool: ...
    @property
    def secrets(self) -> Mapping[str, Any]: ...


class Applicant(Protocol):
    """What policy needs of an extension's source."""

    @property
    def id(self) -> str: ...
    @property
    def handle(self) -> str: ...
    @property
    def digest(self) -> str: ...
    @property
    def manifest(self) -> GrantRequest: ...
