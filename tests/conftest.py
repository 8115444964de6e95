import pytest
from hypothesis import settings

# The same examples on every run, and no verdict that depends on how fast the machine is.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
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
