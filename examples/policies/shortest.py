"""Shortest first, by a tag such as `minutes:5`. A task with no such tag goes last."""

import math
from functools import cache


@cache
def minutes(tags):
    return next((float(it.removeprefix("minutes:")) for it in tags if it.startswith("minutes:")), math.inf)


def pick(view):
    if len(view.running) >= view.params.get("slots", 2):
        return None
    fitting = [
        task
        for task in view.waiting
        if task.size.cpu <= view.machine.free.cpu and task.size.memory <= view.machine.free.memory
    ]
    # Of equally short tasks, `min` takes the first, which is the oldest.
    return min(fitting or view.waiting, key=lambda task: minutes(task.tags)).id
