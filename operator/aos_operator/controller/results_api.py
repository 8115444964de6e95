"""The part of the store's API that is about runs.

GET    /v1/runs?namespace=N               gives the stored runs, oldest first
DELETE /v1/runs?namespace=N&name=R&uid=U  of a run that has left the cluster
DELETE /v1/suites?dryRun=0|1              those that no run uses; gives the bytes
POST   /v1/live?namespace=N&pod=P         a Peek, as in link/messages.py; gives a Peeked
"""

import asyncio
import re
from typing import NamedTuple

import msgspec
from aiohttp import web

from aos_operator.controller.kube.cache import Cache
from aos_operator.controller.kube.objects import Key, uid_of
from aos_operator.controller.store_api import as_json, number_in
from aos_operator.protocol import messages as m
from aos_operator.protocol.credentials import PodCredentials
from aos_operator.protocol.messages import LINE_LIMIT, LINK_ERRORS, Peek, frame, receive
from aos_operator.store import pruning
from aos_operator.store.interface import Store
from aos_operator.store.layout import RunKeys
from aos_operator.store.transfer import TransferError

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


_OBJECT_NAME = re.compile("[a-z0-9][-a-z0-9.]{0,252}")


class ResultRoutes(NamedTuple):
    store: Store
    runs: Cache
    live: LiveOutput
    ready: asyncio.Event  # until then the cache does not show which runs exist

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/runs", self._list),
            web.delete("/v1/runs", self._remove_run),
            web.delete("/v1/suites", self._remove_unused_suites),
            web.post("/v1/live", self._peek),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        return as_json(await pruning.stored_runs(self.store, _name(request, "namespace")))

    async def _remove_run(self, request: web.Request) -> web.Response:
        keys = RunKeys(*(_name(request, it) for it in RunKeys._fields))
        await self.ready.wait()
        if (run := self.runs.get(Key(keys.namespace, keys.name))) and uid_of(run) == keys.uid:
            raise TransferError(f"run {keys.name} is on the cluster; delete it with kubectl first")
        if pruning.is_drawn_on(keys, self.runs.all()):
            raise TransferError(f"run {keys.name} is being used by another; wait until that has ended")
        await pruning.remove_run(self.store, keys)
        return as_json(None)

    async def _remove_unused_suites(self, request: web.Request) -> web.Response:
        await self.ready.wait()
        named = {digest for run in self.runs.all() if (digest := run["spec"]["suite"].get("digest"))}
        dry_run = bool(number_in(request, "dryRun"))
        return as_json(await pruning.prune_suites(self.store, named, dry_run=dry_run))

    async def _peek(self, request: web.Request) -> web.Response:
        pod = Key(_name(request, "namespace"), _name(request, "pod"))
        try:
            question = msgspec.json.decode(await request.read(), type=Peek)
        except msgspec.DecodeError as error:
            raise TransferError(f"the body is not a Peek: {error}") from error
        return as_json(await self.live.peek(pod, question))


def _name(request: web.Request, field: str) -> str:
    if not _OBJECT_NAME.fullmatch(name := request.query.get(field, "")):
        raise TransferError(f"{field} must be lower-case letters, digits, '-' or '.'")
    return name
