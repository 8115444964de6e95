"""The routes of the store's API that read and write the records of images' configurations."""

import time
from typing import Annotated, NamedTuple, TypeVar

import msgspec
from aiohttp import web
from msgspec.structs import replace

from aos_operator.registry.architecture import own_architecture
from aos_operator.store.images import (
    MAX_IMAGES_PER_REQUEST,
    ImageRecord,
    KnownImages,
    load_image_records,
    save_image_records,
    validate_record,
)
from aos_operator.store.interface import Store
from aos_operator.store.transfer import TransferError

T = TypeVar("T")

_BATCH = msgspec.Meta(max_length=MAX_IMAGES_PER_REQUEST)
_NAMES = msgspec.json.Decoder(Annotated[list[str], _BATCH])
_RECORDS = msgspec.json.Decoder(Annotated[list[ImageRecord], _BATCH])


class ImageRoutes(NamedTuple):
    store: Store

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/known-images", self._find), web.post("/v1/images", self._save)]

    async def _find(self, request: web.Request) -> web.Response:
        records = await load_image_records(self.store, await _decode(request, _NAMES, "names"))
        answer = msgspec.json.encode(KnownImages(own_architecture(), records))
        return web.Response(body=answer, content_type="application/json")

    async def _save(self, request: web.Request) -> web.Response:
        records = await _decode(request, _RECORDS, "records")
        for record in records:
            validate_record(record)
        await save_image_records(self.store, [replace(it, checked_at=time.time()) for it in records])
        return web.json_response(None)


async def _decode(request: web.Request, decoder: msgspec.json.Decoder[T], what: str) -> T:
    try:
        return decoder.decode(await request.read())
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, web.HTTPRequestEntityTooLarge) as error:
        message = f"the body must be a list of at most {MAX_IMAGES_PER_REQUEST} images' {what}: {error}"
        raise TransferError(message) from error
