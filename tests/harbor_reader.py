"""Reads exported jobs with Harbor's own models. It runs on Harbor's Python, and prints what it accepted."""

import json
import sys
from pathlib import Path

from harbor.models.job.config import JobConfig
from harbor.models.job.result import JobResult
from harbor.models.trajectories import Trajectory
from harbor.models.trial.config import TrialConfig
from harbor.models.trial.result import TrialResult

MODELS = {
    "*/config.json": JobConfig,
    "*/result.json": JobResult,
    "*/*/config.json": TrialConfig,
    "*/*/result.json": TrialResult,
    "*/*/agent/trajectory.json": Trajectory,
}

accepted = {
    model.__name__: len([model.model_validate_json(it.read_text()) for it in Path(sys.argv[1]).glob(pattern)])
    for pattern, model in MODELS.items()
}
print(json.dumps(accepted))
