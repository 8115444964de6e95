"""What would make an installation fail or do harm, and can be known before anything is built."""

from collections.abc import Sequence

from aos_operator.chart.helm import NAMESPACE, RELEASE
from aos_operator.chart.readiness import NO_STORAGE_CLASS_FIX
from aos_operator.errors import ClusterError
from aos_operator.install.operators import Operator
from aos_operator.kube.api_server import Object

_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


def choose_namespace(asked: str | None, operators: Sequence[Operator]) -> str:
    """A second release of the same name would take the first one's cluster-wide objects."""
    held = [it.namespace for it in operators if it.release == RELEASE]
    if asked and held and asked not in held:
        raise ClusterError(
            f"{RELEASE} is already installed in {held[0]}. Upgrade it with -n {held[0]}, or first remove it:"
            f" helm uninstall {RELEASE} -n {held[0]}"
        )
    return asked or (held[0] if held else NAMESPACE)


def check_no_overlap(operators: Sequence[Operator], watched: Sequence[str]) -> None:
    for other in operators:
        if other.release != RELEASE and other.watches_any(watched):
            raise ClusterError(
                f"The release {other.release} in {other.namespace} already carries out the runs of"
                f" {', '.join(other.watched) or 'every namespace'}, and two operators would clash.\n"
                "Give each its own list in the value `namespaces`, or upgrade that release with helm."
            )


def check_storage_class(wanted: str, classes: Sequence[Object], volumes: Sequence[Object]) -> None:
    """For a new claim of the class `wanted`. A volume made by hand needs no StorageClass object."""
    names = [it["metadata"]["name"] for it in classes]
    notes = (it["metadata"].get("annotations", {}) for it in classes)
    has_default = any(each.get(key) == "true" for each in notes for key in _DEFAULT_CLASS)
    free = (it for it in volumes if it.get("status", {}).get("phase") == "Available")
    if any(it["spec"].get("storageClassName", "") == wanted for it in free):
        return
    if wanted in names if wanted else has_default:
        return
    lacking = f"StorageClass {wanted}" if wanted else "default StorageClass"
    raise ClusterError(
        f"The cluster has no {lacking} for the store's volume. Its classes: {', '.join(names) or 'none'}.\n"
        + NO_STORAGE_CLASS_FIX
    )
