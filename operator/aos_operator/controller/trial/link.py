"""The operator's end of the link to one proctor: sends the assignment, and reads back the pod's journal."""

import asyncio
import time
from collections.abc import AsyncIterator

import msgspec
import structlog
from msgspec.structs import replace

from aos_operator.controller.pods.images import image_digests, mounted_bundle
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError, relies_on_entrypoint
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.pod_role import PodRole
from aos_operator.controller.trial.pod_status import PodStatus
from aos_operator.planning import budgets
from aos_operator.protocol import messages as m
from aos_operator.protocol.credentials import PodCredentials
from aos_operator.protocol.messages import CHUNK_BYTES, LINK_ERRORS, MAX_LINE_BYTES, frame, receive
from aos_operator.protocol.pod_layout import UNKNOWN_IMAGE_ADVICE
from aos_operator.store import layout
from aos_operator.stream.events import ArtifactsKept, OutputKept, SandboxReady, Turn
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import Enforcement
from aos_operator.timing import first_of

READ_TIMEOUT_SECONDS = 4 * m.HEARTBEAT_SECONDS
MAX_SILENCE_SECONDS = 120.0
# How soon a pod learns of what other trials have spent.
_ALLOWANCE_REFRESH_SECONDS = 0.5

_decoder: msgspec.json.Decoder[m.ToOperator] = msgspec.json.Decoder(m.ToOperator)
log = structlog.get_logger(__name__)


class ProctorLink:
    def __init__(self, trial: Trial, journal: TrialJournal, role: PodRole, status: PodStatus) -> None:
        self._trial = trial
        self._journal = journal
        self._pod = status.key.name
        self._role = role
        self._status = status
        self._pod_record = journal.record.pods[self._pod]
        self._tls = PodCredentials(trial.services.link_secret, *status.key).operator_context()
        self._last_received_at = time.monotonic()

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._last_received_at

    async def follow(self, address: str) -> None:
        """Reads the pod's journal to its last event, reconnecting whenever the link drops."""
        self._last_received_at = time.monotonic()
        while not (self._pod_record.finished or self._pod_record.lost):
            try:
                await self._run_connection(address)
            except LINK_ERRORS as error:
                silence = self.silent_seconds
                if silence > MAX_SILENCE_SECONDS:
                    raise InfrastructureError(
                        "ProctorUnreachable", self._unreachable_message(error)
                    ) from error
                log.debug("link down", error=repr(error))
                await asyncio.sleep(min(2.0, 0.05 + silence / 10))

    def _unreachable_message(self, error: BaseException) -> str:
        pod = self._trial.services.caches.pods.get(self._status.sandbox_key)
        may_be_image = pod and relies_on_entrypoint(pod) and not self._pod_record.cursor
        hint = f"; as for its image, {UNKNOWN_IMAGE_ADVICE}" if may_be_image else ""
        return f"no answer from the proctor on port {m.PORT} for {MAX_SILENCE_SECONDS:g}s ({error!r}){hint}"

    async def _run_connection(self, address: str) -> None:
        async with asyncio.timeout(READ_TIMEOUT_SECONDS):
            reader, writer = await asyncio.open_connection(
                address, m.PORT, ssl=self._tls, limit=MAX_LINE_BYTES
            )
        try:
            writer.write(frame(m.Follow(self._pod_record.cursor)))
            hello = await self._receive(reader)
            if not isinstance(hello, m.Hello) or hello.protocol != m.PROTOCOL:
                raise InfrastructureError("ProctorIncompatible", "the pod's proctor is of another version")
            await first_of(
                self._read_journal(reader), self._send_assignment(writer, hello), self._send_start(writer)
            )
        finally:
            writer.transport.abort()

    async def _receive(self, reader: asyncio.StreamReader) -> m.ToOperator:
        async with asyncio.timeout(READ_TIMEOUT_SECONDS):
            message = await receive(reader, _decoder)
        self._last_received_at = time.monotonic()
        return message

    async def _read_journal(self, reader: asyncio.StreamReader) -> None:
        while not (self._pod_record.finished or self._pod_record.lost):
            message = await self._receive(reader)
            if not isinstance(message, m.Journalled):
                continue
            event = replace(message.event, pod=self._pod)
            if isinstance(event, SandboxReady):
                self._trial.pods.network.was_enforced |= event.network is Enforcement.ENFORCED
                pod = self._trial.services.caches.pods.get(self._status.sandbox_key)
                event = (
                    replace(event, node=pod["spec"]["nodeName"], images=image_digests(pod)) if pod else event
                )
            if isinstance(event, OutputKept | ArtifactsKept | Turn) and event.size:
                await self._journal.store_payload(event, self._payload(reader, event.size))
            self._role.add_event(event)

    async def _payload(self, reader: asyncio.StreamReader, size: int) -> AsyncIterator[bytes]:
        for start in range(0, size, CHUNK_BYTES):
            async with asyncio.timeout(READ_TIMEOUT_SECONDS):
                chunk = await reader.readexactly(min(CHUNK_BYTES, size - start))
            self._last_received_at = time.monotonic()
            yield chunk

    async def _send_assignment(self, writer: asyncio.StreamWriter, hello: m.Hello) -> None:
        """Sends what the proctor lacks, and then keeps sending new tasks and changes to its allowance."""
        offered, begun, sealed = set(hello.offered), hello.begun, False
        sent_blobs: set[str] = set()
        allowance: m.Allowance | None = None
        while True:
            # The seal must not overtake a task, so both are read before anything is sent.
            new_tasks = [task for task in self._role.tasks() if task.id not in offered]
            last_due = self._role.last_due()
            for task in new_tasks:
                await self._send_task(writer, self._role.offer(task), sent_blobs)
                offered.add(task.id)
            if last_due is not None and not sealed:
                writer.write(frame(m.Seal(last_due)))
                sealed = True
            if (current := self._allowance()) != allowance:
                allowance = current
                writer.write(frame(allowance))
            if not begun:
                for offer in self._role.announcements():
                    await self._send_task(writer, m.Announce(offer), sent_blobs)
                writer.write(frame(self._begin()))
                begun = True
            if not (self._trial.has_external_arrivals or self._trial.plan.spec.model):
                await asyncio.Event().wait()
            if not new_tasks:
                await self._journal.changed.wait(_ALLOWANCE_REFRESH_SECONDS)

    def _begin(self) -> m.Begin | m.BeginGrading:
        begin = self._role.begin()
        if isinstance(begin, m.Begin) and mounted_bundle(self._status.sandbox_pod()):
            return replace(begin, agent=replace(begin.agent, is_mounted=True))
        return begin

    async def _send_start(self, writer: asyncio.StreamWriter) -> None:
        if start := await self._role.start():
            writer.write(frame(start))
        await asyncio.Event().wait()

    def _allowance(self) -> m.Allowance:
        plan, state, record = self._trial.plan, self._trial.state, self._journal.record
        budget = state.controls.budget
        run_spend = Spend() if budget.usd is None else state.spend
        funds = state.member.campaign.funds if state.member else None
        return budgets.compute_allowance(
            plan, budget, run_spend, state.decisions.trials_at_once, record, self._pod, funds
        )

    async def _send_task(
        self, writer: asyncio.StreamWriter, message: m.Offer | m.Announce, sent_blobs: set[str]
    ) -> None:
        """Sends a task, after any of its files that this connection has not yet sent."""
        offer = message.offer if isinstance(message, m.Announce) else message
        blobs = [(m.Blob(file.digest, file.size), layout.blob(file.digest)) for file in offer.files]
        blobs += [(m.Blob(it.digest, it.size), self._journal.key_of(it)) for it in offer.kept]
        for blob, key in blobs:
            if blob.digest not in sent_blobs:
                sent_blobs.add(blob.digest)
                writer.write(frame(blob))
                async for chunk in self._trial.services.store.chunks(key):
                    writer.write(chunk)
                    await writer.drain()
        writer.write(frame(message))
        await writer.drain()
