"""The arguments and options that several commands share, and their parsers."""

import json
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

_DNS_LABEL = re.compile("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_PATH_PART = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
REPOSITORY = re.compile(rf"(?:[A-Za-z0-9.-]+(?::[0-9]+)?/)?{_PATH_PART}(?:/{_PATH_PART})*")


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"


class BuilderName(StrEnum):
    DOCKER = "docker"
    PODMAN = "podman"
    BUILDAH = "buildah"


def make_group(description: str) -> typer.Typer:
    """Make a group of subcommands, such as `aosctl suite`."""
    return typer.Typer(
        help=description, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )


def parse_duration(text: str) -> float:
    from pydantic import TypeAdapter, ValidationError

    from aos_operator.api import units

    try:
        return units.parse_duration(TypeAdapter(units.Duration).validate_python(text))
    except ValidationError:
        raise typer.BadParameter("must be a duration such as 90s, 10m or 1h30m") from None


def _parse_registry(text: str) -> str:
    prefix = text.rstrip("/")
    host = prefix.partition("/")[0]
    # Without a host, the push would go to a public registry that the user never named.
    if not REPOSITORY.fullmatch(f"{prefix}/operator") or not (set(host) & set(".:") or host == "localhost"):
        raise typer.BadParameter(
            "give a host and a path in lower case, with no scheme, such as example.com/team"
        )
    return prefix


def parse_namespace(text: str) -> str:
    if not _DNS_LABEL.fullmatch(text):
        raise typer.BadParameter("must be at most 63 lower-case letters, digits or '-'")
    return text


def parse_params(texts: list[str] | None) -> dict[str, list[Any]]:
    """Read each NAME=VALUE,... A value is JSON, or else text."""

    def values(text: str) -> list[Any]:
        try:
            return list(json.loads(f"[{text}]"))
        except (ValueError, RecursionError):
            return [it for part in text.split(",") for it in values(part)] if "," in text else [text.strip()]

    params: dict[str, list[Any]] = {}
    for name, _, text in (it.partition("=") for it in texts or ()):
        if not (name and (found := values(text))):
            raise typer.BadParameter("must be NAME=VALUE or NAME=VALUE,VALUE,...", param_hint="--param")
        params.setdefault(name, []).extend(found)
    return params


NamespaceOption = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's namespace.")
]
ContextOption = Annotated[
    str | None,
    typer.Option("--context", metavar="NAME", help="A kubeconfig context. Default: the current one."),
]
OutputOption = Annotated[Output, typer.Option("--output", "-o", case_sensitive=False)]
SuiteOption = Annotated[
    Path | None,
    typer.Option(
        "--suite",
        metavar="PATH",
        help="A folder of tasks or a .jsonl file of trajectories, in place of spec.suite's source.",
    ),
]
PolicyFilesOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--policy",
        metavar="FILE",
        help="The source of the Custom policy with the file's name, which is added if need be. Repeatable.",
    ),
]
ParamsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--param",
        metavar="NAME=VALUE,...",
        help="A param of the Custom policies that mention it. Each value gives a policy. Repeatable.",
    ),
]
BaseOption = Annotated[
    str | None,
    typer.Option(
        metavar="IMAGE", help="In place of a Dockerfile's FROM: an image's name, or an archive's path."
    ),
]
SuiteArgument = Annotated[
    Path,
    typer.Argument(
        metavar="PATH", help="A task, a workload, a folder of them, or a .jsonl file of trajectories."
    ),
]
RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's name, even a deleted one's, or a folder from `fetch`.")
]
RunsArgument = Annotated[
    list[str] | None, typer.Argument(metavar="RUN...", help="Runs' names, or folders from `fetch`.")
]
CampaignOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The runs with this label aos-operator.dev/campaign.")
]
ExcludeOption = Annotated[
    list[str] | None, typer.Option(metavar="GLOB", help="Tasks not to score, besides scoring.exclude.")
]
TaskOption = Annotated[str | None, typer.Option(metavar="ID", help="Default: every task.")]
PolicyOption = Annotated[str | None, typer.Option(metavar="NAME", help="Or isolated. Default: all.")]
WorkloadOption = Annotated[str | None, typer.Option(metavar="NAME", help="Default: all.")]
AttemptOption = Annotated[int | None, typer.Option(min=1, help="Default: all.")]
RunNameOption = Annotated[str | None, typer.Option("--name", metavar="NAME", help="The new run's name.")]
TimeoutOption = Annotated[
    float | None,
    typer.Option(
        "--timeout",
        metavar="DURATION",
        parser=parse_duration,
        help="Stop waiting after this time. The run continues.",
    ),
]
RegistryOption = Annotated[
    str | None,
    typer.Option(
        metavar="PREFIX",
        parser=_parse_registry,
        help="Push the images to PREFIX/operator and PREFIX/sandbox.",
    ),
]
BuilderOption = Annotated[
    BuilderName | None,
    typer.Option(
        help="Default: the first that works here. Docker and Podman build for the nodes' architecture."
        " buildah builds for the host's, and needs root on Debian or Ubuntu."
    ),
]
RunNamespaceOption = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NAME",
        parser=parse_namespace,
        help="The namespace for runs. Default: the context's namespace.",
    ),
]
