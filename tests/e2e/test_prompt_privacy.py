"""A real agent that cleans up by a name from its instruction does not match itself. The model is scripted."""

import json

import pytest
from typer.testing import CliRunner

from aos_operator.cli.main import app
from tests.runs import run, task

pytestmark = pytest.mark.long

INSTRUCTION = 'Stop any running stale_worker.py.\n\n  "It\'s" $HOME \\n\té \x1b[0m\u2028\n---\nThat is all.'
# The brackets keep the command from matching itself. The second search shows that pgrep works.
SOLUTION = "pgrep -af 'stale_worker[.]py' > /tmp/hits; pgrep -f . > /tmp/control"
TEST = "cat /tmp/hits && test ! -s /tmp/hits && test -s /tmp/control"


@pytest.mark.parametrize("kind", ["mini-swe-agent", "kimi-code"])
def test_the_instruction_reaches_the_model_and_no_command_line(bench, tmp_path, kind):
    built = CliRunner().invoke(app, ["agent", "build", kind], catch_exceptions=False)
    assert built.exit_code == 0, built.output
    only = task("t", SOLUTION, test=TEST, instruction=INSTRUCTION, resources={"cpu": "450m", "memory": "1Gi"})
    bench.run(
        run(
            tasks=[only],
            agent={"kind": kind, "image": built.stdout.strip()},
            model={"scripted": {}},
            policies=[],
        )
    )

    assert bench.outcomes() == {"t": ("Completed", 1)}, bench.arrivals()["t"]["message"]
    assert bench.aosctl("export", "run", "--to", tmp_path).returncode == 0
    (trajectory,) = (json.loads(it.read_text()) for it in tmp_path.rglob("trajectory.json"))
    assert any(INSTRUCTION in step["message"] for step in trajectory["steps"])
