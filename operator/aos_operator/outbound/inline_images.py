"""Finds the base64 images in a request without parsing it, and without holding it in memory.

An agent on a desktop sends its screenshots again in every request, so they can be nearly all of 100 MiB.
"""

import mmap
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

# A large request is a file mapped into memory, whose pages the kernel can take back.
Body = bytes | mmap.mmap

_MAX_COPIED_BYTES = 2**20
# Shorter strings are not looked at, so that a request of plain text takes few steps.
_MIN_IMAGE_BYTES = 4096
# How PNG, JPEG, GIF and WebP start in base64. In JSON, a quote before any of these cannot end a string.
_IMAGE_START = re.compile(
    rb"(data:image/[a-z]{3,4};base64,)?(iVBORw0KGgo|[/_]9j[/_]|R0lGOD|UklGR)[\w+/-]{32}"
)

_BYTES_PER_TOKEN = 4
# About the most that providers count for a screenshot.
_TOKENS_PER_IMAGE = 1600


class Text(NamedTuple):
    """A request with each image cut down to its first few bytes. It has the request's structure."""

    content: bytes
    images: int

    @property
    def estimated_tokens(self) -> int:
        return len(self.content) // _BYTES_PER_TOKEN + self.images * _TOKENS_PER_IMAGE


def view_of(file: IO[bytes]) -> Body:
    """Return the file's content. The file must not shrink while that is in use."""
    if file.seek(0, 2) > _MAX_COPIED_BYTES:
        file.flush()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    file.seek(0)
    return file.read()


def find_images(body: Body) -> Iterator[tuple[int, int]]:
    """Yield, in order, where the JSON string of each image starts and ends."""
    end = 0
    while (at := end + _MIN_IMAGE_BYTES) < len(body) and (end := body.find(b'"', at)) >= 0:
        start = body.rfind(b'"', 0, at) + 1
        is_whole_string = start and body[end - 1 : end] != b"\\"
        if is_whole_string and end - start >= _MIN_IMAGE_BYTES and _IMAGE_START.match(body, start):
            yield start, end


def text_size(body: Body) -> int:
    return len(body) - sum(end - start for start, end in find_images(body))


def text_of(body: Body) -> Text:
    pieces, done = [], 0
    for start, end in find_images(body):
        head = _IMAGE_START.match(body, start)
        assert head
        pieces.append(body[done : head.end()])
        done = end
    return Text(b"".join([*pieces, body[done:]]), len(pieces))
