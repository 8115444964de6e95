"""aosctl install."""

import shlex
import shutil
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aos_operator.cli.cluster import errors_shown, install_step
from aos_operator.cli.options import (
    DNS_LABEL,
    ContextOption,
    Exit,
    duration_seconds,
    exits_on_error,
    fail,
    tell,
)
from aos_operator.cli.suite_build import REPOSITORY

if TYPE_CHECKING:
    from aos_operator.install.installer import InstallRequest, InstallResult
    from aos_operator.install.target import TargetCluster

EXIT_CODES = "Exits 0 once the operator is Ready; 1 if it is not; 2 for invalid input; 3 for no cluster."
# An API server may be away for a moment during a long wait.
_RETRIES = 2


class BuilderName(StrEnum):
    DOCKER = "docker"
    PODMAN = "podman"
    BUILDAH = "buildah"


def _registry(text: str) -> str:
    prefix = text.rstrip("/")
    host = prefix.partition("/")[0]
    # Without a host, the push would go to a public registry that the user never named.
    if not REPOSITORY.fullmatch(f"{prefix}/operator") or not (set(host) & set(".:") or host == "localhost"):
        raise typer.BadParameter(
            "give a host and a path in lower case, with no scheme, such as example.com/team"
        )
    return prefix


def namespace_name(text: str) -> str:
    if not DNS_LABEL.fullmatch(text):
        raise typer.BadParameter("must be at most 63 lower-case letters, digits or '-'")
    return text


RegistryOption = Annotated[
    str | None,
    typer.Option(
        metavar="PREFIX", parser=_registry, help="Push the images to PREFIX/operator and PREFIX/sandbox."
    ),
]
BuilderOption = Annotated[BuilderName | None, typer.Option(help="Default: the first that works here.")]
RunNamespaceOption = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NAME",
        parser=namespace_name,
        help="For runs. Default: that of the context.",
    ),
]


def install(
    context: ContextOption = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            parser=namespace_name,
            help="For the operator. Default: where it is now, else aos-system.",
        ),
    ] = None,
    registry: RegistryOption = None,
    files: Annotated[
        list[Path] | None,
        typer.Option("--values", "-f", metavar="FILE", help="The chart's values. Can be repeated."),
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="As for helm. Can be repeated.")
    ] = None,
    reset_values: Annotated[
        bool, typer.Option("--reset-values", help="Forget values given earlier.")
    ] = False,
    builder: BuilderOption = None,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="DURATION", parser=duration_seconds, help="For it to be Ready. Default: 5m."),
    ] = None,
) -> None:
    """Build the images, install or upgrade the operator on a cluster, and wait until it is Ready."""
    from aos_operator.install.installer import READY_SECONDS, InstallRequest

    request = InstallRequest(
        namespace, registry, files or (), settings or (), reset_values, builder, timeout or READY_SECONDS
    )
    with errors_shown(), exits_on_error():
        site = site_of(context)
        typer.echo(_next_steps(site, install_on(site, request)))


def site_of(context: str | None) -> "TargetCluster":
    from aos_operator.host.home import Home
    from aos_operator.install.target import TargetCluster
    from aos_operator.kube.kubeconfig import find_access

    home = Home.default()
    return TargetCluster.connect(find_access(context, embedded=home.kubeconfig), home, retries=_RETRIES)


def install_on(site: "TargetCluster", request: "InstallRequest") -> "InstallResult":
    from aos_operator.install import root_steps
    from aos_operator.install.installer import Installer
    from aos_operator.install.values import InvalidValuesError

    def as_root(step: root_steps.RootStep) -> None:
        install_step(root_steps.encode_step(step))

    try:
        return Installer(site, request, as_root, tell).install()
    except InvalidValuesError as error:
        fail(Exit.INVALID, str(error))


def uninstall_command(site: "TargetCluster", installed: "InstallResult") -> str:
    from aos_operator.chart.helm import RELEASE

    helm = "helm" if shutil.which("helm") else shlex.quote(str(installed.helm))
    file = (
        f" --kubeconfig {shlex.quote(site.access.files)}"
        if site.is_embedded and ":" not in site.access.files
        else ""
    )
    return f"{helm} uninstall {RELEASE} -n {installed.namespace}{site.option('--kube-context')}{file}"


def _next_steps(site: "TargetCluster", installed: "InstallResult") -> str:
    where = site.option()
    if installed.watched and site.access.namespace not in installed.watched:
        where += f" -n {installed.watched[0]}"
    return (
        f"aos-operator is installed in {installed.namespace},"
        f" for runs in {', '.join(installed.watched) or 'every namespace'}.\n"
        f"To check the cluster: aosctl doctor{where}\n"
        f"To run the example:   aosctl demo{where}\n"
        f"To run your own:      aosctl run FILE{where}\n"
        f"To uninstall:         {uninstall_command(site, installed)}\n"
        "Uninstalling keeps the results, the runs and their definitions."
    )
