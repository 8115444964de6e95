"""aosctl cluster and aosctl agent: the embedded cluster, and the agent bundles that are loaded into it."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from aos_operator.cli.options import make_group
from aos_operator.cli.output import handle_errors, print_progress

app = make_group("Run a real Kubernetes on this machine, with no Docker and no registry.")
agent_app = make_group("Package coding agents so that they run in any task's image.")


@app.command()
def up(
    operator: Annotated[bool, typer.Option(help="Install the operator, or leave the cluster bare.")] = True,
    monitoring: Annotated[
        bool,
        typer.Option(
            "--monitoring",
            help="Run Prometheus too, at http://198.19.213.2:9090, until the cluster is taken down. It"
            " finds operator pods within about 6 s, scrapes them every second and evaluates the alert"
            " rules, with no Alertmanager. It keeps 7 days or 1 GB of data in AOS_HOME/metrics, which"
            " survives `down`. Every user of the host can read it, but pods cannot.",
        ),
    ] = False,
    internet: Annotated[
        bool | None,
        typer.Option(
            help="Allow or block egress for pods, sandboxes included, and for image pulls. "
            "With neither, a new cluster has none and a running one stays as it is."
            " Pulls trust the host's CA certificates, and pods trust their image's. CoreDNS asks the"
            " first nameserver in the host's /etc/resolv.conf. Pods get neither the host's proxy nor"
            " its search domains.",
            show_default=False,
        ),
    ] = None,
    nodes: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Divide this machine among N nodes: at most 8, and at most two per core. "
            "Without it, a new cluster has one and a running one stays as it is.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Start the cluster and the operator, or bring them up to date."""
    from aos_operator.sdk import embedded

    with handle_errors():
        embedded.cluster_up(operator=operator, monitoring=monitoring, internet=internet, nodes=nodes)
    print_progress('The cluster is up. For kubectl and helm, run: eval "$(aosctl cluster env)"')


@app.command()
def down() -> None:
    """Stop the cluster and drop its objects. Results and images are kept."""
    from aos_operator.sdk import embedded

    with handle_errors():
        embedded.cluster_down()
    print_progress("The cluster is down.")


@app.command()
def load(
    archives: Annotated[
        list[Path], typer.Argument(metavar="ARCHIVE...", help="docker-archive or OCI files.")
    ],
) -> None:
    """Import images, so that pods can use them."""
    from aos_operator.sdk import embedded

    with handle_errors():
        embedded.load_images(archives)


@app.command()
def env() -> None:
    """Print shell exports for KUBECONFIG and PATH."""
    from aos_operator.sdk import embedded

    home = embedded.home()
    typer.echo(f"export KUBECONFIG={shlex.quote(str(home.kubeconfig))}")
    typer.echo(f'export PATH={shlex.quote(str(home.bin))}:"$PATH"')


@agent_app.command()
def build(
    what: Annotated[
        list[str],
        typer.Argument(
            metavar="WHAT...",
            help="A kind of agent, such as codex or opencode; or packages, each as npm:NAME@VERSION,"
            " pypi:NAME@VERSION or conda:NAME@VERSION; or a run file whose agent has a preset.",
        ),
    ],
    version: Annotated[
        str | None, typer.Option(help="An exact version of that kind. Default: the one that is tested.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Only write an OCI archive, for another cluster. Needs no root."),
    ] = None,
) -> None:
    """Make a bundle from the maker's package, load it into the embedded cluster, and print its name.

    It needs Linux, and builds for the host's architecture. It uses your npm and pip configuration, and takes
    Node and Python from conda-forge. It runs no package's code: install scripts are skipped, and a dependency
    from Git or without a wheel is refused. Bundles omit Codex's voice host, the web interfaces of Kimi Code
    and Qwen Code, and mini-swe-agent's `datasets`. To build afresh, delete ~/.cache/aos-operator.
    """
    from aos_operator.sdk.images import build_agent

    with handle_errors():
        typer.echo(build_agent(what, version, file))
