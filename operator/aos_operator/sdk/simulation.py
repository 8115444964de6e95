"""What `aosctl simulate` reads: its lists of values, the run, the suite and the profiles."""

import re
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from aos_operator.api import units
from aos_operator.api.names import sanitize_name
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import MAX_POLICIES
from aos_operator.api.suite import BuiltinSuite
from aos_operator.sdk.validation import read_documents, valid_or_exit, validate_file
from aos_operator.simulator.profile import STARTER_PROFILES, Profiles, parse_profiles
from aos_operator.simulator.recordings import recorded_profiles
from aos_operator.simulator.run import Simulation, check_can_simulate
from aos_operator.simulator.sweep import Sweep
from aos_operator.store.archive import FolderArchive
from aos_operator.suites.folder import read_folder
from aos_operator.suites.suite import compute_suite_digest

_CPU: TypeAdapter[int | str] = TypeAdapter(units.Cpu)
_BYTES: TypeAdapter[int | str] = TypeAdapter(units.Bytes)


def sweep_of(slots: str, cpu: str, memory: str, rate: str, attempts: int | None) -> Sweep:
    counts = {count for it in _items(slots) for count in _slots(it)}
    if len(counts) > MAX_POLICIES:
        raise _wrong("--slots", slots, f"at most {MAX_POLICIES} numbers")
    for option, kind, text in (("--cpu", _CPU, cpu), ("--memory", _BYTES, memory)):
        for item in _items(text):
            try:
                kind.validate_python(item)
            except ValidationError as error:
                raise _wrong(option, item, error.errors()[0]["msg"].removeprefix("must be ")) from None
    return Sweep(sorted(counts), _items(cpu), _items(memory), list(map(_rate, _items(rate))), attempts)


def read_inputs(file: Path, profiles: Path | None, suite_folder: Path | None) -> Simulation:
    fetched = FolderArchive(profiles) if profiles and profiles.is_dir() else None
    suite = read_folder(suite_folder)[0] if suite_folder else None
    if fetched and not suite and validate_file(file).unplanned:
        suite = fetched.suite()
    found = valid_or_exit(file, suite)
    if found.unplanned:
        raise InvalidInputError(
            [Problem(str(file), "its suite is not here; give --suite DIR, or a fetched run")]
        )
    if len(found.plans) != 1:
        raise InvalidInputError([Problem(str(file), f"holds {len(found.plans)} BenchmarkRuns; give one")])
    ((name, plan),) = found.plans
    if fetched:
        if fetched.stored.design.simulated:
            raise InvalidInputError([Problem("--profiles", f"{profiles} is a simulation; give a real run")])
        known = recorded_profiles(fetched.keys.name, fetched.journals())
    elif profiles:
        known = _from_file(profiles, f"the profiles in {profiles.name}")
    elif plan.spec.suite.builtin is BuiltinSuite.STARTER:
        known = _from_file(
            STARTER_PROFILES, "the measured profiles of the starter suite's reference solutions"
        )
    else:
        raise InvalidInputError(
            [Problem("--profiles", "is needed; give a fetched run, or a file of profiles")]
        )
    check_can_simulate(plan, known)
    return Simulation(f"{sanitize_name(name, 53)}-simulated", plan, compute_suite_digest(plan.suite), known)


def _from_file(path: Path, source: str) -> Profiles:
    try:
        documents = read_documents(path)
    except InvalidInputError as error:
        raise InvalidInputError([Problem(str(path), str(it)) for it in error.problems]) from error
    if len(documents) != 1:
        raise InvalidInputError([Problem(str(path), "must be one YAML document, with format and tasks")])
    return parse_profiles(str(path), documents[0], source)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _slots(item: str) -> range:
    found = re.fullmatch(r"([0-9]{1,4})(?:\s*-\s*([0-9]{1,4}))?", item)
    first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not 1 <= first <= last <= 1000:
        raise _wrong("--slots", item, "a number from 1 to 1000, or a range such as 1-8")
    return range(first, last + 1)


def _rate(item: str) -> float:
    if not (re.fullmatch(r"[0-9]*\.?[0-9]+", item) and 0.01 <= float(item) <= 100):
        raise _wrong("--rate", item, "a number from 0.01 to 100")
    return float(item)


def _wrong(option: str, found: str, wanted: str) -> InvalidInputError:
    return InvalidInputError([Problem(option, f"must be {wanted} (found {found!r})")])
