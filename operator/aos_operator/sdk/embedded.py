"""Controls the embedded cluster. A step that needs root runs this module again through sudo.

These functions print their progress to stderr, since a step under sudo is another process.
They raise SetupError.
"""

import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from aos_operator.embedded import lifecycle
from aos_operator.errors import AosError, SetupError
from aos_operator.host import privileges
from aos_operator.host.home import Home
from aos_operator.images.tasks.jobs import Outcome, Request


def print_progress(message: str) -> None:
    # One write, so that the lines of builds that run side by side stay whole.
    sys.stderr.write(f"{message}\n")


def home() -> Home:
    """The folder that holds the embedded cluster's programs, kubeconfig and store."""
    return Home.default()


def cluster_up(
    *, operator: bool = True, monitoring: bool = False, internet: bool | None = None, nodes: int | None = None
) -> Home:
    """Start the cluster and the operator, or bring them up to date."""
    options = {"operator": operator, "monitoring": monitoring, "internet": internet, "nodes": nodes}
    run_as_root("up", json.dumps(options))
    return home()


def cluster_down() -> None:
    """Stop the cluster and drop its objects. Results and images stay."""
    if home().root.exists():
        run_as_root("down")


def load_images(archives: Sequence[Path]) -> None:
    """Import docker-archive or OCI files, so that pods can use their images."""
    run_as_root("load", *(str(archive.absolute()) for archive in archives))


def build_desktop_image() -> None:
    """Put aos-operator/desktop:local into the cluster. It is built first, unless it is up to date."""
    run_as_root("desktop")


def build_task_images(request: Request) -> list[Outcome]:
    """Build into the embedded cluster as root, or push as the caller, with the caller's registry logins."""
    if request.push:
        return lifecycle.build_task_images(request, home(), print_progress)
    with tempfile.TemporaryDirectory() as folder:
        # Root overwrites the request with the outcomes. The caller creates the file, and so still owns it.
        file = Path(folder) / "build.json"
        file.write_bytes(msgspec.json.encode(request))
        run_as_root("build", str(file))
        return msgspec.json.decode(file.read_bytes(), type=list[Outcome])


def run_as_root(action: str, *arguments: str) -> None:
    if reason := privileges.why_host_unsupported():
        raise SetupError(f"Real pods cannot run here: {reason}.")
    if privileges.is_root():
        _perform(action, *arguments)
    else:
        privileges.run_module_as_root(home(), __name__, action, *arguments)


def _perform(action: str, *arguments: str) -> None:
    match action:
        case "up":
            lifecycle.up(home(), **json.loads(arguments[0]), report=print_progress)
        case "down":
            lifecycle.down(home(), report=print_progress)
        case "load":
            lifecycle.load(home(), list(map(Path, arguments)), report=print_progress)
        case "desktop":
            lifecycle.build_desktop_image(home(), print_progress)
        case "build":
            file = Path(arguments[0])
            request = msgspec.json.decode(file.read_bytes(), type=Request)
            file.write_bytes(
                msgspec.json.encode(lifecycle.build_task_images(request, home(), print_progress))
            )
        case "install":
            from aos_operator.install import root_steps

            root_steps.run_step(arguments[0], home(), print_progress)
        case _:
            raise SetupError(f"There is no action {action!r}.")


if __name__ == "__main__":
    try:
        _perform(*sys.argv[1:])
    except AosError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
