"""A test's own part of the bucket, and a way to it on which each request can be seen, held or failed."""

import asyncio
import functools
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp
import obstore.store
from aiohttp import web
from yarl import URL

from aos_operator.store.s3.store import S3Store


def in_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run


async def stream(*chunks):
    for chunk in chunks:
        if isinstance(chunk, BaseException):
            raise chunk
        yield chunk


async def joined(chunks):
    return b"".join([chunk async for chunk in chunks])


def error_response(status, code, message=""):
    return web.Response(status=status, text=f"<Error><Code>{code}</Code><Message>{message}</Message></Error>")


class Place(NamedTuple):
    endpoint: str
    bucket: str
    prefix: str

    def open(self):
        return S3Store(self.bucket, prefix=self.prefix, endpoint=self.endpoint)

    def raw(self):
        options = {"allow_http": True}
        return obstore.store.S3Store(
            self.bucket, prefix=self.prefix, endpoint=self.endpoint, client_options=options
        )

    def objects(self):
        return sorted(it["path"] for it in self.raw().list().collect())

    @asynccontextmanager
    async def tapped(self, tls=None):
        async with aiohttp.ClientSession(auto_decompress=False) as session:
            tap, app = Tap(self.endpoint, session), web.Application(client_max_size=2**24)
            app.router.add_route("*", "/{path:.*}", tap.handle)
            runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
            await runner.setup()
            try:
                await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
                endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
                tap.open = self._replace(endpoint=endpoint).open
                yield tap
            finally:
                await runner.cleanup()


class Seen(NamedTuple):
    method: str
    query: frozenset
    size: int


class Tap:
    """`meddle(request, forward)` gives each answer. `forward()` asks the real server."""

    def __init__(self, endpoint, session):
        self._endpoint, self._session = endpoint, session
        self.seen = []
        self.stop_meddling()

    def stop_meddling(self):
        self.meddle = lambda request, forward: forward()

    def take_methods(self):
        seen, self.seen = self.seen, []
        return [it.method for it in seen]

    async def handle(self, request):
        body = await request.read()
        self.seen.append(Seen(request.method, frozenset(request.query), len(body)))

        async def forward():
            url = URL(self._endpoint + request.raw_path, encoded=True)
            async with self._session.request(request.method, url, headers=request.headers, data=body) as got:
                headers = {name: it for name, it in got.headers.items() if name != "Transfer-Encoding"}
                return web.Response(status=got.status, headers=headers, body=await got.read())

        return await self.meddle(request, forward)
