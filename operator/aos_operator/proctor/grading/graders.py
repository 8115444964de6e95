"""Runs one grader's command in the sandbox, and reads its reward."""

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
from aos_operator.proctor.grading.child_process import ChildError, ChildStartError, output_of
from aos_operator.proctor.sandbox.scripts import ensure_writable_by_all
from aos_operator.proctor.sandbox.task_shell import TaskShell
from aos_operator.stream.events import ArtifactsKept
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import Grade
from aos_operator.suites.task import REWARD_FOLDER, TESTS_FOLDER, Environment, Grader, Hook, Task


async def run_checks(
    shell: TaskShell,
    grader: Grader,
    environment: Environment,
    kept: ArtifactsKept,
    judge: JudgeSettings | None,
) -> Verdict:
    checks, sources = grader.checks, shell.sandbox.sources
    assert checks is not None
    probes = tuple([await _probe(shell, probe, environment) for probe in checks.probes])
    with tempfile.TemporaryDirectory(dir=sources.blobs) as scratch:
        outputs, references = Path(scratch, "outputs"), Path(scratch, "references")
        try:
            await asyncio.to_thread(sources.stage_files, checks.references, references)
        except OSError as error:
            return Verdict(Grade.GRADER_ERROR, None, f"a reference cannot be read: {error}", excused=True)
        await asyncio.to_thread(archive.extract, sources.blobs / kept.digest, outputs)
        evidence = CheckInputs(checks.specs, str(outputs), kept.workdir, str(references), probes, judge)
        return await verdict_of(evidence, grader.timeout, Path(scratch), shell.sandbox.stop_all)


async def verdict_of(
    evidence: CheckInputs,
    timeout: float,
    scratch: Path,
    make_room: Callable[[], Awaitable[None]] | None = None,
) -> Verdict:
    """Runs the checks in a process with limited memory and time. `aosctl grade` calls this too."""
    request, spend_log = scratch / "request", scratch / "spend"
    await asyncio.to_thread(spend_log.write_bytes, b"")
    await asyncio.to_thread(
        request.write_bytes, msgspec.json.encode(replace(evidence, spend_log=str(spend_log)))
    )
    if any("judge" in spec for spec in evidence.specs):
        timeout += JUDGE_RETRY_ALLOWANCE_SECONDS
    try:
        said = await output_of(
            "aos_operator.grading.checks", str(request), timeout=timeout, make_room=make_room
        )
        card = msgspec.json.decode(said, type=Scorecard)
    except (ChildError, ChildStartError) as error:
        card = Scorecard(
            None, f"the checks could not be made: {error}", excused=isinstance(error, ChildStartError)
        )
    spends = msgspec.json.Decoder(Spend).decode_lines(await asyncio.to_thread(spend_log.read_bytes))
    return Verdict(
        Grade.GRADER_ERROR if card.reward is None else Grade.GRADED,
        card.reward,
        card.message,
        checks=card.results,
        excused=card.excused,
        out_of_credit=card.out_of_credit,
        judge_spend=Spend.total(spends),
    )


async def _probe(shell: TaskShell, probe: Hook, environment: Environment) -> ProbeRun:
    async with shell.started(probe, environment) as command:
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
