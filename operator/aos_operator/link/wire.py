"""Messages as lines of JSON over mutual TLS."""

import asyncio
import ssl
from pathlib import Path
from typing import TypeVar

import msgspec

from aos_operator.link.messages import Message

# Room for an offer with its instruction and the list of its files.
LINE_LIMIT = 16 * 2**20
CHUNK = 256 * 1024

# Everything that a dropped, refused or impersonated connection raises.
LINK_ERRORS = (OSError, EOFError, TimeoutError)

T = TypeVar("T")


def frame(message: Message) -> bytes:
    return msgspec.json.encode(message) + b"\n"


async def receive(reader: asyncio.StreamReader, decoder: msgspec.json.Decoder[T]) -> T:
    return decoder.decode(await reader.readuntil(b"\n"))


def tls_context(*, server: bool, identity: Path, peer_certificate: str) -> ssl.SSLContext:
    """Each end trusts exactly one certificate, so there is no name or authority to check."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(identity)
    context.load_verify_locations(cadata=peer_certificate)
    return context
