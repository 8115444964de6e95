"""The adapter for `kind: reference`, which runs the task's own solution to test suites and policies."""

import shlex

from msgspec.structs import replace

from aos_operator.agents.adapter import Adapter, StepContext
from aos_operator.agents.launch import Launch
from aos_operator.api.agent import Agent
from aos_operator.api.units import parse_duration
from aos_operator.stream.arrivals import thinking_pause
from aos_operator.suites.task import SOLUTION_FOLDER, SOLUTION_SCRIPT, Upload


def launch_solution(context: StepContext) -> Launch:
    """The first upload is the solution's own folder."""
    solution = context.step.solution
    assert solution is not None
    folder = solution.folder or context.solution_folder
    script = f"exec {solution.interpreter} {shlex.quote(f'{folder}/{SOLUTION_SCRIPT}')}"
    # Harbor's oracle agent sets this too, so that apt asks no questions.
    env = {"DEBIAN_FRONTEND": "noninteractive"} | solution.env
    uploads = [Upload(folder, solution.files)]
    if folder != SOLUTION_FOLDER and solution.files_at_fixed_paths:
        uploads.append(Upload(SOLUTION_FOLDER, solution.files_at_fixed_paths))
    return Launch(script, tuple(uploads), env)


def _launch(agent: Agent, context: StepContext | None) -> Launch:
    assert context is not None
    pause = 0.0
    if agent.pause:
        mean, stddev = parse_duration(agent.pause.mean), parse_duration(agent.pause.stddev)
        pause = thinking_pause(context.seed, context.task.id, context.attempt, mean, stddev)
    return replace(launch_solution(context), delay=pause)


ADAPTER = Adapter(_launch, why_cannot_manage="it only runs one task's solution")
