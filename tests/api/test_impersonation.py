"""An administrator's kubeconfig that impersonates a user with no permissions, on a real API server."""

import json

import pytest
import yaml

from aos_operator import sdk
from aos_operator.api import resources
from aos_operator.chart.helm import Helm
from aos_operator.client.operator_pod import OperatorPod
from aos_operator.client.port_forward import ForwardedConnection
from aos_operator.errors import SetupError
from aos_operator.host.home import Home
from aos_operator.install.target import TargetCluster
from aos_operator.kube.errors import ClusterError, ForbiddenError
from aos_operator.kube.kubeconfig import read_access
from tests.kubectl import Kubectl

ZOE = {
    "as": "zoë",
    "as-uid": "7",
    "as-groups": ["interns", "night, shift"],
    "as-user-extra": {"example.com/scopes%": ["a", "b"]},
}
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview", "metadata": {}}


@pytest.fixture
def kubeconfig(control_plane, tmp_path):
    def write(fields):
        config = yaml.safe_load(control_plane.kubeconfig.read_text())
        config["users"][0]["user"] |= fields
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        return tmp_path / "kubeconfig"

    return write


def test_the_server_sees_the_same_user_as_from_kubectl(control_plane, kubeconfig):
    path = kubeconfig(ZOE)
    ours = sdk.Client(kubeconfig=path).cluster.create(REVIEW)["status"]["userInfo"]
    kubectls = json.loads(Kubectl(control_plane.kubectl, path)("auth", "whoami", "-o", "json"))
    assert ours == kubectls["status"]["userInfo"]
    assert (ours["username"], ours["uid"], ours["groups"][:2], ours["extra"]) == tuple(ZOE.values())


@pytest.mark.parametrize(
    "ask",
    [
        lambda cluster: cluster.list(resources.RUN),
        lambda cluster: cluster.watch_events(resources.TRIAL, "", ""),
        lambda cluster: ForwardedConnection(cluster.api, OperatorPod(cluster.namespace, "a"), 1).connect(),
    ],
    ids=["list", "watch", "port-forward"],
)
def test_each_way_in_has_only_that_users_permissions(kubectl, kubeconfig, ask):
    with pytest.raises(ForbiddenError, match='User "zoë" cannot'):
        ask(sdk.Client(kubeconfig=kubeconfig(ZOE)).cluster)


def test_a_role_of_an_impersonated_group_applies_to_a_port_forward(kubectl, kubeconfig):
    kubectl = kubectl.new_namespace()
    kubectl("create", "role", "forward", "--verb=get,create", "--resource=pods/portforward")
    kubectl("create", "rolebinding", "forward", "--role=forward", "--group=night, shift")
    api = sdk.Client(kubeconfig=kubeconfig(ZOE)).cluster.api
    with pytest.raises(ConnectionError, match="its pod is gone"):
        ForwardedConnection(api, OperatorPod(kubectl.namespace, "a"), 1).connect()


def test_helm_acts_as_that_user_whatever_its_own_variables_say(
    control_plane, kubeconfig, tmp_path, monkeypatch
):
    monkeypatch.setenv("HELM_KUBEASUSER", "root")
    monkeypatch.setenv("HELM_KUBEASGROUPS", "system:masters")
    target = TargetCluster.connect(read_access(str(kubeconfig(ZOE))), Home(tmp_path))
    with pytest.raises(SetupError, match='User "zoë" cannot'):
        Helm(control_plane.helm, target.helm_environment | {"HOME": str(tmp_path)}).current_values()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"as-groups": ["interns"]}, "name one in `as`"),
        ({"as": "zoe", "as-groups": "interns"}, "as-groups"),
        ({"as": "zoe\r\nImpersonate-Group: system:masters"}, "line break"),
    ],
)
def test_fields_that_cannot_be_followed_are_refused(kubeconfig, fields, words):
    with pytest.raises(ClusterError, match=words):
        read_access(str(kubeconfig(fields)))
