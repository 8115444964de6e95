"""Runs the two kinds of grader: a command in the sandbox, or declarative checks on the stored artifacts."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from shlex import quote

import msgspec
from msgspec.structs import replace

from aos_operator.grading import verdict
from aos_operator.grading.scorecard import (
    JUDGE_RETRY_ALLOWANCE_SECONDS,
    CheckInputs,
    JudgeSettings,
    ProbeRun,
    Scorecard,
)
from aos_operator.grading.verdict import GraderRun, Verdict
from aos_operator.proctor.buffers import BoundedOutput
from aos_operator.proctor.grading import archive
from aos_operator.proctor.grading.child_process import ChildError, ChildStartError, run_module
from aos_operator.proctor.sandbox.scripts import mkdir_writable_script
from aos_operator.proctor.sandbox.task_shell import TaskShell
from aos_operator.stream.events import ArtifactsKept
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import Grade
from aos_operator.suites.task import REWARD_FOLDER, TESTS_FOLDER, Environment, Grader, Hook, Task


async def run_checks(
    shell: TaskShell,
    grader: Grader,
    environment: Environment,
    stored: ArtifactsKept,
    judge: JudgeSettings | None,
) -> Verdict:
    """Run the probe commands in the sandbox, then the checks on the proctor's copy of the artifacts."""
    checks, stager = grader.checks, shell.sandbox.stager
    assert checks is not None
    probes = tuple([await _run_probe(shell, probe, environment) for probe in checks.probes])
    with tempfile.TemporaryDirectory(dir=stager.blobs) as scratch:
        outputs, references = Path(scratch, "outputs"), Path(scratch, "references")
        try:
            await asyncio.to_thread(stager.stage_files, checks.references, references)
        except OSError as error:
            return Verdict(Grade.GRADER_ERROR, None, f"a reference cannot be read: {error}", excused=True)
        await asyncio.to_thread(archive.extract, stager.blobs / stored.digest, outputs)
        inputs = CheckInputs(checks.specs, str(outputs), stored.workdir, str(references), probes, judge)
        return await evaluate_checks(inputs, grader.timeout, Path(scratch), shell.sandbox.stop_all)


async def evaluate_checks(
    inputs: CheckInputs,
    timeout: float,
    scratch: Path,
    kill_sandbox_processes: Callable[[], Awaitable[None]] | None = None,
) -> Verdict:
    """Run the checks in a process with limited memory and time. `aosctl grade` uses this too."""
    request, spend_log = scratch / "request", scratch / "spend"
    await asyncio.to_thread(spend_log.write_bytes, b"")
    await asyncio.to_thread(
        request.write_bytes, msgspec.json.encode(replace(inputs, spend_log=str(spend_log)))
    )
    if any("judge" in spec for spec in inputs.specs):
        timeout += JUDGE_RETRY_ALLOWANCE_SECONDS
    try:
        output = await run_module(
            "aos_operator.grading.checks",
            str(request),
            timeout=timeout,
            kill_sandbox_processes=kill_sandbox_processes,
        )
        scorecard = msgspec.json.decode(output, type=Scorecard)
    except (ChildError, ChildStartError) as error:
        scorecard = Scorecard(
            None, f"the checks could not be made: {error}", excused=isinstance(error, ChildStartError)
        )
    spends = msgspec.json.Decoder(Spend).decode_lines(await asyncio.to_thread(spend_log.read_bytes))
    return Verdict(
        Grade.GRADER_ERROR if scorecard.reward is None else Grade.GRADED,
        scorecard.reward,
        scorecard.message,
        checks=scorecard.results,
        excused=scorecard.excused,
        out_of_credit=scorecard.out_of_credit,
        judge_spend=Spend.total(spends),
    )


async def _run_probe(shell: TaskShell, probe: Hook, environment: Environment) -> ProbeRun:
    async with shell.running(probe, environment) as command:
        in_time = await command.wait(probe.timeout)
        await shell.sandbox.stop(command)
    return ProbeRun(command.exit_code, not in_time, command.output.content().decode(errors="replace"))


async def run_grader(
    shell: TaskShell,
    task: Task,
    grader: Grader,
    environment: Environment,
    show: Callable[[BoundedOutput], None],
) -> tuple[GraderRun, BoundedOutput]:
    """Run a grader's command and read its reward file. `show` receives the output while the command runs."""
    sandbox = shell.sandbox
    prepare = cleanup_script(grader) + mkdir_writable_script(REWARD_FOLDER, *grader.reward_folders)
    await sandbox.upload(grader.uploads, environment.workdir, first=prepare)
    env = {"AOS_TASK_ID": task.id} | shell.grading_env | shell.expand(environment.env, grader.env)
    async with shell.running(Hook(grader.command, grader.timeout, grader.user), environment, env) as command:
        show(command.output)
        in_time = await command.wait(grader.timeout)
        # A grader runs the agent's programs, and one of those could stay behind to rewrite the reward.
        await (sandbox.stop(command) if task.keeps_processes else sandbox.stop_all())
    name, _, content = (await sandbox.run_internal(_read_reward_script(grader))).partition(b"\n")
    found = name.decode(errors="replace")
    reward_file = (found, content) if found in verdict.REWARD_FILE_NAMES else None
    return GraderRun(command.exit_code, not in_time, command.output.content(), reward_file), command.output


def cleanup_script(grader: Grader) -> str:
    """Return a script that removes the test and reward folders, with any reward that the agent planted."""
    folders = [TESTS_FOLDER, *(upload.folder for upload in grader.uploads)] if grader.uploads else []
    return f"rm -rf {REWARD_FOLDER} {' '.join(map(quote, folders))}\n"


def _read_reward_script(grader: Grader) -> str:
    """Return a script that prints the reward file's name, then its content. It skips pipes and devices."""
    return f"""\
for folder in {" ".join(map(quote, grader.reward_folders))}; do
    for name in {" ".join(verdict.REWARD_FILE_NAMES)}; do
        if [ -f "$folder/$name" ]; then
            echo $name
            exec head -c {verdict.MAX_REWARD_FILE_BYTES + 1} "$folder/$name"
        fi
    done
done"""
