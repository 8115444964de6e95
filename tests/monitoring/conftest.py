import subprocess

import pytest

from aos_operator.host import prometheus_package
from aos_operator.host.home import Home


@pytest.fixture(scope="session")
def prometheus_programs():
    """The folder that holds `prometheus` and `promtool`."""
    return prometheus_package.install(Home.default(), print)


@pytest.fixture
def promtool(prometheus_programs):
    def run(*arguments):
        done = subprocess.run([prometheus_programs / "promtool", *arguments], capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run
