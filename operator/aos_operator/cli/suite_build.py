"""aosctl suite build."""

import json
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from aos_operator.cli.options import (
    REPOSITORY,
    BaseOption,
    Output,
    OutputOption,
    SuiteArgument,
)
from aos_operator.cli.output import Exit, handle_errors, print_json
from aos_operator.stream.text import one_line

if TYPE_CHECKING:
    from aos_operator.sdk.images import SuiteBuild


class BuilderName(StrEnum):
    BUILDAH = "buildah"
    DOCKER = "docker"


def build(
    folder: SuiteArgument,
    base: BaseOption = None,
    push: Annotated[
        str | None,
        typer.Option(metavar="REPOSITORY", help="Push there, and not into the embedded cluster."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also for tasks that name an image.")] = False,
    globs: Annotated[
        list[str] | None, typer.Option("--task", metavar="GLOB", help="Only these tasks. Can be repeated.")
    ] = None,
    builder: Annotated[BuilderName | None, typer.Option(help="Default: buildah.")] = None,
    lend_passwords: Annotated[
        bool,
        typer.Option(
            "--lend-passwords",
            help="Show builds the logins in your mirrors' and proxies' URLs, and for FROM your registry's."
            " A token in a URL's path is not recognised as a password, so builds always see it.",
        ),
    ] = False,
    unconfined: Annotated[
        bool, typer.Option("--unconfined", help="Allow Docker, for Dockerfiles that you trust.")
    ] = False,
    minutes: Annotated[
        float, typer.Option("--max-minutes", min=0.01, max=1440, help="For each build, pull and push.")
    ] = 30,
    output: OutputOption = Output.TEXT,
) -> None:
    """Build the tasks' Dockerfiles. Exits 1 if any build fails, and 2 if PATH cannot be read.

    Each distinct environment/ folder is built once, and tagged with its digest, so that runs find it. A
    failed build does not stop the others. --base replaces the base of the final stage without changing the
    tag. A registry must use TLS unless it is on loopback.
    """
    from aos_operator.sdk.images import build_suite

    push = _checked_repository(push)
    with handle_errors():
        result = build_suite(
            folder,
            base=base,
            push=push,
            everything=everything,
            tasks=globs or [],
            builder=builder,
            timeout=60 * minutes,
            lend_passwords=lend_passwords,
            unconfined=unconfined,
        )
    # The value of spec.suite.built with which a run finds these images.
    built = {**({"repository": push} if push else {}), **({"all": True} if everything else {})}
    if output is Output.JSON:
        skipped = [{"task": task, "reason": reason} for task, reason in result.skipped.items()]
        print_json({"images": result.images, "leftOut": skipped, "built": built})
    else:
        typer.echo("\n".join(build_lines(result, built)))
    raise typer.Exit(Exit.FAILED if result.has_failures else Exit.OK)


def _checked_repository(repository: str | None) -> str | None:
    if repository is not None and not REPOSITORY.fullmatch(repository):
        message = "give a repository in lower case, with no scheme or tag, such as example.com/team/tasks"
        raise typer.BadParameter(message, param_hint="--push")
    return repository


def build_lines(result: "SuiteBuild", built: dict[str, object]) -> Iterator[str]:
    for image in result.images:
        for task in image.tasks:
            role = " (the grader's image)" if task in image.grader_of else ""
            role = f" (the service {image.services[task]})" if task in image.services else role
            yield f"{image.state:<8}{one_line(task)}{role}: {image.message or image.image}"
            if image.log:
                yield f"{'':<8}log: {image.log}"
    yield f"Images: {', '.join(f'{count:,} {state}' for state, count in result.count_by_state().items())}."
    for reason, count in Counter(result.skipped.values()).items():
        yield f"Not built for {count:,} of the tasks: {reason}."
    if built and result.images:
        yield from ("", "Add to the run's spec:", "  suite:", "    built:")
        yield from (f"      {name}: {json.dumps(value)}" for name, value in built.items())
