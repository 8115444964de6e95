"""Reads a Harbor task's docker-compose.yaml, and rejects whatever a single container cannot provide."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from aos_operator.api.problems import invisible_character_hint, syntax_error_hint
from aos_operator.stream.text import one_line
from aos_operator.suites.files import DOCKERFILE
from aos_operator.suites.harbor.config import MAIN_SERVICE, Folder, Image, Variables
from aos_operator.suites.paths import UnsupportedError
from aos_operator.suites.toml_tables import Table, parse_table

COMPOSE_FILE = "docker-compose.yaml"

_OWN_FOLDER = (".", "./", "${CONTEXT_DIR}")
_IDLE_COMMANDS = ("sleep infinity", "sh -c sleep infinity", "tail -f /dev/null")
# These keys name the container or attach to it, and change nothing that a task can observe.
_COSMETIC_KEYS = {"container_name", "tty", "stdin_open", "pull_policy", "expose", "labels"}


def _normalize_environment(variables: Any) -> Any:
    """Accept Compose's list of NAME=value too. A name without a value takes its value from the run."""
    if isinstance(variables, list) and all(isinstance(it, str) for it in variables):
        variables = {
            name: value if sign else None for name, sign, value in (it.partition("=") for it in variables)
        }
    if isinstance(variables, dict):
        return {name: f"${{{name}:-}}" if value is None else value for name, value in variables.items()}
    return variables


class MainService(Table):
    image: Image = ""
    working_dir: Folder = ""
    environment: Annotated[Variables, BeforeValidator(_normalize_environment)] = Field(default_factory=dict)


def main_service(text: str, file: str) -> MainService:
    services = _parse_services(text, file)
    if sidecars := [str(name) for name in services if name != MAIN_SERVICE]:
        raise UnsupportedError(
            f"{file} has sidecar services ({one_line(', '.join(sidecars), 100)}), and a task gets one "
            "container; start them from the image's entrypoint"
        )
    main = services.get(MAIN_SERVICE) or {}
    service = parse_table(MainService, main, f"{file}: services.{MAIN_SERVICE}")
    if keys := [key for key, value in (service.model_extra or {}).items() if not _can_be_ignored(key, value)]:
        raise UnsupportedError(
            f"{file}: services.{MAIN_SERVICE} sets {one_line(', '.join(keys), 100)}, which a sandbox cannot "
            f"honour; only image, environment and working_dir are read, so move the rest to the {DOCKERFILE}"
        )
    return service


def _parse_services(text: str, file: str) -> dict[Any, Any]:
    import yaml

    class Loader(yaml.SafeLoader):
        """Leaves numbers and booleans as text, because they may be the values of variables."""

    for tag in ("int", "float", "bool", "timestamp"):
        Loader.add_constructor(f"tag:yaml.org,2002:{tag}", lambda _, node: node.value)
    try:
        document = yaml.load(text, Loader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        hint = syntax_error_hint(text, mark.line + 1 if mark else None)
        raise UnsupportedError(f"{file} is not valid YAML: {one_line(str(error), 200)}{hint}") from error
    services = document.get("services") or {} if isinstance(document, dict) else None
    if not isinstance(services, dict):
        hint = invisible_character_hint(text)
        raise UnsupportedError(f"{file}: services must be a mapping of names to services{hint}")
    # A line that is indented with no-break spaces is valid YAML, but becomes a key at the wrong level.
    main = services.get(MAIN_SERVICE)
    for key in map(str, [*document, *services, *(main if isinstance(main, dict) else ())]):
        if hint := invisible_character_hint(key):
            raise UnsupportedError(f"{file}: the key {key[:60]!r} is not known{hint}")
    for key in ("include", "networks"):
        if document.get(key) and set(services) <= {MAIN_SERVICE}:
            raise UnsupportedError(f"{file} has {key}, which a sandbox cannot honour; remove it")
    return services


def _can_be_ignored(key: str, value: Any) -> bool:
    """Whether a sandbox already behaves as this key of the main service asks."""
    if key == "command":
        words = value if isinstance(value, list) else [value]
        return all(isinstance(it, str) for it in words) and " ".join(words) in _IDLE_COMMANDS
    if key == "build":
        build = {"context": ".", "dockerfile": DOCKERFILE} | (
            value if isinstance(value, dict) else {"context": value}
        )
        return len(build) == 2 and build["context"] in _OWN_FOLDER and build["dockerfile"] == DOCKERFILE
    return key in _COSMETIC_KEYS or key.startswith("x-")
