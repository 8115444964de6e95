"""Chooses the cluster, credentials and namespace for aosctl and the Python API, as kubectl would."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, incluster_config, kube_config

from aos_operator.kube.errors import ClusterError
from aos_operator.kube.impersonation import UserConfiguration, impersonation_headers
from aos_operator.stream.text import one_line

NO_CLUSTER_FIX = "set KUBECONFIG, or start the embedded cluster with `aosctl cluster up`"


class _NoSuchContextError(ClusterError):
    pass


class Access(NamedTuple):
    """How to reach one cluster."""

    configuration: Configuration
    namespace: str
    files: str = ""  # the kubeconfig files, in KUBECONFIG's format; empty inside a pod
    context: str = ""


def find_access(context: str | None, embedded: Path) -> Access:
    """Use KUBECONFIG, else ~/.kube/config, else the embedded cluster, else the pod's service account.

    If the user has a kubeconfig, the embedded cluster is used only when `context` names it, so that no run
    goes there by accident.
    """
    defaults = (str(path) for path in (Path.home() / ".kube" / "config", embedded) if os.path.lexists(path))
    if files := os.environ.get("KUBECONFIG") or next(defaults, None):
        try:
            return read_access(files, context)
        except _NoSuchContextError:
            with suppress(ClusterError):
                return read_access(str(embedded), context)
            raise
    if "KUBERNETES_SERVICE_HOST" in os.environ and context is None:
        return _in_cluster_access()
    raise ClusterError(f"no cluster is configured; {NO_CLUSTER_FIX}")


def read_access(files: str, context: str | None = None) -> Access:
    """Load a context from kubeconfig files, which are listed as in KUBECONFIG."""
    configuration = UserConfiguration()
    try:
        merger = kube_config.KubeConfigMerger(files)
        if (merged := merger.config) is None:
            raise ClusterError(f"there is no kubeconfig at {files}; {NO_CLUSTER_FIX}")
        names = [entry["name"] for entry in merged["contexts"]]
        if context is not None and context not in names:
            raise _NoSuchContextError(
                one_line(f"{files} has no context {context!r}, only {', '.join(names)}")
            )
        # The library takes the last file's current context, and kubectl the first that is set.
        current = filter(None, (it.get("current-context") for it in merger.config_files.values()))
        active = context or next(current, None)
        loader = kube_config.KubeConfigLoader(merged, active_context=active, config_base_path=None)
        configuration.impersonation = impersonation_headers(_user_of(loader, merged))
        loader.load_and_set(configuration)
    except yaml.YAMLError as error:  # Its message is not shown, since it quotes the file's keys.
        raise ClusterError(f"the kubeconfig {files} is not valid YAML") from error
    except (ConfigException, OSError, ValueError, TypeError, AttributeError) as error:
        raise ClusterError(one_line(f"the kubeconfig {files} cannot be used: {error}")) from error
    selected = loader.current_context
    return Access(configuration, selected["context"].get("namespace") or "default", files, selected["name"])


def _user_of(loader: kube_config.KubeConfigLoader, merged: kube_config.ConfigNode) -> Mapping[str, Any]:
    name, users = loader.current_context["context"].get("user"), merged.safe_get("users") or ()
    entries = (it.value if isinstance(it, kube_config.ConfigNode) else it for it in users)
    return next((it.get("user") or {} for it in entries if it.get("name") == name), {})


def _in_cluster_access() -> Access:
    configuration = Configuration()
    try:
        incluster_config.load_incluster_config(configuration)
        namespace = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace").read_text()
    except (ConfigException, OSError) as error:
        raise ClusterError(f"no cluster is configured; {NO_CLUSTER_FIX}") from error
    return Access(configuration, namespace.strip())
