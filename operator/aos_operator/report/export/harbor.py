"""Exports a run as Harbor jobs: one job per setting, holding one Harbor trial per task and attempt."""

import hashlib
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from aos_operator.api.names import fingerprint, sanitize_name
from aos_operator.api.scripted import model_label
from aos_operator.report.document import ISOLATED
from aos_operator.report.export.files import write, write_artifacts, write_json
from aos_operator.report.export.trajectories import new_trajectory, read_trajectories
from aos_operator.report.loading import read_status, replay_journals
from aos_operator.store.archive import RunArchive
from aos_operator.stream.events import Turn
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.spend import Spend
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import Grade, Outcome
from aos_operator.trajectory.atif import Trajectory, iso_time

Json = dict[str, Any]

# The outcomes for which Harbor has an exception name.
_EXCEPTIONS = {Outcome.TIMED_OUT: "AgentTimeoutError", Outcome.GAVE_UP: "NonZeroAgentExitCodeError"}


def export_harbor(archive: RunArchive, folder: Path) -> int:
    """Return the number of Harbor trials written."""
    exporter = _Exporter(archive, folder)
    for _, (record, turns, _) in replay_journals(archive.journal_files()):
        if record.has_finished:
            exporter.add(record, turns)
    return exporter.finish()


class _Exporter:
    def __init__(self, archive: RunArchive, folder: Path) -> None:
        suite = archive.suite()
        self._archive = archive
        self._folder = folder
        self._definitions = {task.id: task for task in suite.tasks} if suite else {}
        self._excluded = set(archive.stored.design.excluded)
        self._jobs: defaultdict[str, list[Json]] = defaultdict(list)
        spec = archive.stored.resource["spec"]
        self._agent = {"name": spec["agent"]["kind"], "model_name": model_label(spec) or None}

    def add(self, record: TrialRecord, turns: Sequence[Turn]) -> None:
        header = record.header
        job = f"{header.run}__{f'stream-{header.policy.name}' if header.policy else ISOLATED}"
        names = {
            it.id: f"{sanitize_name(it.id, 32)}__{fingerprint(header.trial, it.id, length=12)}"
            for it in self._exported(record)
        }
        if not names:
            return
        # An agent that managed the stream has one trajectory. The first exported trial holds it.
        first = next(iter(names.values()))
        folders = {task: self._folder / job / name / "agent" for task, name in (names | {"": first}).items()}
        trajectories = read_trajectories(self._archive, record, turns, folders)
        holder = first if "" in trajectories else ""
        for task in self._exported(record):
            name = names[task.id]
            trajectory = trajectories.get("" if holder == name else task.id)
            result = self._result(record, task, name, trajectory.spend if trajectory else Spend(), holder)
            self._write_trial(self._folder / job / name, record, task, trajectory, result)
            self._jobs[job].append(result)

    def finish(self) -> int:
        status, stored = read_status(self._archive), self._archive.stored
        for job, trials in self._jobs.items():
            config = {"job_name": job, "n_attempts": stored.design.attempts, "agents": [self._agent]}
            write_json(self._folder / job / "config.json", config)
            result = {
                "id": self._id(job),
                "started_at": status.start_time or stored.resource["metadata"]["creationTimestamp"],
                "updated_at": status.completion_time,
                "finished_at": status.completion_time,
                "n_total_trials": len(trials),
                "stats": _stats(trials, "__".join(filter(None, [*self._agent.values(), "adhoc"]))),
            }
            write_json(self._folder / job / "result.json", result)
        return sum(map(len, self._jobs.values()))

    def _exported(self, record: TrialRecord) -> Iterator[TaskRecord]:
        tasks = record.tasks.values()
        return (it for it in tasks if it.outcome is not Outcome.CANCELLED and it.id not in self._excluded)

    def _write_trial(
        self, folder: Path, record: TrialRecord, task: TaskRecord, trajectory: Trajectory | None, result: Json
    ) -> None:
        header, definition = record.header, self._definitions.get(task.id)
        is_first = task is next(self._exported(record))
        write_json(folder / "result.json", result)
        write_json(folder / "config.json", result["config"])

        def output(role: str, of: str = task.id) -> bytes:
            sources = [it for owner, it in record.outputs if owner == of and it.partition(".")[0] == role]
            keys = (self._archive.keys.output(header.trial, header.retry, of, it) for it in sources)
            return b"".join(map(self._archive.read_required, keys))

        agent_output, rewards = output("agent"), result["verifier_result"]
        exception = result["exception_info"] and result["exception_info"]["exception_message"]
        files = {
            "agent/output.txt": agent_output,
            "agent/manager.txt": output("agent", of="") if is_first else b"",
            "verifier/test-stdout.txt": output("grader"),
            "verifier/reward.json": rewards and msgspec.json.encode(rewards["rewards"]),
            "exception.txt": exception and exception.encode(),
        }
        for name, content in files.items():
            if content:
                write(folder / name, content)
        if task.started is not None and not header.model:
            instruction = "\n".join(it.instruction for it in definition.steps) if definition else ""
            trajectory = new_trajectory(record)
            trajectory.add_without_model(
                instruction, agent_output.decode(errors="replace"), task.started, task.ended
            )
        if trajectory and (document := trajectory.document(result["id"])):
            write_json(folder / "agent/trajectory.json", document)
        if task.artifacts and definition:
            kept = task.artifacts[-1]
            key = self._archive.keys.artifacts(header.trial, header.retry, task.id, kept.step)
            write_artifacts(self._archive, key, definition.steps[kept.step].artifacts, kept.workdir, folder)

    def _result(self, record: TrialRecord, task: TaskRecord, name: str, spend: Spend, holder: str) -> Json:
        header, graded, place = record.header, task.graded, {"path": task.id}
        stream = {"workload": header.workload, "tier": header.tier, "released_sec": task.released}
        metadata = {"trial": header.trial, "attempt": header.attempt, "outcome": task.outcome}
        definition = self._definitions.get(task.id, [header.suite_digest, task.id])
        rewards = (graded.rewards if graded else {}) | {"reward": task.reward}
        return {
            "id": self._id(name),
            "task_name": task.id,
            "trial_name": name,
            "trial_uri": f"aos-operator://{self._archive.keys.try_folder(header.trial, header.retry)}",
            "task_id": place,
            "task_checksum": hashlib.sha256(msgspec.json.encode(definition)).hexdigest(),
            "config": {"task": place, "trial_name": name, "agent": self._agent},
            "agent_info": {
                "name": header.agent,
                "version": record.agent_version or "unknown",
                "model_info": {"name": header.model} if header.model else None,
            },
            "agent_result": {
                "n_input_tokens": spend.input_tokens or None,
                "n_cache_tokens": spend.cached_tokens or None,
                "n_output_tokens": spend.output_tokens or None,
                "cost_usd": spend.usd or None,
                "metadata": metadata
                | (stream if header.policy else {})
                | ({"trajectory_in": holder} if holder else {}),
            },
            "verifier_result": None if task.reward is None else {"rewards": rewards},
            "exception_info": self._exception(record, task),
            "started_at": iso_time(record.clock_origin, task.released),
            "finished_at": iso_time(record.clock_origin, graded.at if graded else task.ended),
            "agent_execution": _phase(record, task.started, task.ended),
            "verifier": _phase(record, task.grading_started, graded.at if graded else None),
        }

    def _exception(self, record: TrialRecord, task: TaskRecord) -> Json | None:
        is_ungraded = task.grade is Grade.GRADER_ERROR
        if task.outcome is None or (task.outcome is Outcome.COMPLETED and not is_ungraded):
            return None
        created = self._archive.stored.resource["metadata"]["creationTimestamp"]
        return {
            "exception_type": task.grade if is_ungraded else _EXCEPTIONS.get(task.outcome, task.outcome),
            "exception_message": task.message,
            "exception_traceback": "",
            "occurred_at": iso_time(record.clock_origin, task.ended or record.latest) or created,
        }

    def _id(self, name: str) -> str:
        """Derive a UUID that is the same in every export of this run."""
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{self._archive.keys.uid}/{name}"))


def _phase(record: TrialRecord, start: float | None, end: float | None) -> Json | None:
    return (
        None
        if start is None
        else {
            "started_at": iso_time(record.clock_origin, start),
            "finished_at": iso_time(record.clock_origin, end),
        }
    )


def _stats(trials: list[Json], evaluation: str) -> Json:
    """Compute a job's statistics as Harbor does: trials weigh the same, and a missing reward counts as 0."""
    by_reward, by_exception, rewards = defaultdict(list), defaultdict(list), []
    for it in trials:
        rewards.append(it["verifier_result"]["rewards"]["reward"] if it["verifier_result"] else 0.0)
        if it["verifier_result"]:
            by_reward[rewards[-1]].append(it["trial_name"])
        if it["exception_info"]:
            by_exception[it["exception_info"]["exception_type"]].append(it["trial_name"])
    errors = sum(map(len, by_exception.values()))
    own = {
        "n_trials": sum(map(len, by_reward.values())),
        "n_errors": errors,
        "metrics": [{"mean": fmean(rewards)}],
        "reward_stats": {"reward": by_reward},
        "exception_stats": by_exception,
    }
    totals = {
        name: sum(it["agent_result"][name] or 0 for it in trials) or None
        for name in ("n_input_tokens", "n_cache_tokens", "n_output_tokens", "cost_usd")
    }
    return {
        "n_completed_trials": len(trials),
        "n_errored_trials": errors,
        "evals": {evaluation: own},
        **totals,
    }
