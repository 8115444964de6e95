"""The makers' own programs from npm, through a real gateway, against a scripted endpoint on loopback."""

import asyncio
import functools
import json
import re
import subprocess

import pytest

from aos_operator.agents import claude_code, codex, kimi_code
from aos_operator.host.commands import remove_tree
from aos_operator.host.home import user_cache
from aos_operator.images.bundles import package_managers
from aos_operator.images.bundles.recipes import RECIPES
from aos_operator.images.bundles.workspace import Workspace
from tests.stand_ins import timed_model
from tests.stand_ins.canned_model import Reply, streamed
from tests.unit.proctor.gateway_pod import gateway_pod

pytestmark = [pytest.mark.slow, pytest.mark.anyio]

# Each kind's adapter, and the program within node_modules.
AGENTS = {
    "claude-code": (claude_code, "@anthropic-ai/claude-code-linux-*64/claude"),
    "codex": (codex, "@openai/codex-linux-*/vendor/*/bin/codex"),
    "kimi-code": (kimi_code, ".bin/kimi"),
}


@pytest.fixture(scope="module")
def search_path(tmp_path_factory):
    """Installs a kind of agent once, and returns a PATH that has it."""
    root = tmp_path_factory.mktemp("agents")

    @functools.cache
    def install(kind):
        (folder := root / kind).mkdir()
        workspace, recipe = Workspace(user_cache(), folder, folder / "log", print), RECIPES[kind]
        modules = package_managers.npm_install(
            workspace, [f"{recipe.package}@{recipe.version}"], "--libc=glibc"
        )
        program = next(modules.glob(AGENTS[kind][1]))
        node = package_managers.host_tools(workspace, [package_managers.NODE])
        return f"{program.parent}:{node}:/usr/bin:/bin"

    yield install
    remove_tree(root)


@pytest.fixture
def run_agent(search_path, tmp_path):
    async def run(kind, pod, prompt="Say hello.", **env):
        adapter = AGENTS[kind][0]
        api = adapter.ADAPTER.apis[0]
        (home := tmp_path / "home").mkdir()
        (home / "prompt").write_text(prompt)
        env |= {
            "PATH": search_path(kind),
            "HOME": str(home),
            "TMPDIR": str(home),
            "AOS_PROMPT_FILE": str(home / "prompt"),
            "AOS_MODEL_URL": pod.url.removesuffix("/v1") if api == "Anthropic" else pod.url,
            "AOS_MODEL_NAME": "m",
            "AOS_MODEL_API": api,
            "AOS_MODEL_KEY": "placeholder",
        }
        # Codex's home is in /var/tmp, where nothing would delete it.
        command = ["sh", "-c", adapter.SCRIPT.replace("/var/tmp", str(home))]
        done = await asyncio.to_thread(
            subprocess.run, command, env=env, cwd=home, input="", capture_output=True, text=True, timeout=120
        )
        return done, [json.loads(it) for it in pod.model.requests if it]

    return run


def hello(kind):
    route = {"claude-code": "messages", "codex": "responses", "kimi-code": "chat/completions"}[kind]
    answer = timed_model.respond(route, {"model": timed_model.MODEL, "stream": True})
    return Reply(answer.status, answer.content_type, [piece for _, piece in answer.pieces])


MESSAGE = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hello."}]}


def response(item, input_tokens=10):
    usage = {"input_tokens": input_tokens, "output_tokens": 1, "total_tokens": input_tokens + 1}
    return streamed(
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "1", "usage": usage}},
    )


def offers_search(kind, requests):
    # Claude Code lists its less common tools in the prompt, and not in `tools`.
    sign = "WebSearch" if kind == "claude-code" else '"(WebSearch|web_search|builtin_function)"'
    return bool(re.search(sign, json.dumps(requests)))


@pytest.mark.parametrize(
    ("kind", "env"),
    [
        ("claude-code", {}),
        ("codex", {}),
        ("codex", {"AOS_MODEL_PROVIDER": "OpenAI"}),
        ("kimi-code", {}),
        ("kimi-code", {"KIMI_MODEL_PROVIDER_TYPE": "kimi"}),
    ],
)
async def test_an_agent_works_where_the_providers_tools_are_rejected(run_agent, tmp_path, kind, env):
    async with gateway_pod(tmp_path) as pod:
        pod.model.reply = hello(kind)
        done, requests = await run_agent(kind, pod, AOS_PROVIDER_TOOLS="0", **env)
    assert done.returncode == 0, done.stdout + done.stderr
    assert any(it.get("tools") for it in requests)
    assert not offers_search(kind, requests)


@pytest.mark.parametrize("options", [{}, {"NODE_OPTIONS": "--no-deprecation"}])
async def test_kimi_sends_a_long_prompt_whole_and_its_commands_get_the_tasks_options(
    run_agent, tmp_path, options
):
    prompt = '--help "it\'s" $HOME \x1b[0m é\r\n' * 6000 + "The end."
    command = json.dumps({"command": "echo options=${NODE_OPTIONS-unset},${AOS_NODE_OPTIONS-unset}"})
    call = {"index": 0, "id": "1", "type": "function", "function": {"name": "Bash", "arguments": command}}
    asks = streamed(
        {"choices": [{"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}
    )
    async with gateway_pod(tmp_path) as pod:
        pod.model.reply = lambda body: hello("kimi-code") if b"options=" in body else asks
        done, requests = await run_agent("kimi-code", pod, prompt, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.dumps(prompt) in json.dumps(requests[0]["messages"])
    assert f"options={options.get('NODE_OPTIONS', 'unset')},unset" in json.dumps(requests[-1])


@pytest.mark.parametrize("kind", ["claude-code", "codex"])
async def test_an_agent_keeps_its_search_where_it_is_allowed(run_agent, tmp_path, kind):
    async with gateway_pod(tmp_path, allows_provider_tools=True) as pod:
        pod.model.reply = hello(kind)
        done, requests = await run_agent(kind, pod, AOS_PROVIDER_TOOLS="1")
    assert done.returncode == 0, done.stdout + done.stderr
    assert offers_search(kind, requests)


@pytest.mark.parametrize(("provider", "on_server"), [("OpenAI", True), ("Azure", True), ("", False)])
async def test_codex_compacts_on_the_server_if_the_provider_can(run_agent, tmp_path, provider, on_server):
    def reply(body):
        if len(pod.model.requests) == 1:
            call = {
                "type": "function_call",
                "call_id": "1",
                "name": "exec_command",
                "arguments": '{"cmd": "true"}',
            }
            return response(call, input_tokens=90_000)
        is_trigger = json.loads(body)["input"][-1]["type"] == "compaction_trigger"
        return response({"type": "compaction", "encrypted_content": "sealed"} if is_trigger else MESSAGE)

    async with gateway_pod(tmp_path) as pod:
        pod.model.reply = reply
        limit = "--config=model_auto_compact_token_limit=50000"
        done, requests = await run_agent("codex", pod, AOS_MODEL_PROVIDER=provider, AGENT_ARGS=limit)
    assert done.returncode == 0, done.stdout + done.stderr
    # The tool call, the compaction, and the answer.
    assert len(requests) == len(pod.journal.entries) == 3
    assert any(it.get("encrypted_content") == "sealed" for it in requests[-1]["input"]) == on_server
