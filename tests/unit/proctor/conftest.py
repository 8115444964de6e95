import threading

import pytest

from tests.stand_ins import timed_model
from tests.unit.proctor.gateway_pod import KEY


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def endpoint():
    server = timed_model.Server(("127.0.0.1", 0), KEY)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
