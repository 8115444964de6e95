"""The chart's release on one cluster, by way of Helm 4."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aos_operator.errors import ClusterError, CommandError, indented
from aos_operator.host import sources
from aos_operator.host.commands import output_of

RELEASE = "aos-operator"
NAMESPACE = "aos-system"
_HELM_SECONDS = 300
_KEPT_REVISIONS = 5
_ERROR_LINES = 30


@dataclass(frozen=True)
class Helm:
    program: Path
    environment: Mapping[str, str]  # chooses the cluster
    namespace: str = NAMESPACE

    def upgrade(self, values: Sequence[str], *, create_namespace: bool, dry_run: bool = False) -> None:
        """Installs or upgrades, to the chart's defaults and these --values and --set options alone."""
        self.run(
            *("upgrade", "--install", RELEASE, str(sources.project_file("helm")), "--reset-values", *values),
            # The definitions and the claim outlive a release, and kubectl may have written to any object.
            *("--take-ownership", "--server-side=true", "--force-conflicts"),
            f"--history-max={_KEPT_REVISIONS}",
            # It takes the right to create namespaces even if this one is there.
            *(["--create-namespace"] if create_namespace else []),
            *(["--dry-run=server"] if dry_run else []),
        )

    def earlier_values(self) -> dict[str, Any]:
        """What the release was given, without the chart's defaults. Empty if there is no release."""
        try:
            history = json.loads(self.run("history", RELEASE, "--output=json"))
        except ClusterError as error:
            if "release: not found" in str(error):
                return {}
            raise
        revision = f"--revision={revision_in_force(history)}"
        return dict(json.loads(self.run("get", "values", RELEASE, revision, "--output=json")) or {})

    def run(self, *arguments: str | Path) -> str:
        command = [self.program, *arguments, f"--namespace={self.namespace}"]
        try:
            return output_of(command, limit=_HELM_SECONDS, env=self.environment)
        except CommandError as error:
            raise ClusterError(explained(error.output, self.namespace)) from None


def revision_in_force(history: Sequence[Mapping[str, Any]]) -> int:
    """The values of an upgrade that the cluster refused are not carried on."""
    return int(max(history, key=lambda it: (it["status"] == "deployed", it["revision"]))["revision"])


def explained(output: str, namespace: str) -> str:
    lines = (line for line in output.splitlines() if line.strip() and not line.startswith("level="))
    fixes = {
        "another operation": (
            "If no other helm is at work, one was interrupted. Undo its part with"
            f" `helm rollback {RELEASE} -n {namespace}`, or `helm uninstall` if it was the first."
        ),
        "is forbidden: User": (
            "You lack that right. The chart makes resource definitions, roles and PriorityClasses,"
            " so ask the cluster's administrator to install it."
        ),
        "specifications of the schema": "Correct those values. helm/values.yaml describes each.",
        "no matches for kind": "The cluster lacks that kind. Install it, or turn off the value that uses it.",
        "kubeVersion": "Upgrade Kubernetes, or choose another cluster with --context.",
    }
    fix = next((fix for words, fix in fixes.items() if words in output), "Mend that, then try again.")
    said = indented("\n".join(lines), lines=_ERROR_LINES)
    return f"Helm refused:\n{said}\n{fix}"
