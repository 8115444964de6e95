"""One pod's share of a trial: wait for the start, run the stream, grade."""

from aos_operator.proctor.assignment import Assignment
from aos_operator.proctor.channel import SandboxLostError
from aos_operator.proctor.in_place import grade
from aos_operator.proctor.journal import PodJournal
from aos_operator.proctor.sandbox import Sandbox
from aos_operator.proctor.stream import PodStream
from aos_operator.stream.events import ClockStarted, PodFinished, SandboxLost


async def conduct(sandbox: Sandbox, journal: PodJournal, assignment: Assignment) -> None:
    rules, clock = await assignment.beginning()
    if rules.clock is None:
        journal.add(ClockStarted(at=0, unix_time=clock.unix_origin))
    grading = False
    try:
        to_grade = await PodStream(sandbox, journal, assignment, rules, clock).run()
        grading = True
        for offer in to_grade:
            await grade(sandbox, journal, clock, offer)
        journal.add(PodFinished(at=clock.now()))
    except* SandboxLostError as errors:
        error = errors.exceptions[0]
        assert isinstance(error, SandboxLostError)
        journal.add(SandboxLost(at=clock.now(), message=str(error), exited=error.exited, grading=grading))
