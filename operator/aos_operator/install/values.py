"""Turns the user's chart values into Helm options, and lets Helm merge them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from aos_operator.chart.helm import Helm
from aos_operator.errors import SetupError
from aos_operator.stream.text import one_line

_MAX_FILE_BYTES = 1 << 20


class InvalidValuesError(SetupError, ValueError):
    """The user's chart values are malformed, or the chart rejects them."""


def user_options(files: Sequence[Path], settings: Sequence[str], folder: Path) -> list[str]:
    """Validates --values files and --set options, and returns them as Helm options.

    Each file is copied into `folder`, because it is read several times and may be a pipe.
    """
    options = []
    for index, file in enumerate(files):
        (copy := folder / f"given-{index}.yaml").write_bytes(_read_values_file(file))
        options.append(f"--values={copy}")
    for setting in settings:
        key, equals, _ = setting.partition("=")
        # Helm silently ignores a key with an unclosed bracket.
        if not equals or key.count("[") != key.count("]"):
            raise InvalidValuesError(
                f"--set {one_line(setting)} is malformed. Write KEY=VALUE, as in replicas=1."
            )
    return [*options, *(f"--set={setting}" for setting in settings)]


def file_option(values: Mapping[str, Any], path: Path) -> str:
    path.write_text(json.dumps(values))
    return f"--values={path}"


def merge_values(helm: Helm, options: Sequence[str], folder: Path) -> dict[str, Any]:
    """Returns the values that these options add up to, by rendering a chart that prints its values."""
    chart = folder / "echo"
    (chart / "templates").mkdir(parents=True, exist_ok=True)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: echo\nversion: 1.0.0\n")
    (chart / "templates" / "values.yaml").write_text("values: {{ toJson .Values | quote }}\n")
    try:
        printed = helm.run("template", chart, *options)
    except SetupError as error:
        raise InvalidValuesError(str(error)) from None
    return dict(json.loads(yaml.safe_load(printed)["values"]))


def _read_values_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidValuesError(
            f"Cannot read {path}: {error.strerror}. Check the path of --values."
        ) from None
    if len(content) > _MAX_FILE_BYTES:
        raise InvalidValuesError(f"{path} is over {_MAX_FILE_BYTES >> 20} MiB. Pass a file of chart values.")
    try:
        documents = list(yaml.safe_load_all(content))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        # The parser's own message would quote the file, which may contain secrets.
        mark = getattr(error, "problem_mark", None)
        raise InvalidValuesError(
            f"{path} is not valid YAML. Fix it{f' at line {mark.line + 1}' if mark else ''}."
        ) from None
    if not all(isinstance(it, dict | None) for it in documents):
        raise InvalidValuesError(f"{path} must hold a mapping, like helm/values.yaml.")
    return content
