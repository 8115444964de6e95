"""Looks at a cluster. A check that is forbidden says so, and the others go on."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

import yaml

from aos_operator.api.model import API_VERSION, GROUP
from aos_operator.api.names import sanitize_name
from aos_operator.chart import readiness, rollout
from aos_operator.chart.helm import NAMESPACE, RELEASE
from aos_operator.client.operator_pod import NAMESPACE_VARIABLE
from aos_operator.doctor import cluster_checks
from aos_operator.doctor import cluster_checks as checks
from aos_operator.doctor.finding import Finding, Level
from aos_operator.host import sources
from aos_operator.install import images, operators
from aos_operator.install.operators import Operator
from aos_operator.install.target import TargetCluster
from aos_operator.kube.api_server import Object
from aos_operator.kube.errors import ClientError, ForbiddenError, UnreachableError

_MOST_OBJECTS = 500
_LONGEST_NAME = 60
_ASK = "Ask the cluster's administrator to run `aosctl doctor`."


class ClusterInspector:
    def __init__(self, site: TargetCluster, namespace: str) -> None:
        self._site, self._reader = site, site.reader
        self._commands = checks.FixContext(f"aosctl install{site.option()}", site.option(), namespace)
        self._core = f"/api/v1/namespaces/{namespace}"
        self._operator: Operator | None = None

    def findings(self) -> Iterator[Finding]:
        try:
            version = self._reader.get("/version")
        except ClientError as error:
            fix = f"Start it or log in again, until this works: kubectl version{self._site.option()}"
            yield Finding("server", Level.BLOCKS, str(error), fix)
            return
        if "gitVersion" not in version:
            message = f"{self._reader.api.url} does not answer as Kubernetes does."
            yield Finding("server", Level.BLOCKS, message, "Correct the server in the kubeconfig.")
            return
        yield Finding("server", Level.OK, f"{self._reader.api.url} answers.")
        chart = yaml.safe_load(sources.project_file("helm/Chart.yaml").read_text())
        yield checks.check_version(version["gitVersion"], chart["kubeVersion"])
        yield from self._tried("definitions", self._definitions)
        yield from self._tried("operator", self._installation)
        yield from self._tried("rights", self._rights)
        yield from self._tried(
            "namespace", lambda: [checks.check_pod_security(self._reader.get(self._core), self._commands)]
        )
        yield from self._tried(
            "limit ranges", partial(self._room, "limitranges", cluster_checks.check_limit_ranges)
        )
        yield from self._tried("quotas", partial(self._room, "resourcequotas", cluster_checks.check_quotas))
        yield from self._tried(
            "nodes", lambda: [checks.check_nodes(self._listed("/api/v1/nodes"), self._commands)]
        )
        yield from self._tried("monitoring", self._monitoring)
        yield from self._tried("network", self._network)

    def _tried(self, check: str, look: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
        try:
            yield from look()
        except ForbiddenError as error:
            yield Finding(check, Level.UNKNOWN, f"You may not look: {str(error).partition('; ask')[0]}", _ASK)
        except UnreachableError as error:
            yield Finding(
                check, Level.BLOCKS, str(error), f"kubectl get --raw '/readyz?verbose'{self._site.option()}"
            )
        except ClientError as error:
            yield Finding(check, Level.UNKNOWN, str(error), _ASK)

    def _definitions(self) -> Iterator[Finding]:
        # Anyone may ask this, unlike what follows.
        if not self._reader.get(f"/apis/{API_VERSION}"):
            yield Finding(
                "definitions",
                Level.BLOCKS,
                f"The cluster does not serve {API_VERSION}.",
                self._commands.install,
            )
            return
        wanted = [
            yaml.safe_load(it.read_text()) for it in sorted(sources.project_file("crds").glob("*.yaml"))
        ]
        names = (it["metadata"]["name"] for it in wanted)
        held = {
            it: self._reader.get(f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{it}")
            for it in names
        }
        yield checks.check_definitions(held, wanted, self._commands)

    def _installation(self) -> Iterator[Finding]:
        found = operators.find_operators(self._reader)
        if found is None:
            fix = f"If it is not in {NAMESPACE}: export {NAMESPACE_VARIABLE}=ITS-NAMESPACE. Else: {_ASK}"
            yield Finding("operator", Level.UNKNOWN, "There is none where you may look.", fix)
            return
        if not found:
            yield Finding("operator", Level.BLOCKS, "It is not installed.", self._commands.install)
            return
        operator = next((it for it in found if it.watches_any([self._commands.namespace])), found[0])
        self._operator = operator
        yield checks.check_watching(found, self._commands)
        for check, name in (("operator", operator.release), ("canary", rollout.canary_of(operator.release))):
            yield from self._tried(check, partial(self._readiness, check, operator.namespace, name))
        yield from self._tried("build", partial(self._build, operator))
        yield checks.check_sandbox_image(operator, self._commands, is_embedded=self._site.is_embedded)
        yield from self._tried("store", partial(self._store, operator))

    def _readiness(self, check: str, namespace: str, name: str) -> Iterator[Finding]:
        found = rollout.deployment(self._reader, namespace, name)
        if readiness.is_rolled_out(found):
            yield Finding(check, Level.OK, f"{name} is ready in {namespace}.")
            return
        cause, fix = "It is not ready, and you may not see why.", _ASK
        with suppress(ForbiddenError):
            if why := rollout.obstacle(self._reader, namespace, name, self._commands.context):
                cause, fix = why.cause, why.fix or self._commands.install
        is_needed = check == "operator" or self._requires_enforcement
        is_serving = bool(found.get("status", {}).get("readyReplicas"))
        yield Finding(check, Level.BLOCKS if is_needed and not is_serving else Level.WARNING, cause, fix)

    def _build(self, operator: Operator) -> Iterator[Finding]:
        canary = rollout.deployment(self._reader, operator.namespace, rollout.canary_of(operator.release))
        yield checks.check_build(operator, canary, images.context_digest(images.OPERATOR), self._commands)

    def _store(self, operator: Operator) -> Iterator[Finding]:
        if name := readiness.claim_name(operator.deployment):
            claim = self._reader.get(f"/api/v1/namespaces/{operator.namespace}/persistentvolumeclaims/{name}")
            yield checks.check_store(name, claim, operator, self._commands)
        else:
            yield Finding("store", Level.OK, "It is a bucket, which the operator's readiness covers.")

    def _rights(self) -> Iterator[Finding]:
        namespace = self._commands.namespace
        release, its = (
            (self._operator.release, self._operator.namespace) if self._operator else (RELEASE, NAMESPACE)
        )
        runs = {"namespace": namespace, "group": GROUP, "resource": "benchmarkruns"}
        if all(self._may(verb, runs) for verb in ("create", "watch")):
            yield Finding("rights", Level.OK, f"You may create and follow runs in {namespace}.")
        else:
            fix = "\n".join(
                self._binding("clusterrole", f"{release}-{it}", namespace) for it in ("edit", "view")
            )
            yield Finding("rights", Level.BLOCKS, f"You may not create and follow runs in {namespace}.", fix)
        pods = {"namespace": its, "resource": "pods"}
        if self._may("list", pods) and self._may("get", pods | {"subresource": "portforward"}):
            yield Finding("port-forward", Level.OK, "You may reach the operator's store.")
        else:
            message = "You may not port-forward to the operator, which reports, logs and suite uploads need."
            yield Finding(
                "port-forward", Level.WARNING, message, self._binding("role", f"{release}-store-user", its)
            )

    def _may(self, verb: str, what: Object) -> bool:
        """A review is a question: the server keeps nothing of it."""
        review = {"spec": {"resourceAttributes": what | {"verb": verb}}}
        answer = self._reader.api.call(
            "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review
        )
        return bool(answer["status"]["allowed"])

    def _binding(self, kind: str, role: str, namespace: str) -> str:
        user = "YOUR-NAME"
        with suppress(ClientError):
            answer = self._reader.api.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
            user = answer["status"]["userInfo"]["username"]
        name = f"{role}-{sanitize_name(user, _LONGEST_NAME)}"
        options = f"--{kind}={role} --user={shlex.quote(user)}{self._commands.context}"
        return f"kubectl create rolebinding {name} -n {namespace} {options}  # as an administrator"

    def _room(self, kind: str, judge: Callable[[list[Object], Object, str], list[Finding]]) -> list[Finding]:
        defaults = yaml.safe_load(sources.project_file("helm/values.yaml").read_text())
        proctor = self._settings.get("proctorResources") or defaults["proctor"]["resources"]
        return judge(self._listed(f"{self._core}/{kind}"), proctor, self._commands.scope)

    def _monitoring(self) -> Iterator[Finding]:
        kinds = [it["kind"] for it in self._reader.get("/apis/monitoring.coreos.com/v1").get("resources", [])]
        if "ServiceMonitor" in kinds:
            message = (
                "The cluster has ServiceMonitors. The value monitoring.serviceMonitor.enabled makes one."
            )
        else:
            message = "The cluster has no ServiceMonitors. Runs need none, and metrics are on port 9090."
        yield Finding("monitoring", Level.OK, message)

    def _network(self) -> Iterator[Finding]:
        runs = self._listed(f"/apis/{API_VERSION}/namespaces/{self._commands.namespace}/benchmarkruns")
        yield checks.check_network(
            runs,
            is_required=self._requires_enforcement,
            is_embedded=self._site.is_embedded,
            commands=self._commands,
        )

    @property
    def _settings(self) -> Object:
        return self._operator.settings if self._operator else {}

    @property
    def _requires_enforcement(self) -> bool:
        return bool(self._settings.get("network", {}).get("requireEnforcement"))

    def _listed(self, path: str) -> list[Object]:
        return self._reader.items(f"{path}?limit={_MOST_OBJECTS}")
