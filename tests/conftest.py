import inspect
import time

import pytest
from hypothesis import HealthCheck, settings

# The same examples on every run, and no verdict that depends on how fast the machine is.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=200,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# The group of each fixture whose server or program should be set up by only one worker.
GROUPS = {"control_plane": "api", "server": "s3", "open_store": "s3", "prometheus_programs": "promtool"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Under `--dist loadgroup`, gives one worker all the tests of a shared fixture, or else of a file."""
    if not config.getoption("loadgroup", False):
        return
    for item in items:
        shared = next((group for name, group in GROUPS.items() if name in item.fixturenames), None)
        item.add_marker(pytest.mark.xdist_group(shared or f"{item.path.parent.name}.{item.path.stem}"))


@pytest.fixture
def skip_time(monkeypatch):
    """Moves this process's monotonic clock forward, which fires asyncio's timers too.

    So a test can give a timeout that no stall reaches, wait for a condition, and then let the timeout expire.
    """

    def skip(seconds):
        monotonic = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + seconds)

    return skip


@pytest.fixture
def results_of(monkeypatch):
    """Watches a function or a method, and gives the list to which the result of each call is added."""

    def watch(owner, name):
        method, results = getattr(owner, name), []

        def noted(result):
            results.append(result)
            return result

        def call(*arguments, **options):
            return noted(method(*arguments, **options))

        async def call_and_await(*arguments, **options):
            return noted(await method(*arguments, **options))

        monkeypatch.setattr(owner, name, call_and_await if inspect.iscoroutinefunction(method) else call)
        return results

    return watch
