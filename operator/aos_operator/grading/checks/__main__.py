"""`python -m aos_operator.grading.checks EVIDENCE.json` prints a Scorecard."""

import os
import resource
import sys
from pathlib import Path

import msgspec

from aos_operator.grading.checks.engine import run_checks
from aos_operator.grading.scorecard import CheckInputs

# Below the proctor's own limit, so that no output can have the kernel end the pod.
_MEMORY_LIMIT = 384 * 2**20

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each thread would reserve part of that
resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_LIMIT, _MEMORY_LIMIT))
evidence = msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=CheckInputs)
sys.stdout.buffer.write(msgspec.json.encode(run_checks(evidence)))
