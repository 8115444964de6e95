"""Runs Helm 4 on the chart's release in one cluster, and adds advice to its errors."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aos_operator.errors import CommandError, SetupError, indented
from aos_operator.host import sources
from aos_operator.host.commands import output_of

RELEASE = "aos-operator"
NAMESPACE = "aos-system"
_TIMEOUT_SECONDS = 300
_MAX_REVISIONS = 5
_ERROR_LINES = 30


@dataclass(frozen=True)
class Helm:
    program: Path
    environment: Mapping[str, str]  # the variables that select the cluster
    namespace: str = NAMESPACE

    def upgrade(self, values: Sequence[str], *, create_namespace: bool, dry_run: bool = False) -> None:
        """Install or upgrade. `values` are --values and --set options; no earlier value is reused."""
        self.run(
            *("upgrade", "--install", RELEASE, str(sources.project_file("helm")), "--reset-values", *values),
            # The CRDs and the store's claim outlive a release, and kubectl may have changed any object.
            *("--take-ownership", "--server-side=true", "--force-conflicts"),
            f"--history-max={_MAX_REVISIONS}",
            # --create-namespace needs permission to create namespaces, even if this one exists.
            *(["--create-namespace"] if create_namespace else []),
            *(["--dry-run=server"] if dry_run else []),
        )

    def current_values(self) -> dict[str, Any]:
        """Return the release's user-supplied values, or {} if there is no release."""
        try:
            history = json.loads(self.run("history", RELEASE, "--output=json"))
        except SetupError as error:
            if "release: not found" in str(error):
                return {}
            raise
        revision = f"--revision={current_revision(history)}"
        return dict(json.loads(self.run("get", "values", RELEASE, revision, "--output=json")) or {})

    def run(self, *arguments: str | Path) -> str:
        command = [self.program, *arguments, f"--namespace={self.namespace}"]
        try:
            return output_of(command, timeout=_TIMEOUT_SECONDS, env=self.environment)
        except CommandError as error:
            raise SetupError(explain_error(error.output, self.namespace)) from None


def current_revision(history: Sequence[Mapping[str, Any]]) -> int:
    """Return the deployed revision, or else the latest, so that a failed upgrade's values are not reused."""
    return int(max(history, key=lambda it: (it["status"] == "deployed", it["revision"]))["revision"])


def explain_error(output: str, namespace: str) -> str:
    lines = (line for line in output.splitlines() if line.strip() and not line.startswith("level="))
    fixes = {
        "another operation": (
            "If no other helm command is running, one was interrupted. Undo it with"
            f" `helm rollback {RELEASE} -n {namespace}`, or `helm uninstall` if it was the first."
        ),
        "is forbidden: User": (
            "You lack that permission. The chart makes resource definitions, roles and PriorityClasses,"
            " so ask the cluster's administrator to install it."
        ),
        "specifications of the schema": "Correct those values. helm/values.yaml describes each.",
        "no matches for kind": "The cluster lacks that kind. Install it, or turn off the value that uses it.",
        "kubeVersion": "Upgrade Kubernetes, or choose another cluster with --context.",
    }
    fix = next((fix for words, fix in fixes.items() if words in output), "Fix that, then try again.")
    quoted = indented("\n".join(lines), lines=_ERROR_LINES)
    return f"Helm failed:\n{quoted}\n{fix}"
