"""Words a study's size as sentences and tables."""

from collections.abc import Iterator

from aos_operator.report.formats import NO_VALUE, Table, format_number, make_table
from aos_operator.report.study.sizing import Option, Study, StudyRow
from aos_operator.scoring.power import MIN_PILOT_FREEDOM

_HEADINGS = "Tier|Setting|Figure|{}|Power|Trials|USD|Time"
_OVER_THE_LIMITS = "*"


def study_lines(study: Study) -> list[str]:
    """The answer in one sentence, followed by its caveats."""
    change = "delta" if len(study.pilots) == 1 else f"difference between {' and '.join(study.pilots)}"
    goal = f"detect a {study.detect:g}-point {change} with {study.power_percent:g}% power"
    if study.attempts is None or study.effort is None:
        where = " in every row" * (len(study.rows) > 1)
        return [f"To {goal}{where}, run {study.run} may need more than attempts; see below.", *study.notes]
    effort = study.effort
    parts = [f"{effort.trials:,} trials" + " a run" * (len(study.pilots) > 1)]
    parts += [f"about {effort.usd:,.2f} USD"] if effort.usd is not None else []
    parts += [f"about {_format_time(effort.seconds)}"] if effort.seconds is not None else []
    beyond = "" if effort.fits_one_run else " That is over a run's limits."
    return [
        f"To {goal}, run {study.run} needs attempts: {study.attempts} ({', '.join(parts)}).{beyond}",
        *study.notes,
    ]


def study_tables(study: Study) -> list[Table]:
    def label(row: StudyRow) -> tuple[str, str, str]:
        return row.tier, row.setting, row.figure

    by_attempts = [
        (*label(row), f"{it.attempts:,}", _format_range(it), *_figures(it))
        if (it := row.more_attempts)
        else (*label(row), *[NO_VALUE] * 6)
        for row in study.rows
    ]
    by_units = [
        (*label(row), f"{it.units:,} {row.unit}", _format_range(it), f"{it.attempts:,}", *_figures(it))
        for row in study.rows
        if (it := row.more_units)
    ]
    tables = [make_table("With more attempts", _HEADINGS.format("Attempts|95% range"), by_attempts, 3)]
    if by_units:
        headings = _HEADINGS.format("Size of the tier|95% range|Attempts")
        tables.append(make_table("With a larger tier instead", headings, by_units, 3))
        if not any(row.more_attempts for row in study.rows):
            del tables[0]
    return [*tables[:-1], tables[-1]._replace(notes=["", *_notes(study)])]


def _notes(study: Study) -> Iterator[str]:
    for row in study.rows:
        yield from (f"{row.tier}/{row.setting}, {row.figure}: {note}." for note in row.notes)
    options = [it for row in study.rows for it in (row.more_attempts, row.more_units) if it]
    if any(row.more_attempts and not row.more_units and row.unit == "workloads" for row in study.rows):
        yield f"To tell whether more workloads would do, a pilot needs {MIN_PILOT_FREEDOM + 1} in the tier."
    if not all(it.effort.fits_one_run for it in options):
        yield f"{_OVER_THE_LIMITS} Over a run's limits. Give the row its own run, or raise --detect."
    yield "Power is the chance that the 95% interval excludes 0. It allows for the pilot's size."
    yield "The range is what an endless pilot might ask for. A larger pilot narrows it."
    whole = "the whole run" if len(study.pilots) == 1 else "both whole runs, one after the other"
    yield f"Cost and time are for {whole}, at the file's parallelism and the pilot's prices."
    if any(it.effort.usd is None for it in options):
        yield "A cost needs a pilot with model.prices, and with streams and isolated trials as in the file."


def _figures(option: Option) -> tuple[str, ...]:
    effort = option.effort
    return (
        format_number(option.power_percent, ".0f", "%"),
        f"{effort.trials:,}{'' if effort.fits_one_run else _OVER_THE_LIMITS}",
        format_number(effort.usd, ",.2f"),
        NO_VALUE if effort.seconds is None else _format_time(effort.seconds),
    )


def _format_range(option: Option) -> str:
    return " to ".join("never" if it is None else f"{it:,}" for it in option.range)


def _format_time(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.0f} s"
