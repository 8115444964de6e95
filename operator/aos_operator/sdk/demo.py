"""Starts the example runs of `aosctl demo`."""

import secrets
from pathlib import Path
from typing import NamedTuple

from aos_operator.api import resources
from aos_operator.embedded.models import llama_cpp, server, weights
from aos_operator.host.home import user_cache
from aos_operator.host.sources import project_file
from aos_operator.sdk import embedded
from aos_operator.sdk.client import Client
from aos_operator.sdk.embedded import print_progress
from aos_operator.sdk.images import build_agent
from aos_operator.sdk.installation import Installation, has_operator, install
from aos_operator.sdk.manifests import Manifest
from aos_operator.sdk.run import Run
from aos_operator.sdk.validation import validate

EXAMPLE = "examples/run.yaml"
MODEL_EXAMPLE = "examples/small-model.yaml"


class ModelDemo(NamedTuple):
    """A run on a model that a pod of the embedded cluster serves."""

    run: Run
    model_name: str
    model_server: server.Server

    def stop_server(self, log: Path | None = None) -> None:
        """Save the server's log and delete its pod. Call this when the run has ended."""
        log = log or user_cache() / "llama-server.log"
        log.write_text(self.model_server.log(), encoding="utf-8")
        self.model_server.stop()
        print_progress(f"Stopped the server. Its log is {log}.")


def start_embedded_demo() -> Run:
    """Start the embedded cluster and submit the example to it."""
    manifest = read_example(EXAMPLE)
    client = Client(kubeconfig=embedded.cluster_up().kubeconfig)
    _delete_earlier_run(client, manifest)
    return client.submit(manifest)


def start_demo_on(
    context: str, namespace: str | None, registry: str | None, builder: str | None
) -> tuple[Run, Installation | None]:
    """Submit the example to a cluster. If it has no operator, install one first, and return that too."""
    is_installed = has_operator(context, namespace)
    installation = None if is_installed else install(context, registry=registry, builder=builder)
    # On a shared cluster, a run named demo may belong to someone else.
    name = f"demo-{secrets.token_hex(3)}"
    return Client(namespace, context).submit(read_example(EXAMPLE), name=name), installation


def start_model_demo(model_name: str) -> ModelDemo:
    """Serve a Hugging Face model or a GGUF file on the embedded cluster, and run a real agent on it."""
    # Get the model first, so that a wrong name is rejected before minutes of set-up.
    manifest, model = read_example(MODEL_EXAMPLE), weights.prepare(model_name, user_cache(), print_progress)
    return run_on_model(Client(kubeconfig=embedded.cluster_up().kubeconfig), manifest, model)


def run_on_model(client: Client, manifest: Manifest, model: weights.Weights) -> ModelDemo:
    spec = manifest["spec"]
    pod = server.pod_manifest(llama_cpp.install(user_cache(), print_progress), model)
    image = build_agent(spec["agent"]["kind"])
    _delete_earlier_run(client, manifest)
    # Replace any earlier server, so that the figures start from an empty prompt cache.
    model_server = server.Server(embedded.home(), client.cluster.namespace)
    model_server.stop()
    print_progress(f"Serving {model.name} in pod {server.POD}")
    client.cluster.create(pod)
    endpoint = {"name": model.name, "url": model_server.wait_for_url(), "serving": server.serving(model)}
    spec = spec | {"agent": spec["agent"] | {"image": image}, "model": spec["model"] | endpoint}
    return ModelDemo(client.submit(manifest | {"spec": spec}), model.name, model_server)


def read_example(name: str) -> Manifest:
    (manifest,) = validate(project_file(name)).manifests
    return manifest


def _delete_earlier_run(client: Client, manifest: Manifest) -> None:
    client.cluster.delete(resources.RUN, manifest["metadata"]["name"], wait=True)
