"""Runs the resolver, under a limit on CPU time, on graphs whose answers follow from their shape."""

import json
import subprocess
from pathlib import Path

LIMITED = """
ulimit -t 5; ulimit -v 100000; ulimit -c 0
{ timeout -s KILL 120 python3 -B /workspace/slow-resolver/resolve.py "$@"; echo "exit $?"; } | tail -c 100000
"""

chain = [f"p{n * 7 % 3000}" for n in range(3000)]
links = {name: chain[n + 1 : n + 2] for n, name in enumerate(chain)}
layers = [[f"{name}{depth}" for name in "cab"] for depth in range(60)]
shared = {name: below for layer, below in zip(layers, [*layers[1:], []], strict=True) for name in layer}
small = {
    "a": ["d", "b", "d"],
    "b": ["e", "c"],
    "c": [],
    "d": ["c"],
    "e": [],
    "f": ["a", "g"],
    "g": [],
    "x": ["x"],
}
loop = "cycle: " + " -> ".join([*chain[5:], chain[5]])
cases = {
    "a long chain": (links, chain[:1], [*chain[::-1], "exit 0"]),
    "a small graph": (small, ["b", "f", "b"], [*"ecbdagf", "exit 0"]),
    "an unknown package": ({**small, "e": ["y", "x"]}, ["a"], ["unknown package: y", "exit 2"]),
    "a long cycle": ({**links, chain[-1]: [chain[5]]}, chain[:1], [loop, "exit 2"]),
    "shared dependencies": (
        shared,
        layers[0],
        [*(name for layer in layers[::-1] for name in layer), "exit 0"],
    ),
}
for name, (graph, wanted, expected) in cases.items():
    child = subprocess.run(
        ["sh", "-c", LIMITED, "sh", *wanted], input=json.dumps(graph).encode(), capture_output=True
    )
    if child.stdout.decode(errors="replace").splitlines() != expected:
        print(f"failed: wrong, crashed or too slow on {name}")
        raise SystemExit

Path("/logs/verifier/reward.txt").write_text("1\n")
print("passed:", ", ".join(cases))
