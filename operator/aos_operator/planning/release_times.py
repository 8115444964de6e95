"""Draws the times at which a workload's tasks are released."""

from random import Random

from aos_operator.api.units import parse_duration
from aos_operator.api.workload import ArrivalProcess, Arrivals
from aos_operator.stream.arrivals import normal_times, poisson_times

DEFAULT_MEAN_GAP = "60s"


def release_times(arrivals: Arrivals, count: int, random: Random) -> list[float]:
    """External arrivals have none that can be planned."""
    mean = parse_duration(arrivals.mean or DEFAULT_MEAN_GAP)
    match arrivals.process:
        case ArrivalProcess.NORMAL:
            stddev = parse_duration(arrivals.stddev) if arrivals.stddev else mean / 2
            return normal_times(count, mean, stddev, random)
        case ArrivalProcess.POISSON:
            return poisson_times(count, mean, random)
        case ArrivalProcess.BURST:
            return [0.0] * count
        case ArrivalProcess.SCHEDULE:
            return [parse_duration(entry.after) for entry in arrivals.schedule or []]
        case ArrivalProcess.EXTERNAL:
            return []
