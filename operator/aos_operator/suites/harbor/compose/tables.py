"""Defines the keys of a Compose file that are read. keys.py decides about the others."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from aos_operator.api.units import MIB
from aos_operator.suites.harbor.compose import values
from aos_operator.suites.harbor.config import MAX_MEBIBYTES, Folder, Image, User, VariableName, shorthand_for
from aos_operator.suites.toml_tables import NonEmptyText, Table, Text, matching

MAX_ENV_FILES = MAX_PORT_ENTRIES = 32  # for each service

_HOST_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}"
_HOST_NAME_RULE = "must be a host name, of letters, digits, '.', '-' and '_'"

ServiceName = Annotated[str, matching(_HOST_NAME, _HOST_NAME_RULE)]
HostName = Annotated[str, matching(f"({_HOST_NAME})?", _HOST_NAME_RULE)]
Link = Annotated[str, matching(f"{_HOST_NAME}(:{_HOST_NAME})?", "must be SERVICE or SERVICE:ALIAS")]
Words = Annotated[list[Text], BeforeValidator(values.words)]
Duration = Annotated[float, Field(le=10**9), BeforeValidator(values.seconds)]
Bytes = Annotated[int, Field(le=MAX_MEBIBYTES * MIB), BeforeValidator(values.size_in_bytes)]
Cpus = Annotated[float, Field(ge=0, le=4096), BeforeValidator(values.or_if_blank(0))]
Ports = Annotated[
    list[Annotated[list[int], BeforeValidator(values.tcp_ports)]], Field(max_length=MAX_PORT_ENTRIES)
]
Assignments = Annotated[dict[VariableName, Text | None], BeforeValidator(values.assignments)]
Target = Annotated[str, matching(r"/[^\0\n]{1,1023}", "must be an absolute path, such as /data")]


class ComposeTable(Table):
    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, table: Any) -> Any:
        if isinstance(table, dict):
            return {key: value for key, value in table.items() if value is not None}
        return {} if table is None else table


class BuildTable(ComposeTable):
    context: Text = "."
    dockerfile: Text = ""
    dockerfile_inline: Text = ""
    target: Text = ""
    args: Assignments = Field(default_factory=dict)


class HealthTable(ComposeTable):
    """As in Docker, 0 stands for the default."""

    test: Annotated[
        list[Text], BeforeValidator(lambda test: ["CMD-SHELL", test] if isinstance(test, str) else test)
    ] = Field(default_factory=list)
    interval: Duration = 0
    timeout: Duration = 0
    start_period: Duration = 0
    start_interval: Duration = 0
    retries: Annotated[int, Field(ge=0, le=10**6)] = 0
    disable: bool = False

    @model_validator(mode="after")
    def _require_known_test(self) -> "HealthTable":
        if (
            self.test
            and self.test[0] != "NONE"
            and (self.test[0] not in ("CMD", "CMD-SHELL") or not self.test[1:])
        ):
            raise ValueError("needs a test that is NONE, or CMD or CMD-SHELL and then a command")
        return self

    @property
    def is_disabled(self) -> bool:
        return self.disable or self.test[:1] == ["NONE"]


class DependencyTable(ComposeTable):
    condition: Literal["service_started", "service_healthy", "service_completed_successfully"] = (
        "service_started"
    )
    required: bool = True


class EnvFileTable(ComposeTable):
    path: NonEmptyText
    required: bool = True
    format: Literal["", "raw"] = ""


class VolumeOptions(ComposeTable):
    subpath: Text = ""


class MountTable(ComposeTable):
    type: Literal["volume", "bind", "tmpfs"] = "volume"
    source: Text = ""
    target: Target
    read_only: bool = False
    volume: VolumeOptions = VolumeOptions()


class AttachmentTable(ComposeTable):
    """A service's settings on one network."""

    aliases: list[HostName] = Field(default_factory=list)
    ipv4_address: Text = ""
    ipv6_address: Text = ""


class DeviceTable(ComposeTable):
    capabilities: list[Text] = Field(default_factory=list)
    count: Annotated[int, Field(ge=-1, le=1024)] | Literal["all"] = "all"

    @property
    def is_gpu(self) -> bool:
        return "gpu" in self.capabilities

    @property
    def minimum(self) -> int:
        return 1 if isinstance(self.count, str) else abs(self.count)  # -1 means all too


class AmountTable(ComposeTable):
    cpus: Cpus = 0
    memory: Bytes = 0
    devices: list[DeviceTable] = Field(default_factory=list)


class ResourcesTable(ComposeTable):
    limits: AmountTable = AmountTable()
    reservations: AmountTable = AmountTable()


class RestartPolicyTable(ComposeTable):
    condition: Literal["none", "on-failure", "any"] = "any"


class DeployTable(ComposeTable):
    resources: ResourcesTable = ResourcesTable()
    restart_policy: RestartPolicyTable | None = None
    replicas: int = 1


class ServiceTable(ComposeTable):
    image: Image = ""
    build: Annotated[BuildTable, BeforeValidator(shorthand_for("context"))] | None = None
    entrypoint: Words | None = None
    command: Words | None = None
    environment: Assignments = Field(default_factory=dict)
    env_file: Annotated[
        list[Annotated[EnvFileTable, BeforeValidator(shorthand_for("path"))]], BeforeValidator(values.listed)
    ] = Field(default_factory=list, max_length=MAX_ENV_FILES)
    user: Annotated[User | None, BeforeValidator(values.or_if_blank(None))] = None
    working_dir: Folder = ""
    healthcheck: HealthTable | None = None
    depends_on: Annotated[dict[str, DependencyTable], BeforeValidator(values.names)] = Field(
        default_factory=dict
    )
    restart: Annotated[
        str,
        matching(
            "|no|false|always|unless-stopped|on-failure(:[0-9]+)?",
            "must be no, always, on-failure or unless-stopped",
        ),
    ] = ""
    profiles: list[Text] = Field(default_factory=list)
    scale: int = 1
    deploy: DeployTable = DeployTable()
    cpus: Cpus = 0
    mem_limit: Bytes = 0
    shm_size: Bytes = 0
    hostname: HostName = ""
    container_name: HostName = ""
    links: list[Link] = Field(default_factory=list)
    extra_hosts: list[Text] | dict[Text, Text] = Field(default_factory=list)
    network_mode: Text = ""
    networks: Annotated[dict[str, AttachmentTable], BeforeValidator(values.names)] = Field(
        default_factory=dict
    )
    expose: Ports = Field(default_factory=list)
    ports: Ports = Field(default_factory=list)
    volumes: list[Annotated[MountTable, BeforeValidator(values.volume)]] = Field(default_factory=list)
    tmpfs: Annotated[list[Target], BeforeValidator(values.listed)] = Field(default_factory=list)

    @property
    def is_started(self) -> bool:
        """Harbor names no profile, so a service that has one stays down."""
        return not self.profiles and self.scale != 0 and self.deploy.replicas != 0


class ResourceTable(ComposeTable):
    """An entry of the file's own `networks` or `volumes`."""

    external: bool | dict[str, Any] = False
    internal: bool = False
    driver_opts: dict[str, Any] = Field(default_factory=dict)


class ComposeFile(ComposeTable):
    services: dict[ServiceName, ServiceTable] = Field(default_factory=dict)
    networks: dict[str, ResourceTable] = Field(default_factory=dict)
    volumes: dict[str, ResourceTable] = Field(default_factory=dict)
