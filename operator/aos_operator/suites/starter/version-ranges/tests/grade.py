"""Calls the module in a child process, once for each group of cases. The child never gets the answers."""

import json
import subprocess
from pathlib import Path

CHILD = """
import json, sys
sys.path.insert(0, "/workspace/version-ranges")
import versions
print("\\n" + json.dumps([getattr(versions, name)(a, b) for name, a, b in json.load(sys.stdin)]))
"""
LIMITED = 'ulimit -t 5; ulimit -v 100000; timeout -s KILL 30 python3 -IBc "$0" 2> /dev/null | tail -c 10000'
WORKING = [
    ("compare", "1.10.0", "1.9.7", 1),
    ("compare", "2.0.0-rc.1", "2.0.0", -1),
    ("compare", "2.0.0-alpha", "2.0.0-alpha.1", -1),
    ("compare", "2.0.0-7", "2.0.0-1a", -1),
    ("compare", "2.0.0-rc10", "2.0.0-rc9", -1),
    ("compare", "2.0.0-pre-b+x", "2.0.0-pre-a", 1),
    ("compare", "3.1.4+a", "3.1.4+b", 0),
    ("satisfies", "1.5.0", ">=1.5.0 <2.0.0", True),
    ("satisfies", "2.0.0", ">1.5.0 <2.0.0", False),
    ("satisfies", "3.0.0", "<=1.0.0 || 3.0.0", True),
    ("satisfies", "1.2.9", "~1.2.3", True),
    ("satisfies", "1.3.0", "~1.2.3", False),
    ("satisfies", "1.9.0", "^1.2.3", True),
    ("satisfies", "1.2.2", "^1.2.3 || =1.2.1", False),
    ("satisfies", "2.0.0-rc.1", "^1.2.3", False),
    ("satisfies", "0.2.9", "^0.2.3", True),
    ("satisfies", "0.0.3", "^0.0.3", True),
    ("newest", ["1.1.0", "1.4.0", "1.2.0", "2.0.0"], "^1.0.0", "1.4.0"),
    ("newest", ["1.0.0"], ">1.0.0", None),
]
BROKEN = {
    "metadata": [("compare", "1.0.0+linux-arm", "1.0.0", 0), ("compare", "4.2.0+a-1", "4.2.0-rc", 1)],
    "pre-releases": [("compare", "1.0.0-rc.10", "1.0.0-rc.9", 1), ("compare", "1.0.0-2.b", "1.0.0-11.a", -1)],
    "caret": [
        ("satisfies", "0.3.0", "^0.2.3", False),
        ("satisfies", "0.0.4", "^0.0.3", False),
        ("satisfies", "0.0.1", "^0.0.0", False),
    ],
    "newest": [
        ("newest", ["1.9.0", "1.10.0", "1.2.0"], "^1.0.0", "1.10.0"),
        ("newest", ["2.0.0-rc.1", "2.0.0", "2.0.0-beta"], ">1.0.0", "2.0.0"),
    ],
}


def passes(cases):
    calls = json.dumps([case[:3] for case in cases]).encode()
    output = subprocess.run(["sh", "-c", LIMITED, CHILD], input=calls, capture_output=True).stdout
    return output.splitlines()[-1:] == [json.dumps([case[3] for case in cases]).encode()]


if not passes(WORKING):
    print("failed: cases that used to work no longer do")
    raise SystemExit

checks = {name: passes(cases) for name, cases in BROKEN.items()}
Path("/logs/verifier/reward.txt").write_text(f"{sum(checks.values()) / len(checks):.4g}\n")
print(", ".join(f"{name} {'passed' if ok else 'failed'}" for name, ok in checks.items()))
