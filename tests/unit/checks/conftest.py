import tempfile
from pathlib import Path

import pytest

from aos_operator.grading.checks.engine import run_checks
from aos_operator.grading.scorecard import CheckInputs


@pytest.fixture(scope="session")
def run_check():
    """Makes one check, of the file `out` against `ref`. A content of None is a missing file."""

    def make(kind, output, reference=None, probe=None, judge=None, **spec):
        spec |= {} if kind == "probe" else {"path": "out"}
        spec |= {} if reference is None else {"reference": "ref"}
        with tempfile.TemporaryDirectory() as folder:
            for name, content in (("out", output), ("ref", reference)):
                if content is not None:
                    Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)
            probes = (probe,) if probe else ()
            (result,) = run_checks(
                CheckInputs(({"name": "it", kind: spec},), folder, "/", folder, probes, judge)
            ).results
        return result

    return make
