"""What a native agent may do, on three axes, and the choice of a mode that stays inside it."""

from collections.abc import Sequence
from typing import Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict

# Each from strict to loose.
Approval = Literal["ask_every_action", "ask_for_risky", "never_ask"]
Filesystem = Literal["read_only", "workspace_write", "unrestricted"]
Network = Literal["denied", "allowed"]
_AXES = {"approval": get_args(Approval), "filesystem": get_args(Filesystem), "network": get_args(Network)}


class AgentPolicy(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    approval: Approval
    filesystem: Filesystem
    network: Network

    def __str__(self) -> str:
        return ", ".join(f"{axis} {getattr(self, axis)}" for axis in _AXES)

    def looseness(self, axis: str) -> int:
        return _AXES[axis].index(getattr(self, axis))

    def within(self, other: "AgentPolicy") -> bool:
        return all(self.looseness(axis) <= other.looseness(axis) for axis in _AXES)

    def capped(self, other: "AgentPolicy") -> "AgentPolicy":
        """The stricter of the two on each axis."""
        stricter = {axis: min(self, other, key=lambda each: each.looseness(axis)) for axis in _AXES}
        return AgentPolicy(**{axis: getattr(policy, axis) for axis, policy in stricter.items()})


class AgentRequest(AgentPolicy):
    # The sandbox enforces the file system and the network, so a mode has only to keep the approval.
    confined: bool = False
    # The user named no approval, so the agent's strictest is used.
    strictest: bool = False

    def effective(self, declared: AgentPolicy) -> AgentPolicy:
        """What an agent that declares this can really do."""
        sandbox = AgentPolicy(approval="never_ask", filesystem="workspace_write", network="allowed")
        enforced = sandbox.capped(self).model_copy(update={"approval": "never_ask"})
        return declared.capped(enforced if self.confined else declared)

    def admits(self, declared: AgentPolicy) -> bool:
        return self.effective(declared).within(self)


P = TypeVar("P", bound=AgentPolicy)


def choose(modes: Sequence[P], request: AgentRequest) -> P | None:
    """The first mode that stays inside the request."""
    fitting = [mode for mode in modes if request.admits(mode)]
    if request.strictest:
        return min(fitting, key=lambda mode: mode.looseness("approval"), default=None)
    return next(iter(fitting), None)
