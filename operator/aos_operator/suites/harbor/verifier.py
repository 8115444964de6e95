"""Reads a Harbor task's verifier, which is Harbor's word for the grader: where it runs, and what it runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from aos_operator.suites.checks import CHECKS_FILE, read_checks
from aos_operator.suites.files import read_head
from aos_operator.suites.harbor.compose.project import COMPOSE_FILE
from aos_operator.suites.harbor.config import DEFAULT_TIMEOUT, TaskFile, VerifierTable
from aos_operator.suites.harbor.environment import (
    Container,
    has_definition,
    network,
    read_container,
    variables,
)
from aos_operator.suites.harbor.ignore import read_unignored
from aos_operator.suites.harbor.scripts import MAX_SCRIPT_BYTES, Script, read_scripts
from aos_operator.suites.paths import SuitePath, UnsupportedError
from aos_operator.suites.task import REWARD_FOLDER, TEST_SCRIPT, TESTS_FOLDER, Artifact, Grader, Upload
from aos_operator.suites.task_reader import TaskReader, find_file

_OUTPUT_NAME = "test-stdout.txt"
OUTPUT_FILE = f"{REWARD_FOLDER}/{_OUTPUT_NAME}"  # where Harbor sends the output of test.sh

_SCRIPT = f"{TESTS_FOLDER}/{TEST_SCRIPT}"
_WITH_BASH = f"exec bash {_SCRIPT}"
# A Dockerfile's COPY may have left the script without its execute bit.
_FROM_IMAGE = f"[ -x {_SCRIPT} ] || chmod +x {_SCRIPT} 2>/dev/null || {_WITH_BASH}; exec {_SCRIPT}"


class VerifierLayer(NamedTuple):
    """The verifier settings and tests/ folder of the task, or of one step. A step's layer comes last and
    wins."""

    table: VerifierTable
    tests: SuitePath


class GraderLocation(NamedTuple):
    """The container in which the grader runs. `holds_tests` means that its image already contains the
    tests."""

    container: Container
    is_separate: bool = False
    holds_tests: bool = False


def locate_grader(
    reader: TaskReader, config: TaskFile, layers: Sequence[VerifierLayer], sandbox: Container
) -> GraderLocation:
    nearest_first = layers[::-1]
    if next((it.table.mode for it in nearest_first if it.table.mode), "shared") == "shared":
        return GraderLocation(sandbox)
    own_table = next((it.table.environment for it in nearest_first if it.table.environment), None)
    table = own_table or config.environment
    if own_table and (own_table.mcp_servers or own_table.skills_dir):
        reader.note("mcp_servers and skills_dir have no effect in a verifier's environment")
    for layer in nearest_first:
        image = layer.table.environment.docker_image if layer.table.environment else ""
        if image or has_definition(layer.tests):
            if not has_definition(layer.tests) and layer.tests.exists:
                reader.note(f"tests/ is not uploaded: the verifier's own image must hold {_SCRIPT}")
            container = read_container(reader, table, layer.tests, image, uploads_folder=False)
            if container.services:
                raise UnsupportedError(
                    f"{layer.tests / COMPOSE_FILE} has services, and a separate verifier gets one container; "
                    f"start them from {TEST_SCRIPT}"
                )
            return GraderLocation(container, is_separate=True, holds_tests=True)
    if own_table:
        folder, image = reader.folder / "environment", config.environment.docker_image
        return GraderLocation(
            read_container(reader, table, folder, image, uploads_folder=True), is_separate=True
        )
    return GraderLocation(sandbox, is_separate=True)


def read_grader(
    reader: TaskReader, layers: Sequence[VerifierLayer], location: GraderLocation
) -> tuple[Grader, tuple[Artifact, ...]]:
    timeout = _grader_timeout(reader, layers)
    outputs: tuple[Artifact, ...] = ()
    if (reader.folder / CHECKS_FILE).exists:
        grader, outputs = _checks_grader(reader, layers, timeout)
    elif location.holds_tests:
        grader = Grader(timeout, command=_command_in_image(reader, layers))
    else:
        grader = _uploaded_grader(reader, layers, timeout)
    user, egress = location.container.user, location.container.environment.network
    for layer in layers:
        user, egress = layer.table.user or user, network(layer.table, egress)
    env = variables(reader, grader.env, *(layer.table.env for layer in layers))
    return replace(grader, user=user, env=env, network=egress), outputs


def read_test_scripts(
    reader: TaskReader, layers: Sequence[VerifierLayer], location: GraderLocation, grader: Grader
) -> list[Script]:
    """Return the scripts that the grader uploads, or else the test.sh beside its image's Dockerfile."""
    if not location.holds_tests:
        return [
            it for upload in grader.uploads for it in read_scripts(reader.contents, "tests", upload.files)
        ]
    folder = next((layer.tests for layer in layers[::-1] if has_definition(layer.tests)), None)
    if folder is None or not (script := folder / TEST_SCRIPT).exists:
        return []
    text = read_head(script, reader.root, MAX_SCRIPT_BYTES).decode(errors="replace")
    return [Script(f"tests/{TEST_SCRIPT}", text)]


def with_output_file(grader: Grader, tests: Sequence[Script]) -> Grader:
    """Send the grader's output to Harbor's file if a test may read it there, and print it afterwards.

    A pipe to tee would print it sooner, but the test could then read the file before its last line arrived.
    """
    if not any(_OUTPUT_NAME in script.text for script in tests):
        return grader
    command = f"({grader.command}) > {OUTPUT_FILE} 2>&1; code=$?; cat {OUTPUT_FILE}; exit $code"
    return replace(grader, command=command)


def _grader_timeout(reader: TaskReader, layers: Sequence[VerifierLayer]) -> float:
    if layers[-1].table.timeout_sec:
        return layers[-1].table.timeout_sec
    # Harbor gives a step without a timeout the default, even if the task sets less. Allow at least as much.
    longest = max(DEFAULT_TIMEOUT, layers[0].table.timeout_sec or 0)
    if longest > DEFAULT_TIMEOUT:
        reader.note(f"steps inherit verifier.timeout_sec; Harbor would give them {DEFAULT_TIMEOUT:g}")
    return longest


def _uploaded_grader(reader: TaskReader, layers: Sequence[VerifierLayer], timeout: float) -> Grader:
    files_by_layer = [read_unignored(reader, layer.tests, TEST_SCRIPT) for layer in layers]
    by_path = {file.path: file for files in files_by_layer for file in files}
    for path in by_path if len(files_by_layer) > 1 else ():
        if clash := next((it for it in Path(path).parents if str(it) in by_path), None):
            raise UnsupportedError(
                f"{layers[-1].tests}/{clash} is a file in one tests/ and a folder in the other; rename one"
            )
    uploads = (Upload(TESTS_FOLDER, tuple(by_path[path] for path in sorted(by_path))),)
    for layer, files in zip(layers[::-1], files_by_layer[::-1], strict=True):
        if find_file(files, TEST_SCRIPT):
            is_direct = reader.has_shebang(layer.tests / TEST_SCRIPT)
            return Grader(timeout, uploads) if is_direct else Grader(timeout, uploads, _WITH_BASH)
    raise UnsupportedError(
        f"{layers[-1].tests / TEST_SCRIPT} is missing; add it, or a {CHECKS_FILE} beside task.toml"
    )


def _command_in_image(reader: TaskReader, layers: Sequence[VerifierLayer]) -> str:
    """Return the command that runs the image's own test.sh.

    A test.sh next to the verifier's Dockerfile is assumed to be the one in the image.
    """
    for layer in layers[::-1]:
        if has_definition(layer.tests):
            script = layer.tests / TEST_SCRIPT
            return _WITH_BASH if script.exists and not reader.has_shebang(script) else _FROM_IMAGE
    return _FROM_IMAGE


def _checks_grader(
    reader: TaskReader, layers: Sequence[VerifierLayer], timeout: float
) -> tuple[Grader, tuple[Artifact, ...]]:
    for script in (layer.tests / TEST_SCRIPT for layer in layers):
        if script.exists:
            raise UnsupportedError(f"{script} and {CHECKS_FILE} would both grade the task; keep one")
    return read_checks(Path(reader.folder), reader.root, reader.contents, timeout)
