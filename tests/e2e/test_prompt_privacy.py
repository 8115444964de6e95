"""A real agent that cleans up by a name from its instruction does not match itself. The model is scripted."""

import json
import secrets

import pytest
from typer.testing import CliRunner

from aos_operator.cli.main import app
from tests.runs import ROOT, run, task
from tests.stand_ins import server_pod

pytestmark = pytest.mark.long

MODEL = "stand-in"
# The model acts only if it gets this text unchanged.
INSTRUCTION = 'Stop any running stale_worker.py.\n\n  "It\'s" $HOME \\n\té \x1b[0m\u2028\n---\nThat is all.'
# The brackets keep the command from matching itself. The second search shows that pgrep works.
SOLUTION = "pgrep -af 'stale_worker[.]py' > /tmp/hits; pgrep -f . > /tmp/control"
TEST = "cat /tmp/hits && test ! -s /tmp/hits && test -s /tmp/control"


@pytest.fixture
def model(bench):
    names = ("agent_model.py", "agent_moves.py", "agent_wire.py")
    files = {name: (ROOT / "tests/stand_ins" / name).read_text() for name in names}
    files["tasks.json"] = json.dumps({"t": {"instruction": INSTRUCTION, "solution": SOLUTION}})
    arguments = ["/model/agent_model.py", str(server_pod.PORT), "/model/tasks.json"]
    env = [{"name": "MODEL_NAME", "value": MODEL}]
    origin = server_pod.start(bench.kubectl, files, arguments, secrets.token_hex(16), env=env)
    yield {"name": MODEL, "api": "OpenAI", "url": f"{origin}/v1", "keySecretRef": server_pod.KEY_REF}
    print(bench.kubectl("logs", server_pod.NAME))  # shown if the test failed


@pytest.mark.parametrize("kind", ["mini-swe-agent", "kimi-code"])
def test_the_instruction_reaches_the_model_and_no_command_line(bench, model, kind):
    built = CliRunner().invoke(app, ["agent", "build", kind], catch_exceptions=False)
    assert built.exit_code == 0, built.output
    only = task("t", test=TEST, instruction=INSTRUCTION, resources={"cpu": "450m", "memory": "1Gi"})
    bench.run(
        run(tasks=[only], agent={"kind": kind, "image": built.stdout.strip()}, model=model, policies=[])
    )

    assert bench.outcomes() == {"t": ("Completed", 1)}, bench.arrivals()["t"]["message"]
