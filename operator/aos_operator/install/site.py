"""The cluster that a command is aimed at."""

import shlex
from dataclasses import dataclass
from typing import Self

from aos_operator.embedded.node.record import Record
from aos_operator.host.home import Home
from aos_operator.kube.api_server import ANSWER_LIMIT, ApiReader, ApiServer
from aos_operator.kube.errors import ClientError
from aos_operator.kube.kubeconfig import Access

# Each of these, after HELM_KUBE, is a variable that wins over the kubeconfig.
_HELM_OVERRIDES = (
    "APISERVER",
    "TOKEN",
    "ASUSER",
    "ASGROUPS",
    "CAFILE",
    "TLS_SERVER_NAME",
    "INSECURE_SKIP_TLS_VERIFY",
)


@dataclass(frozen=True)
class Site:
    access: Access
    reader: ApiReader
    is_embedded: bool

    @classmethod
    def of(cls, access: Access, home: Home, *, answer_limit: float = ANSWER_LIMIT, retries: int = 0) -> Self:
        api, record = ApiServer(access.configuration, answer_limit), Record.read(home)
        is_embedded = record is not None and record.endpoints.api_url == api.url
        # With the node gone, a request for its address would leave by the host's default route.
        if record and is_embedded and not (record.supervisor and record.supervisor.is_alive()):
            raise ClientError("the embedded cluster has stopped; run `aosctl cluster up`")
        return cls(access, ApiReader(api, retries), is_embedded)

    def option(self, name: str = "--context") -> str:
        """To end a command with, so that it goes to this cluster."""
        return f" {name} {shlex.quote(self.access.context)}" if self.access.context else ""

    @property
    def helm_environment(self) -> dict[str, str]:
        """Helm must reach the cluster that was looked at, whatever its own variables say."""
        chosen = {"KUBECONFIG": self.access.files, "HELM_KUBECONTEXT": self.access.context}
        unset = {f"HELM_KUBE{name}": "" for name in _HELM_OVERRIDES}
        return chosen | unset | ({"NO_PROXY": "*"} if self.is_embedded else {})
