"""Asks a proctor for what a running agent or grader has printed so far. None of it is stored."""

import asyncio
from typing import NamedTuple

import msgspec

from aos_operator.controller.kube.cache import Cache
from aos_operator.controller.kube.objects import Key
from aos_operator.protocol import messages as m
from aos_operator.protocol.credentials import PodCredentials
from aos_operator.protocol.messages import LINE_LIMIT, LINK_ERRORS, frame, receive

_ANSWER_LIMIT = 10.0
_decoder = msgspec.json.Decoder(m.Peeked)


class LiveOutput(NamedTuple):
    pods: Cache
    link_secret: bytes

    async def peek(self, pod: Key, question: m.Peek) -> m.Peeked:
        """Nothing, if the pod is not there to answer."""
        nothing = m.Peeked()
        if not (address := (self.pods.get(pod) or {}).get("status", {}).get("podIP")):
            return nothing
        tls = PodCredentials(self.link_secret, *pod).operator_context()
        try:
            async with asyncio.timeout(_ANSWER_LIMIT):
                reader, writer = await asyncio.open_connection(address, m.PORT, ssl=tls, limit=LINE_LIMIT)
                try:
                    writer.write(frame(question))
                    return await receive(reader, _decoder)
                finally:
                    writer.transport.abort()
        except LINK_ERRORS:
            return nothing
