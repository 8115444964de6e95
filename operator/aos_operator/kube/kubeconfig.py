"""Which cluster, as whom and in which namespace, chosen as kubectl would."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, incluster_config, kube_config

from aos_operator.kube.errors import ClientError
from aos_operator.stream.text import one_line

NO_CLUSTER = "set KUBECONFIG, or start the embedded cluster with `aosctl cluster up`"


class _NoSuchContextError(ClientError):
    pass


class Access(NamedTuple):
    configuration: Configuration
    namespace: str
    files: str = ""  # as KUBECONFIG lists them; none inside a pod
    context: str = ""


def find_access(context: str | None, embedded: Path) -> Access:
    """So that no run lands there unasked, the embedded cluster counts only if named or the only one."""
    usual = (str(path) for path in (Path.home() / ".kube" / "config", embedded) if os.path.lexists(path))
    if files := os.environ.get("KUBECONFIG") or next(usual, None):
        try:
            return read_access(files, context)
        except _NoSuchContextError:
            with suppress(ClientError):
                return read_access(str(embedded), context)
            raise
    if "KUBERNETES_SERVICE_HOST" in os.environ and context is None:
        return _own_pods_access()
    raise ClientError(f"no cluster is configured; {NO_CLUSTER}")


def read_access(files: str, context: str | None = None) -> Access:
    configuration = Configuration()
    try:
        merger = kube_config.KubeConfigMerger(files)
        if (merged := merger.config) is None:
            raise ClientError(f"there is no kubeconfig at {files}; {NO_CLUSTER}")
        names = [entry["name"] for entry in merged["contexts"]]
        if context is not None and context not in names:
            raise _NoSuchContextError(
                one_line(f"{files} has no context {context!r}, only {', '.join(names)}")
            )
        # The library takes the last file's current context, and kubectl the first that is set.
        current = filter(None, (it.get("current-context") for it in merger.config_files.values()))
        active = context or next(current, None)
        loader = kube_config.KubeConfigLoader(merged, active_context=active, config_base_path=None)
        loader.load_and_set(configuration)
    except yaml.YAMLError as error:  # its message quotes the file, which holds keys
        raise ClientError(f"the kubeconfig {files} is not valid YAML") from error
    except (ConfigException, OSError, ValueError, TypeError, AttributeError) as error:
        raise ClientError(one_line(f"the kubeconfig {files} cannot be used: {error}")) from error
    chosen = loader.current_context
    return Access(configuration, chosen["context"].get("namespace") or "default", files, chosen["name"])


def _own_pods_access() -> Access:
    configuration = Configuration()
    try:
        incluster_config.load_incluster_config(configuration)
        namespace = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace").read_text()
    except (ConfigException, OSError) as error:
        raise ClientError(f"no cluster is configured; {NO_CLUSTER}") from error
    return Access(configuration, namespace.strip())
