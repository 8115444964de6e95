"""Predicts a run's streams from task profiles, with no cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from aos_operator.api import units
from aos_operator.api.agent import AgentKind
from aos_operator.api.names import sanitize_name
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import MAX_ATTEMPTS, MAX_POLICIES
from aos_operator.api.scripted import is_scripted
from aos_operator.api.units import parse_duration
from aos_operator.planning.plan import RunPlan
from aos_operator.report.document import simulation_note
from aos_operator.report.formats import Table, format_interval, format_number, make_table
from aos_operator.report.tables import format_delta_interval
from aos_operator.sdk.arguments import as_list, as_path
from aos_operator.sdk.policy_files import Params, PolicyEdits, PolicyFiles, read_edits
from aos_operator.sdk.suites import SuiteSource, read_suite
from aos_operator.sdk.validation import RunSource, read_documents, validate_with_suite
from aos_operator.simulator import folder
from aos_operator.simulator.prediction import Prediction, predict
from aos_operator.simulator.profile import BUILTIN_PROFILES, Profiles, parse_profiles
from aos_operator.simulator.recordings import in_equal_numbers, recorded_profiles
from aos_operator.simulator.run import Simulation, check_can_simulate
from aos_operator.simulator.sweep import Sweep, describe_machine, recommend, sweep_points
from aos_operator.store.archive import FolderArchive, RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.suites.suite import compute_suite_digest

MAX_SLOTS = 1000
MIN_RATE, MAX_RATE = 0.01, 100


@dataclass(frozen=True)
class SimulationResult:
    name: str
    predictions: list[Prediction]  # one for each machine, rate, tier and policy
    notes: list[str]  # what the simulation does not model
    advice: list[str]  # the smallest machine and fewest slots that score close to the best

    def table(self) -> Table:
        cells = (
            (
                *(it.result.tier, describe_machine(it), it.result.policy, f"{it.rate:g}"),
                format_number(it.result.stream_score),
                format_interval(it.interval),
                format_number(it.result.delta, "+.1f"),
                format_delta_interval(it.result),
                format_number(it.result.never_started_percent, unit="%"),
                format_number(it.overrun_percent, ".0f", "%"),
                format_number(it.finishing_seconds, ".0f", "s"),
            )
            for it in self.predictions
        )
        headings = (
            "Tier|Machine|Policy|Rate|Score|95% interval|Delta|95% interval|Never started|Overran|Ends after"
        )
        return make_table("Simulated streams", headings, cells, labels=3)

    def html(self) -> str:
        """Render a self-contained page that plots the scores."""
        from aos_operator.report.page.data import SweepPoint
        from aos_operator.report.page.render import sweep_page

        points = [
            SweepPoint(
                section=f"Tier {it.result.tier}, at {it.rate:g} times the rate of arrival",
                machine=describe_machine(it),
                policy=it.result.policy or "",
                slots=it.slots,
                score=it.result.stream_score,
                interval=it.interval,
            )
            for it in self.predictions
        ]
        return sweep_page(self.name, self.notes, self.advice, points, self.table())


def simulate(
    run: RunSource,
    *,
    profiles: str | PathLike[str] | None = None,
    suite: SuiteSource | None = None,
    policy: PolicyFiles = None,
    params: Params = None,
    slots: int | Iterable[int] = (),
    cpu: str | float | Iterable[str | float] = (),
    memory: str | Iterable[str] = (),
    rate: float | Iterable[float] = (),
    attempts: int | None = None,
    to: str | PathLike[str] | Callable[[str], Path] | None = None,
    on_progress: Callable[[str], None] | None = None,
) -> SimulationResult:
    """Simulate a run for every combination of `cpu`, `memory` and `rate`, under each number of `slots`.

    `profiles` is a fetched run's folder or a profiles file. With `to`, the journals are written to that
    folder, where `load` can read them. `to` can also be a function from the simulation's name to a folder.
    `policy` and `params` are as for `validate`. A Custom policy's code runs here, with your rights.
    """
    sweep = _checked_sweep(as_list(slots), as_list(cpu), as_list(memory), as_list(rate), attempts)
    simulation = _read_simulation(
        run, as_path(profiles) if profiles else None, suite, read_edits(policy, params)
    )
    root = to(simulation.name) if callable(to) else as_path(to) if to else None
    points, predictions = sweep_points(simulation.plan, sweep), []
    try:
        if root:
            folder.clear(root)
        for number, point in enumerate(points, start=1):
            if on_progress and len(points) > 1:
                on_progress(f"[{number}/{len(points)}] {point.label}")
            # Each point is a separate run, so each of several gets its own folder.
            destination = root / point.label if root and len(points) > 1 else root
            predictions += predict(simulation._replace(plan=point.plan), point.rate, destination)
    except OSError as error:
        raise ArchiveError(f"{root} cannot be written: {error.strerror}; give another with --to") from error
    notes = [*_notes(simulation), *_interval_notes(simulation.profiles, predictions)]
    return SimulationResult(simulation.name, predictions, notes, list(recommend(predictions)))


def _checked_sweep(
    slots: Sequence[int],
    cpu: Sequence[str | float],
    memory: Sequence[str],
    rate: Sequence[float],
    attempts: int | None,
) -> Sweep:
    if len(set(slots)) > MAX_POLICIES:
        raise _invalid("--slots", f"must be at most {MAX_POLICIES} numbers (found {len(set(slots))})")
    for option, values, low, high in (
        ("--slots", slots, 1, MAX_SLOTS),
        ("--rate", rate, MIN_RATE, MAX_RATE),
        ("--attempts", [] if attempts is None else [attempts], 1, MAX_ATTEMPTS),
    ):
        for value in values:
            if (
                isinstance(value, str)
                or not low <= value <= high
                or (option != "--rate" and value != int(value))
            ):
                raise _invalid(option, f"must be a number from {low} to {high} (found {value!r})")
    cpus, memories = _quantities("--cpu", units.Cpu, cpu), _quantities("--memory", units.Bytes, memory)
    return Sweep(sorted(set(map(int, slots))), cpus, memories, list(map(float, rate)), attempts)


def _quantities(option: str, quantity_type: Any, values: Sequence[object]) -> list[str]:
    for value in values:
        try:
            TypeAdapter(quantity_type).validate_python(str(value))
        except ValidationError as error:
            raise _invalid(option, f"{error.errors()[0]['msg']} (found {value!r})") from None
    return list(map(str, values))


def _read_simulation(
    run: RunSource, profiles: Path | None, suite: SuiteSource | None, edits: PolicyEdits
) -> Simulation:
    fetched = FolderArchive(profiles) if profiles and profiles.is_dir() else None
    validation = validate_with_suite(run, read_suite(suite).suite if suite else None, edits)
    digest = None
    if fetched and validation.unplanned:
        # A fetched suite is redacted, so its digest cannot be computed again.
        validation, digest = validate_with_suite(run, fetched.suite(), edits), fetched.stored.suite_digest
    validation.warn()
    if validation.unplanned:
        raise _invalid(validation.source, "its suite is not here; give --suite DIR, or a fetched run")
    if len(validation.plans) != 1:
        raise _invalid(validation.source, f"holds {len(validation.plans)} BenchmarkRuns; give one")
    ((name, plan),) = validation.plans
    if plan.is_replay:
        message = "is a replay, and the simulator has no model server; for a dry run, set model.scripted"
        raise _invalid(validation.source, message)
    if fetched and fetched.stored.design.simulated:
        raise _invalid("--profiles", f"{profiles} is a simulation; give a real run")
    known = _recorded_profiles(fetched, plan) if fetched else _read_profiles(profiles, plan)
    check_can_simulate(plan, known)
    if fetched:
        known = in_equal_numbers(known, plan.used_tasks)
    digest = digest or compute_suite_digest(plan.suite)
    return Simulation(f"{sanitize_name(name, 53)}-simulated", plan, digest, known)


def _read_profiles(path: Path | None, plan: RunPlan) -> Profiles:
    if path:
        description = f"the profiles in {path.name}"
    elif (suite := plan.spec.suite.builtin) and suite in BUILTIN_PROFILES:
        path = BUILTIN_PROFILES[suite]
        description = f"the measured profiles of the {suite} suite's reference solutions"
    else:
        raise _invalid("--profiles", "is needed; give a fetched run, or a file of profiles")
    if len(documents := read_documents(path)) != 1:
        raise _invalid(str(path), "must be one YAML document, with format and tasks")
    return parse_profiles(str(path), documents[0], description)


def _recorded_profiles(pilot: RunArchive, plan: RunPlan) -> Profiles:
    """The run's pause is added to recordings that have none. One that they have cannot be changed."""
    spec, wanted = pilot.stored.resource["spec"], plan.spec.agent.pause
    given = spec["agent"].get("pause")
    if given and _pause_seconds(given) != _pause_seconds(wanted.to_json() if wanted else {}):
        message = f"run {pilot.keys.name} had another agent.pause, which is part of its profiles"
        raise _invalid("--profiles", f"{message}; give the run that pause, or use a pilot with none")
    name = pilot.keys.name + ", whose model was scripted" * is_scripted(spec)
    is_bare = spec["agent"]["kind"] == AgentKind.REFERENCE and not given
    return recorded_profiles(name, pilot.journals(), includes_pauses=not is_bare)


def _pause_seconds(pause: dict[str, str]) -> list[float]:
    return [parse_duration(pause.get(it, "0s")) for it in ("mean", "stddev")]


def _notes(simulation: Simulation) -> Iterator[str]:
    yield simulation_note(simulation.profiles.source)
    if managed := [it.name for it in simulation.plan.policies.values() if it.is_managed_by_agent]:
        yield f"So these policies are left out: {', '.join(managed)}."
    if any(it.image for it in simulation.plan.spec.policies):
        yield "Custom policies run in this machine's Python here, and not in their images."


def _interval_notes(profiles: Profiles, predictions: Sequence[Prediction]) -> Iterator[str]:
    if count := profiles.recorded_attempts:
        yield (
            f"The figures rest on {count:,} real attempt(s) of each task. Simulating more attempts replays"
            " those, so only a larger real run makes them surer."
        )
    elif any(it.interval for it in predictions):
        yield "The intervals take the profiles as exact."
    reasons = (it.result.intervals.note for it in predictions if it.result.intervals)
    yield from (f"There is {reason}." for reason in dict.fromkeys(reasons) if reason)


def _invalid(field: str, message: str) -> InvalidInputError:
    return InvalidInputError([Problem(field, message)])
