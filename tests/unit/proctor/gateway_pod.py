"""A real gateway in front of the stand-in endpoint that sends prepared bytes."""

import socket
from contextlib import asynccontextmanager

import aiohttp
from msgspec.structs import replace

from aos_operator.proctor.gateway.ledger import Ledger
from aos_operator.proctor.gateway.probe import Probe
from aos_operator.proctor.gateway.server import Gateway
from aos_operator.proctor.gateway.upstream import Upstream
from aos_operator.protocol.messages import ModelSettings, TokenPrices
from aos_operator.stream.events import Turn
from tests.stand_ins.canned_model import CannedModel
from tests.unit.proctor.pod import Pod

KEY = "sk-the-real-key-0123456789"
PRICES = TokenPrices(input=1, cached=1, cache_write=1, output=10)


@asynccontextmanager
async def gateway_pod(tmp_path, prices=PRICES, name="m", **settings):
    pod = Pod(tmp_path)
    async with CannedModel().serving() as pod.model, aiohttp.ClientSession() as pod.http:
        usual = ModelSettings(name, "OpenAI", pod.model.url, "Authorization", prices, ("responses",))
        pod.model_settings = model = replace(usual, **settings)
        upstream = Upstream(model, KEY)
        pod.probe = Probe(model, upstream)
        ledger = Ledger(pod.journal)
        gateway = Gateway(
            socket.create_server(("127.0.0.1", 0)),
            model,
            upstream,
            pod.probe,
            ledger,
            pod.assignment,
            pod.clock,
            lambda _: None,
        )
        async with gateway.serving():
            with gateway.access("task") as env:
                pod.url = env["AOS_MODEL_URL"]
                yield pod
        await upstream.close()


async def ask(pod, route="chat/completions", **fields):
    async with pod.http.post(f"{pod.url}/{route}", json={"model": "m", **fields}) as answer:
        return answer.status, await answer.read()


async def turn_for(pod, reply, route="chat/completions", **fields):
    pod.model.reply, count = reply, len(pod.journal.entries)
    assert await ask(pod, route, **fields) == (reply.status, b"".join(reply.chunks))
    return (await pod.journal.until(Turn, count + 1))[-1]
