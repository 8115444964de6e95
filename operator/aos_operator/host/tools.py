"""Installs Kubernetes, etcd and Helm from conda-forge, and runs kubectl against the embedded cluster."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from aos_operator.errors import SetupError
from aos_operator.host import conda_forge
from aos_operator.host.commands import Report, locked, output_of, user_path_env
from aos_operator.host.home import Home

_HELM = "kubernetes-helm==4.2.0"
SPECS = (
    "kubernetes-server==1.34.3",
    "kubernetes-node==1.34.3",
    "kubernetes-client==1.34.3",
    _HELM,
    "etcd==3.4.16",
)
# Helm 3 has no server-side apply, so it does not repair a CRD that has drifted.
_MIN_HELM_MAJOR = 4
_VERSION_TIMEOUT_SECONDS = 20


def are_installed(home: Home) -> bool:
    try:
        return _stamp(home).read_text().split() == list(SPECS) and home.kubectl.exists()
    except OSError:
        return False


def install(home: Home, report: Report) -> None:
    if are_installed(home):
        return
    home.logs.mkdir(parents=True, exist_ok=True)
    with locked(home.root / "tools.lock", report):
        if are_installed(home):
            return
        report("Installing Kubernetes, etcd and Helm from conda-forge")
        _fetch(SPECS, home.tools, home.root / "downloads", home.log("tools"))
        home.bin.mkdir(exist_ok=True)
        for link in (home.kubectl, home.helm):
            link.unlink(missing_ok=True)
            link.symlink_to(home.program(link.name))
        _stamp(home).write_text("\n".join(SPECS))


def kubectl(home: Home, *arguments: str | Path) -> str:
    """Run kubectl against the embedded cluster, as its administrator, and return the output."""
    return output_of([home.kubectl, *arguments], env=client_environment(home))


def client_environment(home: Home) -> dict[str, str]:
    """Variables that point kubectl and helm at the embedded cluster.

    They also switch off the user's own contexts, settings, caches and proxy.
    """
    scratch = home.node / "clients"
    return {
        "KUBECONFIG": str(home.kubeconfig),
        "KUBECACHEDIR": str(scratch),
        "KUBERC": "off",
        "HELM_KUBECONTEXT": "",
        "HELM_KUBEAPISERVER": "",
        "HELM_CACHE_HOME": str(scratch),
        "HELM_CONFIG_HOME": str(scratch),
        "HELM_DATA_HOME": str(scratch),
        "NO_PROXY": "*",
    }


def find_helm(home: Home, cache: Path, report: Report) -> Path:
    """Return the user's helm if it is new enough, else the embedded cluster's, else install one in `cache`.

    This needs no root.
    """
    for program in (shutil.which("helm"), home.helm):
        if program and _is_new_enough(Path(program)):
            return Path(program).absolute()
    prefix = cache / _HELM.replace("==", "-")
    cache.mkdir(parents=True, exist_ok=True)
    with locked(cache / "helm.lock", report):
        if not (prefix / "installed").exists():
            report(f"Installing Helm from conda-forge into {prefix}")
            _fetch([_HELM], prefix, cache / "helm-downloads", cache / "helm.log")
            (prefix / "installed").touch()
    return prefix / "bin" / "helm"


def _is_new_enough(helm: Path) -> bool:
    try:
        version = output_of(
            [helm, "version", "--short"], timeout=_VERSION_TIMEOUT_SECONDS, env=user_path_env()
        )
    except SetupError:
        return False
    major = re.match(r"v?([0-9]+)\.", version)
    return major is not None and int(major[1]) >= _MIN_HELM_MAJOR


def _fetch(specs: Sequence[str], prefix: Path, downloads: Path, log: Path) -> None:
    # remove_tree cannot be used here, because rm on macOS lacks its options.
    shutil.rmtree(prefix, ignore_errors=True)
    conda_forge.install(specs, prefix, downloads=downloads, log=log)
    shutil.rmtree(downloads, ignore_errors=True)


def _stamp(home: Home) -> Path:
    return home.tools / "installed"
