"""Builds the BenchmarkRuns of a campaign as the API server would show them."""

from typing import Any

from aos_operator.api.names import CAMPAIGN_LABEL


def member(
    name: str,
    spent: float = 0,
    cap: float | None = None,
    phase: str = "Running",
    *,
    ended: int = 0,
    campaign: str = "spring",
    **spec: Any,
) -> dict[str, Any]:
    """A run with four trials. `ended` is the hour at which it ended."""
    done = 4 if ended else 1
    progress = {"trials": 4, "trialsRunning": 0, "trialsFinished": done, "trialsLost": 0}
    return {
        "metadata": {
            "namespace": "evals",
            "name": name,
            "uid": f"uid-{name}",
            "generation": 1,
            "creationTimestamp": "2026-01-01T00:00:00Z",
            "labels": {CAMPAIGN_LABEL: campaign},
        },
        "spec": {"model": {"prices": {}}, "budget": {} if cap is None else {"campaignUsd": cap}} | spec,
        "status": {
            "phase": "Succeeded" if ended and phase == "Running" else phase,
            "observedGeneration": 1,
            "model": {"turns": 1, "turnsWithoutUsage": 0, "lostSeconds": 0, "costUsd": spent},
            "progress": progress | {"tasks": 4, "tasksFinished": done},
        }
        | ({"completionTime": f"2026-01-01T{ended:02}:00:00Z"} if ended else {}),
    }
