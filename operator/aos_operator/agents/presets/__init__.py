"""The presets that are shipped. KIND.yaml holds what a run with `kind: acp` would have in spec.agent."""

from functools import cache
from pathlib import Path

import yaml

from aos_operator.api.agent import Agent
from aos_operator.api.names import fingerprint, sanitize_name
from aos_operator.api.preset import Contents, Package, Preset

BUNDLE_PREFIX = "aos-operator/agent-"
_FILES = {it.stem: it for it in sorted(Path(__file__).parent.glob("*.yaml"))}
KINDS = tuple(_FILES)


@cache
def _read(kind: str) -> Agent:
    return Agent.model_validate(yaml.safe_load(_FILES[kind].read_bytes()))


def shipped_preset(kind: str, version: str | None = None) -> Preset:
    """`version` replaces that of the agent's own package, which is the first."""
    preset = _read(kind).preset
    assert preset is not None
    own, *others = preset.packages
    if version is not None:
        own = str(Package.parse(own)._replace(version=version))
    return preset.model_copy(update={"packages": [own, *others]})


def bundle_name(contents: Contents, kind: str = "") -> str:
    """Name a shipped preset's bundle after its kind, and any other after all that it holds."""
    own = Package.parse(contents.packages[0])
    if kind not in KINDS:
        digest = fingerprint(contents.packages, sorted(contents.programs.items()), contents.omit)
        kind = f"{sanitize_name(own.name.rpartition('/')[2], 48)}-{digest}"
    return f"{BUNDLE_PREFIX}{kind}:{own.version}"


def resolve(agent: Agent) -> Agent:
    """Fill in what a shipped kind stands for, and the bundle of a preset that has packages."""
    if agent.kind in KINDS:
        shipped = {"command": _read(agent.kind).command, "preset": shipped_preset(agent.kind, agent.version)}
        agent = agent.model_copy(update=shipped)
    if agent.preset and agent.preset.packages and not agent.image:
        return agent.model_copy(update={"image": bundle_name(agent.preset, agent.kind)})
    return agent
