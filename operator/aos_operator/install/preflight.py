"""Checks that `aosctl install` makes before building anything, to stop a failing or harmful installation."""

from collections.abc import Sequence

from aos_operator.chart.helm import NAMESPACE, RELEASE
from aos_operator.chart.readiness import NO_STORAGE_CLASS_FIX
from aos_operator.errors import SetupError
from aos_operator.install.operators import Operator
from aos_operator.kube.api_server import Object

_DEFAULT_CLASS_ANNOTATIONS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


def choose_namespace(requested: str | None, operators: Sequence[Operator]) -> str:
    """Returns the namespace to install into.

    A second release of the same name is rejected, because it would take over the first's cluster-wide
    objects.
    """
    installed_in = [it.namespace for it in operators if it.release == RELEASE]
    if requested and installed_in and requested not in installed_in:
        raise SetupError(
            f"{RELEASE} is already installed in {installed_in[0]}. Upgrade it with -n {installed_in[0]},"
            f" or first remove it: helm uninstall {RELEASE} -n {installed_in[0]}"
        )
    return requested or (installed_in[0] if installed_in else NAMESPACE)


def check_no_overlap(operators: Sequence[Operator], watched: Sequence[str]) -> None:
    for other in operators:
        if other.release != RELEASE and other.watches_any(watched):
            raise SetupError(
                f"The release {other.release} in {other.namespace} already handles the runs of"
                f" {', '.join(other.watched) or 'every namespace'}, and two operators would conflict.\n"
                "Give each its own list in the value `namespaces`, or upgrade that release with helm."
            )


def check_storage_class(wanted: str, classes: Sequence[Object], volumes: Sequence[Object]) -> None:
    """Raises unless a new claim of the class `wanted` (empty for the default) can be bound.

    An available volume that was created by hand needs no StorageClass object.
    """
    names = [it["metadata"]["name"] for it in classes]
    annotations = (it["metadata"].get("annotations", {}) for it in classes)
    has_default = any(each.get(key) == "true" for each in annotations for key in _DEFAULT_CLASS_ANNOTATIONS)
    free = (it for it in volumes if it.get("status", {}).get("phase") == "Available")
    if any(it["spec"].get("storageClassName", "") == wanted for it in free):
        return
    if wanted in names if wanted else has_default:
        return
    lacking = f"StorageClass {wanted}" if wanted else "default StorageClass"
    raise SetupError(
        f"The cluster has no {lacking} for the store's volume. Its classes: {', '.join(names) or 'none'}.\n"
        + NO_STORAGE_CLASS_FIX
    )
