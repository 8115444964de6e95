"""Turns a preset into the shell text that configures an agent. No shell interprets the preset's own text."""

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from aos_operator.api.agent import Agent, AgentKind
from aos_operator.api.endpoint import ModelApi
from aos_operator.api.names import fingerprint
from aos_operator.api.preset import Preset, Settings
from aos_operator.api.problems import Problem

HOME_VARIABLE = "AOS_AGENT_HOME"
_PLACEHOLDER = re.compile(r"\$\{(AOS_\w*)\}")
_KNOWN = ("AOS_MODEL_URL", "AOS_MODEL_NAME", "AOS_MODEL_KEY", "AOS_MCP_URL", HOME_VARIABLE)
_VARIABLE_NAME = re.compile("(?!AOS_)[A-Za-z_][A-Za-z0-9_]*")
_FILE_PATH = re.compile(r"(?!\.\.?(/|$))[-\w.]{1,100}(/(?!\.\.?(/|$))[-\w.]{1,100}){,8}", re.ASCII)
# The agent's commands inherit its variables, and these would change how a task's own tools behave.
READ_BY_TOOLS = re.compile(
    r"HOME|PATH|TMPDIR|SHELL|CI|TZ|LANG|BASH_ENV|ENV|(\w+_)?PROXY|(PYTHON|GO(PATH|PROXY|FLAGS))\w*"
    r"|(XDG|LC|LD|NPM_CONFIG|NODE|YARN|PNPM|BUN|PIP|UV|CONDA|CARGO|GIT|HF|SSL)_\w+",
    re.IGNORECASE,
)


def settings_for(preset: Preset, api: ModelApi | None) -> Settings:
    """Return the preset's settings, with those for the run's API laid over them.

    For an API that the agent does not speak, which only the scripted model may have, they are its first's.
    """
    candidates: list[Settings] = [*(it for it in preset.apis if it.api is api), *preset.apis, Settings()]
    return overlay(preset, candidates[0])


def overlay(base: Settings, own: Settings) -> Settings:
    return Settings.model_construct(
        env=base.env | own.env,
        files=base.files | own.files,
        mode=own.mode or base.mode,
        auth_method=own.auth_method or base.auth_method,
    )


def prelude(settings: Settings, overrides: Mapping[str, str], skills_folder: str | None) -> str:
    """Return the lines that precede the agent's command. `overrides` are the variables of agent.env."""
    home = f'"${HOME_VARIABLE}"'
    lines = ["set -e", f"{HOME_VARIABLE}=$(mktemp -d)", f"export {HOME_VARIABLE}"]
    if folders := sorted({str(PurePosixPath(it).parent) for it in settings.files} - {"."}):
        lines.append(" ".join(["mkdir -p", *(f"{home}/{shlex.quote(it)}" for it in folders)]))
    lines += [f"printf %s {_word(text)} > {home}/{shlex.quote(it)}" for it, text in settings.files.items()]
    lines += [
        f"export {shlex.quote(name)}={_word(value)}"
        for name, value in settings.env.items()
        if name not in overrides or _PLACEHOLDER.search(value)
    ]
    lines.append("set +e")
    if skills_folder:
        # As in Harbor, what cannot be copied is left out.
        to = f"{home}/{shlex.quote(skills_folder)}"
        lines.append(f'[ -d "${{AOS_SKILLS_DIR:-}}" ] && mkdir -p {to} && cp -R -- "$AOS_SKILLS_DIR/." {to}')
    return "\n".join(lines) + "\n"


def _word(text: str) -> str:
    """Quote text as one word of the shell, in which only the placeholders are expanded."""
    parts = enumerate(_PLACEHOLDER.split(text))
    return "".join(f'"${{{it}:-}}"' if index % 2 else shlex.quote(it) for index, it in parts if it) or "''"


def describe_preset(agent: Agent, api: ModelApi | None) -> dict[str, str]:
    """Return what a resolved agent's preset sets, with a digest in place of each text."""
    if (preset := agent.preset) is None:
        return {}
    settings, desktop = settings_for(preset, api), preset.desktop
    texts = {
        # A run's own command is among its agent's settings.
        "command": None if agent.kind is AgentKind.ACP else agent.command,
        "versionCommand": preset.version_command,
        **{f"env.{name}": value for name, value in settings.env.items()},
        **{f"files.{name}": text for name, text in settings.files.items()},
        "desktop": desktop.model_dump_json() if desktop else None,
    }
    plain = {
        "packages": ", ".join(preset.packages),
        **{f"programs.{name}": glob for name, glob in preset.programs.items()},
        "omit": ", ".join(preset.omit),
        "mode": settings.mode,
        "authMethod": settings.auth_method,
        "skillsFolder": preset.skills_folder,
    }
    digests = {name: f"digest {fingerprint(name, it)}" for name, it in texts.items() if it is not None}
    return {name: it for name, it in plain.items() if it} | digests


def preset_problems(preset: Preset, overrides: Mapping[str, str]) -> Iterator[Problem]:
    """Report what the schema cannot check within the API server's budget for rules."""
    apis = [it.api for it in preset.apis]
    if repeated := next((it for it in apis if apis.count(it) > 1), None):
        yield Problem("spec.agent.preset.apis", f"has {repeated} twice; merge the entries")
    if (preset.programs or preset.omit) and not preset.packages:
        yield Problem("spec.agent.preset.packages", "programs and omit apply to these; list at least one")
    sections: dict[str, Settings] = {f".apis[{index}]": it for index, it in enumerate(preset.apis)}
    sections |= {".desktop": preset.desktop} if preset.desktop else {}
    for section, settings in ({"": preset} | sections).items():
        yield from _settings_problems(f"spec.agent.preset{section}", settings, has_model=bool(apis))
        for name in overrides:
            if _PLACEHOLDER.search(settings.env.get(name, "")):
                yield Problem(f"spec.agent.env.{name}", "the preset sets this for each launch; remove it")


def _settings_problems(path: str, settings: Settings, *, has_model: bool) -> Iterator[Problem]:
    for name in settings.env:
        if not _VARIABLE_NAME.fullmatch(name):
            message = f"{name!r} must be letters, digits and '_', and not begin with a digit or AOS_"
            yield Problem(f"{path}.env", message)
        elif READ_BY_TOOLS.fullmatch(name):
            message = "would also change the task's own tools; use a setting that only the agent reads"
            yield Problem(f"{path}.env.{name}", message)
    for name in settings.files:
        if not _FILE_PATH.fullmatch(name):
            message = f"{name!r} must be a path within {HOME_VARIABLE}, such as config/settings.json"
            yield Problem(f"{path}.files", message)
    for field, texts in (("env", settings.env), ("files", settings.files)):
        for name, text in texts.items():
            for it in dict.fromkeys(_PLACEHOLDER.findall(text)):
                if it not in _KNOWN:
                    yield Problem(f"{path}.{field}.{name}", f"has ${{{it}}}; use one of {', '.join(_KNOWN)}")
                elif it.startswith("AOS_MODEL_") and not has_model:
                    message = f"has ${{{it}}}, so list the APIs that the agent speaks in preset.apis"
                    yield Problem(f"{path}.{field}.{name}", message)
