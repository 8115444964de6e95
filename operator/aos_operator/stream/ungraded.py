"""Which tasks of a finished trial can be given the grade that they lack, with no agent run again."""

from aos_operator.stream.record import TaskRecord, TrialRecord
from aos_operator.stream.terms import Grade, Outcome


def is_kept(task: TaskRecord) -> bool:
    return bool(task.kept) and all(it.step == index for index, it in enumerate(task.kept))


def ungraded_tasks(record: TrialRecord) -> set[str]:
    """Where the agent may have broken the grader, in its own sandbox or by wrecking another, the 0 stands."""

    def can_be_repeated(task: TaskRecord) -> bool:
        if task.pod != task.kept[-1].pod:
            return record.pods[task.pod].lost is None
        # Declarative checks read only the artifacts, unless they probe the sandbox.
        checks = task.graded.checks if task.graded else ()
        return task.is_excused and bool(checks) and all(it.kind != "probe" for it in checks)

    return {
        task.id
        for task in filter(is_kept, record.tasks.values())
        if not task.left_out
        if task.outcome is Outcome.INFRASTRUCTURE_ERROR
        or (task.grade is Grade.GRADER_ERROR and can_be_repeated(task))
    }
