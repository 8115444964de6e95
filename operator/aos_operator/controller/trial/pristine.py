"""Adds a pristine container to a running pod, for the graders that the agent could have swayed."""

import time

from aos_operator.controller.kube.client import ApiError, Kube
from aos_operator.controller.kube.objects import Object
from aos_operator.controller.pods import admission
from aos_operator.controller.pods.containers import pristine_container
from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.validity import check_delay
from aos_operator.stream.events import PristineRequested
from aos_operator.stream.record import TrialRecord


async def add_pristine_container(
    kube: Kube, pod: Object, request: PristineRequested, record: TrialRecord
) -> None:
    """Does nothing if the pod has it from before a restart."""
    if any(it["name"] == request.container for it in pod["spec"].get("ephemeralContainers", [])):
        return
    # While the clock runs, a later step or another task may be waiting for this grading.
    if record.closed is None and request.loss is None:
        check_delay("a grader", record.clock_at(time.time()) - request.at, record.header.time_limit)
    try:
        await kube.add_ephemeral_container(
            pod, pristine_container(pod, request.original, request.container, request.token)
        )
    except ApiError as error:
        if not admission.rejection_reason(error):
            raise
        fix = "allow ephemeral containers, or accept forgeable grades with grading.pristine: Never"
        message = f"the API server refused a pristine container ({fix}): {error}"
        raise InfrastructureError(admission.POD_REJECTED, message) from error
