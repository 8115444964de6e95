"""A view of a run's files that tells nothing of its graders or its reference solutions, except the scores.

A grader's output and its checks' messages often quote the tests and the expected answers.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from aos_operator.api.scripted import model_runs_solutions
from aos_operator.store import layout
from aos_operator.store.archive import JournalFile, RunArchive
from aos_operator.store.runs import StoredRun
from aos_operator.stream import events as e
from aos_operator.stream import journal
from aos_operator.stream.proof import Finding
from aos_operator.stream.terms import Outcome

WITHHELD = "[not in this copy]"


class GraderlessArchive(RunArchive):
    """A snapshot: its journals differ in size from the stored ones, so they cannot be followed."""

    hides_answers = True

    def __init__(self, source: RunArchive) -> None:
        super().__init__(_without_findings(source.stored))
        self._source = source
        spec = source.stored.resource["spec"]
        self._runs_reference = spec["agent"]["kind"] == "reference" or model_runs_solutions(spec)
        self.is_live = source.is_live

    def sizes(self, ending: str = "") -> dict[str, int]:
        return self._source.sizes(ending)

    def display_name(self, key: str) -> str:
        return self._source.relative_path(key)

    def reopened(self) -> RunArchive:
        return self

    def read_lines(self, key: str, offset: int) -> bytes:
        return b"" if offset else self.read(key)

    def read_all(self, keys: Sequence[str]) -> Iterator[Iterator[bytes]]:
        shown = self._source.read_all([it for it in keys if not self._is_withheld(it)])
        for key in keys:
            if self._is_withheld(key):
                yield iter([WITHHELD.encode()] if key.endswith(".log") else [])
            elif layout.is_journal(key):
                events = JournalFile(self._source.display_name(key), b"".join(next(shown))).events()
                yield iter([journal.encode(map(self._without_quotes, events))])
            else:
                yield next(shown)

    def _is_withheld(self, key: str) -> bool:
        if not key.startswith(self.keys.trials) or layout.is_journal(key):
            return False
        is_agents = key.rpartition("/")[2].startswith(("agent", "manager", "hook-agent"))
        return self._runs_reference or (key.endswith(".log") and not is_agents)

    def _without_quotes(self, event: e.Event) -> e.Event:
        match event:
            case e.Graded():
                return _without_messages(event)
            case e.ControlGraded():
                return replace(event, failure=_withheld(event.failure))
            case e.ArtifactsKept():
                return replace(event, note=_withheld(event.note))
            case e.Opened():
                return replace(
                    event, earlier=replace(event.earlier, message=_withheld(event.earlier.message))
                )
            case e.Aborted() | e.LeftOut():
                return replace(event, message=_withheld(event.message))
            case e.Ended() if event.outcome is Outcome.SANDBOX_BROKEN or (
                self._runs_reference and event.outcome is Outcome.GAVE_UP
            ):
                return replace(event, message=_withheld(event.message))
        return event


def _withheld(text: str) -> str:
    return text and WITHHELD


def _without_messages(event: e.Graded) -> e.Graded:
    return replace(
        event,
        message="",
        checks=tuple(replace(it, message=_withheld(it.message)) for it in event.checks),
        steps=tuple(replace(it, message=_withheld(it.message)) for it in event.steps),
        in_place=event.in_place and _without_messages(event.in_place),
    )


def _without_findings(run: StoredRun) -> StoredRun:
    """The preflight quotes graders. So may the run's message, which can quote a lost trial's."""

    def named_only(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        return tuple(Finding(it.task, WITHHELD) for it in findings)

    status: dict[str, Any] = dict(run.resource.get("status", {}))
    for field in ("preflight", "conditions", "message"):
        status.pop(field, None)
    preflight = run.preflight and replace(
        run.preflight,
        left_out=named_only(run.preflight.left_out),
        unproven=named_only(run.preflight.unproven),
    )
    return replace(run, resource=run.resource | {"status": status}, preflight=preflight)
