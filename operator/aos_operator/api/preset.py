"""Defines `spec.agent.preset`: what an agent is made of, and how it is configured."""

import re
from typing import Annotated, Literal, NamedTuple, get_args

from pydantic import Field

from aos_operator.api.endpoint import ModelApi
from aos_operator.api.model import Model

# An exact version, not a range or a tag. It must also be valid as an image's tag.
EXACT_VERSION = r"[0-9]+(\.[0-9]+){1,3}([-.a-z][-.0-9a-z]{0,60})?"
_NAME = "[A-Za-z0-9][-A-Za-z0-9._]*"
_NPM = rf"npm:(@{_NAME}/)?{_NAME}@[0-9]+\.[0-9]+\.[0-9]+(-[-.0-9a-z]{{1,60}})?"
PACKAGE_PATTERN = rf"^({_NPM}|(pypi:{_NAME}(\[[-a-z0-9_,]+\])?|conda:{_NAME})@{EXACT_VERSION})$"

Text = Annotated[str, Field(max_length=32 * 1024, pattern=r"^[^\x00]*$")]
Transport = Literal["streamable-http", "sse", "stdio"]
Identifier = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f\x7f]+$")]
# No part begins with two dots, so it cannot lead out of the bundle.
_PART = r"\.?([-A-Za-z0-9_@+]|\*)[-A-Za-z0-9_@+*.]*"
Glob = Annotated[str, Field(max_length=256, pattern=f"^{_PART}(/{_PART})*$")]


class Package(NamedTuple):
    source: str  # npm, pypi or conda
    name: str  # with its extras, if it is from PyPI
    version: str

    def __str__(self) -> str:
        return f"{self.source}:{self.name}@{self.version}"

    @classmethod
    def parse(cls, text: str) -> "Package":
        return cls(*re.split(":|@(?=[^@]*$)", text))


class Contents(Model):
    """What `aosctl agent build` puts in a bundle."""

    packages: Annotated[
        list[Annotated[str, Field(max_length=256, pattern=PACKAGE_PATTERN)]], Field(max_length=16)
    ] = []
    """The agent's package and then any others that it needs, each as `npm:NAME@VERSION`,
    `pypi:NAME@VERSION` or, from conda-forge, `conda:NAME@VERSION`. Versions are exact. Their programs are
    added to the end of PATH. Node 24 and Python 3.12 come as needed, unless `conda:nodejs` or
    `conda:python` is listed. The bundle's name is the default for `agent.image`."""
    programs: Annotated[dict[str, Glob], Field(max_length=16)] = {}
    """Further programs for PATH: each name, and a glob under /opt/agent that matches one file. No install
    script is run, so use this where one would have put a program in place."""
    omit: Annotated[list[Glob], Field(max_length=32)] = []
    """Globs under /opt/agent to leave out of the bundle. npm's packages are in `node_modules`, and the
    others in `runtime`."""


class Settings(Model):
    env: Annotated[dict[str, Text], Field(max_length=128)] = {}
    """The agent's variables. A value is plain text, in which only ${AOS_MODEL_URL}, ${AOS_MODEL_NAME},
    ${AOS_MODEL_KEY}, ${AOS_MCP_URL} and ${AOS_AGENT_HOME} are replaced. The last is a new folder for each
    launch. `agent.env` overrides a value that has none of these. The agent's commands inherit the
    variables, so those that common tools read, such as HOME and npm_config_offline, are rejected."""
    files: Annotated[dict[str, Text], Field(max_length=32)] = {}
    """The text of each configuration file, by its path in AOS_AGENT_HOME. The same names are replaced."""
    mode: Identifier | None = None
    """The session mode to select, such as one that asks for no permission."""
    auth_method: Identifier | None = None
    """The method to name in the protocol's `authenticate` request. By default none is sent."""


class ApiSettings(Settings):
    """An API that the agent speaks. Its settings add to the preset's own, and override them."""

    api: ModelApi
    """The value of `spec.model.api` for which these settings hold."""


class Preset(Settings, Contents):
    """How an agent that speaks the Agent Client Protocol is installed, pointed at the gateway, and kept from
    contacting other hosts. Anyone who can read the run can read it."""

    apis: Annotated[list[ApiSettings], Field(max_length=8)] = []
    """The model APIs that the agent speaks. With any, the run needs a model that has one of them."""
    desktop: Settings | None = None
    """Settings that are laid over the others for a task that has a desktop. Many agents drop screenshots
    unless they are told that the model takes images."""
    version_command: Text | None = None
    """A shell command that prints the agent's version. By default the protocol's `agentInfo` gives it."""
    mcp_transports: Annotated[list[Transport], Field(max_length=3)] = list(get_args(Transport))
    """The kinds of MCP server that the agent takes in the protocol. A task that has another is rejected. The
    dispatcher needs `streamable-http`."""
    skills_folder: Glob | None = None
    """The folder in AOS_AGENT_HOME to which a task's skills are copied. Without it, a task that has skills
    is rejected."""
