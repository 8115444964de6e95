"""One pod's share of a trial: wait for the start, set up, run the stream, grade."""

from aos_operator.proctor.assignment import Assignment
from aos_operator.proctor.errors import InterruptedTrialError, SandboxLostError
from aos_operator.proctor.in_place import grade
from aos_operator.proctor.journal import PodJournal
from aos_operator.proctor.sandbox import Sandbox
from aos_operator.proctor.setup import set_up
from aos_operator.proctor.stream import PodStream
from aos_operator.stream.events import Interrupted, PodFinished, SandboxLost
from aos_operator.timing import innermost


async def conduct(sandbox: Sandbox, journal: PodJournal, assignment: Assignment) -> None:
    rules, clock = await assignment.beginning()
    grading = False
    try:
        agent_version = await set_up(sandbox, rules.agent)
        to_grade = await PodStream(sandbox, journal, assignment, rules, clock).run(agent_version)
        grading = True
        for offer in to_grade:
            await grade(sandbox, journal, clock, offer)
        journal.add(PodFinished(at=clock.now()))
    except Exception as error:
        match innermost(error):
            case SandboxLostError() as loss:
                journal.add(
                    SandboxLost(at=clock.now(), message=str(loss), exited=loss.exited, grading=grading)
                )
            case InterruptedTrialError() as interruption:
                journal.add(Interrupted(at=clock.now(), cause=interruption.cause, message=str(interruption)))
            case _:
                raise
