"""TaskArrivals that users create: those that join the stream, and those that cannot."""

from collections.abc import Callable, Collection

import structlog

from aos_operator.api.arrival import ArrivalSpec, ArrivalStatus
from aos_operator.api.problems import suggestion
from aos_operator.api.units import seconds
from aos_operator.controller.kube.objects import ARRIVALS, Key, Object, key_of
from aos_operator.controller.services import Services
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.stream.events import Event, Sealed
from aos_operator.stream.terms import Grade, Outcome, TaskPhase
from aos_operator.stream.text import one_line

TOO_LATE = "it came after the stream had ended"

log = structlog.get_logger(__name__)


async def refuse(services: Services, arrival: Object, why: str) -> None:
    """One wrong arrival must not end a run that has gone on for hours. It is marked and does not count."""
    status = ArrivalStatus(
        phase=TaskPhase.FINISHED,
        outcome=Outcome.CANCELLED,
        grade=Grade.NOT_GRADED,
        message=one_line(f"refused: {why}"),
    )
    if arrival.get("status") == status.to_json():
        return
    if written := await services.kube.patch_status(
        ARRIVALS, key_of(arrival), status.to_merge_patch(), seen=arrival
    ):
        services.caches.user_arrivals.put(written)
        log.warning("arrival refused", arrival=key_of(arrival).name, task=arrival["spec"]["task"], why=why)
        await services.kube.announce(arrival, "Refused", why, warning=True)


async def take_in_arrivals(trial: Trial, journal: TrialJournal, take: Callable[[Event], None]) -> None:
    """Schedules each arrival as it appears, for as long as the trial runs."""
    cache, record = trial.services.caches.user_arrivals, journal.record
    run, allowed = Key(trial.key.namespace, trial.spec.run), set(trial.plan.trial_tasks(trial.spec))
    while True:
        refusals = []
        accepted = {(task.arrival, task.id) for task in record.tasks.values()}
        new = [it for it in cache.of_run(run) if (key_of(it).name, it["spec"]["task"]) not in accepted]
        for arrival in sorted(new, key=_order):
            spec = ArrivalSpec.model_validate(arrival["spec"])
            due = seconds(spec.after)
            if why := _why_refused(spec.task, allowed, journal):
                refusals.append((arrival, why))
            else:
                take(trial.scheduled(spec.task, due, at=record.latest, arrival=key_of(arrival).name))
            # Even a refused one ends the stream, which would otherwise idle until its time limit.
            if spec.last and not (record.sealed or record.closed):
                take(Sealed(at=record.latest, last_due=due))
        if unmarked := [
            (it, why) for it, why in refusals if it["status"].get("outcome") != Outcome.CANCELLED
        ]:
            for arrival, why in unmarked:
                await refuse(trial.services, arrival, why)
        else:
            await cache.changes(run)


def _order(arrival: Object) -> tuple[float, bool, str]:
    spec = arrival["spec"]
    return seconds(spec["after"]), spec["last"], key_of(arrival).name


def _why_refused(task: str, allowed: Collection[str], journal: TrialJournal) -> str | None:
    if task not in allowed:
        return f"the workload has no task {task!r}{suggestion(task, allowed)}"
    if earlier := journal.record.tasks.get(task):
        return f"task {task!r} already arrived as {earlier.arrival}"
    return TOO_LATE if journal.record.closed else None
