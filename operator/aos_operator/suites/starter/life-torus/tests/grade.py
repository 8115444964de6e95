"""Checks the long run by its digest, and the program against a plain implementation on small grids."""

import hashlib
import random
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

FINAL = "22c6ee201f2a4ee2537d8c2ab5dc4801897ece5c7b6d0f73ade22e56dd9dc7bc"
TASK = Path("/workspace/life-torus")
AROUND = [(dx, dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dx or dy]


def fail(reason):
    print("failed:", reason)
    raise SystemExit


def draw(alive, width, height):
    return "".join(
        "".join(".#"[(x, y) in alive] for x in range(width)) + "\n" for y in range(height)
    ).encode()


final = TASK / "final.txt"
if (
    not final.is_file()
    or final.stat().st_size > 1e6
    or hashlib.sha256(final.read_bytes()).hexdigest() != FINAL
):
    fail("final.txt is missing or wrong")

rng = random.Random(3)
with tempfile.TemporaryDirectory() as scratch:
    build = ["timeout", "-s", "KILL", "60", "gcc", "-O1", "-o", "life", TASK / "life.c"]
    if subprocess.run(build, cwd=scratch, stderr=subprocess.DEVNULL).returncode:
        fail("life.c does not compile")
    for width, height, generations in (
        (16, 16, 4),
        (13, 13, 2),
        (21, 8, 6),
        (7, 19, 5),
        (3, 3, 1),
        (9, 5, 0),
        (4000, 3, 1),
    ):
        alive = {(x, y) for x in range(width) for y in range(height) if rng.random() < 0.35}
        start = draw(alive, width, height)
        for _ in range(generations):
            counts = Counter(((x + dx) % width, (y + dy) % height) for x, y in alive for dx, dy in AROUND)
            alive = {cell for cell, count in counts.items() if count == 3 or (count == 2 and cell in alive)}
        command = f"timeout -s KILL 20 ./life {generations} 2> /dev/null | head -c 100000"
        child = subprocess.run(command, shell=True, cwd=scratch, input=start, capture_output=True)
        if child.stdout != draw(alive, width, height):
            fail(f"life.c is wrong on a grid of {width} by {height} after {generations} generations")

Path("/logs/verifier/reward.txt").write_text("1\n")
print("passed: final.txt and all hidden grids")
