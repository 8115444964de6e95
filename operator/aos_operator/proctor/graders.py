"""Runs one grader's command in the sandbox, and reads its reward."""

from collections.abc import Callable
from shlex import quote

from aos_operator.grading import verdict
from aos_operator.grading.verdict import GraderRun
from aos_operator.proctor.output import BoundedOutput
from aos_operator.proctor.shell import ensure_writable_by_all
from aos_operator.proctor.task_shell import TaskShell
from aos_operator.suites.task import REWARD_FOLDER, TESTS_FOLDER, Environment, Grader, Hook, Task


async def run_grader(
    shell: TaskShell,
    task: Task,
    grader: Grader,
    environment: Environment,
    show: Callable[[BoundedOutput], None],
) -> tuple[GraderRun, BoundedOutput]:
    sandbox = shell.sandbox
    prepare = clearing(grader) + ensure_writable_by_all(REWARD_FOLDER, *grader.reward_folders)
    await sandbox.deliver(grader.uploads, environment.workdir, first=prepare)
    env = {"AOS_TASK_ID": task.id} | shell.given | shell.expand(environment.env, grader.env)
    async with shell.started(Hook(grader.command, grader.timeout, grader.user), environment, env) as command:
        show(command.output)
        in_time = await command.wait(grader.timeout)
        # A grader runs the agent's programs, and one of those could stay behind to rewrite the reward.
        await (sandbox.stop(command) if task.keeps_processes else sandbox.stop_all())
    name, _, content = (await sandbox.chore(_reading(grader))).partition(b"\n")
    found = name.decode(errors="replace")
    reward_file = (found, content) if found in verdict.REWARD_FILE_NAMES else None
    return GraderRun(command.exit_code, not in_time, command.output.content(), reward_file), command.output


def clearing(grader: Grader) -> str:
    """Whatever the agent or the last grader left in these folders goes, planted rewards with it."""
    folders = [TESTS_FOLDER, *(upload.folder for upload in grader.uploads)] if grader.uploads else []
    return f"rm -rf {REWARD_FOLDER} {' '.join(map(quote, folders))}\n"


def _reading(grader: Grader) -> str:
    """Prints the file's name and then its content. A pipe or a device is not a reward file."""
    return f"""\
for folder in {" ".join(map(quote, grader.reward_folders))}; do
    for name in {" ".join(verdict.REWARD_FILE_NAMES)}; do
        if [ -f "$folder/$name" ]; then
            echo $name
            exec head -c {verdict.MAX_REWARD_FILE_BYTES + 1} "$folder/$name"
        fi
    done
done"""
