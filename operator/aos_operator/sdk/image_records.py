"""Records images' configurations in a cluster's store, where the operator looks when a run opens.

A failure here stops nothing: the operator may still read the image, and many images run without a record.
"""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec

from aos_operator.agents import presets
from aos_operator.api.run import RunSpec
from aos_operator.api.suite import Defaults
from aos_operator.client.cluster import Cluster
from aos_operator.client.operator_pod import chart_images
from aos_operator.client.store import open_store
from aos_operator.embedded import egress
from aos_operator.embedded.node import control
from aos_operator.errors import AosWarning, SetupError
from aos_operator.host import privileges
from aos_operator.host.home import Home
from aos_operator.images.configs import read_configs
from aos_operator.kube.errors import ClusterError, ForbiddenError
from aos_operator.planning.images import OWN_IMAGES, pulled_name
from aos_operator.planning.plan import RunPlan
from aos_operator.registry.lookup import Findings
from aos_operator.store import layout
from aos_operator.store.images import KnownImages, Source
from aos_operator.stream.text import one_line
from aos_operator.suites.sources import is_inline_or_builtin, read_inline_or_builtin
from aos_operator.suites.suite import Suite


def record_run_images(cluster: Cluster, spec: RunSpec, suite: Suite | None) -> None:
    """`suite` is the run's suite, if it could be found."""
    if suite:
        record_images(cluster, RunPlan(spec, suite).images)
    else:
        named = (spec.machine.image, (spec.suite.defaults or Defaults()).image)
        record_images(cluster, filter(None, named))
    # A bundle's record only lets the run pin and mount it sooner, so its absence is worth no warning.
    if bundle := presets.resolve(spec.agent).image:
        with suppress(ClusterError, SetupError):
            update_records(cluster, [bundle])


def record_images(cluster: Cluster, images: Iterable[str]) -> None:
    """Warn of any image that is left without a record."""
    try:
        failures = update_records(cluster, images)
    except ForbiddenError:  # A user may be allowed to create runs but not to reach the store.
        return
    except (ClusterError, SetupError) as error:
        warnings.warn(f"the images' ENTRYPOINT and USER were not recorded: {error}", AosWarning, stacklevel=2)
        return
    if failures:
        name, reason = min(failures.items())
        others = f", nor those of {len(failures) - 1:,} more" if len(failures) > 1 else ""
        message = f"the ENTRYPOINT and USER of {one_line(name)} could not be read ({reason}){others}"
        warnings.warn(message, AosWarning, stacklevel=2)


def update_records(cluster: Cluster, images: Iterable[str]) -> dict[str, str]:
    """Return the reason for each image that still has no record. Raises ClusterError or SetupError."""
    images = set(images)
    replaced = chart_images(cluster) if images & OWN_IMAGES.keys() else {}
    if not (names := sorted({name for image in images if (name := pulled_name(image, replaced))})):
        return {}
    with open_store(cluster) as store:
        known = store.known_images(names)
        store.close()  # An idle port-forward may not outlast the look-ups.
        if node := embedded_node(cluster):
            found, failures = _read_for_embedded(node, names, known)
        else:
            found, failures = read_configs(names, known.records, known.architecture, asks_engines=True)
        store.save_images(found.values(), known)
    return {name: reason for name, reason in failures.items() if name not in known.records}


def embedded_node(cluster: Cluster) -> control.Node | None:
    """Return the embedded node, if it is running and is `cluster`."""
    node = control.find(Home.default())
    return node if node and node.endpoints.api_url == cluster.api.url else None


def images_on_node(cluster: Cluster, node: control.Node, names: Sequence[str]) -> set[str]:
    """Return those of the qualified names that the node has. Without root, this goes by the records."""
    if privileges.is_root():
        return node.image_store().digests().keys() & names
    with open_store(cluster) as store:
        return {name for name, it in store.known_images(names).records.items() if it.source is Source.NODE}


def _read_for_embedded(node: control.Node, names: Sequence[str], known: KnownImages) -> Findings:
    # Only root can read containerd, but loading an image records it.
    if privileges.is_root():
        on_node = node.image_store().records(names)
    else:
        on_node = {name: it for name, it in known.records.items() if it.source is Source.NODE}
    pulled = [name for name in names if name not in on_node]
    if not egress.is_enabled(node):
        return Findings(on_node, dict.fromkeys(pulled, "it is not in the embedded cluster"))
    found, failures = read_configs(pulled, known.records, known.architecture, asks_engines=False)
    return Findings(on_node | found, failures)


def find_suite(cluster: Cluster, spec: RunSpec) -> Suite | None:
    """Return None for a suite in git, or one that the store does not give."""
    if is_inline_or_builtin(spec.suite):
        return read_inline_or_builtin(spec.suite)[0]
    if spec.suite.digest:
        with suppress(ClusterError, msgspec.DecodeError), open_store(cluster) as store:
            return msgspec.json.decode(b"".join(store.read(layout.suite(spec.suite.digest))), type=Suite)
    return None
