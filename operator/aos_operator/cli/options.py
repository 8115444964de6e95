"""The options, exit codes and error messages that commands share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from aos_operator.api.problems import InvalidInputError
from aos_operator.kube.errors import ClientError, RefusedError
from aos_operator.store.errors import ArchiveError

if TYPE_CHECKING:
    from aos_operator.client.cluster import Cluster

DNS_LABEL = re.compile("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class Exit(IntEnum):
    OK = 0
    FAILED = 1  # the run, or what was being checked
    INVALID = 2  # a file, a folder or the command line
    CLUSTER = 3  # no cluster, operator, rights, room or such run
    UNFINISHED = 4  # the time is up, or the run is suspended
    UNSOUND = 5  # the runs cannot be compared
    INTERRUPTED = 130


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"


NamespaceOption = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: that of the context.")
]
ContextOption = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="Of the kubeconfig. Default: its current one.")
]
OutputOption = Annotated[Output, typer.Option("--output", "-o", case_sensitive=False)]
SuiteOption = Annotated[
    Path | None,
    typer.Option(
        "--suite", metavar="DIR", help="A folder of tasks, in place of the source that spec.suite names."
    ),
]
SuiteArgument = Annotated[Path, typer.Argument(metavar="DIR", help="A task, a workload or a folder of them.")]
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


def _run_name(text: str) -> str:
    from aos_operator.api.names import MAX_LABEL_LENGTH

    if len(text) > MAX_LABEL_LENGTH or not all(map(DNS_LABEL.fullmatch, text.split("."))):
        rule = f"must be at most {MAX_LABEL_LENGTH} lower-case letters, digits, '-' or '.', such as my-run"
        raise typer.BadParameter(rule)
    return text


RunNameOption = Annotated[
    str | None, typer.Option("--name", metavar="NAME", parser=_run_name, help="The new run's name.")
]


def duration_seconds(text: str) -> float:
    from pydantic import TypeAdapter, ValidationError

    from aos_operator.api import units

    try:
        return units.parse_duration(TypeAdapter(units.Duration).validate_python(text))
    except ValidationError:
        raise typer.BadParameter("must be a duration such as 90s, 10m or 1h30m") from None


TimeoutOption = Annotated[
    float | None,
    typer.Option(
        "--timeout",
        metavar="DURATION",
        parser=duration_seconds,
        help="Stop waiting after this. The run goes on.",
    ),
]


def connect(namespace: str | None, context: str | None) -> "Cluster":
    from aos_operator.client.cluster import Cluster
    from aos_operator.host.home import Home
    from aos_operator.kube.api_server import ApiServer
    from aos_operator.kube.kubeconfig import find_access

    access = find_access(context, embedded=Home.default().kubeconfig)
    return Cluster(ApiServer(access.configuration), namespace or access.namespace, context)


def tell(message: str) -> None:
    """Progress goes to stderr, so that stdout holds only results."""
    typer.echo(message, err=True)


def show_json(document: object) -> None:
    from aos_operator.report.formats import to_json

    typer.echo(to_json(document), nl=False)


def fail(code: Exit, *lines: str) -> NoReturn:
    for line in lines:
        typer.echo(f"error: {line}", err=True)
    raise typer.Exit(code)


@contextmanager
def exits_on_error() -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        fail(Exit.INVALID, *error.lines)
    except (RefusedError, ArchiveError) as error:
        fail(Exit.INVALID, str(error))
    except ClientError as error:
        fail(Exit.CLUSTER, str(error))
