"""A ready-made image's ENTRYPOINT and USER, which Kubernetes does not reveal."""

import json
import tarfile

import pytest

from aos_operator.embedded.node import control
from aos_operator.images.archive import add_text
from aos_operator.registry.manifests import digest_of
from aos_operator.sdk.embedded import load_images
from aos_operator.store import layout
from tests.e2e.node_registry import ctr, sandbox_documents
from tests.e2e.node_tools import as_root
from tests.runs import alone, run, task
from tests.task_folders import harbor_task

AWAIT_ENTRYPOINT = "for _ in $(seq 150); do [ -s /tmp/started ] && break; sleep 0.2; done"


def write_archive(home, path, name, settings):
    """The sandbox's image with other settings. The layers are left out, since the node has them."""
    manifest, config = sandbox_documents(control.find(home))
    with tarfile.open(path, "w") as tar:

        def add(document, media_type):
            digest = digest_of((text := json.dumps(document)).encode())
            add_text(tar, f"blobs/{digest.replace(':', '/')}", text)
            return {"mediaType": media_type, "digest": digest, "size": len(text)}

        config["config"] |= settings
        manifest["config"] = add(config, manifest["config"]["mediaType"])
        top = add(manifest, manifest["mediaType"]) | {"annotations": {"io.containerd.image.name": name}}
        add_text(tar, "index.json", json.dumps({"schemaVersion": 2, "manifests": [top]}))
        add_text(tar, "oci-layout", json.dumps({"imageLayoutVersion": "1.0.0"}))


@pytest.fixture
def load(bench, home, tmp_path):
    """Loads an image whose USER is nobody, and whose entrypoint writes a word to /tmp/started."""
    name = f"localhost/ready-made:{bench.kubectl.namespace}"

    def loaded(word):
        entrypoint = ["/bin/sh", "-c", f'echo {word} > /tmp/started; exec "$@"', "sh"]
        settings = {"User": "nobody", "WorkingDir": "/tmp", "Entrypoint": entrypoint}
        write_archive(home, tmp_path / "image.tar", name, settings)
        load_images([tmp_path / "image.tar"])
        return name

    yield loaded
    ctr(control.find(home), "images", "delete", name)


@pytest.mark.smoke
def test_a_harbor_task_has_its_images_entrypoint_and_user(bench, load, tmp_path):
    toml = f'[environment]\ndocker_image = "{load("up")}"\ncpus = 0.25\nmemory_mb = 128\n'
    test = '[ "$(cat started) $(cat agent) $(id -un)" = "up nobody nobody" ]'
    folder = harbor_task(tmp_path / "ready", toml, f"{AWAIT_ENTRYPOINT}; id -un > agent", test)
    bench.run_suite(run(policies=[]), folder)
    assert bench.outcomes() == {"ready": ("Completed", 1)}


def test_an_applied_inline_task_runs_as_root_with_the_entrypoint_that_was_loaded_last(bench, load):
    load("first")
    test = '[ "$(cat started) $(cat agent) $(id -un)" = "second root root" ]'
    bench.run(alone(tasks=[task("a", f"{AWAIT_ENTRYPOINT}; id -un > agent", test, image=load("second"))]))
    assert bench.outcomes() == {"a": ("Completed", 1)}


@pytest.mark.alone
def test_an_image_with_no_record_runs_only_where_that_gives_the_same_result(bench, home, load, tmp_path):
    """It runs alone, since another test's build would record the node's images again."""
    name = load("up")
    toml = f'[environment]\ndocker_image = "{name}"\ncpus = 0.25\nmemory_mb = 128\n'
    digest = bench.aosctl("suite", "push", harbor_task(tmp_path / "ready", toml)).stdout.strip()
    as_root("rm", home.store / layout.image(name))

    bench.run(alone("inline", tasks=[task("a", test="grep -qx up started", image=name)]))
    bench.kubectl.apply(run("harbor", suite={"digest": digest}, policies=[], retries=0))
    assert bench.outcomes("inline") == {"a": ("Completed", 1)}
    assert "the image runs as user 65534" in bench.ended("harbor")["message"]
