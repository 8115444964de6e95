"""Runs small simulations for tests."""

from aos_operator.planning.manifests import validate_manifest
from aos_operator.scoring.replay import replay
from aos_operator.simulator.profile import Phase, Profile, Profiles
from aos_operator.simulator.run import Simulation, simulate_attempt
from tests.runs import run, task, workload

MIB = 2**20
MACHINE = {"sharing": "Container", "cpu": 1, "memory": "1000Mi"}


def phase(seconds, cores=0.0, mebibytes=0):
    return Phase(seconds, cores, int(mebibytes * MIB))


def trials(phases, policy, arrivals="Burst", limit="1000s", machine=MACHINE, own=None, **profile):
    """Simulates one attempt. `phases` and `own` give each task's phases and its other fields, by task id."""
    tasks = [task(name, **(own or {}).get(name, {})) for name in phases]
    plan = validate_manifest(
        run(tasks=tasks, machine=machine, workloads=[workload(arrivals, limit)], policies=[policy])
    )
    profiles = Profiles("a test", {name: [Profile(its, **profile)] for name, its in phases.items()}, True)
    return list(simulate_attempt(Simulation("run", plan, "", profiles), plan.trials("run")))


def stream(*arguments, **options):
    """Simulates one attempt, and returns its stream's journal and record."""
    (events,) = (it.events for it in trials(*arguments, **options) if it.summary.policy)
    return events, replay(events).record
