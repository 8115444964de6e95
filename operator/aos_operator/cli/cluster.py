"""aosctl cluster: the embedded cluster."""

import json
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aos_operator.cli.options import Exit, fail, tell
from aos_operator.errors import ClusterError
from aos_operator.host import privileges
from aos_operator.host.home import Home

if TYPE_CHECKING:
    from aos_operator.images.tasks.jobs import Outcome, Request

app = typer.Typer(
    help="Run a real one-node Kubernetes on this machine, with no Docker and no registry.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def up(
    operator: Annotated[bool, typer.Option(help="Install the operator, or leave the cluster bare.")] = True,
    monitoring: Annotated[
        bool, typer.Option("--monitoring", help="Run Prometheus too, until the cluster is taken down.")
    ] = False,
    internet: Annotated[
        bool | None,
        typer.Option(
            help="Open or close a way out for pods, sandboxes included, and for image pulls. "
            "With neither, a new cluster has none and a running one stays as it is.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Start the cluster and the operator, or bring them up to date."""
    with errors_shown():
        bring_up(operator=operator, monitoring=monitoring, internet=internet)
    tell('The cluster is up. For kubectl and helm, run: eval "$(aosctl cluster env)"')


@app.command()
def down() -> None:
    """Stop the cluster and drop its objects. Results and images are kept."""
    with errors_shown():
        take_down()
    tell("The cluster is down.")


@app.command()
def load(
    archives: Annotated[
        list[Path], typer.Argument(metavar="ARCHIVE...", help="docker-archive or OCI files.")
    ],
) -> None:
    """Import images, so that pods can use them."""
    with errors_shown():
        load_archives(archives)


@app.command()
def env() -> None:
    """Print shell exports for KUBECONFIG and PATH."""
    home = Home.default()
    typer.echo(f"export KUBECONFIG={shlex.quote(str(home.kubeconfig))}")
    typer.echo(f'export PATH={shlex.quote(str(home.bin))}:"$PATH"')


@app.command(hidden=True)
def elevated(action: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """The part of a command that runs as root. The caller prints the closing line."""
    with errors_shown():
        _perform(action, arguments or [])


def bring_up(*, operator: bool = True, monitoring: bool = False, internet: bool | None = None) -> Home:
    """Does what `aosctl cluster up` does, through sudo if need be. Raises ClusterError."""
    _as_root("up", [json.dumps({"operator": operator, "monitoring": monitoring, "internet": internet})])
    return Home.default()


def take_down() -> None:
    """Does what `aosctl cluster down` does, through sudo if need be. Raises ClusterError."""
    if Home.default().root.exists():
        _as_root("down")


def load_archives(archives: Sequence[Path]) -> None:
    """Does what `aosctl cluster load` does, through sudo if need be. Raises ClusterError."""
    _as_root("load", [str(archive.absolute()) for archive in archives])


def build_task_images(request: "Request") -> list["Outcome"]:
    """Through sudo if the images go into the cluster. A push is made with the caller's own logins."""
    import msgspec

    from aos_operator.images.tasks.jobs import Outcome

    if request.push:
        from aos_operator.embedded import lifecycle

        return lifecycle.build_task_images(request, Home.default(), tell)
    with tempfile.TemporaryDirectory() as folder:
        # Made here, so that it stays the caller's when root has written the outcomes over it.
        exchange = Path(folder) / "build.json"
        exchange.write_bytes(msgspec.json.encode(request))
        _as_root("build", [str(exchange)])
        return msgspec.json.decode(exchange.read_bytes(), type=list[Outcome])


def install_step(step: str) -> None:
    """A part of `aosctl install` that needs root, through sudo if need be. Raises ClusterError."""
    _as_root("install", [step])


def _as_root(action: str, arguments: Sequence[str] = ()) -> None:
    if reason := privileges.why_machine_cannot():
        raise ClusterError(f"Real pods cannot run here: {reason}.")
    if privileges.is_root():
        _perform(action, arguments)
    else:
        privileges.run_module(Home.default(), "aos_operator.cli.cluster", "elevated", action, *arguments)


def _perform(action: str, arguments: Sequence[str]) -> None:
    from aos_operator.embedded import lifecycle

    home = Home.default()
    match action:
        case "up":
            lifecycle.up(home, **json.loads(arguments[0]), report=tell)
        case "down":
            lifecycle.down(home, report=tell)
        case "load":
            lifecycle.load(home, [Path(argument) for argument in arguments], report=tell)
        case "build":
            _build_in_place(Path(arguments[0]), home)
        case "install":
            from aos_operator.install import root_steps

            root_steps.run_step(arguments[0], home, tell)
        case _:
            raise ClusterError(f"There is no action {action!r}.")


def _build_in_place(exchange: Path, home: Home) -> None:
    import msgspec

    from aos_operator.embedded import lifecycle
    from aos_operator.images.tasks.jobs import Request

    request = msgspec.json.decode(exchange.read_bytes(), type=Request)
    exchange.write_bytes(msgspec.json.encode(lifecycle.build_task_images(request, home, tell)))


@contextmanager
def errors_shown() -> Iterator[None]:
    try:
        yield
    except ClusterError as error:
        fail(Exit.FAILED, str(error))


if __name__ == "__main__":
    app()
