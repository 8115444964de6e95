"""Applies the example run with kubectl, follows it, and prints what it measured."""

import json
import subprocess
import time
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.live import Live

from aos_operator.api.names import RUN_LABEL
from aos_operator.api.run_status import Phase, RunStatus
from aos_operator.api.trial import TrialSpec, TrialStatus
from aos_operator.cli.results_view import Trial, live_view, progress_line, results_table, trial_line
from aos_operator.cluster.errors import ClusterError
from aos_operator.cluster.home import Home

TIME_LIMIT = 15 * 60
_KUBECTL_LIMIT = 120
_POLL_SECONDS = 1.0
# Without a terminal, progress is printed as lines: one per finished trial, and one at least this often.
_PLAIN_PROGRESS_SECONDS = 10.0

NOT_A_MODEL = (
    "The agent is each task's reference solution, not a model. A seeded pause stands in for thinking time,\n"
    "so every point lost is lost to the queue and the time limit."
)


def run_demo(home: Home, example: Path) -> bool:
    console = Console(highlight=False, markup=False)
    console.print(f"\nRunning {example.parent.name}/{example.name}.\n{NOT_A_MODEL}\n", soft_wrap=True)
    # Every figure must come from this run, so an earlier one of the same name goes first.
    _kubectl(home, "delete", "-f", str(example), "--ignore-not-found", "--cascade=foreground")
    name = json.loads(_kubectl(home, "apply", "-f", str(example), "-o", "json"))["metadata"]["name"]
    status = _follow(home, name, console)
    console.print(results_table(status.results))
    if status.phase is not Phase.SUCCEEDED or (status.progress and status.progress.trials_lost):
        console.print(f"{status.phase}: {status.message}", soft_wrap=True)
    console.print(f"Measured just now on real pods. {NOT_A_MODEL}", soft_wrap=True)
    console.print(
        f'\nTo look around: eval "$(.venv/bin/aosctl cluster env)"; kubectl get benchmarkrun,taskarrivals\n'
        f"To stop the cluster: .venv/bin/aosctl cluster down. Journals stay in {home.store}.",
        soft_wrap=True,
    )
    return status.phase is Phase.SUCCEEDED


def _follow(home: Home, name: str, console: Console) -> RunStatus:
    began = printed_at = time.monotonic()
    reported: set[TrialSpec] = set()
    with Live(console=console, auto_refresh=False, transient=True) as live:
        while (elapsed := time.monotonic() - began) < TIME_LIMIT:
            status = RunStatus.model_validate(_get(home, "benchmarkrun", name)["status"])
            trials = [
                _trial(item) for item in _get(home, "benchmarktrials", "-l", f"{RUN_LABEL}={name}")["items"]
            ]
            running = [trial for trial in trials if not trial[1].phase.is_final]
            for spec, state in trials:
                if state.phase.is_final and spec not in reported:
                    reported.add(spec)
                    console.print(f"[{elapsed:3.0f}s] {trial_line(spec, state)}", soft_wrap=True)
            if status.phase.is_final:
                return status
            if console.is_terminal:
                live.update(live_view(status, running, elapsed), refresh=True)
            elif time.monotonic() - printed_at > _PLAIN_PROGRESS_SECONDS:
                printed_at = time.monotonic()
                lines = [
                    progress_line(status),
                    *(trial_line(*trial) for trial in running if not trial[0].task),
                ]
                console.print(f"[{elapsed:3.0f}s] {'; '.join(lines)}", soft_wrap=True)
            time.sleep(_POLL_SECONDS)
    raise ClusterError(
        f"The run did not end within {TIME_LIMIT} s. See why with: kubectl describe benchmarkrun {name}"
    )


def _trial(item: dict[str, Any]) -> Trial:
    return TrialSpec.model_validate(item["spec"]), TrialStatus.model_validate(item["status"])


def _get(home: Home, *arguments: str) -> Any:
    return json.loads(_kubectl(home, "get", *arguments, "-o", "json"))


def _kubectl(home: Home, *arguments: str) -> str:
    command = [str(home.kubectl), "--kubeconfig", str(home.kubeconfig), *arguments]
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=_KUBECTL_LIMIT
        ).stdout
    except subprocess.CalledProcessError as error:
        raise ClusterError(f"kubectl {arguments[0]} failed: {error.stderr.strip()}") from error
    except subprocess.TimeoutExpired as error:
        raise ClusterError(f"kubectl {arguments[0]} did not finish within {_KUBECTL_LIMIT} s.") from error
