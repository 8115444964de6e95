"""Connects a stream to its Custom policy's pod, and journals what the policy printed."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.protocol.messages import PolicyAccess
from aos_operator.protocol.policy import PolicyFailedError
from aos_operator.protocol.policy_link import PolicyLink, PolicyLostError
from aos_operator.stream.events import OutputKept
from aos_operator.stream.hooks import POLICY_OUTPUT
from aos_operator.stream.policies.custom import Custom
from aos_operator.stream.terms import Cause
from aos_operator.timing import unwrap_group


@asynccontextmanager
async def consulting(
    access: PolicyAccess, queue: LiveQueue, journal: PodJournal
) -> AsyncIterator[PolicyLink]:
    """In the block, the policy's errors become those that interrupt a trial."""

    def keep(outputs: Mapping[str, bytes]) -> None:
        for source, content in outputs.items():
            if content:
                journal.add(
                    OutputKept(at=queue.clock.now(), task="", source=source, size=len(content)), content
                )

    assert isinstance(queue.policy, Custom)
    link = PolicyLink(access, queue.policy, lambda task: queue.offers[task].definition)
    try:
        await link.open()
        yield link
        keep({POLICY_OUTPUT: await link.finish()})
    except Exception as error:
        match fault := unwrap_group(error):
            case PolicyFailedError():
                keep(fault.outputs)
                raise InterruptedTrialError(Cause.POLICY_FAILED, fault.summary) from None
            case PolicyLostError():
                raise InterruptedTrialError(Cause.POLICY_LOST, str(fault)) from None
        raise
    finally:
        link.close()
