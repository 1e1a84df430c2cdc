"""The keys of settings.toml."""

import os
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from stockade.base.runners import RunnerName as RunnerName

Autonomy = Literal["manual", "guided", "autonomous"]
ToolApproval = Literal["always", "ask", "never"]
Thinking = Literal["default", "none", "minimal", "low", "medium", "high", "xhigh"]
ProjectTrust = Literal["ask", "always", "never"]
Pattern = Annotated[str, Field(min_length=1, max_length=400)]
Port = Annotated[int, Field(ge=1, le=65535)]
Price = Annotated[float, Field(ge=0, lt=0.01, description="US dollars a token, so $3 a million is 3e-6.")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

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
    ports: list[Port] = Field(default=[], description="Opened on your loopback when a command listens.")
    read: list[str] = []
    write: list[str] = []
    env: list[str] = []
    hidden: list[str] = []
    image: str | None = None


class ProjectSettings(Section):
    """What you have opened for one project alone. A key adds to the general one of the same name."""

    hosts: list[str] = []
    ports: list[Port] = []
    bash_allow: list[str] = []
    reveal: list[str] = Field(default=[], description="Secret files that sandboxes see as they are.")
    bind: list[str] = Field(default=[], description="FILE:NAME@HOST: a value that the proxy sends to a host.")


class DockerSettings(Section):
    runtime: str | None = Field(default=None, description="An OCI runtime, such as runsc for gVisor.")
    images: dict[str, str] = Field(
        default={}, description="The image for each runtime, in place of the default."
    )

    def for_runner(self) -> dict[str, Any]:
        return {"oci_runtime": self.runtime}


_Name = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=253)]


class KubernetesSettings(Section):
    image: str | None = Field(default=None, description="The image that was built from deploy/Dockerfile.")
    context: str | None = Field(default=None, description="A kubeconfig context, if not the current one.")
    namespace: _Name = Field(default="stockade-extensions", description="Where extensions run.")
    job_namespace: _Name = Field(default="stockade-jobs", description="Where `stockade job` runs tasks.")
    runtime_class: _Name | None = Field(default=None, description="A RuntimeClass for every pod.")
    storage_class: _Name | None = Field(default=None, description="For extensions' data, if not the default.")
    storage_mb: PositiveInt = Field(default=1024, description="The volume for an extension's data folder.")
    job_disk_mb: PositiveInt = Field(default=20480, description="For a task's files, and for its /tmp.")
    cpus: float = Field(default=2, ge=0.01, le=1024, description="The most that one pod may use.")
    start_seconds: PositiveFloat = Field(default=120, description="The wait for an extension's pod.")

    def for_runner(self) -> dict[str, Any]:
        return self.model_dump(exclude={"job_namespace", "job_disk_mb"})


class NetworkSettings(Section):
    """One proxy and CA bundle for installs, model calls and extensions. The usual variables also work."""

    proxy: str | None = None
    ca_bundle: str | None = None
    accepted_authorities: dict[str, str] = Field(
        default={}, description="For a host, the fingerprint of the CA that a provider extension may bring."
    )


class ModelSettings(Section):
    context_tokens: PositiveInt | None = Field(default=None, lt=2**32, description="The context window.")
    max_output_tokens: PositiveInt | None = Field(default=None, lt=2**32, description="The longest reply.")
    input_cost: Price | None = None
    output_cost: Price | None = None
    cache_read_cost: Price | None = None
    cache_write_cost: Price | None = None
    images: bool | None = Field(default=None, description="Whether the model takes images.")
    reasoning: bool | None = Field(default=None, description="Whether the model takes a thinking level.")
    require_streaming: bool | None = None
    disable_streaming: bool | None = None
    cache: bool | None = Field(default=None, description="Whether a provider extension uses prompt caching.")
    options: dict[str, JsonValue] = Field(default={}, description="Passed to a provider extension.")


class ProviderSettings(ModelSettings):
    source: str | None = Field(default=None, description="The only source that may provide this name.")
    api_base: str | None = Field(
        default=None,
        pattern=r"^https?://[^\s/]+\S*$",
        description="Your own server's address, such as Ollama's. The provider's API_BASE variable wins.",
    )
    models: dict[str, ModelSettings] = Field(default={}, description="Overrides, by the model's own name.")


class CompactionSettings(Section):
    automatic: bool = True
    reserve_tokens: PositiveInt = Field(default=16_000, description="Compacts when less than this is free.")
    keep_tokens: NonNegativeInt = Field(
        default=20_000, description="The latest messages are kept, up to this."
    )


class MemorySettings(Section):
    enabled: bool = True
    model: str = Field(default="Xenova/all-MiniLM-L6-v2", description="An ONNX model's name, or its folder.")


class ToolSettings(Section):
    defer: list[str] = Field(
        default=[],
        description="Globs for extensions, or their tools, that stay out of the context until searched for.",
    )
    codemode: bool = Field(default=False, description="Lets the model call tools from a script.")


class LimitSettings(Section):
    start_seconds: PositiveFloat = 10
    hook_seconds: PositiveFloat = 10
    tool_seconds: PositiveFloat = 600
    idle_seconds: PositiveFloat = 900
    message_mb: PositiveInt = Field(default=64, le=1024)
    memory_mb: PositiveInt = 1024
    processes: PositiveInt = 256
    bash_memory_mb: PositiveInt = Field(
        default_factory=lambda: os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4 >> 20,
        description="For one command. The default is three quarters of this machine's memory.",
    )
    bash_processes: PositiveInt = 4096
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


class Filters(Section):
    """Which resources load. An absent key keeps all and [] none; see docs/installing.md for the patterns."""

    extensions: list[Pattern] | None = None
    skills: list[Pattern] | None = None
    prompts: list[Pattern] | None = None
    themes: list[Pattern] | None = None


class PackageEntry(Filters):
    source: str
    enabled: bool = True
    required: bool = Field(default=False, description="The run stops if it cannot start.")
    autoload: bool = Field(default=True, description="If false, a project's entry only adjusts the user's.")


_Package = Annotated[
    PackageEntry,
    BeforeValidator(
        lambda value: {"source": value} if isinstance(value, str) else value,
        json_schema_input_type=str | PackageEntry,
    ),
]


class Settings(Section):
    model: str | None = None
    thinking: Thinking = "default"
    theme: str = "auto"
    runner: RunnerName = "auto"
    accept_unprotected_workspace: bool = False
    packages: list[_Package] = Field(default=[], description="What `stockade ext install` has installed.")
    resources: Filters = Field(default=Filters(), description="Filters for the folders beside this file.")
    npm_command: list[str] = Field(default=[], description='What runs npm, if not ["npm"].')
    default_project_trust: ProjectTrust = "ask"
    approval: ApprovalSettings = ApprovalSettings()
    sandbox: SandboxSettings = SandboxSettings()
    projects: dict[str, ProjectSettings] = Field(default={}, description="By the project's folder.")
    providers: dict[str, ProviderSettings] = {}
    docker: DockerSettings = DockerSettings()
    kubernetes: KubernetesSettings = KubernetesSettings()
    network: NetworkSettings = NetworkSettings()
    compaction: CompactionSettings = CompactionSettings()
    memory: MemorySettings = MemorySettings()
    tools: ToolSettings = ToolSettings()
    limits: LimitSettings = LimitSettings()
    config: dict[str, dict[str, Any]] = Field(
        default={}, description="Each extension's own table, by its name."
    )

    def for_model(self, provider: str, name: str) -> list[ModelSettings]:
        """The provider's settings, then the model's, which win."""
        table = self.providers.get(provider, ProviderSettings())
        return [table, table.models.get(name, ModelSettings())]
