"""The protocol's methods, with the capabilities that each needs."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from stockade.boundary.calls.link import Pending
from stockade.policy.declarations import option
from stockade_protocol import pb


@dataclass(frozen=True)
class Method:
    """One context call of the protocol."""

    descriptor: Any

    @property
    def path(self) -> str:
        return f"/{self.descriptor.containing_service.full_name}/{self.descriptor.name}"

    @cached_property
    def access(self) -> pb.Access:
        access: pb.Access = option(self.descriptor, pb.access)
        return access

    @cached_property
    def request_type(self) -> type[Message]:
        return GetMessageClass(self.descriptor.input_type)

    @cached_property
    def name(self) -> str:
        """SettingsService.Get is settings.get."""
        service = self.descriptor.containing_service.name.removesuffix("Service")
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", f"{service}.{self.descriptor.name}").lower()


def _services() -> list[ServiceDescriptor]:
    return [service for file in pb.FILES for service in file.services_by_name.values()]


METHODS = {method.path: method for service in _services() for method in map(Method, service.methods)}


@dataclass(frozen=True)
class ContextCall:
    """A call that has passed the gate."""

    name: str  # such as settings.get
    request: Message
    handle: str  # names the session that the call is about
    invocation: Pending | None  # the hook or tool call that it says it is made for, if that is still open
