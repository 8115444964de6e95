"""aosctl agent: bundles of the real agents."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from aos_operator.cli.cluster import errors_shown, load_archives
from aos_operator.cli.options import tell
from aos_operator.errors import ClusterError
from aos_operator.host.home import Home, user_cache

app = typer.Typer(
    help="Package coding agents so that they run in any task's image.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def build(
    kind: Annotated[str, typer.Argument(help="claude-code, codex, kimi-code or mini-swe-agent.")],
    version: Annotated[
        str | None, typer.Option(help="An exact version. Default: the one that the adapter is tested with.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Only write an OCI archive, for another cluster. Needs no root."),
    ] = None,
) -> None:
    """Make a bundle from the maker's package, load it into the embedded cluster, and print its name."""
    from aos_operator.images.bundles import build as bundles

    with errors_shown():
        # Said now, and not after the build.
        if file is None and not Home.default().kubeconfig.exists():
            raise ClusterError("The cluster is not up. Run `aosctl cluster up` first, or give --file FILE.")
        bundle = bundles.build(kind, version, user_cache(), tell)
        if file is None:
            load_archives([bundle.archive])
        else:
            _copy(bundle.archive, file)
    typer.echo(bundle.image)


def _copy(archive: Path, file: Path) -> None:
    try:
        shutil.copyfile(archive, file)
    except OSError as error:
        raise ClusterError(f"Cannot write {file}: {error.strerror or error}.") from None
