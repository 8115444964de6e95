import pytest

from aos_operator.agents import presets
from aos_operator.api.problems import InvalidInputError
from aos_operator.planning.assignment import build_offer
from aos_operator.planning.manifests import validate_manifest
from aos_operator.suites.folder import read_folder
from aos_operator.suites.task import DEFAULT_IMAGE, DESKTOP_IMAGE, DESKTOP_PROGRAM, Desktop
from tests.runs import run, task
from tests.task_folders import SANDBOX, harbor_task

WITHOUT_TOOLS = ["copilot", "mini-swe-agent", "mistral-vibe", "pi"]


def plan(kind="codex", model="m", agent=None, **spec):
    api = {"claude-code": "Anthropic", "gemini-cli": "Gemini"}.get(kind, "OpenAI")
    defaults = {
        "tasks": [task("plain"), task("seen", desktop={"width": 800})],
        "agent": {"kind": kind} | (agent or {}),
        "model": {"name": model, "api": api, "url": "http://vllm:8000/v1"},
    }
    return validate_manifest(run(**defaults | spec))


@pytest.mark.parametrize(
    "kind", sorted({"claude-code", "codex", "kimi-code", *presets.KINDS} - {*WITHOUT_TOOLS})
)
def test_every_agent_that_takes_mcp_servers_is_told_of_the_tools(kind):
    made = plan(kind)
    for name in ("plain", "seen"):
        (launch,) = build_offer(made, name, 1, 0).launches
        told = [*launch.files.values(), *(it.command for it in (launch.acp.servers if launch.acp else ()))]
        assert sum(DESKTOP_PROGRAM in it for it in told) == (name == "seen")


def test_a_presets_settings_for_a_desktop_apply_to_no_other_task():
    made = plan("opencode")
    scripts = [build_offer(made, it, 1, 0).launches[0].script for it in ("plain", "seen")]
    assert ["modalities" in it for it in scripts] == [False, True]


@pytest.mark.parametrize("kind", WITHOUT_TOOLS)
def test_an_agent_that_could_not_see_the_desktop_is_refused(kind):
    with pytest.raises(
        InvalidInputError, match=f"task 'seen' has a desktop, and {kind} cannot take its tools"
    ):
        plan(kind)


@pytest.mark.parametrize("policy", ["Sequential", "Agent"])
def test_a_desktop_needs_a_container_of_its_own_in_a_stream(policy):
    with pytest.raises(InvalidInputError, match=r"task 'seen' has a desktop, which .* use Pod or Quota"):
        plan(machine={"sharing": "Container"}, policies=[{"kind": policy}])
    plan(machine={"sharing": "Pod"}, policies=[{"kind": policy}])
    plan(machine={"sharing": "Container"}, policies=[])


@pytest.mark.parametrize(
    ("kind", "model", "coordinates", "in_pixels"),
    [
        ("codex", "openai/gpt-5.6", None, True),
        ("codex", "google/Gemini-3.1-pro", None, False),
        ("codex", "m", "Normalized", False),
        ("claude-code", "m", None, False),
        ("claude-code", "m", "Pixels", True),
    ],
)
def test_coordinates_default_as_in_ale(kind, model, coordinates, in_pixels):
    (server,) = plan(kind, model, coordinates and {"coordinates": coordinates}).tasks["seen"].mcp_servers
    assert server.args == ("--pixels",) * in_pixels


def test_an_inline_task_with_a_desktop_gets_an_image_that_has_one():
    made = plan(tasks=[task("a"), task("b", desktop={}), task("c", desktop={}, image=DEFAULT_IMAGE)])
    assert [it.environment.image for it in made.tasks.values()] == [
        DEFAULT_IMAGE,
        DESKTOP_IMAGE,
        DEFAULT_IMAGE,
    ]
    assert made.tasks["b"].desktop == Desktop()


def test_a_task_file_declares_a_desktop(tmp_path):
    server = '[[environment.mcp_servers]]\nname = "cua"\ntransport = "stdio"\ncommand = "x"'
    tables = {"good": 'width = 640\nprograms = ["xterm"]', "huge": "height = 5000", "taken": server}
    for name, table in tables.items():
        harbor_task(tmp_path / name, f"{SANDBOX}[environment.desktop]\n{table}\n")
    suite, _ = read_folder(tmp_path)
    assert [(it.desktop, it.notes) for it in suite.tasks] == [(Desktop(640, 768, ("xterm",)), ())]
    huge, taken = (it.reason for it in suite.unsupported_tasks)
    assert "environment.desktop.height must be less than or equal to 4096" in huge
    assert "has one named cua" in taken


def test_a_graders_desktop_is_said_to_have_no_effect(tmp_path):
    harbor_task(tmp_path / "a", SANDBOX + SANDBOX.replace("[", "[verifier.") + "desktop = {}\n")
    (read,) = read_folder(tmp_path)[0].tasks
    assert read.desktop is None
    assert "verifier.environment.desktop has no effect: only an agent gets a desktop" in read.notes
