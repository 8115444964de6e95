"""Runs the two kinds of grader: a command in the sandbox, or declarative checks on the stored artifacts."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP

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
from aos_operator.proctor.sandbox.files import SandboxFiles
from aos_operator.proctor.sandbox.task_shell import TaskShell, file_errors
from aos_operator.stream.events import ArtifactsKept
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import Grade
from aos_operator.suites.task import (
    LOG_FOLDERS,
    REWARD_FOLDER,
    TESTS_FOLDER,
    Environment,
    Grader,
    Hook,
    Task,
)


async def run_checks(
    shell: TaskShell,
    grader: Grader,
    environment: Environment,
    stored: ArtifactsKept,
    judge: JudgeSettings | None,
) -> Verdict:
    """Run the probe commands in the sandbox, then the checks on the proctor's copy of the artifacts."""
    checks, stager = grader.checks, shell.stager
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
    async with shell.running(replace(probe, user=probe.user or "root"), environment) as command:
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
    with file_errors("the grader's folders could not be prepared"):
        await _prepare_folders(sandbox.files, task, grader, sandbox.trusted_until)
    await shell.upload(grader.uploads, environment)
    env = {"AOS_TASK_ID": task.id} | shell.grading_env | shell.expand(environment.env, grader.env)
    async with shell.running(Hook(grader.command, grader.timeout, grader.user), environment, env) as command:
        show(command.output)
        in_time = await command.wait(grader.timeout)
        # A grader runs the agent's programs, and one of those could stay behind to rewrite the reward.
        # As in Harbor, a server that it started is still there for the next step.
        is_needed_later = in_time and task.keeps_processes and len(task.steps) > 1
        if task.keeps_processes:
            await sandbox.signal(command, SIGSTOP if is_needed_later else SIGKILL)
        else:
            await sandbox.stop_all()
        reward_file = await _read_reward_file(sandbox.files, grader)
        if is_needed_later:
            await sandbox.signal(command, SIGCONT)
    return GraderRun(command.exit_code, not in_time, command.output.content(), reward_file), command.output


async def _prepare_folders(files: SandboxFiles, task: Task, grader: Grader, trusted_until: int) -> None:
    """Remove what an agent or an earlier grader left among the tests and rewards.

    As in Harbor, what the image has in /tests stays, unless the task has named steps.
    """
    if grader.uploads:
        try:
            is_kept = not task.steps[0].name and await _remove_changes(files, TESTS_FOLDER, trusted_until)
        except OSError:
            is_kept = False
        for folder in {TESTS_FOLDER, *(it.folder for it in grader.uploads)}:
            if not (is_kept and folder == TESTS_FOLDER):
                await files.remove(folder)
    for folder in dict.fromkeys([REWARD_FOLDER, *grader.reward_folders]):
        await files.make_log_folder(folder, empty=True)


async def _remove_changes(files: SandboxFiles, folder: str, since: int, depth: int = 0) -> bool:
    """Remove the files below a folder that have changed. Return whether any others are left."""
    is_kept = False
    for name, entry in (await files.list(folder)).items():
        path = f"{folder}/{name}"
        if entry.is_folder and depth < archive.MAX_DEPTH:
            has_old_files = await _remove_changes(files, path, since, depth + 1)
        else:
            has_old_files = False
        if has_old_files or entry.changed < since:
            is_kept = True
        else:
            await files.remove(path)
    return is_kept


async def clean_up_after_step(files: SandboxFiles, grader: Grader) -> None:
    """Remove the tests, and empty the folders under /logs, as Harbor does before the next step."""
    with file_errors("the step's tests could not be removed"):
        for upload in grader.uploads:
            await files.remove(upload.folder)
        for folder in LOG_FOLDERS:
            await files.make_log_folder(folder, empty=True)


async def _read_reward_file(files: SandboxFiles, grader: Grader) -> tuple[str, bytes] | None:
    for folder in grader.reward_folders:
        for name in verdict.REWARD_FILE_NAMES:
            content = await files.read(f"{folder}/{name}", verdict.MAX_REWARD_FILE_BYTES + 1)
            if content is not None:
                return name, content
    return None
