import json
import subprocess
import sys

# Runs in a process of its own, since the logging configuration is global.
KOPF_AGAINST_A_THROTTLING_SERVER = """
import asyncio, contextlib, logging
import kopf
from aiohttp import test_utils, web
from kopf._cogs.clients import api, auth, errors
from aos_operator.controller.logs import configure_logging

async def throttle(request):
    return web.json_response({}, status=429)

async def main():
    settings = kopf.OperatorSettings()
    settings.networking.error_backoffs = [0, 0]
    async with test_utils.RawTestServer(throttle) as server:
        context = auth.APIContext(kopf.ConnectionInfo(server=str(server.make_url(""))))
        with contextlib.suppress(errors.APITooManyRequestsError):
            await api.request("get", "/", settings=settings, context=context, logger=logging.root)
        await context.close()

configure_logging("info")
asyncio.run(main())
"""


def test_a_request_that_kopf_retries_is_a_warning_and_one_that_it_gives_up_is_an_error():
    command = [sys.executable, "-c", KOPF_AGAINST_A_THROTTLING_SERVER]
    log = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stderr

    assert [json.loads(line)["level"] for line in log.splitlines()] == ["warning", "warning", "error"]
