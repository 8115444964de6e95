"""Runs a fetch in a child process, and stores the suite that it sends back."""

import asyncio
import shutil
import sys
from contextlib import suppress

import msgspec

from aos_operator.api import units
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.suite import GitSource
from aos_operator.controller.git.protocol import FIELD, PUSH_INSTEAD, FetchRequest, FetchResult, is_allowed
from aos_operator.controller.settings import GitSettings
from aos_operator.store import uploads
from aos_operator.store.errors import StoreFullError
from aos_operator.store.interface import Store
from aos_operator.store.transfer import TransferError

_MAX_RESULT_BYTES = 2**20
# One fetch runs at a time, since the chart's memory and disk limits are sized for one.
_fetch_lock = asyncio.Lock()


async def fetch_suite(store: Store, source: GitSource, settings: GitSettings) -> tuple[str, str]:
    """Fetches and stores a suite. Returns its digest, and the commit that it was read from."""
    if not is_allowed(source.url, settings.allowed_hosts):
        allowed = ", ".join(settings.allowed_hosts) or "none"
        message = (
            f"{source.url} is not on an allowed host ({allowed}); add its host to the chart's"
            f" git.allowedHosts, or {PUSH_INSTEAD}"
        )
        raise InvalidInputError([Problem(f"{FIELD}.url", message, "GitHostNotAllowed")])
    request = FetchRequest(
        url=source.url,
        ref=source.ref,
        path=source.path or "",
        folder=str(settings.scratch_path / "fetch"),
        max_bytes=units.parse_bytes(settings.max_size),
        max_files=settings.max_files,
        max_memory=units.parse_bytes(settings.max_memory),
        seconds=units.parse_duration(settings.timeout),
    )
    async with _fetch_lock:
        # Clear what a killed container may have left on the scratch volume.
        await asyncio.to_thread(shutil.rmtree, request.folder, ignore_errors=True)
        try:
            return await _run_child(store, request)
        except TimeoutError as error:
            message = f"was not fetched within {settings.timeout}; raise the chart's git.timeout"
            raise InvalidInputError([Problem(FIELD, message, "GitTooSlow")]) from error
        except TransferError as error:
            raise InvalidInputError([Problem(FIELD, str(error), "InvalidSuite")]) from error
        except StoreFullError as error:  # A retry would fetch it all again, every minute.
            raise InvalidInputError([Problem(FIELD, str(error), "StoreFull")]) from error
        finally:
            await asyncio.to_thread(shutil.rmtree, request.folder, ignore_errors=True)


async def _run_child(store: Store, request: FetchRequest) -> tuple[str, str]:
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "aos_operator.controller.git.child"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=_MAX_RESULT_BYTES,
    )
    assert child.stdin is not None
    assert child.stdout is not None
    try:
        child.stdin.write(msgspec.json.encode(request) + b"\n")
        async with asyncio.timeout(request.seconds):
            line = await child.stdout.readline()
        if not line:
            message = (
                f"the fetch ended with status {await child.wait()}, perhaps for lack of memory (the chart's"
                " git.maxMemory); see the operator's log"
            )
            raise InvalidInputError([Problem(FIELD, message, "GitFetchFailed")])
        result = msgspec.json.decode(line, type=FetchResult)
        if result.problems:
            raise InvalidInputError([Problem(*problem) for problem in result.problems])
        document = await uploads.read_document(child.stdout, result.document_size)
        missing = await uploads.blobs_to_send(store, document)
        child.stdin.write(msgspec.json.encode(missing) + b"\n")
        await uploads.receive_blobs(store, child.stdout, len(missing))
        return await uploads.commit_suite(store, document), result.commit
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        child.stdin.close()
        await child.communicate()
