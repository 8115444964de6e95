"""Runs a grader's declarative checks on the proctor's own copy of the artifacts."""

import asyncio
import tempfile
from pathlib import Path

import msgspec

from aos_operator.grading.scorecard import Evidence, Judge, ProbeRun, Scorecard
from aos_operator.grading.verdict import Verdict
from aos_operator.proctor import archive
from aos_operator.proctor.child import ChildError, output_of
from aos_operator.proctor.task_shell import TaskShell
from aos_operator.stream.events import ArtifactsKept
from aos_operator.stream.terms import Grade
from aos_operator.suites.task import Environment, Grader, Hook


async def run_checks(
    shell: TaskShell, grader: Grader, environment: Environment, kept: ArtifactsKept, judge: Judge | None
) -> Verdict:
    checks, sources = grader.checks, shell.sandbox.sources
    assert checks is not None
    probes = tuple([await _probe(shell, probe, environment) for probe in checks.probes])
    with tempfile.TemporaryDirectory(dir=sources.blobs) as scratch:
        outputs, references, request = (Path(scratch, name) for name in ("outputs", "references", "request"))
        evidence = Evidence(checks.specs, str(outputs), kept.workdir, str(references), probes, judge)
        await asyncio.to_thread(archive.extract, sources.blobs / kept.digest, outputs)
        await asyncio.to_thread(sources.stage_files, checks.references, references)
        await asyncio.to_thread(request.write_bytes, msgspec.json.encode(evidence))
        try:
            said = await output_of("aos_operator.grading.checks", str(request), timeout=grader.timeout)
        except ChildError as error:
            return Verdict(Grade.GRADER_ERROR, None, f"the checks could not be made: {error}")
    card = msgspec.json.decode(said, type=Scorecard)
    grade = Grade.GRADER_ERROR if card.reward is None else Grade.GRADED
    return Verdict(grade, card.reward, card.message, checks=card.results)


async def _probe(shell: TaskShell, probe: Hook, environment: Environment) -> ProbeRun:
    async with shell.started(probe, environment) as command:
        in_time = await command.wait(probe.timeout)
        await shell.sandbox.stop(command)
    return ProbeRun(command.exit_code, not in_time, command.output.content().decode(errors="replace"))
