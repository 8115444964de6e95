"""One pod's share of a trial: wait for the start, set up, run the stream, grade."""

from aos_operator.proctor.assignment import Assignment
from aos_operator.proctor.errors import InterruptedTrialError, SandboxLostError
from aos_operator.proctor.examiner import Examiner
from aos_operator.proctor.journal import PodJournal
from aos_operator.proctor.sandbox import ChoreError, Sandbox
from aos_operator.proctor.setup import check_needs, set_up_agent
from aos_operator.proctor.stream import PodStream
from aos_operator.proctor.task_shell import TaskShell
from aos_operator.protocol.messages import Begin
from aos_operator.stream.events import Interrupted, PodFinished, SandboxLost
from aos_operator.stream.terms import Cause
from aos_operator.timing import innermost


async def conduct(sandbox: Sandbox, journal: PodJournal, assignment: Assignment) -> None:
    rules, clock = await assignment.beginning()
    shell = TaskShell(sandbox, rules.grading)
    examiner = Examiner(shell, journal, clock, rules.grading)
    grading = not isinstance(rules, Begin)
    try:
        await check_needs(shell, list(assignment.offers.values()))
        if isinstance(rules, Begin):
            agent_version = await set_up_agent(sandbox, rules.agent)
            to_grade = await PodStream(shell, examiner, journal, assignment, rules, clock).run(agent_version)
            grading = True
            await examiner.conclude(to_grade)
        else:
            for offer in assignment.offers.values():
                await examiner.grade_kept(offer)
        journal.add(PodFinished(at=clock.now()))
    except Exception as error:
        match innermost(error):
            case SandboxLostError() as loss:
                journal.add(
                    SandboxLost(at=clock.now(), message=str(loss), exited=loss.exited, grading=grading)
                )
            case InterruptedTrialError() as interruption:
                journal.add(Interrupted(at=clock.now(), cause=interruption.cause, message=str(interruption)))
            # Once an agent has run, these are caught where they can be laid to a task.
            case ChoreError() as unfit:
                journal.add(Interrupted(at=clock.now(), cause=Cause.SANDBOX_UNUSABLE, message=str(unfit)))
            case _:
                raise
