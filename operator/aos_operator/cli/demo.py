"""aosctl demo."""

import shlex
import shutil
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from aos_operator import sdk
from aos_operator.cli.options import BuilderOption, RegistryOption, RunNamespaceOption
from aos_operator.cli.output import Exit, fail, handle_errors

if TYPE_CHECKING:
    from aos_operator.sdk.demo import ModelDemo

_TIMEOUT_SECONDS = 15 * 60
_MODEL_TIMEOUT_SECONDS = 60 * 60
_NOT_A_MODEL = (
    "The agent is each task's reference solution, not a model. A seeded pause stands in for thinking time,\n"
    "so every point lost is lost to the queue and the time limit."
)


def demo(
    context: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Use this cluster, and install the operator if it has none."),
    ] = None,
    namespace: RunNamespaceOption = None,
    registry: RegistryOption = None,
    builder: BuilderOption = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Run mini-swe-agent on this model, served by llama.cpp on the embedded cluster: a GGUF file,"
            " or a Hugging Face name such as HuggingFaceTB/SmolLM2-1.7B-Instruct."
            " Keep a file outside /run, /var/lib and /var/log, which pods cannot see. A Hugging Face"
            " model must have at most 4 billion parameters, `model_type: llama` without RoPE scaling,"
            " unquantised safetensors, a chat template, and a byte-level BPE tokenizer like GPT-2's or"
            " SmolLM's. It is converted to Q8_0, which is faster than Q4_0 because conda-forge builds"
            " llama.cpp without AVX. HF_HOME and HF_TOKEN apply.",
        ),
    ] = None,
) -> None:
    """Run the example and show its results: on the embedded cluster, which it starts, or with --context.

    With --model, it allows 10 minutes for loading and an hour for the run. It then stops the server, and
    saves its log and the converted model under ~/.cache/aos-operator.
    """
    if context is None and (namespace or registry or builder):
        fail(
            Exit.INVALID,
            "--namespace, --registry and --builder are for another cluster; name it with --context",
        )
    if context is not None and model is not None:
        fail(
            Exit.INVALID,
            "--model runs only on the embedded cluster, so leave out --context; on another cluster,"
            " serve the model yourself and run examples/small-model.yaml",
        )

    from aos_operator.sdk.demo import start_demo_on, start_embedded_demo, start_model_demo

    with handle_errors():
        if model is not None:
            started = start_model_demo(model)
            code = _follow_model_demo(started)
            _print_embedded_hints(started.run)
        elif context is None:
            run = start_embedded_demo()
            code = _follow_example(run)
            _print_embedded_hints(run)
        else:
            run, installation = start_demo_on(context, namespace, registry, builder)
            code = _follow_example(run)
            target = f"{run.name} {run.cluster.cli_options}"
            typer.echo(f"\nTo see what happened: aosctl view {target}")
            typer.echo(f"To remove the run: kubectl delete benchmarkrun {target}")
            if installation:
                typer.echo(f"To uninstall: {installation.uninstall_command}")
    raise typer.Exit(code)


def _follow_example(run: "sdk.Run") -> Exit:
    from aos_operator.cli.progress import follow_new_run, show_results
    from aos_operator.sdk.demo import EXAMPLE

    typer.echo(f"\nRunning {EXAMPLE}.\n{_NOT_A_MODEL}\n")
    code = show_results(run, follow_new_run(run, _TIMEOUT_SECONDS))
    if code is Exit.OK:
        typer.echo(f"Measured just now on real pods. {_NOT_A_MODEL}")
    return code


def _follow_model_demo(started: "ModelDemo") -> Exit:
    from aos_operator.cli.progress import follow_new_run, show_results

    snapshot = follow_new_run(started.run, _MODEL_TIMEOUT_SECONDS)
    if snapshot.status.phase.is_final:
        started.stop_server()
    code = show_results(started.run, snapshot)
    if code is Exit.OK and (usage := snapshot.status.model):
        typer.echo(
            f"Measured just now on real pods, with {started.model_name}."
            f" It answered {usage.turns:,} requests: {usage.input_tokens or 0:,} tokens in,"
            f" {usage.cached_tokens or 0:,} of them cached, and {usage.output_tokens or 0:,} out."
        )
    return code


def _print_embedded_hints(run: "sdk.Run") -> None:
    from aos_operator.sdk.embedded import home

    # `make demo` runs aosctl from a virtual environment that is not on the user's PATH.
    aosctl = "aosctl" if shutil.which("aosctl") else shlex.quote(sys.argv[0])
    typer.echo(
        f"\nTo see what happened: {aosctl} view {run.name}"
        f'\nTo look around: eval "$({aosctl} cluster env)"; kubectl get benchmarkrun,taskarrivals\n'
        f"To stop the cluster: {aosctl} cluster down. Journals stay in {home().store.resolve()}."
    )
