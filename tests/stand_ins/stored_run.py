"""Writes a run's folder as `aosctl fetch` would, with made-up journals in place of a cluster's."""

import heapq
from typing import NamedTuple

import msgspec

from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.controller.manifests import trial_name
from aos_operator.planning.design import build_design
from aos_operator.planning.plan import RunPlan, tier_of
from aos_operator.store.runs import RUN_FORMAT, StoredRun
from aos_operator.stream import events as e
from aos_operator.stream import journal
from aos_operator.stream.terms import CloseReason, Grade, Outcome
from aos_operator.suites.sources import read_inline_or_builtin
from aos_operator.suites.suite import compute_suite_digest
from tests.task_folders import write

ORIGIN = 1_800_000_000.0


class Work(NamedTuple):
    reward: float = 1.0
    seconds: float = 10.0
    message: str = ""
    turns: int = 0


def stored_run(folder, manifest, work=lambda trial, task: Work(), lost=lambda trial: None, suite=None):
    """`lost` gives the reason for which a trial is lost, if it is."""
    spec = parse_spec(RunSpec, manifest["spec"])
    plan = RunPlan(spec, suite or read_inline_or_builtin(spec.suite)[0])
    name, date = manifest["metadata"]["name"], "2027-01-15T08:00:00Z"
    metadata = manifest["metadata"] | {"namespace": "team", "uid": f"uid-{name}", "creationTimestamp": date}
    resource, trials = {"metadata": metadata, "spec": spec.to_json()}, plan.trials(name)
    digest = compute_suite_digest(plan.suite)
    for trial in trials:
        header = _header(plan, trial, trial_name(resource, trial), digest)
        events = [header, *(e.Scheduled(at=0, task=it.task, due=it.due) for it in plan.releases(trial))]
        if why := lost(trial):
            events.append(e.Aborted(at=0, reason="ErrImagePull", message=why, final=True))
        else:
            events += sorted(_played(plan, trial, header, work), key=lambda it: it.at)
        write(folder, {f"trials/{header.trial}/0/journal.jsonl": journal.encode(events)})
    count, gone = len(trials), sum(bool(lost(it)) for it in trials)
    progress = {"trials": count, "trialsRunning": 0, "trialsFinished": count, "trialsLost": gone}
    resource["status"] = {
        "phase": "Failed" if gone == count else "Succeeded",
        "startTime": date,
        "progress": progress | {"tasks": 0, "tasksFinished": 0},
    }
    stored = StoredRun(RUN_FORMAT, "0.1.0", digest, resource, build_design(plan))
    return write(
        folder, {"run.json": msgspec.json.encode(stored), "suite.json": msgspec.json.encode(plan.suite)}
    )


def _header(plan, trial, name, digest):
    return e.Opened(
        at=0,
        format=journal.FORMAT,
        run=trial.run,
        trial=name,
        setting=trial.setting,
        attempt=trial.attempt,
        retry=0,
        agent=plan.spec.agent.kind.value,
        model=plan.spec.model.label if plan.spec.model else "",
        suite_digest=digest,
        machine=plan.machine,
        time_limit=plan.time_limit(trial),
        workload=trial.workload or "",
        tier=tier_of(plan.workloads[trial.workload]) if trial.workload else "",
        policy=plan.policies.get(trial.policy),
    )


def _played(plan, trial, header, work):
    limit, pod, end = header.time_limit, f"{header.trial}-0", 0.0
    free_at = [0.0] * ((header.policy and header.policy.slots) or 1)
    yield e.SandboxReady(at=0, pod=pod, readings="cgroup-v2", node="n", images={"sandbox:1": "sha256:ab"})
    yield e.ClockStarted(at=0, unix_time=ORIGIN)
    for release in plan.releases(trial):
        task, done, start = release.task, work(trial, release.task), max(release.due, free_at[0])
        yield e.Released(at=release.due, task=task)
        if start >= limit:
            yield e.Ended(at=limit, task=task, outcome=Outcome.NEVER_STARTED, message="it waited to the end")
            continue
        stop = min(start + done.seconds, limit)
        heapq.heapreplace(free_at, stop)
        end, is_cut = max(end, stop), start + done.seconds > limit
        yield from (e.Admitted(at=start, task=task), e.Started(at=start, task=task, pod=pod))
        yield from (_turn(pod, task, number, start, stop) for number in range(done.turns))
        outcome = Outcome.TIMED_OUT if is_cut else Outcome.COMPLETED
        yield e.Ended(at=stop, task=task, outcome=outcome, message=done.message)
        grade = Grade.GRADER_ERROR if done.reward is None else Grade.GRADED
        yield e.Graded(at=stop, task=task, grade=grade, reward=0.0 if is_cut else done.reward)
    for half in range(int(2 * end) + 1):
        yield e.Sampled(at=half / 2, pod=pod, seq=half + 1, cpu_seconds=half / 2, memory_bytes=2**30)
    yield e.Closed(at=end, reason=CloseReason.TIME_LIMIT if end == limit else CloseReason.ALL_ENDED)
    yield e.PodFinished(at=end, pod=pod)
    yield e.Finished(at=end)


def _turn(pod, task, number, start, stop):
    given = 1000 * (number + 1)
    return e.Turn(
        at=stop,
        pod=pod,
        route="messages",
        task=task,
        sent=start + number / 100,
        latency=2.0,
        status=200,
        time_to_first_token=0.5,
        time_per_output_token=0.015,
        input_tokens=given,
        cached_tokens=given - 1000,
        output_tokens=100,
        context_tokens=given + 100,
        provider_tool_calls=number % 2,
        usd=0.01,
    )
