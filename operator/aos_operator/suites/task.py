"""The one Task model. File contents are kept apart from it, by digest, so that they can be streamed."""

from msgspec import Struct

FORMAT = 1

DEFAULT_IMAGE = "aos-operator/sandbox:local"
SOLUTION_SCRIPT = "solve.sh"
TEST_SCRIPT = "test.sh"


class Stored(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Fields at their default are not written, so a new field leaves existing digests as they are."""


class File(Stored, frozen=True):
    path: str  # relative
    digest: str
    size: int
    executable: bool = False


class Upload(Stored, frozen=True):
    """Files to copy into a folder of the sandbox. A relative folder is under the task's working directory."""

    folder: str
    files: tuple[File, ...]


class Grader(Stored, frozen=True):
    files: tuple[File, ...]  # TEST_SCRIPT and what it needs
    timeout: float
    exit_code_counts: bool = False  # with no reward file, exit 0 earns 1 and anything else 0


class Task(Stored, frozen=True):
    id: str
    instruction: str
    image: str
    grader: Grader
    workdir: str | None = None
    millicores: int | None = None
    memory_bytes: int | None = None
    timeout: float | None = None
    inputs: tuple[Upload, ...] = ()
    solution: tuple[File, ...] = ()  # SOLUTION_SCRIPT and what it needs


class Suite(Stored, frozen=True):
    format: int
    tasks: tuple[Task, ...]
