"""Lays a report out as tables of plain text, which the terminal, Markdown and HTML formats share."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import astuple

from aos_operator.api.status import Intervals, Result
from aos_operator.report.context import context_table
from aos_operator.report.document import ISOLATED, Detail, Report, TagResult
from aos_operator.report.explanation import Failure
from aos_operator.report.formats import NO_VALUE, Table, format_interval, format_number, make_table
from aos_operator.report.sweep import Curve, sweep_tables
from aos_operator.scoring.losses import round_to_total
from aos_operator.scoring.results import Rate
from aos_operator.scoring.times import Distribution
from aos_operator.stream.proof import PreflightRecord

DELTA_PART_LABELS = {
    "never_started": "Never started",
    "cut_off": "Cut off by the limit",
    "start_up": "Start-up",
    "budget": "Budget",
    "out_of_memory": "Out of memory",
    "finished_worse": "Finished worse",
    "finished_better": "Finished better",
}
_ACCURACY = (
    "The mean over all scored turns, in points, of how well the answer matches the recording. An unanswered"
    " turn counts as 0. It shows drift in a serving stack, and not whether tasks get solved."
)
_NO_ACCURACY = "No turn has been scored. The check needs a recorded call of the tool `bash`, or intent codes."


def report_tables(report: Report) -> dict[str, Table]:
    """Return the tables that have rows, under the names by which the HTML template refers to them."""
    tables = _replay_tables(report) if report.is_replay else _agent_tables(report)
    tables["card"] = make_table("Result card", "Field|Value", report.card.items())
    return {name: it for name, it in tables.items() if it.rows}


def _replay_tables(report: Report) -> dict[str, Table]:
    tables = dict(
        zip(("throughput", "latency", "window"), sweep_tables([Curve("", [*report.sweep])]), strict=False)
    )
    if window := tables.get("window"):
        tables["window"] = window._replace(notes=[*window.notes, *_cost_notes(report)])
    by_tag = [(it.tag, it.result) for it in report.tags]
    return tables | {
        "accuracy": accuracy_table(report.results),
        "troubles": failures_table(report.troubles),
        "tags": labelled_scores_table("Accuracy check by tag", "Tag", by_tag, accuracy_table),
    }


def _agent_tables(report: Report) -> dict[str, Table]:
    return {
        "scores": scores_table(report.results),
        "subsets": subsets_table(report.subsets),
        "streams": _streams(report.results),
        "losses": _losses(report.results),
        "troubles": failures_table(report.troubles),
        "preflight": preflight_table(report.preflight),
        "attempts": _attempts(report),
        "times": _times(report.details),
        "stopping": _stopping(report.details),
        "serving": _serving(report),
        "tokens": _tokens(report),
        "context": context_table(report.context),
        "tags": labelled_scores_table("Scores by tag", "Tag", [(it.tag, it.result) for it in report.tags]),
    }


def format_delta_interval(result: Result) -> str:
    """The delta's 95% interval, or in a few words why it has none."""
    if result.delta is None:
        return NO_VALUE
    if result.intervals and result.intervals.delta:
        return format_interval(result.intervals.delta, "+z.1f")
    return f"none: {why_no_interval(result)}"


def why_no_interval(result: Result) -> str:
    if result.intervals is None:
        return "unfinished"
    return "did not vary" if result.intervals.basis else "too little data"


def interval_notes(results: Sequence[Result]) -> Iterator[str]:
    intervals = [it.intervals for it in results if it.intervals]
    for basis in dict.fromkeys(it.basis for it in intervals if it.basis):
        yield f"Intervals resample {basis}. A figure that did not vary has none."
    yield from (f"There is {note}." for note in dict.fromkeys(it.note for it in intervals if it.note))


def scores_table(results: Sequence[Result]) -> Table:
    def row(it: Result) -> list[object]:
        intervals = it.intervals or Intervals()
        of_score = format_interval(intervals.stream_score or intervals.isolated_score)
        return [
            *_labels(it),
            *(
                format_number(it.isolated_score),
                format_number(it.stream_score),
                format_number(it.delta, "+z.1f"),
            ),
            of_score if it.delta is None else format_delta_interval(it),
            *(format_number(rate, unit="%") for rate in (it.isolated_pass_rate, it.stream_pass_rate)),
            f"{it.scored:,}",
        ]

    subject = "delta" if any(it.delta is not None for it in results) else "score"
    headings = (
        f"Tier|Policy|Alone|Stream|Delta|95% interval of {subject}|Pass rate alone|Pass rate stream|Pairs"
    )
    return make_table("Scores", headings, map(row, results), notes=_score_notes(results))


def subsets_table(subsets: Sequence[TagResult]) -> Table:
    rows = [(it.tag.partition(":")[2], it.result) for it in subsets]
    return labelled_scores_table("Scores by what a task needs", "Needs", rows)


def accuracy_table(results: Sequence[Result]) -> Table:
    """A replay's scores."""
    rows = (
        (
            *_labels(it),
            *(format_number(score, ".2f") for score in (it.isolated_score, it.stream_score)),
            *(format_number(it.delta, "+z.2f"), format_delta_interval(it), f"{it.scored:,}"),
        )
        for it in results
    )
    has_score = any(it.scored for it in results)
    notes = [_ACCURACY if has_score else _NO_ACCURACY, *_score_notes(results)]
    headings = "Tier|Policy|Alone|Under load|Delta|95% interval of delta|Pairs"
    return make_table("Accuracy check", headings, rows, notes=notes)


def failures_table(failures: Sequence[Failure]) -> Table:
    rows = (
        (it.reason, f"{it.count:,} {it.unit}(s): {it.meaning}", f"{it.task or it.trial}: {it.message}")
        for it in failures
    )
    return make_table("What went wrong", "Reason|How many|For example", rows, labels=3)


def preflight_table(preflight: PreflightRecord | None) -> Table:
    groups = {"left out": preflight.left_out, "unproven": preflight.unproven} if preflight else {}
    rows = ((it.task, state, it.reason, it.fix) for state, findings in groups.items() for it in findings)
    return make_table("Preflight", "Task|State|Reason|Fix", rows, labels=4)


def _score_notes(results: Sequence[Result]) -> Iterator[str]:
    yield from interval_notes(results)
    for it in results:
        counts = {
            "pair(s) lost to the infrastructure are excluded from both settings": it.left_out,
            "pair(s) are excluded on request": it.excluded,
            "grader error(s) count as 0": it.grader_errors,
            "reward(s) could not be confirmed in a pristine container": it.unconfirmed_grades,
            "reward(s) given only in the agent's own sandbox do not count": it.rejected_grades,
        }
        if parts := [f"{count:,} {what}" for what, count in counts.items() if count]:
            yield f"{'/'.join(_labels(it))}: {'; '.join(parts)}."


def _labels(row: Result | Detail) -> tuple[str, str]:
    return row.tier, row.policy or ISOLATED


def _streams(results: Sequence[Result]) -> Table:
    rows = (
        (
            *_labels(it),
            format_number(it.throughput, ".2f", "x"),
            *(
                format_number(share, unit="%")
                for share in (it.never_started_percent, it.cpu_while_waiting_percent)
            ),
            format_number(it.idle_core_seconds, ",.0f"),
        )
        for it in results
        if it.stream_score is not None
    )
    headings = "Tier|Policy|Throughput|Never started|CPU while tasks waited|Idle core-seconds per stream"
    return make_table("Use of the machine", headings, rows)


def rounded_delta_parts(result: Result) -> dict[str, float]:
    """Round the parts to one decimal, so that they still add up to the displayed delta."""
    assert result.delta_parts is not None
    assert result.delta is not None
    return round_to_total(dict(result.delta_parts), result.delta, digits=1)


def _losses(results: Sequence[Result]) -> Table:
    rows = (
        (
            *_labels(it),
            *(
                format_number(part, "+z.1f") if part else "0"
                for part in (*rounded_delta_parts(it).values(), it.delta)
            ),
            format_delta_interval(it),
        )
        for it in results
        if it.delta_parts
    )
    return make_table(
        "Where the points went",
        f"Tier|Policy|{'|'.join(DELTA_PART_LABELS.values())}|Delta|95% interval",
        rows,
    )


def _attempts(report: Report) -> Table:
    def cell(rate: Rate | None) -> str:
        return f"{rate.score:.1f} / {rate.pass_rate:.1f}% of {rate.of:,}" if rate else NO_VALUE

    rules = {"mean": "Mean"}
    if report.card.get("attempts") != "1":
        rules |= {"first": "First attempt", "best": "Best attempt", "all": "All attempts"}
    if any(it.grader_errors for it in report.results):
        rules["without_grader_errors"] = "Without grader errors"
    rules["reported_and_passed"] = "Only if reported as done"
    rows = ((*_labels(it), *(cell(getattr(it.rates, rule)) for rule in rules)) for it in report.details)
    return make_table("Score / Pass Rate, by rule", f"Tier|Setting|{'|'.join(rules.values())}", rows)


def _mean(values: Distribution | None) -> str:
    return format_number(values.mean if values else None, ",.1f")


def _percentiles(values: Distribution | None, form: str = ",.2f", scale: float = 1) -> str:
    return f"{values.p50 * scale:{form}} / {values.p90 * scale:{form}}" if values else NO_VALUE


def _times(details: Sequence[Detail]) -> Table:
    rows = (
        (
            *_labels(it),
            *map(_mean, (it.times.wait, it.times.service, it.times.turnaround)),
            _percentiles(it.times.duration, ",.1f"),
            format_number(it.times.mean_concurrency, ".2f"),
            format_number(it.times.peak_concurrency, "d"),
        )
        for it in details
    )
    headings = "Mean wait|Mean service|Mean turnaround|Duration p50 / p90|Mean at once|Peak at once"
    return make_table("Times, in seconds", f"Tier|Setting|{headings}", rows)


def _stopping(details: Sequence[Detail]) -> Table:
    rows = ((*_labels(it), *(f"{count:,}" for count in astuple(it.stopping))) for it in details)
    headings = "Tier|Setting|Reported done, passed|Reported done, failed|Gave up|Never stopped"
    return make_table("Where the agent stopped", headings, rows)


def _serving(report: Report) -> Table:
    rows = (
        (
            it.tier or "all",
            it.policy or ISOLATED,
            *map(_percentiles, (it.serving.latency, it.serving.time_to_first_token)),
            _percentiles(it.serving.time_per_output_token, ",.1f", 1000),
            *(
                format_number(rate, ",.1f")
                for rate in (it.serving.system_tps, it.serving.e2e_avg_interactivity)
            ),
        )
        for it in report.performance
    )
    headings = "Turn, s|First token, s|Per output token, ms|system_tps|e2e_avg_interactivity"
    return make_table("Model latency, p50 / p90", f"Tier|Setting|{headings}", rows)


def _tokens(report: Report) -> Table:
    rows = (
        (
            it.tier or "all",
            it.policy or ISOLATED,
            *(f"{count:,}" for count in (it.serving.turns, it.serving.failed_turns)),
            *(format_number(count, ",d") for count in (it.serving.input_tokens, it.serving.output_tokens)),
            format_number(it.serving.cache_reuse_percent, unit="%"),
            format_number(it.serving.cost_usd, ",.2f"),
        )
        for it in report.performance
    )
    notes = list(_cost_notes(report))
    if unknown := sum(it.serving.turns_without_usage for it in report.performance):
        notes.append(f"{unknown:,} turn(s) came with no token counts, and are in no sum of tokens or cost.")
    headings = "Tier|Setting|Turns|Failed turns|Input tokens|Output tokens|Cache reuse|USD"
    return make_table("Tokens and cost", headings, rows, notes=notes)


def _cost_notes(report: Report) -> Iterator[str]:
    if report.cost_usd:
        invalid = report.invalid_tries_cost_usd
        share = f", of which {invalid:,.2f} USD went to tries that are not scored" if invalid else ""
        yield f"The whole run cost {report.cost_usd:,.2f} USD{share}."


def labelled_scores_table(
    title: str,
    heading: str,
    labelled: Sequence[tuple[str, Result]],
    lay_out: Callable[[Sequence[Result]], Table] = scores_table,
) -> Table:
    plain = lay_out([result for _, result in labelled])
    rows = ((label, *row) for (label, _), row in zip(labelled, plain.rows, strict=True))
    return make_table(title, "|".join([heading, *plain.headings]), rows, labels=3)
