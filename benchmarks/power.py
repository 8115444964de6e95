"""Measures how often the studies that `aosctl plan --pilot` asks for detect their effect. All is SIMULATED.

power.py [PILOTS] follows the plan of that many pilots for each truth, 500 by default.
"""

import sys

from tests.unit.scoring.planned_studies import Case, follow_the_plan
from tests.unit.scoring.studies import Truth

CASES = {
    "pass or fail, 3 attempts": Case(Truth(), 3),
    "pass or fail, 5 attempts": Case(Truth(), 5),
    "pass or fail, 20 attempts": Case(Truth(), 20),
    "partial rewards, 5 attempts": Case(Truth(is_partial=True), 5),
    "correlated losses, 5 attempts": Case(Truth(is_partial=True, shock=0.2), 5),
    "1 stream in 10 lost, 5 attempts": Case(Truth(is_partial=True, collapse=0.1), 5),
    "1 stream in 10 lost, 20 attempts": Case(Truth(is_partial=True, collapse=0.1), 20),
    "3 workloads that share tasks, 3 attempts": Case(Truth(3, pool=15), 3),
    "4 workloads, of which 3 never vary, 5 attempts": Case(Truth(4, steady=3), 5),
    "8 like workloads, 3 attempts": Case(Truth(8), 3),
    "8 unlike workloads, 5 attempts": Case(Truth(8, strain=0.03), 5),
    "8 unlike workloads, partial rewards, 5 attempts": Case(Truth(8, is_partial=True, strain=0.03), 5),
    "16 unlike workloads that share tasks, 3 attempts": Case(Truth(16, pool=60, strain=0.04), 3),
    "more workloads than 8, 1 attempt": Case(Truth(8, strain=0.06), 1, adds_units=True),
    "more workloads than 8, 3 attempts": Case(Truth(8, strain=0.06), 3, adds_units=True),
    "more workloads than 8 very unlike, 3 attempts": Case(
        Truth(8, is_partial=True, strain=0.1), 3, adds_units=True
    ),
    "two runs' scores, 5 attempts": Case(Truth(), 5, "scores"),
    "two runs' scores, correlated losses, 5 attempts": Case(Truth(is_partial=True, shock=0.15), 5, "scores"),
    "two runs' deltas, 2 workloads, 3 attempts": Case(Truth(2, pool=15, is_partial=True), 3, "deltas"),
    "two runs' scores alone, 60 tasks, 5 attempts": Case(
        Truth(60, 1, is_partial=True, strain=0.1), 5, "alone"
    ),
    "two runs' scores alone, more tasks than 30": Case(
        Truth(30, 1, is_partial=True, strain=0.1), 1, "alone", True
    ),
}

if __name__ == "__main__":
    pilots = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    print(f"{'A 5-point effect; the truth, and the pilot':52} studies  median size  promised  measured")
    for name, case in CASES.items():
        it = follow_the_plan(case, pilots)
        print(
            f"{name:52} {it.studies:7} {it.median_size:12.0f} {it.promised:8.1f}% {it.power:8.1f}%",
            flush=True,
        )
