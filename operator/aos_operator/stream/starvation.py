"""How much time a task, a grader or a stream may lose to a node that withholds CPU, and still count."""

CPU_STARVED = "CpuStarved"
# Losing either this share of the time or this many seconds, whichever is more, is tolerated.
MAX_STARVED_PERCENT, MAX_STARVED_SECONDS = 10, 2.0


def starvation_message(starved: float, length: float) -> str | None:
    """Returns why work that took `length` seconds does not count, or None if it does."""
    if starved <= max(MAX_STARVED_SECONDS, length * MAX_STARVED_PERCENT / 100):
        return None
    return (
        f"{starved:.1f}s of {length:.1f}s were lost because the node gave the sandbox less CPU than it had"
        " reserved; stop the other work on that node or its host"
    )
