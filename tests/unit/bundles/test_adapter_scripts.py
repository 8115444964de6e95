"""What each adapter's script hands to its agent, whose place is taken by a program that reports it."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from aos_operator.agents import claude_code, codex, command, kimi_code, mini_swe_agent
from aos_operator.agents.adapter import StepContext
from aos_operator.api.agent import Agent
from aos_operator.suites.task import Environment, McpServer, McpTransport, Task
from tests.task_folders import write

REPORTER = f"""#!{sys.executable}
import json, os, sys
print(json.dumps({{"arguments": sys.argv[1:], "env": dict(os.environ), "input": sys.stdin.read()}}))
sys.exit(7)
"""
AWKWARD = '  --help "it\'s" $HOME `id` *\n\nkey: é'
LONG = "\n".join([AWKWARD] * 25_000)
MCP_URL = "http://127.0.0.1:1/token/mcp"
HOMES = {
    claude_code: "CLAUDE_CONFIG_DIR",
    codex: "CODEX_HOME",
    kimi_code: "KIMI_CODE_HOME",
    mini_swe_agent: "MSWEA_GLOBAL_CONFIG_DIR",
}


@pytest.fixture
def launch(tmp_path):
    for name in ("claude", "codex", "kimi", "mini"):
        (tmp_path / name).write_text(REPORTER)
        (tmp_path / name).chmod(0o755)
    homes = []

    def run(agent, prompt=AWKWARD, **more):
        (tmp_path / "prompt").write_text(prompt)
        env = {
            "PATH": f"{tmp_path}:/usr/bin:/bin",
            "AOS_PROMPT_FILE": str(tmp_path / "prompt"),
            "AOS_MODEL_URL": "http://127.0.0.1:1/token/v1",
            "AOS_MODEL_NAME": "maker/model 1",
            "AOS_MODEL_API": agent.ADAPTER.apis[0],
            "AOS_MODEL_KEY": "placeholder",
        }
        done = subprocess.run(
            ["sh", "-c", agent.SCRIPT],
            env=env | more,
            cwd=tmp_path,
            input=b"",
            capture_output=True,
            timeout=60,
        )
        assert done.returncode == 7, done.stderr
        seen = SimpleNamespace(**json.loads(done.stdout))
        seen.home = Path(seen.env[HOMES[agent]])
        homes.append(seen.home)
        return seen

    yield run
    for home in homes:
        shutil.rmtree(home)


@pytest.mark.parametrize("agent", HOMES)
def test_each_launch_has_its_own_home_outside_the_workspace(launch, tmp_path, agent):
    first, second = launch(agent).home, launch(agent).home
    assert first != second
    assert not first.is_relative_to(tmp_path)


@pytest.mark.parametrize("agent", HOMES)
def test_the_users_arguments_are_split_and_not_expanded(launch, agent):
    assert {"--effort", "*"} <= set(launch(agent, AGENT_ARGS="--effort *").arguments)


@pytest.mark.parametrize("agent", [claude_code, codex])
def test_a_long_prompt_arrives_whole_as_input(launch, agent):
    assert launch(agent, LONG).input == LONG


@pytest.mark.parametrize("agent", HOMES)
def test_the_prompt_is_in_no_argument_or_variable(launch, agent):
    seen = launch(agent, "Stop stale_worker.py.")
    assert "stale_worker" not in str([seen.arguments, seen.env])


EVERY_CHARACTER = "".join(chr(it) for it in (*range(0xD800), *range(0xE000, 0x10400), 0x10FFFF))


@pytest.mark.parametrize(
    "prompt",
    [AWKWARD, LONG, EVERY_CHARACTER, "\n\n a \n\t\n---\n...\n# b\\\n\\n\r\n \n\n", "a ", " ", "{{ task }}\n"],
    ids=["awkward", "long", "every character", "white space", "last space", "only a space", "template"],
)
def test_mini_gets_the_prompt_unchanged_in_its_configuration(launch, prompt):
    file = Path(launch(mini_swe_agent, prompt).arguments[-1].removeprefix("--config="))
    assert yaml.safe_load(file.read_text()) == {"run": {"task": prompt}}


def test_mini_gets_the_users_configuration_after_the_adapters_and_before_the_task(launch):
    *_, config, task, last = launch(mini_swe_agent, AGENT_CONFIG=AWKWARD, AGENT_ARGS="--last").arguments
    assert Path(config.removeprefix("--config=")).read_text() == AWKWARD + "\n"
    assert (Path(task).name, last) == ("task.yaml", "--last")


@pytest.mark.parametrize("agent", [claude_code, kimi_code])
def test_only_a_manager_gets_the_dispatcher(launch, agent):
    config = json.loads((launch(agent, AOS_MCP_URL=MCP_URL).home / "mcp.json").read_text())
    assert config["mcpServers"]["aos_pool"]["url"] == MCP_URL
    assert not (launch(agent).home / "mcp.json").exists()


def test_only_a_managing_codex_gets_the_dispatcher(launch):
    def config(**env):
        return tomllib.loads((launch(codex, **env).home / "config.toml").read_text())

    assert config(AOS_MCP_URL=MCP_URL)["mcp_servers"]["aos_pool"]["url"] == MCP_URL
    assert "mcp_servers" not in config()


def test_the_users_variables_overrule_a_default_but_not_the_model(launch):
    env = launch(claude_code, AOS_MCP_URL=MCP_URL, MCP_TOOL_TIMEOUT="5", ANTHROPIC_MODEL="another").env
    assert env["MCP_TOOL_TIMEOUT"] == "5"
    assert {value for name, value in env.items() if name.endswith("_MODEL")} == {"maker/model 1"}


@pytest.mark.parametrize(("allowed", "search"), [("1", None), ("0", "disabled")])
def test_search_is_off_unless_the_providers_tools_are_allowed(launch, allowed, search):
    config = tomllib.loads((launch(codex, AOS_PROVIDER_TOOLS=allowed).home / "config.toml").read_text())
    assert config.get("web_search") == search
    arguments = launch(claude_code, AOS_PROVIDER_TOOLS=allowed, AOS_MCP_URL=MCP_URL).arguments
    assert ("--disallowedTools=WebSearch" in arguments) == bool(search)


@pytest.mark.parametrize(("provider", "name"), [("OpenAI", "OpenAI"), ("", "aos")])
def test_codexs_provider_has_the_name_of_the_real_one(launch, provider, name):
    config = tomllib.loads((launch(codex, AOS_MODEL_PROVIDER=provider).home / "config.toml").read_text())
    assert config["model_providers"][config["model_provider"]]["name"] == name


SERVERS = (
    McpServer("web", McpTransport.HTTP, "http://web:8000/mcp?a=$b&c=`d`"),
    McpServer("local", McpTransport.STDIO, command="my server", args=(AWKWARD, EVERY_CHARACTER, "END")),
)
ADDRESSES = {
    "web": {"url": SERVERS[0].url},
    "local": {"command": "my server", "args": [AWKWARD, EVERY_CHARACTER, "END"]},
}
EVENTS = McpServer("events", McpTransport.SSE, "http://web:8000/sse")


@pytest.fixture
def variables(tmp_path):
    """Those with which the proctor would start an agent on a task that has these fields."""

    def make(agent, **fields):
        context = StepContext(Task("a", Environment(), (), **fields), None, 0, 1, "")
        launch = agent.ADAPTER.launch(Agent(kind="command", command="true"), context)
        write(tmp_path, launch.files)
        return launch.env | {name: str(tmp_path / name) for name in launch.files}

    return make


def test_each_agent_gets_a_tasks_servers_in_its_own_form_and_unchanged(launch, variables):
    def servers_in(path):
        return json.loads(Path(path).read_text())["mcpServers"]

    config = launch(codex, **variables(codex, mcp_servers=SERVERS)).home / "config.toml"
    patient = {name: it | {"startup_timeout_sec": 60} for name, it in ADDRESSES.items()}
    assert tomllib.loads(config.read_text())["mcp_servers"] == patient

    servers = (*SERVERS, EVENTS)
    home = launch(kimi_code, **variables(kimi_code, mcp_servers=servers)).home
    assert servers_in(home / "mcp.json") == ADDRESSES | {"events": {"url": EVENTS.url, "transport": "sse"}}

    typed = {
        "web": ADDRESSES["web"] | {"type": "http"},
        "local": ADDRESSES["local"] | {"type": "stdio"},
        "events": {"url": EVENTS.url, "type": "sse"},
    }
    option, path, *_ = launch(claude_code, **variables(claude_code, mcp_servers=servers)).arguments
    assert (option, servers_in(path)) == ("--mcp-config", typed)
    env = variables(command, mcp_servers=servers, skills_folder="/skills")
    assert (servers_in(env["AOS_MCP_SERVERS_FILE"]), env["AOS_SKILLS_DIR"]) == (typed, "/skills")
    assert variables(command) == {}


def test_mini_is_told_of_a_tasks_servers_after_its_prompt(launch, variables):
    local = McpServer("local", McpTransport.STDIO, command="serve", args=("two words",))
    seen = launch(mini_swe_agent, "Do it.", **variables(mini_swe_agent, mcp_servers=(EVENTS, local)))
    prompt = yaml.safe_load((seen.home / "task.yaml").read_text())["run"]["task"]
    assert prompt.startswith("Do it.\n")
    assert prompt.endswith(f"- events, over sse: {EVENTS.url}\n- local, over stdio: serve 'two words'\n")


@pytest.mark.parametrize("agent", [claude_code, codex])
def test_a_tasks_skills_reach_only_its_own_launch(launch, variables, tmp_path, agent):
    folder, home = "-my $skills *", str(tmp_path / "home")
    write(tmp_path, {f"{folder}/own/SKILL.md": "own", "home/.claude/skills/baked/SKILL.md": "baked"})

    def skills(**fields):
        seen = launch(agent, HOME=home, **variables(agent, **fields))
        return {it.read_text() for it in seen.home.glob("skills/*/SKILL.md")}

    baked = {"baked"} if agent is claude_code else set()
    assert skills(skills_folder=folder) == {"own"} | baked
    assert skills() == skills(skills_folder="/missing") == baked
