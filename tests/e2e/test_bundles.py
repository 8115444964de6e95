"""An agent's bundle is mounted where the node can do that, and copied elsewhere, with the same result."""

import pytest

from aos_operator.embedded.node import control
from aos_operator.images.bundles import build
from aos_operator.images.containerd import can_mount_images
from aos_operator.sdk.embedded import load_images
from tests.e2e.node_registry import forget_images
from tests.runs import SMALL, run, task, workload

PASSED = {"a": ("Completed", 1), "b": ("Completed", 1)}


@pytest.fixture
def load_bundle(bench, home, tmp_path):
    """Loads a bundle whose program `solve` leaves a link to itself."""
    name = f"localhost/bundle:{bench.kubectl.namespace}"

    def loaded():
        (program := tmp_path / "tree/bin/solve").parent.mkdir(parents=True)
        # The name gives each test's image its own digest, so that no test's cleanup removes another's.
        program.write_text(f'#!/bin/sh\nln -s "$0" /workspace/answer  # {name}\n')
        program.chmod(0o755)
        build.write_archive(tmp_path / "tree", name, tmp_path / "bundle.tar", scratch=tmp_path)
        load_images([tmp_path / "bundle.tar"])
        return name

    yield loaded
    forget_images(control.find(home), name)


def run_with(bench, bundle, sharing):
    """Returns the bundle's kinds of volume. The grader follows the link, in a pristine container."""
    manifest = run(
        tasks=[task(it, test="test -x /workspace/answer") for it in "ab"],
        agent={"kind": "command", "command": "solve", "image": bundle},
        machine=SMALL | {"sharing": sharing},
        workloads=[workload()],
        policies=[{"kind": "Sequential"}],
        grading={"pristine": "Always"},
        retries=0,
    )
    with bench.watching_pods() as snapshots:
        bench.run(manifest)
    assert bench.outcomes(setting="isolated") == bench.outcomes(setting="stream") == PASSED
    volumes = (it for pods in snapshots for pod in pods for it in pod["spec"]["volumes"])
    return {kind for it in volumes if it["name"] == "bundle" for kind in it.keys() - {"name"}}


@pytest.mark.parametrize("sharing", ["Quota", "Pod"])
def test_a_bundle_is_mounted_if_the_cluster_can_and_else_copied(bench, load_bundle, sharing):
    assert run_with(bench, load_bundle(), sharing) == {"image" if can_mount_images() else "emptyDir"}


@pytest.mark.parametrize("sharing", ["Quota", "Pod"])
def test_a_mount_that_lacks_the_agent_costs_no_score_and_no_retry(bench, load_bundle, monkeypatch, sharing):
    """The image's root is left empty, which a sandbox cannot tell from a runtime that mounts nothing."""
    if not can_mount_images():
        pytest.skip("image volumes need containerd 2.1")
    write_layer = build.write_layer
    monkeypatch.setattr(build, "write_layer", lambda files, layer, _: write_layer(files, layer))
    assert run_with(bench, load_bundle(), sharing) == {"image", "emptyDir"}
