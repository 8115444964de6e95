"""Answers how large a run must be to detect a change, for each of its tiers and policies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from msgspec import Struct, structs

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import MAX_WORKLOADS
from aos_operator.api.scripted import is_scripted
from aos_operator.api.workload import MAX_WORKLOAD_TASKS
from aos_operator.planning.design import build_design
from aos_operator.planning.plan import RunPlan
from aos_operator.report.document import ISOLATED
from aos_operator.report.loading import LoadedRun
from aos_operator.report.study.effort import Effort, EffortModel, Growth
from aos_operator.report.study.pilots import Question, check_pilots, is_stand_in, list_questions
from aos_operator.scoring.power import (
    MAX_COUNT,
    MIN_PILOT_FREEDOM,
    MIN_RESAMPLED_UNITS,
    POWER,
    Forecast,
    Need,
    Noise,
    measure_noise,
    with_collapses,
)

_NOTABLE_CHANCE = 0.05


class Option(Struct, frozen=True, rename="camel"):
    """A study that is large enough."""

    attempts: int
    units: int  # the tier's workloads or tasks
    power_percent: float
    # A 95% range for the number that was raised, had the pilot been endless. None means that none is enough.
    range: tuple[int | None, int | None]
    effort: Effort


class StudyRow(Struct, frozen=True, rename="camel"):
    tier: str
    setting: str
    figure: str  # score or delta
    unit: str  # workloads or tasks
    more_attempts: Option | None = None
    more_units: Option | None = None  # the alternative
    # The half-width in points that no number of attempts gets the interval under, if it resamples units.
    floor: float | None = None
    # The attempts needed if the change comes from rare streams that lose everything, which the pilot missed.
    attempts_if_collapses: int | None = None
    notes: list[str] = []


class Study(Struct, frozen=True, rename="camel"):
    run: str
    pilots: list[str]
    detect: float
    power_percent: float
    rows: list[StudyRow]
    attempts: int | None  # enough for every row, if each has an answer
    effort: Effort | None  # of that many attempts
    notes: list[str]


def size_study(name: str, plan: RunPlan, digest: str, pilots: Sequence[LoadedRun], points: float) -> Study:
    """Size the run `name`, whose suite has this digest, to detect `points` in a delta or between two runs."""
    # A study's preflight will find what the pilots' did.
    plan = replace(plan, left_out=frozenset().union(*(it.stored.left_out for it in pilots)))
    check_pilots(plan, pilots)
    model, design = EffortModel(plan, pilots), build_design(plan)
    rows = []
    for question in list_questions(design, pilots):
        others = sum(it.tier != question.tier for it in design.workloads)
        rows.append(_RowSizer(question, points, model).size(design.attempts, MAX_WORKLOADS - others))
    if not any(it.more_attempts or it.more_units or it.floor is not None for it in rows):
        why = dict.fromkeys(f"for {it.tier}/{it.setting}, {it.notes[0]}" for it in rows)
        raise InvalidInputError([Problem("--pilot", it) for it in why])
    needed = [it.more_attempts.attempts for it in rows if it.more_attempts]
    attempts = max(needed) if len(needed) == len(rows) else None
    effort = model.effort(attempts) if attempts else None
    notes = list(_notes(plan, digest, pilots, effort))
    return Study(name, [it.name for it in pilots], points, 100 * POWER, rows, attempts, effort, notes)


class _RowSizer:
    def __init__(self, question: Question, points: float, model: EffortModel) -> None:
        self._question, self._points, self._model = question, points, model
        self._is_stream = question.setting != ISOLATED
        self._unit = "workloads" if self._is_stream else "tasks"
        self._notes: list[str] = []

    def size(self, attempts: int, most_workloads: int) -> StudyRow:
        """`attempts` is the planned run's own number, which the alternative keeps if it can."""
        question = self._question
        row = StudyRow(question.tier, question.setting, question.figure, self._unit, notes=self._notes)
        if not question.changes:
            self._notes.append("no pilot scored it in every setting that it takes; run a pilot that does")
            return row
        noise = measure_noise(question.changes, is_stream=self._is_stream)
        forecast = Forecast(noise, question.units, self._points)
        if why := self._why_attempts_are_unknown(noise, forecast):
            self._notes.append(why)
        else:
            row = self._with_attempts(row, noise, forecast)
        if noise.shows_units:
            most = most_workloads if self._is_stream else MAX_WORKLOAD_TASKS
            return structs.replace(row, more_units=self._more_units(noise, forecast, attempts, most))
        return row

    def _why_attempts_are_unknown(self, noise: Noise, forecast: Forecast) -> str:
        if noise.repeats < MIN_PILOT_FREEDOM:
            least = 1 + -(-MIN_PILOT_FREEDOM // noise.units)
            return f"the pilot is too small to show how attempts differ; run at least {least} attempts"
        if not noise.shows_attempts:
            # The upper end of a 95% interval for an event that never happened.
            share = 1 - _NOTABLE_CHANCE ** (1 / noise.repeats)
            return (
                f"the pilot's attempts all gave the same figure, yet up to {share:.0%} of further ones may"
                " differ, by an unknown amount; run a larger pilot, or harder tasks or streams"
            )
        if forecast.resamples(self._question.units) and not noise.shows_units:
            return (
                f"the interval depends on how {self._unit} differ, and the pilot has only {noise.units};"
                f" run one with at least {MIN_PILOT_FREEDOM + 1}"
            )
        if not self._is_stream and self._question.units < MIN_RESAMPLED_UNITS:
            return f"no number of attempts gives an interval, which takes {MIN_RESAMPLED_UNITS} tasks"
        return ""

    def _with_attempts(self, row: StudyRow, noise: Noise, forecast: Forecast) -> StudyRow:
        units = self._question.units
        need = forecast.attempts_needed(units)
        if forecast.resamples(units):
            floor, low, high = forecast.floor()
            row = structs.replace(row, floor=round(floor, 1))
            if need.number is None:
                hope = f". As few as {need.low:,} may do, and a longer pilot would tell" if need.low else ""
                self._notes.append(
                    f"no number of attempts promises {POWER:.0%} power. The interval resamples the {units:,}"
                    f" {self._unit}, whose differences keep it {low:.1f} to {high:.1f} points wide on each"
                    f" side{hope}"
                )
        elif need.number is None:
            self._notes.append(f"it takes over {MAX_COUNT:,} attempts; raise --detect")
        if need.number is None:
            return row
        option = _option(need, need.number, units, self._model.effort(need.number))
        return structs.replace(
            row, more_attempts=option, attempts_if_collapses=self._attempts_if_collapses(noise, need.number)
        )

    def _attempts_if_collapses(self, noise: Noise, otherwise: int) -> int | None:
        """No variance warns of a rare event that the pilot did not meet, so that case is sized apart."""
        changes, units = self._question.changes, self._question.units
        at_stake, change = fmean(it.in_stream for it in changes), self._points / 100
        if not self._is_stream or at_stake <= change:
            return None
        chance = change / at_stake
        missed, feared = (
            (1 - chance) ** (noise.units + noise.repeats),
            with_collapses(noise, chance, at_stake),
        )
        if missed < _NOTABLE_CHANCE or noise.within > feared.within / 2:
            return None
        attempts = Forecast(feared, units, self._points).attempts_needed(units).number
        if attempts is None or attempts <= otherwise:
            return None
        self._notes.append(
            f"it takes {attempts:,} attempts if the change comes from rare streams that lose everything,"
            f" as in a memory overrun. A pilot this small meets none {missed:.0%} of the time"
        )
        return attempts

    def _more_units(self, noise: Noise, forecast: Forecast, attempts: int, most: int) -> Option | None:
        """Keeps the run's attempts, unless it would then need more units than a run may have."""
        question = self._question
        attempts = attempts if noise.shows_attempts else 1
        need = forecast.units_needed(attempts)
        if noise.shows_attempts and (need.number is None or need.number > most) and most >= question.units:
            attempts = forecast.attempts_needed(most).number or attempts
            need = forecast.units_needed(attempts)
        if need.number is None:
            self._notes.append(f"no number of {self._unit} is enough at {attempts:,} attempt(s)")
            return None
        growth = Growth(question.tier, need.number / question.units, self._is_stream)
        return _option(need, attempts, need.number, self._model.effort(attempts, growth))


def _option(need: Need, attempts: int, units: int, effort: Effort) -> Option:
    return Option(attempts, units, round(100 * need.power, 1), (need.low, need.high), effort)


def _notes(plan: RunPlan, digest: str, pilots: Sequence[LoadedRun], effort: Effort | None) -> Iterator[str]:
    for pilot in pilots:
        if is_stand_in(pilot):
            yield f"{pilot.name} ran a stand-in, not a model, so the figures hold only for that stand-in."
        if is_scripted(pilot.stored.resource["spec"]):
            yield f"{pilot.name} had a scripted model, so the figures hold only for that script."
        if not pilot.is_whole:
            yield f"{pilot.name} is incomplete, so only its {len(pilot.summaries):,} finished trial(s) count."
        if pilot.stored.suite_digest != digest:
            yield f"{pilot.name} ran another version of the suite, whose tasks are taken to vary alike."
    if plan.left_out:
        yield f"The preflight is taken to leave out the same {len(plan.left_out):,} task(s) again."
    if len(pilots) > 1:
        yield "Give both runs the same seed, so that their attempts pair."
    cap = plan.spec.budget.usd if plan.spec.budget else None
    if effort and effort.usd and cap is not None and effort.usd > cap * len(pilots):
        yield f"budget.usd would suspend the study at {cap:,.2f} USD a run; raise it."
