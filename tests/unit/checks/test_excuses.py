"""Which grader errors are excused, from the checks' process up to the journal's entry."""

import asyncio
import errno
import io
import tarfile
from types import SimpleNamespace

from aos_operator.grading.checks import exact
from aos_operator.grading.checks.engine import run_checks
from aos_operator.grading.scorecard import CheckInputs
from aos_operator.grading.verdict import Verdict, combine_verdicts
from aos_operator.proctor.grading import child_process, graders
from aos_operator.proctor.grading.graders import evaluate_checks
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.stream.events import ArtifactsKept
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import Grade
from aos_operator.suites.task import Checks, Environment, File, Grader, Step, Task

SAYS_HI = {"name": "hi", "exact": {"path": "out", "expected": "hi"}}
UNREADABLE = {"name": "same", "json": {"path": "out", "reference": "ref"}}


def check_inputs(folder, *specs):
    (folder / "out").write_text("hi")
    (folder / "ref").write_text("{")
    return CheckInputs(specs, str(folder), "/", str(folder))


def test_an_unreadable_reference_is_excused_unless_a_gate_failed(tmp_path):
    card = run_checks(check_inputs(tmp_path, UNREADABLE))
    assert (card.reward, card.excused) == (None, True)
    gate = {"name": "gate", "gate": True, "exact": {"path": "out", "expected": "bye"}}
    card = run_checks(check_inputs(tmp_path, UNREADABLE, gate))
    assert (card.reward, card.excused) == (0, False)


def test_running_out_of_memory_or_time_is_not_excused(tmp_path, monkeypatch):
    def exhaust(*_):
        raise MemoryError

    monkeypatch.setattr(exact, "check", exhaust)
    card = run_checks(check_inputs(tmp_path, UNREADABLE, SAYS_HI))
    assert (card.reward, card.excused) == (None, False)
    verdict = asyncio.run(evaluate_checks(check_inputs(tmp_path, SAYS_HI), 0, tmp_path))
    assert (verdict.grade, verdict.excused) == (Grade.GRADER_ERROR, False)


def test_a_task_of_several_steps_keeps_the_excuse_and_sums_the_cost():
    task = Task(
        "t", Environment(), tuple(Step(name=it, instruction="", grader=Grader(1), timeout=1) for it in "ab")
    )
    verdicts = [
        Verdict(Grade.GRADED, 1, "", judge_spend=Spend(usd=1)),
        Verdict(Grade.GRADER_ERROR, None, "", excused=True, judge_spend=Spend(usd=2)),
    ]
    entry = combine_verdicts(task, verdicts, at=0)
    assert (entry.grade, entry.excused, entry.judge_spend.usd) == (Grade.GRADER_ERROR, True, 3)


class StandInSandbox:
    """Holds processes that may fill the pod."""

    has_processes = True

    async def stop_all(self):
        self.has_processes = False


def examine(folder, sandbox, references=()):
    with tarfile.open(folder / "digest", "w") as archive:
        entry = tarfile.TarInfo("work/out")
        entry.size = 2
        archive.addfile(entry, io.BytesIO(b"hi"))
    stored = ArtifactsKept(at=0, task="t", digest="digest", size=1, files=1, workdir="/work")
    shell = SimpleNamespace(sandbox=sandbox, stager=FileStager(folder, folder))
    grader = Grader(60, checks=Checks((SAYS_HI,), references))
    verdict = asyncio.run(graders.run_checks(shell, grader, Environment(), stored, None))
    return verdict.grade, verdict.reward, verdict.excused


def fail_to_start(monkeypatch, when):
    start = asyncio.create_subprocess_exec

    async def maybe_start(*command, **options):
        if when(command[command.index("-m") + 1]):
            raise BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")
        return await start(*command, **options)

    monkeypatch.setattr(asyncio, "create_subprocess_exec", maybe_start)
    monkeypatch.setattr(child_process, "_START_DELAYS", (0, 0))


def test_a_process_that_cannot_start_is_excused(tmp_path, monkeypatch):
    fail_to_start(monkeypatch, lambda _: True)
    assert examine(tmp_path, StandInSandbox()) == (Grade.GRADER_ERROR, None, True)


def test_an_agent_that_fills_the_pod_with_processes_is_still_graded(tmp_path, monkeypatch):
    sandbox = StandInSandbox()
    fail_to_start(monkeypatch, lambda _: sandbox.has_processes)
    assert examine(tmp_path, sandbox) == (Grade.GRADED, 1, False)


def test_a_reference_that_the_proctor_lacks_is_excused(tmp_path):
    lost = File(path="ref", digest="0" * 64, size=1)
    assert examine(tmp_path, StandInSandbox(), (lost,)) == (Grade.GRADER_ERROR, None, True)
