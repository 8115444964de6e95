"""aosctl demo."""

from typing import Annotated

import typer

from aos_operator.cli.cluster import bring_up, errors_shown
from aos_operator.cli.install import BuilderOption, RegistryOption, RunNamespaceOption
from aos_operator.cli.options import Exit, exits_on_error, fail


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
            " or a Hugging Face name such as HuggingFaceTB/SmolLM2-1.7B-Instruct.",
        ),
    ] = None,
) -> None:
    """Run the example and show its results: on the embedded cluster, which it starts, or with --context."""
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

    from aos_operator.host.sources import project_file
    from aos_operator.sdk.demo import run_demo, run_demo_on

    with errors_shown(), exits_on_error():
        example = project_file("examples/run.yaml")
        if model is not None:
            from aos_operator.cli.demo_model import run_model_demo

            code = run_model_demo(model, project_file("examples/small-model.yaml"))
        elif context is None:
            code = run_demo(bring_up(), example)
        else:
            code = run_demo_on(context, example, namespace, registry, builder)
    raise typer.Exit(code)
