"""Runs a fetch in a child process, and stores the suite that it sends back."""

import asyncio
import shutil
import sys
from contextlib import suppress

import msgspec

from aos_operator.api import units
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.suite import GitSource
from aos_operator.controller.git.protocol import FIELD, PUSH_INSTEAD, Order, Report, is_allowed
from aos_operator.controller.settings import GitSettings
from aos_operator.store import uploads
from aos_operator.store.errors import StoreFullError
from aos_operator.store.interface import Store
from aos_operator.store.transfer import TransferError

_LONGEST_REPORT = 2**20
# The limits on memory and disk are those of one fetch.
_turn = asyncio.Lock()


async def fetch_suite(store: Store, source: GitSource, settings: GitSettings) -> tuple[str, str]:
    """The suite's digest, and the commit that it was read from."""
    if not is_allowed(source.url, settings.allowed_hosts):
        allowed = ", ".join(settings.allowed_hosts) or "none"
        message = (
            f"{source.url} is not on an allowed host ({allowed}); add its host to the chart's"
            f" git.allowedHosts, or {PUSH_INSTEAD}"
        )
        raise InvalidInputError([Problem(f"{FIELD}.url", message, "GitHostNotAllowed")])
    order = Order(
        url=source.url,
        ref=source.ref,
        path=source.path or "",
        folder=str(settings.scratch_path / "fetch"),
        max_bytes=units.parse_bytes(settings.max_size),
        max_files=settings.max_files,
        max_memory=units.parse_bytes(settings.max_memory),
        seconds=units.parse_duration(settings.timeout),
    )
    async with _turn:
        # The volume outlives a container that was killed in mid-fetch.
        await asyncio.to_thread(shutil.rmtree, order.folder, ignore_errors=True)
        try:
            return await _run_child(store, order)
        except TimeoutError as error:
            message = f"was not fetched within {settings.timeout}; raise the chart's git.timeout"
            raise InvalidInputError([Problem(FIELD, message, "GitTooSlow")]) from error
        except TransferError as error:
            raise InvalidInputError([Problem(FIELD, str(error), "InvalidSuite")]) from error
        except StoreFullError as error:  # Trying again would fetch it all again, every minute.
            raise InvalidInputError([Problem(FIELD, str(error), "StoreFull")]) from error
        finally:
            await asyncio.to_thread(shutil.rmtree, order.folder, ignore_errors=True)


async def _run_child(store: Store, order: Order) -> tuple[str, str]:
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "aos_operator.controller.git.child"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=_LONGEST_REPORT,
    )
    assert child.stdin is not None
    assert child.stdout is not None
    try:
        child.stdin.write(msgspec.json.encode(order) + b"\n")
        async with asyncio.timeout(order.seconds):
            line = await child.stdout.readline()
        if not line:
            message = (
                f"the fetch ended with status {await child.wait()}, perhaps for lack of memory (the chart's"
                " git.maxMemory); see the operator's log"
            )
            raise InvalidInputError([Problem(FIELD, message, "GitFetchFailed")])
        report = msgspec.json.decode(line, type=Report)
        if report.problems:
            raise InvalidInputError([Problem(*problem) for problem in report.problems])
        document = await uploads.read_document(child.stdout, report.document_size)
        missing = await uploads.blobs_to_send(store, document)
        child.stdin.write(msgspec.json.encode(missing) + b"\n")
        await uploads.receive_blobs(store, child.stdout, len(missing))
        return await uploads.commit_suite(store, document), report.commit
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        child.stdin.close()
        await child.communicate()
