"""The keys of settings.toml."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

Autonomy = Literal["manual", "guided", "autonomous"]
ToolApproval = Literal["always", "ask", "never"]
RunnerName = Literal["auto", "bwrap", "landlock", "docker"]
Thinking = Literal["default", "none", "minimal", "low", "medium", "high", "xhigh"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    def with_key_from(self, other: Self, key: str) -> Self:
        """A copy that has the other's value under one dotted key."""
        name, _, rest = key.partition(".")
        value = getattr(other, name)
        return self.model_copy(
            update={name: getattr(self, name).with_key_from(value, rest) if rest else value}
        )


class ApprovalSettings(Section):
    autonomy: Autonomy = "manual"
    tools: dict[str, ToolApproval] = {}
    bash_allow: list[str] = []
    bash_deny: list[str] = []


class SandboxSettings(Section):
    """What the built-in tools may reach beyond the default."""

    hosts: list[str] = []
    read: list[str] = []
    write: list[str] = []
    env: list[str] = []
    hidden: list[str] = []
    image: str | None = None


class DockerSettings(Section):
    runtime: str | None = Field(default=None, description="An OCI runtime, such as runsc for gVisor.")
    images: dict[str, str] = Field(
        default={}, description="The image for each runtime, in place of the default."
    )


class NetworkSettings(Section):
    """One proxy and CA bundle for installs, model calls and extensions. The usual variables also work."""

    proxy: str | None = None
    ca_bundle: str | None = None


class CompactionSettings(Section):
    automatic: bool = True
    reserve_tokens: PositiveInt = Field(default=16_000, description="Compacts when less than this is free.")
    keep_tokens: NonNegativeInt = Field(
        default=20_000, description="The latest messages are kept, up to this."
    )


class MemorySettings(Section):
    enabled: bool = True
    model: str = Field(default="Xenova/all-MiniLM-L6-v2", description="An ONNX model's name, or its folder.")


class LimitSettings(Section):
    start_seconds: PositiveFloat = 10
    hook_seconds: PositiveFloat = 10
    tool_seconds: PositiveFloat = 600
    message_mb: PositiveInt = Field(default=64, le=1024)
    memory_mb: PositiveInt = 1024
    processes: PositiveInt = 256
    calls_in_flight: PositiveInt = 64
    calls_per_minute: PositiveInt = 60_000
    log_mb: PositiveInt = 8
    storage_mb: PositiveInt = 256
    restarts: NonNegativeInt = 3
    extension_prompts: PositiveInt = 25
    extension_model_tokens: PositiveInt = 1_000_000
    extension_model_dollars: PositiveFloat = 2
    model_retries: NonNegativeInt = 4
    model_silence_seconds: PositiveFloat = 300


class Settings(Section):
    model: str | None = None
    thinking: Thinking = "default"
    theme: str = "auto"
    runner: RunnerName = "auto"
    accept_unprotected_workspace: bool = False
    approval: ApprovalSettings = ApprovalSettings()
    sandbox: SandboxSettings = SandboxSettings()
    docker: DockerSettings = DockerSettings()
    network: NetworkSettings = NetworkSettings()
    compaction: CompactionSettings = CompactionSettings()
    memory: MemorySettings = MemorySettings()
    limits: LimitSettings = LimitSettings()
    config: dict[str, dict[str, Any]] = Field(
        default={}, description="Each extension's own table, by its name."
    )
