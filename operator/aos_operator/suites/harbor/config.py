"""Defines every key of Harbor's task.toml, including its legacy spellings. TaskFile is the whole file."""

import re
import unicodedata
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from aos_operator.api.suite import MAX_DESKTOP_PROGRAMS, MAX_SCREEN_PIXELS, MIN_SCREEN_PIXELS
from aos_operator.api.units import MIB, MIN_MEMORY_BYTES, MIN_MILLICORES
from aos_operator.suites.task import MAIN_SERVICE, Desktop
from aos_operator.suites.toml_tables import (
    ANY_CASE,
    NUMERIC,
    NonEmptyText,
    Seconds,
    Table,
    Text,
    Timeout,
    matching,
)

DEFAULT_TIMEOUT = 600.0
MAX_STEPS = 200
MAX_MCP_SERVERS = 32
MAX_MEBIBYTES = 64 * 2**20

_MEBIBYTES_PER_UNIT = {"G": 1024, "M": 1, "K": 1 / 1024}
_SIZE = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) *([GMK])I?B?")


def shorthand_for(key: str) -> Callable[[Any], Any]:
    """Return a validator that treats a bare value as shorthand for the table `{key: value}`."""
    return lambda value: value if isinstance(value, dict) else {key: value}


def _strip(text: Any) -> Any:
    return text.strip() if isinstance(text, str) else text


User = Annotated[
    str,
    BeforeValidator(lambda user: str(user) if type(user) is int else _strip(user)),
    matching(r"\w[\w.@$-]{0,63}(:\w[\w.@$-]{0,63})?", "must be a user's name or number"),
]
Image = Annotated[
    str, BeforeValidator(_strip), matching(r"([A-Za-z0-9][\w./:@-]{0,511})?", "must be an image's name")
]
Folder = Annotated[str, matching(r"(/[^\0\n]{0,1023})?", "must be an absolute path, such as /app")]
Host = Annotated[
    str,
    ANY_CASE,
    matching(
        r"(\*\.)?[a-z0-9][a-z0-9.-]{0,252}|[0-9.]+/[0-9]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*(/[0-9]+)?",
        "must be a host name, *.suffix, address or CIDR range, with no scheme or port",
    ),
]
StepName = Annotated[
    str, matching(r"(?!\.\.?$)[^/\\\x00-\x1f\x7f]{1,200}", "must be the name of a folder in steps/")
]
VariableName = Annotated[str, matching(r"[^=\s\0]+", "is not a valid name for a variable")]
Variables = dict[VariableName, Text]


class NetworkTable(Table):
    network_mode: Annotated[Literal["public", "no-network", "allowlist"], ANY_CASE] | None = None
    allowed_hosts: list[Host] | None = None

    @model_validator(mode="after")
    def _require_allowlist_mode(self) -> Self:
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('has allowed_hosts, so it needs network_mode = "allowlist"')
        return self


class HealthCheckTable(Table):
    command: NonEmptyText
    interval_sec: Seconds = 5.0
    timeout_sec: Timeout = 30.0
    start_period_sec: Seconds = 0.0
    start_interval_sec: Seconds = 5.0
    retries: Annotated[int, Field(ge=0, le=10**6), NUMERIC] = 3


class McpServerTable(Table):
    name: NonEmptyText
    transport: Annotated[Literal["sse", "stdio", "streamable-http", "http"], ANY_CASE] = "sse"
    url: Text = ""
    command: Text = ""
    args: list[Text] = Field(default_factory=list)
    headers: dict[Text, Text] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _require_address(self) -> Self:
        needed = "command" if self.transport == "stdio" else "url"
        if not getattr(self, needed):
            raise ValueError(f"needs a {needed} for the transport {self.transport}")
        return self


Pixels = Annotated[int, Field(ge=MIN_SCREEN_PIXELS, le=MAX_SCREEN_PIXELS), NUMERIC]


class DesktopTable(Table):
    """Our own addition. Harbor ignores it, as it does any key that it does not know."""

    width: Pixels = Desktop().width
    height: Pixels = Desktop().height
    programs: list[NonEmptyText] = Field(default_factory=list, max_length=MAX_DESKTOP_PROGRAMS)


class EnvironmentTable(NetworkTable):
    docker_image: Image = ""
    build_timeout_sec: Timeout = DEFAULT_TIMEOUT
    os: Annotated[Literal["linux", "windows"], ANY_CASE] = "linux"
    cpus: Annotated[float, Field(ge=MIN_MILLICORES / 1000, le=4096), NUMERIC] | None = None
    memory_mb: Annotated[int, Field(ge=MIN_MEMORY_BYTES // MIB, le=MAX_MEBIBYTES), NUMERIC] | None = None
    storage_mb: Annotated[int, Field(ge=1, le=MAX_MEBIBYTES), NUMERIC] | None = None
    gpus: Annotated[int, Field(ge=0, le=1024), NUMERIC] = 0
    gpu_types: list[NonEmptyText] = Field(default_factory=list)
    tpu: dict[str, Any] | None = None
    workdir: Folder = ""
    env: Variables = Field(default_factory=dict)
    healthcheck: HealthCheckTable | None = None
    mcp_servers: list[McpServerTable] = Field(default_factory=list, max_length=MAX_MCP_SERVERS)
    skills_dir: Text = ""
    desktop: DesktopTable | None = None
    # Legacy spellings.
    allow_internet: bool | None = None
    memory: Any = None
    storage: Any = None

    @model_validator(mode="before")
    @classmethod
    def _convert_legacy_sizes(cls, table: Any) -> Any:
        """Convert a legacy size, such as `memory = "2G"`, to its `_mb` key."""
        for key in ("memory", "storage"):
            if not isinstance(table, dict) or not isinstance(table.get(key), str):
                continue
            if not (size := _SIZE.fullmatch(table[key].strip().upper())):
                raise ValueError(f'has a {key} that is not a size; write one such as "2G" or "512M"')
            mebibytes = int(float(size[1]) * _MEBIBYTES_PER_UNIT[size[2]])
            if table.get(f"{key}_mb", mebibytes) != mebibytes:
                raise ValueError(f"has {key} and {key}_mb, which disagree; keep one")
            table = {**table, f"{key}_mb": mebibytes}
        return table


class AgentTable(NetworkTable):
    timeout_sec: Timeout | None = None
    user: User | None = None


class CollectTable(Table):
    command: NonEmptyText
    service: Text = MAIN_SERVICE
    timeout_sec: Timeout = 60.0
    user: User | None = None


class VerifierTable(NetworkTable):
    timeout_sec: Timeout | None = None
    env: Variables = Field(default_factory=dict)
    user: User | None = None
    environment_mode: Annotated[Literal["shared", "separate"], ANY_CASE] | None = None
    environment: EnvironmentTable | None = None
    collect: list[CollectTable] = Field(default_factory=list)

    @model_validator(mode="after")
    def _reject_environment_if_shared(self) -> Self:
        if self.environment_mode == "shared" and self.environment:
            raise ValueError('has an environment of its own, so environment_mode must be "separate"')
        return self

    @property
    def mode(self) -> str | None:
        return "separate" if self.environment else self.environment_mode


class SolutionTable(Table):
    env: Variables = Field(default_factory=dict)


class ArtifactTable(Table):
    source: NonEmptyText
    destination: Text = ""
    exclude: list[NonEmptyText] = Field(default_factory=list)
    service: Text = MAIN_SERVICE


Artifacts = list[Annotated[ArtifactTable, BeforeValidator(shorthand_for("source"))]]


class StepTable(Table):
    name: StepName
    agent: AgentTable = AgentTable()
    verifier: VerifierTable = VerifierTable()
    min_reward: Annotated[dict[str, float], BeforeValidator(shorthand_for("reward"))] = Field(
        default_factory=dict
    )
    healthcheck: HealthCheckTable | None = None
    artifacts: Artifacts = Field(default_factory=list)


class PackageTable(Table):
    name: NonEmptyText
    keywords: list[str] = Field(default_factory=list)
    # These keys only describe the task, and are ignored.
    version: Any = None
    description: Any = None
    authors: Any = None


class TaskFile(Table):
    task: PackageTable | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    environment: EnvironmentTable = EnvironmentTable()
    agent: AgentTable = AgentTable()
    verifier: VerifierTable = VerifierTable()
    solution: SolutionTable = SolutionTable()
    artifacts: Artifacts = Field(default_factory=list)
    steps: list[StepTable] = Field(default_factory=list, max_length=MAX_STEPS)
    multi_step_reward_strategy: Annotated[Literal["mean", "final"], ANY_CASE] = "mean"
    # These keys only describe the task, and are ignored.
    schema_version: Any = None
    version: Any = None
    source: Any = None

    @model_validator(mode="after")
    def _require_unique_step_names(self) -> Self:
        names = [unicodedata.normalize("NFC", step.name).casefold() for step in self.steps]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise ValueError(f"steps[{index}].name repeats an earlier step's; give each its own")
        return self
