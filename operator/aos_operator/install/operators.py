"""Finds the operators that are installed on a cluster, for `aosctl install`, `doctor` and `demo`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from aos_operator.client.operator_pod import (
    DEFAULT_NAMESPACE,
    NAMESPACE_VARIABLE,
    OPERATOR_SELECTOR,
    operator_settings,
)
from aos_operator.kube.api_server import ApiReader, Object
from aos_operator.kube.errors import ForbiddenError

_SELECTOR = urlencode({"labelSelector": OPERATOR_SELECTOR})


@dataclass(frozen=True)
class Operator:
    """An installed operator, as its Deployment describes it."""

    deployment: Object

    @property
    def namespace(self) -> str:
        return str(self.deployment["metadata"]["namespace"])

    @property
    def release(self) -> str:
        return str(self.deployment["metadata"]["name"])

    @property
    def version(self) -> str:
        return str(self.deployment["metadata"]["labels"].get("app.kubernetes.io/version", "unknown"))

    @property
    def image(self) -> str:
        return deployment_image(self.deployment)

    @property
    def settings(self) -> Object:
        return operator_settings(_pod_spec(self.deployment))

    @property
    def watched(self) -> list[str]:
        """The namespaces that it watches. An empty list means all of them."""
        return list(self.settings.get("namespaces") or [])

    def watches_any(self, namespaces: Sequence[str]) -> bool:
        """Whether it watches any of these namespaces. An empty list means all of them."""
        return not self.watched or not namespaces or bool(set(self.watched) & set(namespaces))


def deployment_image(deployment: Object) -> str:
    return str(_pod_spec(deployment)["containers"][0]["image"])


def find_operators(reader: ApiReader, likely: str | None = None) -> list[Operator] | None:
    """Lists the installed operators, or returns None if the user's permissions leave that unknown.

    A user who cannot list across namespaces gets those in one namespace: `likely`, or else the default.
    """
    with suppress(ForbiddenError):
        return list(map(Operator, reader.items(f"/apis/apps/v1/deployments?{_SELECTOR}")))
    namespace = quote(likely or os.environ.get(NAMESPACE_VARIABLE) or DEFAULT_NAMESPACE, safe="")
    with suppress(ForbiddenError):
        found = reader.items(f"/apis/apps/v1/namespaces/{namespace}/deployments?{_SELECTOR}")
        return list(map(Operator, found)) or None
    return None


def _pod_spec(deployment: Object) -> Object:
    return dict(deployment["spec"]["template"]["spec"])
