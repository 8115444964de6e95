import json

import pytest

from aos_operator.errors import SetupError
from aos_operator.install import images, preflight, target, values
from aos_operator.install.images import ImagePlan
from aos_operator.install.operators import Operator
from aos_operator.install.target import TargetCluster
from aos_operator.kube.kubeconfig import Access

BOTH = ("operator", "sandbox")
OWN = {"image": {"repository": "example.com/mine", "tag": "1"}}


def built(registry):
    return images.values_for({role: ImagePlan(BOTH, registry).name(role, "0" * 64, "arm64") for role in BOTH})


def node(architecture="amd64", system="linux", labels=None, **spec):
    info = {"architecture": architecture, "operatingSystem": system}
    return {"metadata": {"labels": labels or {}}, "spec": spec, "status": {"nodeInfo": info}}


def operator(release, namespace, watched=()):
    settings = {"name": "AOS_OPERATOR_SETTINGS", "value": json.dumps({"namespaces": watched})}
    spec = {"template": {"spec": {"containers": [{"env": [settings]}]}}}
    return Operator({"metadata": {"name": release, "namespace": namespace}, "spec": spec})


@pytest.mark.parametrize(
    ("given", "earlier", "registry", "can_load", "expected"),
    [
        ({}, {}, None, True, ImagePlan(BOTH, None)),
        ({}, built(None), None, True, ImagePlan(BOTH, None)),
        ({}, {}, "r.example/a", True, ImagePlan(BOTH, "r.example/a")),
        ({}, built("r.example:5000/a"), None, False, ImagePlan(BOTH, "r.example:5000/a")),
        ({}, built("r.example/a"), "r.example/b", False, ImagePlan(BOTH, "r.example/b")),
        (OWN, {}, "r.example/a", False, ImagePlan(("sandbox",), "r.example/a")),
        ({}, OWN, None, True, ImagePlan(("sandbox",), None)),
        ({}, OWN, "r.example/a", False, ImagePlan(BOTH, "r.example/a")),
        (OWN, {}, None, False, ImagePlan((), None, lacks_sandbox=True)),
        (OWN | {"sandbox": {"defaultImage": "example.com/box:1"}}, {}, None, False, ImagePlan((), None)),
    ],
)
def test_what_is_built_and_where_it_goes(given, earlier, registry, can_load, expected):
    assert images.plan_images(given, earlier, registry, can_load=can_load) == expected


def test_the_desktop_image_is_built_when_asked_for_and_at_each_later_upgrade():
    plan = images.plan_images({}, {}, "r.example/a", can_load=False, desktop=True)
    assert plan == ImagePlan((*BOTH, "desktop"), "r.example/a")
    values = images.values_for({role: plan.name(role, "0" * 64, "arm64") for role in plan.roles})
    assert values["sandbox"]["desktopImage"].startswith("r.example/a/desktop:src-")
    assert images.plan_images({}, values, None, can_load=False) == plan
    own = {"sandbox": {"desktopImage": "example.com/screen:1"}}
    assert images.plan_images(own, values, None, can_load=False).roles == BOTH
    with pytest.raises(SetupError, match="Add --registry"):
        images.plan_images(OWN, {}, None, can_load=False, desktop=True)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"image": {"repository": "aos-operator/operator", "tag": "local"}},
        {"image": {"pullSecrets": ["a"]}},
    ],
)
def test_a_remote_cluster_needs_a_registry_or_a_real_image(given):
    with pytest.raises(SetupError, match="Add --registry"):
        images.plan_images(given, {}, None, can_load=False)


@pytest.mark.parametrize(
    ("context", "nodes", "expected"),
    [
        ("renamed", [node(providerID="kind://podman/dev/dev-worker")], target.Kind("dev", "podman")),
        ("renamed", [node(labels={"minikube.k8s.io/name": "lab"})], target.Minikube("lab")),
        ("kind-of-production", [node(providerID="aws:///zone/i-1")], None),
        ("kind-dev", None, target.Kind("dev")),
        ("minikube", None, target.Minikube("minikube")),
        ("production", None, None),
    ],
)
def test_the_nodes_say_more_than_the_name_of_the_context(context, nodes, expected):
    assert target.detect_local_cluster(context, nodes) == expected


def test_the_architecture_is_that_of_the_nodes_in_question():
    mixed = [node("arm64", labels={"pool": "a"}), node("amd64")]
    assert target.node_architecture([node("arm64"), node("amd64", "windows")], {}) == "arm64"
    assert target.node_architecture(mixed, {"pool": "a"}) == "arm64"
    assert target.node_architecture([], {"kubernetes.io/arch": "arm64"}) == "arm64"
    assert target.node_architecture([], {}) is None
    with pytest.raises(SetupError, match="amd64 and arm64"):
        target.node_architecture(mixed, {})


def test_an_upgrade_goes_where_the_release_is():
    present = [operator("aos-operator", "tools")]
    assert preflight.choose_namespace(None, []) == "aos-system"
    assert preflight.choose_namespace(None, present) == "tools"
    with pytest.raises(SetupError, match="-n tools"):
        preflight.choose_namespace("other", present)


@pytest.mark.parametrize("watched", [[], ["a", "b"]])
def test_two_releases_may_not_watch_one_namespace(watched):
    present = [operator("theirs", "tools", ["a"]), operator("aos-operator", "aos-system")]
    preflight.check_no_overlap(present, ["b"])
    with pytest.raises(SetupError, match="theirs in tools"):
        preflight.check_no_overlap(present, watched)


def test_the_store_needs_a_class_or_a_free_volume():
    plain = {"metadata": {"name": "slow"}}
    default = {
        "metadata": {"name": "a", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    }
    preflight.check_storage_class("", [plain, default], [])
    preflight.check_storage_class("slow", [plain], [])
    preflight.check_storage_class("", [], [{"spec": {}, "status": {"phase": "Available"}}])
    with pytest.raises(SetupError, match=r"no default StorageClass.*: slow"):
        preflight.check_storage_class("", [plain], [{"spec": {}, "status": {"phase": "Bound"}}])
    with pytest.raises(SetupError, match="no StorageClass fast"):
        preflight.check_storage_class("fast", [default], [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: 1\nb: [", "line 2"),
        ("- a", "must hold a mapping"),
        ("#" * 2**21, "over 1 MiB"),
        (None, "Cannot read"),
    ],
    ids=["broken", "list", "large", "missing"],
)
def test_a_bad_file_of_values_is_named(tmp_path, text, words):
    if text:
        (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(values.InvalidValuesError, match=words) as raised:
        values.user_options([tmp_path / "mine.yaml"], [], tmp_path)
    assert "mine.yaml" in str(raised.value)


@pytest.mark.parametrize("setting", ["replicas", "namespaces[0=a"])
def test_a_malformed_setting_is_rejected(tmp_path, setting):
    with pytest.raises(values.InvalidValuesError, match="KEY=VALUE"):
        values.user_options([], [setting], tmp_path)


def test_helm_checks_the_server_as_the_kubeconfig_says():
    variables = TargetCluster(
        Access(None, "default", "config", "lab"), None, is_embedded=False
    ).helm_environment
    assert variables["HELM_KUBEINSECURE_SKIP_TLS_VERIFY"] == variables["HELM_KUBETLS_SERVER_NAME"] == ""
