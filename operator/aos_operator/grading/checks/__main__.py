"""Reads CheckInputs from the JSON file that is its argument, runs the checks, and prints a Scorecard.

The proctor runs this as a child process with a memory limit, because it parses the agent's files.
"""

import os
import resource
import sys
from pathlib import Path

import msgspec

from aos_operator.grading.checks.engine import run_checks
from aos_operator.grading.scorecard import CheckInputs

# This is below the proctor's own limit, so that no output file can get the pod OOM-killed.
_MAX_MEMORY_BYTES = 384 * 2**20

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each of numpy's threads would reserve part of that memory
resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
inputs = msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=CheckInputs)
sys.stdout.buffer.write(msgspec.json.encode(run_checks(inputs)))
