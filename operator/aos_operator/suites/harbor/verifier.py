"""Where a step's grader runs, and what it runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from aos_operator.suites.checks import CHECKS_FILE, read_checks
from aos_operator.suites.harbor.config import DEFAULT_TIMEOUT, TaskFile, VerifierTable
from aos_operator.suites.harbor.environment import (
    Container,
    has_definition,
    network,
    read_container,
    variables,
)
from aos_operator.suites.harbor.ignore import read_unignored
from aos_operator.suites.paths import SuitePath, UnsupportedError
from aos_operator.suites.task import TEST_SCRIPT, TESTS_FOLDER, Artifact, Grader, Upload
from aos_operator.suites.task_reader import TaskReader, find_file

_SCRIPT = f"{TESTS_FOLDER}/{TEST_SCRIPT}"
_WITH_BASH = f"exec bash {_SCRIPT}"
# A Dockerfile's COPY may have left it without its execute bit.
_FROM_IMAGE = f"[ -x {_SCRIPT} ] || chmod +x {_SCRIPT} 2>/dev/null || {_WITH_BASH}; exec {_SCRIPT}"


class VerifierLayer(NamedTuple):
    """The task's own verifier settings and tests, or a step's. A step's come second, and win."""

    table: VerifierTable
    tests: SuitePath


class GraderLocation(NamedTuple):
    container: Container
    is_separate: bool = False
    holds_tests: bool = False


def locate_grader(
    reading: TaskReader, config: TaskFile, levels: Sequence[VerifierLayer], sandbox: Container
) -> GraderLocation:
    nearest_first = levels[::-1]
    if next((it.table.mode for it in nearest_first if it.table.mode), "shared") == "shared":
        return GraderLocation(sandbox)
    own_table = next((it.table.environment for it in nearest_first if it.table.environment), None)
    table = own_table or config.environment
    if own_table and (own_table.mcp_servers or own_table.skills_dir):
        reading.note("mcp_servers and skills_dir have no effect in a verifier's environment")
    for level in nearest_first:
        image = level.table.environment.docker_image if level.table.environment else ""
        if image or has_definition(level.tests):
            if not has_definition(level.tests) and level.tests.exists:
                reading.note(f"tests/ is not uploaded: the verifier's own image must hold {_SCRIPT}")
            container = read_container(reading, table, level.tests, image, uploads_folder=False)
            return GraderLocation(container, is_separate=True, holds_tests=True)
    if own_table:
        folder, image = reading.folder / "environment", config.environment.docker_image
        return GraderLocation(
            read_container(reading, table, folder, image, uploads_folder=True), is_separate=True
        )
    return GraderLocation(sandbox, is_separate=True)


def read_grader(
    reading: TaskReader, levels: Sequence[VerifierLayer], place: GraderLocation
) -> tuple[Grader, tuple[Artifact, ...]]:
    timeout = _timeout(reading, levels)
    outputs: tuple[Artifact, ...] = ()
    if (reading.folder / CHECKS_FILE).exists:
        grader, outputs = _checks(reading, levels, timeout)
    elif place.holds_tests:
        grader = Grader(timeout, command=_command_in_image(reading, levels))
    else:
        grader = _uploaded(reading, levels, timeout)
    user, reach = place.container.user, place.container.environment.network
    for level in levels:
        user, reach = level.table.user or user, network(level.table, reach)
    env = variables(reading, grader.env, *(level.table.env for level in levels))
    return replace(grader, user=user, env=env, network=reach), outputs


def _timeout(reading: TaskReader, levels: Sequence[VerifierLayer]) -> float:
    if levels[-1].table.timeout_sec:
        return levels[-1].table.timeout_sec
    # Harbor gives such a step its default whatever the task says, so less could fail a sound task.
    longest = max(DEFAULT_TIMEOUT, levels[0].table.timeout_sec or 0)
    if longest > DEFAULT_TIMEOUT:
        reading.note(f"steps inherit verifier.timeout_sec; Harbor would give them {DEFAULT_TIMEOUT:g}")
    return longest


def _uploaded(reading: TaskReader, levels: Sequence[VerifierLayer], timeout: float) -> Grader:
    layers = [read_unignored(reading, level.tests, TEST_SCRIPT) for level in levels]
    by_path = {file.path: file for layer in layers for file in layer}
    for path in by_path if len(layers) > 1 else ():
        if clash := next((it for it in Path(path).parents if str(it) in by_path), None):
            raise UnsupportedError(
                f"{levels[-1].tests}/{clash} is a file in one tests/ and a folder in the other; rename one"
            )
    uploads = (Upload(TESTS_FOLDER, tuple(by_path[path] for path in sorted(by_path))),)
    for level, layer in zip(levels[::-1], layers[::-1], strict=True):
        if find_file(layer, TEST_SCRIPT):
            is_direct = reading.has_shebang(level.tests / TEST_SCRIPT)
            return Grader(timeout, uploads) if is_direct else Grader(timeout, uploads, _WITH_BASH)
    raise UnsupportedError(
        f"{levels[-1].tests / TEST_SCRIPT} is missing; add it, or a {CHECKS_FILE} beside task.toml"
    )


def _command_in_image(reading: TaskReader, levels: Sequence[VerifierLayer]) -> str:
    """A test.sh beside the verifier's Dockerfile is taken to be the one that its image holds."""
    for level in levels[::-1]:
        if has_definition(level.tests):
            script = level.tests / TEST_SCRIPT
            return _WITH_BASH if script.exists and not reading.has_shebang(script) else _FROM_IMAGE
    return _FROM_IMAGE


def _checks(
    reading: TaskReader, levels: Sequence[VerifierLayer], timeout: float
) -> tuple[Grader, tuple[Artifact, ...]]:
    for script in (level.tests / TEST_SCRIPT for level in levels):
        if script.exists:
            raise UnsupportedError(f"{script} and {CHECKS_FILE} would both grade the task; keep one")
    return read_checks(Path(reading.folder), reading.root, reading.contents, timeout)
