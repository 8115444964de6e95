"""Adaptive against the best number of slots, on SIMULATED workloads that are drawn at random.

Its rules were chosen on seeds below 300. The workloads of benchmarks/policies.py are not among them.
"""

import math
import random
import sys
from statistics import fmean

from aos_operator.planning.manifests import validate_manifest
from aos_operator.simulator.profile import Phase, Profile, Profiles
from aos_operator.simulator.run import Simulation, simulate_attempt
from tests.runs import run, task

FIXED = [{"kind": "Fixed", "slots": slots} for slots in range(1, 9)]
ADAPTIVE = [{"kind": "Adaptive"}]
KINDS = ("waiting", "cpu", "spikes", "mixed")
MEMORY = 2**30


def drawn_profile(rng, kind, length, cores):
    """A task of about `length` seconds alone, in one to four turns of thinking and working."""
    kind = rng.choice(KINDS[:3]) if kind == "mixed" else kind
    length *= rng.uniform(0.6, 1.4)
    working = {
        "waiting": rng.uniform(0.02, 0.1),
        "cpu": rng.uniform(0.6, 0.9),
        "spikes": rng.uniform(0.25, 0.5),
    }
    turns = rng.randint(1, 4) if length > 30 else 1
    think, work = length * (1 - working[kind]) / turns, length * working[kind] / turns
    base = int(MEMORY * rng.uniform(0.005, 0.03))
    peak = int(MEMORY * rng.uniform(0.2, 0.45)) if kind == "spikes" else 2 * base
    busy = min(cores, rng.choice([1, 1, cores]))
    phases = []
    for _ in range(turns):
        phases += [Phase(think * rng.uniform(0.6, 1.4), 0.005 * cores, base)]
        phases += [Phase(work * 0.7, busy, peak), Phase(work * 0.3, busy, peak)]
    return Profile(phases)


def simulation(kind, seed, policies, sharing="Pod"):
    rng = random.Random(f"{kind} {seed}")
    limit, cores = rng.choice([(40, 0.5), (60, 0.25), (90, 1), (600, 2), (9000, 4)])
    count = rng.randint(12, 24)
    length = (
        limit * {"waiting": 6, "cpu": 1.8, "spikes": 2.6, "mixed": 3}[kind] / count * rng.uniform(0.8, 1.3)
    )
    length *= math.sqrt(max(cores, 1)) if kind != "waiting" else 1
    profiles = {str(it): [drawn_profile(rng, kind, length, cores) for _ in range(3)] for it in range(count)}
    gap = f"{limit * rng.uniform(0.05, 0.5) / count:.3f}s"
    manifest = run(
        tasks=[task(name) for name in profiles],
        machine={"sharing": sharing, "cpu": f"{1000 * cores:.0f}m", "memory": MEMORY},
        workloads=[{"name": "w", "arrivals": {"mean": gap}, "timeLimit": f"{limit}s"}],
        policies=policies,
        attempts=3,
        seed=seed,
    )
    return Simulation(
        "tuning", validate_manifest(manifest), "", Profiles("drawn", profiles, includes_pauses=True)
    )


def scores(simulation):
    """By policy: the mean score, and how many streams overran."""
    found, trials = {}, simulation.plan.trials("tuning")
    for attempt in (1, 2, 3):
        for it in simulate_attempt(
            simulation, [one for one in trials if one.attempt == attempt and one.policy]
        ):
            score = 100 * fmean(one.credit for one in it.summary.tasks.values())
            found.setdefault(it.summary.policy, []).append((score, it.overran))
    return {name: (fmean(it[0] for it in its), sum(it[1] for it in its)) for name, its in found.items()}


def main(seeds, sharing):
    for kind in KINDS:
        found = [scores(simulation(kind, seed, FIXED + ADAPTIVE, sharing)) for seed in seeds]
        best = [max(score for name, (score, _) in it.items() if "fixed" in name) for it in found]
        for policy in ("fixed-2", "adaptive"):
            gaps = [it[policy][0] - own for it, own in zip(found, best, strict=True)]
            print(
                f"{sharing:9} {kind:8} {policy:8} against the best Fixed, {fmean(best):.2f}:"
                f" mean {fmean(gaps):+5.1f},"
                f" worst {min(gaps):+5.1f}, within 4 points on {sum(it >= -4 for it in gaps)} of {len(gaps)};"
                f" {sum(it[policy][1] for it in found)} of {3 * len(found)} streams overran"
            )


if __name__ == "__main__":
    # By default, workloads that the rules were not chosen on either.
    first = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for sharing in ("Pod", "Container"):
        main(range(first, first + 30), sharing)
