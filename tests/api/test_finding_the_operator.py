"""On a real API server with no kubelet, so the operators' pods are only said to be Ready."""

import json

import pytest

from aos_operator.client.cluster import Cluster
from aos_operator.client.operator_pod import find_operator, require_operator
from aos_operator.embedded.control_plane import standalone
from aos_operator.kube.api_server import ApiServer
from aos_operator.kube.errors import ClusterError
from aos_operator.kube.kubeconfig import read_access
from tests.kubectl import Kubectl

SHARDS = {"aos-system": ["evals-a"], "aos-b": ["evals-b", "evals-c"]}


def operator_pod(watched):
    settings = {"name": "AOS_OPERATOR_SETTINGS", "value": json.dumps({"namespaces": watched})}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "operator", "labels": {"app.kubernetes.io/name": "aos-operator"}},
        "spec": {"containers": [{"name": "operator", "image": "none", "env": [settings]}]},
    }


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    ready = json.dumps({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
    with standalone(tmp_path_factory.mktemp("shards")) as plane:
        for namespace, watched in SHARDS.items():
            kubectl = Kubectl(plane.kubectl, plane.kubeconfig, namespace)
            kubectl("create", "namespace", namespace)
            kubectl("create", "serviceaccount", "default")
            kubectl.apply(operator_pod(watched))
            kubectl("patch", "pod", "operator", "--subresource=status", "-p", ready)
        yield plane


def cluster_of(plane, namespace, token=None):
    configuration = read_access(str(plane.kubeconfig)).configuration
    if token:
        configuration.cert_file = configuration.key_file = None
        configuration.api_key = {"BearerToken": f"Bearer {token}"}
    return Cluster(ApiServer(configuration), namespace)


@pytest.mark.parametrize(("namespace", "shard"), [("evals-a", "aos-system"), ("evals-c", "aos-b")])
def test_a_namespace_is_served_by_the_operator_that_watches_it(plane, namespace, shard):
    require_operator(cluster_of(plane, namespace))
    assert find_operator(cluster_of(plane, namespace)).namespace == shard


def test_where_none_watches_no_run_starts_but_old_results_can_be_read(plane):
    with pytest.raises(ClusterError, match="in aos-system watches evals-a, not default; give one of those"):
        require_operator(cluster_of(plane, "default"))
    assert find_operator(cluster_of(plane, "default")).namespace == "aos-system"


def test_the_variable_chooses_an_operator_for_someone_who_may_not_look_everywhere(plane, monkeypatch):
    kubectl = Kubectl(plane.kubectl, plane.kubeconfig)
    kubectl("create", "serviceaccount", "user")
    kubectl("create", "clusterrole", "lister", "--verb=list", "--resource=pods")
    grant = ("create", "rolebinding", "user", "--clusterrole=lister", "--serviceaccount=default:user")
    for shard in SHARDS:
        kubectl.within(shard)(*grant)
    cluster = cluster_of(plane, "evals-b", kubectl("create", "token", "user").strip())
    with pytest.raises(ClusterError, match="set AOS_OPERATOR_NAMESPACE"):
        require_operator(cluster)
    monkeypatch.setenv("AOS_OPERATOR_NAMESPACE", "aos-b")
    require_operator(cluster)
    assert find_operator(cluster).namespace == "aos-b"
