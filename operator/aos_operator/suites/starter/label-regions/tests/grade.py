"""Tries the program on maps that each show one fault, and checks the summary of the large map."""

import subprocess
import tempfile
from pathlib import Path

SUMMARY = """
10 354 21177302
20 1419 7976
30 1369 9575
40 1352 7975
50 1410 7972
80 1362 6389
90 95360 3
"""
TASK = Path("/workspace/label-regions")
LIMITED = (
    "ulimit -c 0; ulimit -Ss 8192; ulimit -t 5; timeout -s KILL 30 ./regions 2> /dev/null | head -c 10000"
)


def gives(rows, expected):
    image = b"P5\n%d %d\n255\n" % (len(rows[0]), len(rows)) + b"".join(rows)
    child = subprocess.run(LIMITED, shell=True, cwd=scratch, input=image, capture_output=True)
    return child.stdout.split() == expected.encode().split()


with tempfile.TemporaryDirectory() as scratch:
    build = ["timeout", "-s", "KILL", "60", "gcc", "-O1", "-o", "regions", TASK / "regions.c"]
    if subprocess.run(build, cwd=scratch, stderr=subprocess.DEVNULL).returncode or not (
        gives([b"ABAAB", b"BBABB", b"AAABA"], "65 3 6  66 2 4")
        and gives([b"\0\xff\0", b"\0\xff\0", b"\0\0\0"], "0 1 7  255 1 2")
    ):
        print("failed: regions.c does not compile, or is wrong on small maps")
        raise SystemExit
    summary = TASK / "summary.txt"
    checks = {
        "header": gives([b"\n\n ", b"A  "], "10 1 2  32 1 3  65 1 1") and gives([b" A"], "32 1 1  65 1 1"),
        "large region": gives([b"A" * 1499 + b"B"] * 1000, "65 1 1499000  66 1 1000"),
        "many regions": gives([b"AB" * 200, b"BA" * 200] * 200, "65 80000 1  66 80000 1"),
        "summary": summary.is_file()
        and summary.stat().st_size < 10000
        and summary.read_bytes().split() == SUMMARY.encode().split(),
    }

Path("/logs/verifier/reward.txt").write_text(f"{sum(checks.values()) / len(checks):.4g}\n")
print(", ".join(f"{name} {'passed' if ok else 'failed'}" for name, ok in checks.items()))
