"""Serves a small open model on the embedded cluster, runs a real agent on it, and prints the results."""

from pathlib import Path

import typer

from aos_operator.api import resources
from aos_operator.api.status import RunStatus
from aos_operator.cli.cluster import bring_up, load_archives
from aos_operator.cli.options import Exit, tell
from aos_operator.cli.progress import show_results
from aos_operator.client.cluster import Cluster
from aos_operator.client.watch import RunSnapshot
from aos_operator.embedded.models import llama_cpp, server, weights
from aos_operator.host.home import Home, user_cache
from aos_operator.images.bundles import build as bundles
from aos_operator.sdk.client import checked_file, start_and_follow
from aos_operator.sdk.demo import embedded_cluster, show_next_steps
from aos_operator.sdk.manifests import RunFile

FOLLOW_SECONDS = 60 * 60


def run_model_demo(name: str, example: Path) -> Exit:
    # The model comes first, so that a wrong name is refused before minutes of set-up.
    file, model = checked_file(example), weights.prepare(name, user_cache(), tell)
    home = bring_up()
    log = user_cache() / "llama-server.log"
    state = run_on_model(home, embedded_cluster(home), file, model, log)
    code = show_results(state)
    if code is Exit.OK:
        typer.echo(f"Measured just now on real pods, with {model.name}. {_totals(state.status)}")
    show_next_steps(home, state.name)
    return code


def run_on_model(
    home: Home, cluster: Cluster, file: RunFile, model: weights.Weights, log: Path
) -> RunSnapshot:
    """Once the run has ended, this writes the server's log to `log` and stops the server."""
    spec = file.run["spec"]
    pod = server.pod_manifest(llama_cpp.install(user_cache(), tell), model)
    bundle = bundles.build(spec["agent"]["kind"], None, user_cache(), tell)
    load_archives([bundle.archive])

    # Every figure must come from this run and a server with an empty cache, so earlier ones go first.
    llama = server.Server(home, cluster.namespace)
    cluster.delete(resources.RUN, file.run["metadata"]["name"], wait=True)
    llama.stop()
    tell(f"Serving {model.name} in pod {server.POD}")
    cluster.create(pod)
    endpoint = {"name": model.name, "url": llama.wait_for_url(), "serving": server.serving(model)}
    spec = spec | {"agent": spec["agent"] | {"image": bundle.image}, "model": spec["model"] | endpoint}

    state = start_and_follow(cluster, file._replace(run=file.run | {"spec": spec}), None, FOLLOW_SECONDS)
    if state.status.phase.is_final:
        log.write_text(llama.log(), encoding="utf-8")
        llama.stop()
        tell(f"Stopped the server. Its log is {log}.")
    return state


def _totals(status: RunStatus) -> str:
    if (used := status.model) is None:
        return ""
    return (
        f"It answered {used.turns:,} requests: {used.input_tokens:,} tokens in,"
        f" {used.cached_tokens:,} of them cached, and {used.output_tokens:,} out."
    )
