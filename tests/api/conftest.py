import pytest

from aos_operator.embedded.control_plane import standalone
from tests.kubectl import Kubectl
from tests.runs import ROOT


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with standalone(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture(scope="session")
def kubectl(control_plane):
    kubectl = Kubectl(control_plane.kubectl, control_plane.kubeconfig)
    kubectl("apply", "--server-side", "-f", ROOT / "crds")
    kubectl("wait", "--for=condition=Established", "crd", "--all")
    return kubectl
