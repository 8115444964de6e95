"""In-place grading: one grader at a time in the sandbox, with nothing else running."""

from shlex import quote

from aos_operator.grading import reward
from aos_operator.grading.verdict import GraderRun, verdict
from aos_operator.link.messages import Offer
from aos_operator.proctor.journal import PodJournal
from aos_operator.proctor.sandbox import ChoreError, Sandbox, enter
from aos_operator.stream.events import Graded
from aos_operator.stream.terms import Grade, Outcome
from aos_operator.suites.task import TEST_SCRIPT, Upload
from aos_operator.timing import Clock

TESTS_FOLDER = "/tests"

# Whatever the agent or the last grader left in these folders goes, planted rewards with it.
_CLEAR = f"rm -rf {TESTS_FOLDER} {reward.FOLDER}\nmkdir -p {reward.FOLDER}\n"

# Prints the file's name and then its content. A pipe or a device is not a reward file.
_READ_REWARD = f"""\
for name in {" ".join(reward.FILE_NAMES)}; do
    if [ -f {reward.FOLDER}/$name ]; then
        echo $name
        exec head -c {reward.SIZE_LIMIT + 1} {reward.FOLDER}/$name
    fi
done"""


async def grade(sandbox: Sandbox, journal: PodJournal, clock: Clock, offer: Offer) -> None:
    try:
        run = await _run_grader(sandbox, journal, clock, offer)
    except ChoreError as error:
        message = f"the sandbox is too broken to grade: {error}"
        journal.add(
            Graded(
                at=clock.now(),
                task=offer.task,
                grade=Grade.NOT_GRADED,
                reward=0.0,
                message=message,
                outcome=Outcome.SANDBOX_BROKEN,
            )
        )
        await sandbox.stop_all()
        return
    result, points, message = verdict(offer.grader, run)
    journal.add(
        Graded(
            at=clock.now(),
            task=offer.task,
            grade=result,
            reward=points,
            message=message,
            exit_code=run.exit_code,
        )
    )


async def _run_grader(sandbox: Sandbox, journal: PodJournal, clock: Clock, offer: Offer) -> GraderRun:
    await sandbox.deliver([Upload(TESTS_FOLDER, offer.grader.files)], offer.workdir, first=_CLEAR)
    with sandbox.command() as command:
        await command.start(
            f"{enter(offer.workdir)}export AOS_TASK_ID={quote(offer.task)}\nexec {TESTS_FOLDER}/{TEST_SCRIPT}"
        )
        in_time = await command.wait(offer.grader.timeout)
        # A grader runs the agent's programs, and one of those could stay behind to rewrite the reward.
        await sandbox.stop_all()
    journal.keep_output(clock.now(), offer.task, "grader", command.output)
    name, _, content = (await sandbox.chore(_READ_REWARD)).partition(b"\n")
    found = name.decode(errors="replace")
    reward_file = (found, content) if found in reward.FILE_NAMES else None
    return GraderRun(command.exit_code, not in_time, command.output.content(), reward_file)
