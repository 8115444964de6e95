"""Reads a cluster's objects for `aosctl doctor`, and passes them to the checks in cluster_checks.py."""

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
from aos_operator.doctor import cluster_checks as checks
from aos_operator.doctor.finding import Finding, Level
from aos_operator.host import sources
from aos_operator.install import enforcement, images, operators, own_addresses, store_volume
from aos_operator.install.operators import Operator
from aos_operator.install.target import TargetCluster
from aos_operator.kube.api_server import Object
from aos_operator.kube.errors import ClusterError, ForbiddenError, UnreachableError

_MAX_OBJECTS = 500
_MAX_USER_NAME_LENGTH = 60
_ASK_ADMINISTRATOR = "Ask the cluster's administrator to run `aosctl doctor`."


class ClusterInspector:
    """Runs every cluster check for one namespace. It only reads from the cluster."""

    def __init__(self, cluster: TargetCluster, namespace: str) -> None:
        self._cluster, self._reader = cluster, cluster.reader
        self._fix_context = checks.FixContext(
            f"aosctl install{cluster.option()}", cluster.option(), namespace
        )
        self._namespace_path = f"/api/v1/namespaces/{namespace}"
        self._operator: Operator | None = None

    def findings(self) -> Iterator[Finding]:
        try:
            version = self._reader.get("/version")
        except ClusterError as error:
            fix = f"Start the cluster or log in, until this works: kubectl version{self._cluster.option()}"
            yield Finding("server", Level.BLOCKS, str(error), fix)
            return
        if "gitVersion" not in version:
            message = f"{self._reader.api.url} does not answer as Kubernetes does."
            yield Finding("server", Level.BLOCKS, message, "Correct the server in the kubeconfig.")
            return
        yield Finding("server", Level.OK, f"{self._reader.api.url} answers.")
        chart = yaml.safe_load(sources.project_file("helm/Chart.yaml").read_text())
        yield checks.check_version(version["gitVersion"], chart["kubeVersion"])
        yield from self._run_check("definitions", self._check_definitions)
        # This also finds the operator, whose settings the later checks use.
        yield from self._run_check("operator", self._check_installation)
        yield from self._run_check("rights", self._check_permissions)
        yield from self._run_check(
            "namespace",
            lambda: [checks.check_pod_security(self._reader.get(self._namespace_path), self._fix_context)],
        )
        yield from self._run_check(
            "limit ranges", partial(self._check_resource_policy, "limitranges", checks.check_limit_ranges)
        )
        yield from self._run_check(
            "quotas", partial(self._check_resource_policy, "resourcequotas", checks.check_quotas)
        )
        yield from self._run_check("nodes", self._check_nodes)
        yield from self._run_check("monitoring", self._check_monitoring)
        yield from self._run_check("network", self._check_network)
        yield from self._run_check("addresses", self._check_own_addresses)

    def _run_check(self, check: str, inspect: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
        """Runs one check, and turns an API error into a finding so that the other checks still run."""
        try:
            yield from inspect()
        except ForbiddenError as error:
            yield Finding(
                check,
                Level.UNKNOWN,
                f"You lack permission to check this: {str(error).partition('; ask')[0]}",
                _ASK_ADMINISTRATOR,
            )
        except UnreachableError as error:
            yield Finding(
                check,
                Level.BLOCKS,
                str(error),
                f"kubectl get --raw '/readyz?verbose'{self._cluster.option()}",
            )
        except ClusterError as error:
            yield Finding(check, Level.UNKNOWN, str(error), _ASK_ADMINISTRATOR)

    def _check_definitions(self) -> Iterator[Finding]:
        # Any user may read API discovery, while reading the CRDs below needs permission.
        if not self._reader.get(f"/apis/{API_VERSION}"):
            yield Finding(
                "definitions",
                Level.BLOCKS,
                f"The cluster does not serve {API_VERSION}.",
                self._fix_context.install,
            )
            return
        wanted = [
            yaml.safe_load(it.read_text()) for it in sorted(sources.project_file("crds").glob("*.yaml"))
        ]
        names = (it["metadata"]["name"] for it in wanted)
        installed = {
            it: self._reader.get(f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{it}")
            for it in names
        }
        yield checks.check_definitions(installed, wanted, self._fix_context)

    def _check_installation(self) -> Iterator[Finding]:
        found = operators.find_operators(self._reader)
        if found is None:
            fix = f"If it is not in {NAMESPACE}: export {NAMESPACE_VARIABLE}=ITS-NAMESPACE."
            fix += f" Otherwise: {_ASK_ADMINISTRATOR}"
            yield Finding(
                "operator", Level.UNKNOWN, "No operator is in the namespaces that you may read.", fix
            )
            return
        if not found:
            yield Finding(
                "operator", Level.BLOCKS, "The operator is not installed.", self._fix_context.install
            )
            return
        operator = next((it for it in found if it.watches_any([self._fix_context.namespace])), found[0])
        self._operator = operator
        yield checks.check_watching(found, self._fix_context)
        for check, name in (
            ("operator", operator.release),
            ("canary", rollout.canary_name(operator.release)),
        ):
            yield from self._run_check(check, partial(self._check_readiness, check, operator.namespace, name))
        yield from self._run_check("build", partial(self._check_build, operator))
        yield checks.check_sandbox_image(operator, self._fix_context, is_embedded=self._cluster.is_embedded)
        yield from self._run_check("store", partial(self._check_store, operator))

    def _check_readiness(self, check: str, namespace: str, name: str) -> Iterator[Finding]:
        found = rollout.get_deployment(self._reader, namespace, name)
        if readiness.is_rolled_out(found):
            yield Finding(check, Level.OK, f"{name} is ready in {namespace}.")
            return
        cause, fix = f"{name} is not ready, and you lack permission to see why.", _ASK_ADMINISTRATOR
        with suppress(ForbiddenError):
            if why := rollout.diagnose(self._reader, namespace, name, self._fix_context.context):
                cause, fix = why.cause, why.fix or self._fix_context.install
        # Without the canary, only stand-in agents and runs that accept an open network can start.
        is_needed = check == "operator" or self._requires_enforcement
        is_serving = bool(found.get("status", {}).get("readyReplicas"))
        yield Finding(check, Level.BLOCKS if is_needed and not is_serving else Level.WARNING, cause, fix)

    def _check_build(self, operator: Operator) -> Iterator[Finding]:
        canary = rollout.get_deployment(
            self._reader, operator.namespace, rollout.canary_name(operator.release)
        )
        yield checks.check_build(operator, canary, images.context_digest(images.OPERATOR), self._fix_context)

    def _check_store(self, operator: Operator) -> Iterator[Finding]:
        if name := readiness.claim_name(operator.deployment):
            claim = self._reader.get(f"/api/v1/namespaces/{operator.namespace}/persistentvolumeclaims/{name}")
            yield checks.check_store(name, claim, operator, self._fix_context)
            if volume := store_volume.find_doomed(self._reader, claim):
                patch = shlex.quote('{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}')
                yield Finding(
                    "store",
                    Level.WARNING,
                    f"Deleting namespace {operator.namespace} would destroy every result.",
                    f"kubectl patch pv {volume} -p {patch}{self._fix_context.context}",
                )
        else:
            yield Finding(
                "store", Level.OK, "The store is a bucket, which the operator's readiness probe checks."
            )

    def _check_permissions(self) -> Iterator[Finding]:
        namespace = self._fix_context.namespace
        release, operator_namespace = (
            (self._operator.release, self._operator.namespace) if self._operator else (RELEASE, NAMESPACE)
        )
        runs = {"namespace": namespace, "group": GROUP, "resource": "benchmarkruns"}
        if all(self._is_allowed(verb, runs) for verb in ("create", "watch")):
            yield Finding("rights", Level.OK, f"You may create and follow runs in {namespace}.")
        else:
            fix = "\n".join(
                self._role_binding_command("clusterrole", f"{release}-{it}", namespace)
                for it in ("edit", "view")
            )
            yield Finding("rights", Level.BLOCKS, f"You may not create and follow runs in {namespace}.", fix)
        pods = {"namespace": operator_namespace, "resource": "pods"}
        if self._is_allowed("list", pods) and self._is_allowed("get", pods | {"subresource": "portforward"}):
            yield Finding("port-forward", Level.OK, "You may reach the operator's store.")
        else:
            message = "You may not port-forward to the operator, which reports, logs and suite uploads need."
            yield Finding(
                "port-forward",
                Level.WARNING,
                message,
                self._role_binding_command("role", f"{release}-store-user", operator_namespace),
            )

    def _is_allowed(self, verb: str, resource: Object) -> bool:
        """Asks whether the user has a permission. The API server stores nothing for this POST."""
        review = {"spec": {"resourceAttributes": resource | {"verb": verb}}}
        answer = self._reader.api.call(
            "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review
        )
        return bool(answer["status"]["allowed"])

    def _role_binding_command(self, kind: str, role: str, namespace: str) -> str:
        user = "YOUR-NAME"
        with suppress(ClusterError):
            answer = self._reader.api.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
            user = answer["status"]["userInfo"]["username"]
        name = f"{role}-{sanitize_name(user, _MAX_USER_NAME_LENGTH)}"
        options = f"--{kind}={role} --user={shlex.quote(user)}{self._fix_context.context}"
        return f"kubectl create rolebinding {name} -n {namespace} {options}  # as an administrator"

    def _check_resource_policy(
        self, kind: str, check: Callable[[list[Object], Object, str], list[Finding]]
    ) -> list[Finding]:
        """Checks the namespace's LimitRanges or ResourceQuotas against the proctor's resources."""
        found = self._list(f"{self._namespace_path}/{kind}")
        return check(found, self._proctor_resources(), self._fix_context.scope)

    def _proctor_resources(self) -> Object:
        defaults = yaml.safe_load(sources.project_file("helm/values.yaml").read_text())
        return dict(self._settings.get("proctorResources") or defaults["proctor"]["resources"])

    def _check_nodes(self) -> Iterator[Finding]:
        nodes = self._list("/api/v1/nodes")
        yield checks.check_nodes(nodes, self._fix_context)
        yield from checks.check_autopilot(nodes, self._proctor_resources(), self._fix_context)

    def _check_monitoring(self) -> Iterator[Finding]:
        kinds = [it["kind"] for it in self._reader.get("/apis/monitoring.coreos.com/v1").get("resources", [])]
        if "ServiceMonitor" in kinds:
            message = "The cluster has ServiceMonitors. Set monitoring.serviceMonitor.enabled to add one."
        else:
            message = "The cluster has no ServiceMonitors. Runs need none, and metrics are on port 9090."
        yield Finding("monitoring", Level.OK, message)

    def _check_network(self) -> Iterator[Finding]:
        runs = self._list(f"/apis/{API_VERSION}/namespaces/{self._fix_context.namespace}/benchmarkruns")
        nodes, may_enforce = list[Object](), True
        with suppress(ForbiddenError):
            nodes = self._list("/api/v1/nodes")
            daemon_sets = self._reader.items(enforcement.DAEMON_SETS)
            may_enforce = self._cluster.is_embedded or enforcement.has_known_plugin(daemon_sets, nodes)
        yield checks.check_network(
            runs,
            nodes,
            is_required=self._requires_enforcement,
            may_enforce=may_enforce,
            fix_context=self._fix_context,
        )

    def _check_own_addresses(self) -> Iterator[Finding]:
        # An operator that watches every namespace reads them itself.
        if self._operator and self._operator.watched:
            own = own_addresses.read(self._reader)
            yield checks.check_own_addresses(own, self._settings["network"], self._fix_context)

    @property
    def _settings(self) -> Object:
        return self._operator.settings if self._operator else {}

    @property
    def _requires_enforcement(self) -> bool:
        return bool(self._settings.get("network", {}).get("requireEnforcement"))

    def _list(self, path: str) -> list[Object]:
        return self._reader.items(f"{path}?limit={_MAX_OBJECTS}")
