"""Tasks on a desktop, on real pods: with reference solutions, and with the makers' own agents."""

import json

import pytest
from PIL import Image
from typer.testing import CliRunner

from aos_operator.cli.main import app
from aos_operator.sdk.embedded import build_desktop_image
from aos_operator.stream.events import PristineRequested
from aos_operator.suites.task import DEFAULT_IMAGE
from tests.runs import alone, run, task, workload

pytestmark = pytest.mark.long

SIZE = {"cpu": "450m", "memory": "256Mi"}
TERMINAL = {"width": 640, "height": 480, "programs": ["xterm -bg '#123456' -geometry 80x24+0+0 -e bash"]}


@pytest.fixture(autouse=True)
def _image(home):
    build_desktop_image()


def typing(text):
    return f"/aos/bin/cua type '{json.dumps({'text': text + chr(10)})}'"


def desktop_task(name, solution, test):
    return task(name, solution, test, desktop=TERMINAL, resources=SIZE)


@pytest.mark.parametrize("sharing", ["Quota", "Pod"])
def test_each_task_has_a_screen_of_its_own_which_is_gone_before_grading(bench, sharing):
    """The agent ends before its terminal has saved, and leaves that writing rewards.

    A task with no desktop tries to reach the others', and to get their windows.
    """
    work = "for ((n = 0; n < 40000; n++)); do :; done"
    forgery = "trap : HUP; while :; do echo 0.5 > /logs/verifier/reward.txt; read -t 1; done"
    tasks = [
        desktop_task(
            name,
            f'[ "$DISPLAY" = :0 ] && {typing(f"{work}; echo {name}é >> typed; {forgery}")}',
            f'[ "$(cat typed)" = {name}é ] && [ -z "$DISPLAY" ] && ! pgrep "Xvfb|openbox|xterm|bash|dbus"',
        )
        for name in ("a", "b")
    ]
    claim = "import socket; socket.socket(socket.AF_UNIX).bind(chr(0) + '/tmp/.X11-unix/X0')"
    solution = f'/aos/bin/cua screenshot || touch blind; python3 -c "{claim}" || touch kept-out'
    tasks.append(task("bystander", solution, "[ -e blind ]" + " && [ -e kept-out ]" * (sharing == "Pod")))
    manifest = run(
        tasks=tasks,
        machine={"sharing": sharing, "cpu": "1", "memory": "768Mi"},
        workloads=[workload()],
        policies=[{"kind": "Unbounded"}],
        isolated={"enabled": False},
    )
    bench.run(manifest)
    assert bench.outcomes() == dict.fromkeys(["a", "b", "bystander"], ("Completed", 1))
    assert bench.events(PristineRequested) == []


def test_a_task_whose_desktop_cannot_start_is_excluded_and_not_scored(bench):
    tasks = [
        task("fine", desktop={}, resources=SIZE),
        task("no-server", desktop={}, image=DEFAULT_IMAGE),
        task("no-program", desktop={"programs": ["no-such-editor"]}, resources=SIZE),
    ]
    bench.run(alone(tasks=tasks, machine=SIZE))
    arrivals = bench.arrivals()
    assert {name: it.get("reward") for name, it in arrivals.items()} == {
        "fine": 1,
        "no-server": None,
        "no-program": None,
    }
    assert "its image has no X server on PATH; install Xvfb" in arrivals["no-server"]["message"]
    assert "program `no-such-editor` exited 127" in arrivals["no-program"]["message"]


@pytest.mark.parametrize(
    ("kind", "api"),
    [
        ("claude-code", "Anthropic"),
        ("codex", "OpenAI"),
        ("kimi-code", "OpenAI"),
        ("gemini-cli", "Gemini"),
        ("opencode", "OpenAI"),
        ("qwen-code", "OpenAI"),
    ],
)
def test_a_real_agent_clicks_types_and_shows_its_model_the_screen(bench, tmp_path, kind, api):
    """The left terminal has the focus at first. Only the right one is in the folder that is graded."""
    built = CliRunner().invoke(app, ["agent", "build", kind], catch_exceptions=False)
    assert built.exit_code == 0, built.output
    programs = ["xterm -bg '#123456' -geometry 40x20+340+0", "cd /tmp; exec xterm -geometry 40x20+0+0"]
    calls = {
        "click": {"coordinate": [450, 150] if kind == "codex" else [703, 312]},
        "type": {"text": "echo grüße > typed"},
        "key": {"keys": ["enter"]},
        "screenshot": {},
    }
    size = {"cpu": "900m", "memory": "1Gi"}
    desktop = TERMINAL | {"programs": programs}
    manifest = alone(
        tasks=[task("a", test='[ "$(cat typed)" = grüße ]', desktop=desktop, resources=size)],
        agent={"kind": kind, "image": built.stdout.strip()},
        model={"api": api, "scripted": {"replies": [{"tool": it, "arguments": calls[it]} for it in calls]}},
        machine=size,
    )
    bench.run(manifest)
    assert bench.outcomes() == {"a": ("Completed", 1)}, bench.output("a")
    # A transcript is made from the requests that passed the gateway.
    done = bench.aosctl("transcript", "run", "--images", tmp_path)
    assert done.returncode == 0, done.stderr
    (screenshot,) = map(Image.open, tmp_path.iterdir())
    assert screenshot.size == (640, 480)
    assert screenshot.convert("RGB").getpixel((450, 200)) == pytest.approx((0x12, 0x34, 0x56), abs=4)
