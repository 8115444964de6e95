import json
import subprocess

import pytest
import yaml

from aos_operator.agents import presets
from aos_operator.api.agent import AgentKind
from aos_operator.api.problems import InvalidInputError
from aos_operator.host.sources import PACKAGE
from aos_operator.planning.assignment import build_offer
from aos_operator.planning.manifests import validate_manifest
from tests.runs import run

MODEL = {"name": "m", "url": "http://vllm:8000/v1"}
HOSTILE = "'\"; touch ran; $(touch ran) `touch ran` $HOME ${HOME} %s \\n\nEND\n é"
SHOW = """python3 -c '
import json, os, pathlib
home = pathlib.Path(os.environ["AOS_AGENT_HOME"])
files = {str(it.relative_to(home)): it.read_text() for it in home.rglob("*") if it.is_file()}
print(json.dumps([dict(os.environ), files]))'"""


def plan(agent, **spec):
    return validate_manifest(run(agent=agent, **{"model": MODEL} | spec))


def own(preset, **agent):
    return {"kind": "acp", "command": SHOW, "preset": {"apis": [{"api": "OpenAI"}]} | preset} | agent


def launch_of(made):
    return build_offer(made, next(iter(made.tasks)), 1, 0).launches[0]


def started(folder, made, **env):
    """Returns the variables and files with which the agent starts."""
    env = {"PATH": "/usr/bin:/bin", "TMPDIR": str(folder), **made.agent.env, **env}
    return json.loads(subprocess.check_output(["sh", "-c", launch_of(made).script], env=env, cwd=folder))


def test_values_are_only_text_whatever_they_or_the_placeholders_hold(tmp_path):
    text = HOSTILE + "${AOS_MODEL_NAME}" + HOSTILE
    made = plan(own({"env": {"TEXT": text, "EMPTY": ""}, "files": {"a/-b.json": text}}))
    env, files = started(tmp_path, made, AOS_MODEL_NAME=HOSTILE)
    assert (env["TEXT"], env["EMPTY"], files) == (HOSTILE * 3, "", {"a/-b.json": HOSTILE * 3})
    assert not (tmp_path / "ran").exists()


def test_the_runs_variables_override_the_apis_which_override_the_presets_and_the_tasks(tmp_path):
    apis = [
        {"api": "OpenAI", "env": {"B": "other", "D": "other"}},
        {"api": "Anthropic", "env": {"B": "api", "C": "api"}, "files": {"f": "api"}, "mode": "api"},
    ]
    preset = {"env": dict.fromkeys("ABC", "preset"), "files": {"f": ""}, "mode": "m", "apis": apis}
    made = plan(own(preset, env={"C": "run"}), model=MODEL | {"api": "Anthropic"})
    env, files = started(tmp_path, made, A="task")
    assert [env.get(it) for it in "ABCD"] == ["preset", "api", "run", None]
    assert (files, launch_of(made).acp.mode) == ({"f": "api"}, "api")


def test_each_launch_has_a_folder_of_its_own(tmp_path):
    made = plan(own({}))
    assert len({started(tmp_path, made)[0]["AOS_AGENT_HOME"] for _ in range(2)}) == 2


@pytest.mark.parametrize("kind", presets.KINDS)
def test_a_shipped_file_is_an_agent_that_a_run_could_hold(kind):
    agent = yaml.safe_load((PACKAGE / f"agents/presets/{kind}.yaml").read_text())
    for settings in agent["preset"]["apis"]:
        model = MODEL | {"api": settings["api"]}
        assert launch_of(plan(agent, model=model)) == launch_of(plan({"kind": AgentKind(kind)}, model=model))


def test_the_bundle_follows_the_packages_unless_an_image_is_named():
    assert "aos-operator/agent-pi:9.8.7" in plan({"kind": "pi", "version": "9.8.7"}).all_images
    assert plan({"kind": "pi", "image": "example.com/pi:1"}).agent.image == "example.com/pi:1"
    assert plan(own({})).agent.image is None
    contents = [{"packages": [it]} for it in ("npm:@a/toy@1.0.0", "npm:@b/toy@1.0.0", "pypi:toy[x]@1.0.0")]
    assert len({plan(own(it)).agent.image for it in (*contents, contents[0] | {"omit": ["x"]})}) == 4


@pytest.mark.parametrize(
    ("agent", "spec", "words"),
    [
        *(
            (own({"env": {name: "1"}}), {}, f"preset.env.{name}: would also change the task's own tools")
            for name in ("npm_config_offline", "HOME", "XDG_CONFIG_HOME", "PIP_NO_INDEX", "https_proxy")
        ),
        (own({"apis": [{"api": "OpenAI", "env": {"A;b": ""}}]}), {}, r"apis\[0\].env: 'A;b' must be"),
        *((own({"files": {it: ""}}), {}, "must be a path within") for it in ("../a", "/a", "a/../..", "a/")),
        (own({"env": {"A": "${AOS_URL}"}}), {}, "use one of AOS_MODEL_URL"),
        (own({"env": {"A": "${AOS_MODEL_URL}"}, "apis": []}), {}, "list the APIs"),
        (own({"apis": [{"api": "OpenAI"}] * 2}), {}, "has OpenAI twice"),
        (own({"packages": ["npm:toy@latest"]}), {}, r"preset.packages\[0\]"),
        (own({"packages": ["npm:toy@1.0.0"], "omit": ["a/../../b"]}), {}, r"preset.omit\[0\]"),
        (own({"omit": ["a"]}), {}, "list at least one"),
        (own({}, command="#!/bin/bash\ntrue"), {}, "remove the #! line"),
        (own({}), {"model": None}, "acp needs a model"),
        (own({}), {"model": MODEL | {"api": "Anthropic"}}, "speaks only OpenAI"),
        ({"kind": "pi"}, {"model": MODEL | {"name": 'a"b'}}, "spec.model.name"),
        ({"kind": "pi", "preset": {}}, {}, "preset applies only to kind: acp"),
        ({"kind": "pi", "version": "1"}, {}, "must be exact"),
        ({"kind": "pi"}, {"policies": [{"kind": "Agent"}]}, "pi cannot manage a stream"),
        ({"kind": "qwen-code", "env": {"OPENAI_BASE_URL": "x"}}, {}, "env.OPENAI_BASE_URL: the preset sets"),
    ],
)
def test_a_mistake_is_named(agent, spec, words):
    with pytest.raises(InvalidInputError, match=words):
        plan(agent, **spec)
