"""Starts the oldest task when the machine has memory for it, and for the running tasks to grow."""

MIB = 2**20


def pick(view):
    expected = view.params.get("taskMiB", 1024) * MIB  # how much a task is taken to need
    ramp = view.params.get("rampSeconds", 30)  # by when a task is taken to have reached its size

    def growth(task):
        if view.now - task.started > ramp:
            return 0
        # On a Container machine a task's own use is unknown, so all of it may still come.
        return max(0, expected - (task.use.memory if task.use else 0))

    needed = view.machine.use.memory + sum(map(growth, view.running)) + expected
    return view.waiting[0].id if not view.running or needed <= view.machine.size.memory else None
