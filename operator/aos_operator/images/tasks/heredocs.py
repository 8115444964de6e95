"""Rewrites here-documents as plain instructions. Debian's and Ubuntu's buildah cannot read them."""

import json
from dataclasses import replace

from aos_operator.errors import ClusterError
from aos_operator.images.tasks.dockerfile import Dockerfile, Heredoc, Instruction

CONTEXT = "aos-heredocs"
_DEFAULT_SHELL = ["/bin/sh", "-c"]


def spelled_out(dockerfile: Dockerfile) -> tuple[Dockerfile, dict[str, str]]:
    """Also returns the files that it now copies from the build context CONTEXT."""
    files: dict[str, str] = {}
    instructions = []
    shell = _DEFAULT_SHELL
    shells: dict[str, list[str]] = {}  # by stage, for those that start from it
    stage = ""
    for it in dockerfile.instructions:
        if it.keyword == "FROM":
            source, *naming = it.rest.lower().split()
            shell, stage = shells.get(source, _DEFAULT_SHELL), "".join(naming[-1:])
        elif it.keyword == "SHELL":
            shell = _shell_of(it)
        shells[stage] = shell
        if not it.heredocs:
            instructions.append(it)
        elif it.keyword == "RUN":
            command = json.dumps([*shell, _script(it)], ensure_ascii=False)
            instructions.append(replace(it, rest=command, heredocs=()))
        else:
            instructions.append(_copy(it, files))
    return replace(dockerfile, instructions=tuple(instructions)), files


def _shell_of(it: Instruction) -> list[str]:
    try:
        return [str(word) for word in json.loads(it.rest)]
    except (ValueError, TypeError):
        raise ClusterError(f'line {it.line}: SHELL takes a JSON list, such as ["/bin/bash", "-c"]') from None


def _script(it: Instruction) -> str:
    first = it.heredocs[0]
    if it.rest != first.opener:
        return f"{it.rest}\n" + "".join(heredoc.closed for heredoc in it.heredocs)
    if not first.body.startswith("#!"):
        return first.body
    return (
        f"script=$(mktemp) && trap 'rm -f \"$script\"' EXIT && cat >\"$script\" <<'{first.name}'\n"
        f'{first.closed}chmod +x "$script" && "$script"\n'
    )


def _copy(it: Instruction, files: dict[str, str]) -> Instruction:
    *sources, target = it.rest.split()
    if sources != [heredoc.opener for heredoc in it.heredocs] or any(map(_is_template, it.heredocs)):
        raise ClusterError(
            f"line {it.line}: with buildah, {it.keyword} takes here-documents only by themselves, and with a"
            " quoted name (<<'EOF') if they hold $ or a backslash; or use --builder docker"
        )
    names = [f"{it.line}/{heredoc.name.replace('/', '_')}" for heredoc in it.heredocs]
    files.update(zip(names, (heredoc.body for heredoc in it.heredocs), strict=True))
    return Instruction(it.line, "COPY", (*it.flags, f"--from={CONTEXT}"), " ".join([*names, target]))


def _is_template(heredoc: Heredoc) -> bool:
    return not heredoc.opener.endswith(("'", '"')) and bool(set(heredoc.body) & set("$\\"))
