"""Runs one pod's part of a trial: set up the containers, run the stream, and grade."""

from collections.abc import Mapping

from aos_operator.proctor.errors import InterruptedTrialError, SandboxLostError
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.run.machine import Machine
from aos_operator.proctor.run.pod_stream import PodStream
from aos_operator.proctor.sandbox.connection import Listener
from aos_operator.proctor.sandbox.control import Sandbox, SandboxCommandError
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.protocol.messages import Begin
from aos_operator.stream.events import Event, Interrupted, PodFinished
from aos_operator.stream.terms import Cause
from aos_operator.stream.text import one_line
from aos_operator.timing import unwrap_group


async def run_trial(
    sandboxes: Mapping[str, Sandbox],
    stager: FileStager,
    listener: Listener,
    journal: PodJournal,
    assignment: Assignment,
) -> None:
    """Run the pod's assignment, and journal how it ended. A grader's pod only grades."""
    begin, clock = await assignment.wait_for_begin()
    machine = Machine(sandboxes, stager, listener, journal, clock, begin)
    offers = assignment.announced | assignment.offers
    try:
        if isinstance(begin, Begin):
            agent_version = await machine.set_up(offers, begin.agent)
            to_grade = await PodStream(machine, journal, assignment, begin, clock).run(agent_version)
            await machine.grade(to_grade)
        else:
            await machine.grade_stored(offers)
        ending: Event = PodFinished(at=clock.now())
    except Exception as error:
        match unwrap_group(error):
            case SandboxLostError() as lost:
                ending = await machine.grade_after_loss(lost)
            case InterruptedTrialError() as interruption:
                ending = Interrupted(at=clock.now(), cause=interruption.cause, message=str(interruption))
            # This only happens before an agent has run. Later failures are caught and attributed to a task.
            case SandboxCommandError() as failure:
                ending = Interrupted(
                    at=clock.now(), cause=Cause.SANDBOX_UNUSABLE, message=one_line(str(failure))
                )
            case _:
                raise
    if isinstance(begin, Begin) and not begin.keeps_sandbox:
        await machine.end_surplus_containers()
    journal.add(ending)
