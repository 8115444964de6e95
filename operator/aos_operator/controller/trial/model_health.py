"""When a model endpoint has failed so much that a trial says nothing about its agent."""

from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Cause


def check_model_health(record: TrialRecord, max_lost_percent: int) -> None:
    outages = record.outages
    if outages.made_an_agent_give_up:
        raise InfrastructureError(
            Cause.MODEL_ERROR, f"the agent gave up on the endpoint: {outages.last_error}"
        )
    # While the stream is open it may yet last until its limit, and so dilute what has been lost.
    length = record.closed.at if record.closed else record.header.time_limit
    if record.lost_seconds > length * max_lost_percent / 100:
        lost = f"{record.lost_seconds:.1f}s of {length:.1f}s were lost to the endpoint"
        raise InfrastructureError(
            Cause.MODEL_ERROR, f"{lost}, over {max_lost_percent}%: {outages.last_error}"
        )
