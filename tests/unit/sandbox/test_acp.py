"""Agents that speak the Agent Client Protocol, behind a real supervisor."""

import asyncio
import json
import time

import pytest

from aos_operator.proctor.acp import check, rpc
from aos_operator.proctor.run import live_queue
from aos_operator.stream import events as e
from aos_operator.stream.policies import PolicyKind, PolicySettings
from aos_operator.stream.policies.policy import Admit, Pause, Policy, Resume
from aos_operator.suites.task import McpServer, McpTransport
from tests.unit.sandbox.acp_trial import AcpTrial
from tests.unit.sandbox.running import sh
from tests.waiting import until

pytestmark = pytest.mark.anyio
ALL_AT_ONCE = PolicySettings("all", PolicyKind.UNBOUNDED)


@pytest.fixture
def trial(tmp_path, sandbox):
    return AcpTrial(tmp_path, sandbox)


async def read_all(pipes):
    return b"".join([it async for it in _chunks(pipes)])


async def _chunks(pipes):
    while data := await pipes.read():
        yield data


async def test_pipes_carry_more_than_they_hold_and_keep_standard_error_apart(sandbox):
    data = bytes(range(256)) * 8000
    with sandbox.command(is_piped=True) as command:
        await sandbox.start(command, f"echo log >&2; head -c {len(data)}", None, {})
        _, echoed = await asyncio.gather(command.pipes.write(data), read_all(command.pipes))
        await command.pipes.write(b"to nobody")
    assert (echoed == data, command.output.content()) == (True, b"log\n")


async def test_a_command_blocks_until_its_pipe_is_read_and_runs_on_once_it_is_closed(sandbox):
    with sandbox.command(is_piped=True) as command:
        await sandbox.start(command, "head -c 9000000 /dev/zero; touch written; cat; touch done", None, {})
        assert await command.pipes.read()
        assert not await command.wait(0.5)
        assert await sandbox.files.stat("/workspace/written") is None
    await sh(sandbox, "until [ -e done ]; do sleep 0.02; done")


async def test_the_stop_reason_gives_the_outcome_and_the_exit_code_does_not(trial):
    trial.add("done", "sh('touch a')", test="[ -e a ]")
    trial.add("refused", "stop = 'refusal'")
    trial.add("failed", "1 / 0")
    trial.add("exited", "say('bye'); os._exit(0)")
    trial.add("invalid", "stop = 7")
    trial.add("slow", "cancelled.wait()", timeout=1)
    assert await trial.run(ALL_AT_ONCE) == {
        "done": ("Completed", ""),
        "refused": ("GaveUp", "the agent stopped with the reason refusal"),
        "failed": (
            "GaveUp",
            "the agent answered session/prompt with error -32603: ZeroDivisionError('division by zero')",
        ),
        "exited": ("GaveUp", "with session/prompt unanswered, the agent exited 0: [agent] bye"),
        "invalid": ("GaveUp", 'the agent answered session/prompt with an invalid result: {"stopReason": 7}'),
        "slow": ("TimedOut", "the agent was stopped at the task's timeout of 1s"),
    }
    assert trial.rewards()["done"] == 1
    assert trial.journal.of_kind(e.Prepared)[0].agent_version == "1.2.3"


async def test_a_pause_does_not_count_towards_the_timeout(trial, sandbox, monkeypatch, skip_time):
    class Pausing(Policy):
        def pick(self, view):
            return Admit(view.oldest)

        def regulate(self, view):
            if view.now > 200:
                return [Resume(it, "enough") for it in view.paused]
            return [Pause(it, "wait") for it in view.active if it not in view.paused]

    async def is_stopped():
        return "T" in {it.state for it in await sandbox.processes()}

    monkeypatch.setattr(live_queue, "build_policy", lambda *_: Pausing())
    trial.add("a", "sh('until [ -e go ]; do sleep 0.02; done')", timeout=100)
    running = asyncio.create_task(trial.run(time_limit=600))
    await trial.journal.until(e.Paused)
    await until(is_stopped)
    skip_time(200)
    await trial.journal.until(e.Resumed)
    await sh(sandbox, "touch go")
    assert await running == {"a": ("Completed", "")}
    assert trial.journal.of_kind(e.Ended)[0].at > 200


async def test_each_step_has_a_fresh_session_with_the_tasks_folder_servers_and_mode(trial):
    servers = (
        McpServer("web", McpTransport.HTTP, "http://web/mcp"),
        McpServer("local", McpTransport.STDIO, command="serve", args=("-v",)),
    )
    trial.use_agent(mode="yolo", servers=servers, auth_method="key")
    trial.add("a", "pass", "say(json.dumps([len(history), seen]))")
    assert await trial.run() == {"a": ("Completed", "")}
    prompts, seen = json.loads(trial.output("a", "agent.2").splitlines()[0].removeprefix("[agent] "))
    assert (prompts, seen["session/set_mode"]["modeId"], seen["authenticate"]) == (
        1,
        "yolo",
        {"methodId": "key"},
    )
    assert seen["session/new"] == {
        "cwd": "/workspace",
        "mcpServers": [
            {"type": "http", "name": "web", "url": "http://web/mcp", "headers": []},
            {"name": "local", "command": "serve", "args": ["-v"], "env": []},
        ],
    }


async def test_the_agent_is_gone_before_grading_and_its_server_is_not(trial):
    code = "sh(f'echo {os.getpid()} > agent; nohup sleep 60 & echo $! > server')"
    trial.add("a", code, test="kill -0 $(cat server) && ! kill -0 $(cat agent)", keeps_processes=True)
    await trial.run()
    assert trial.rewards() == {"a": 1}


async def test_permission_is_given_once_other_requests_are_refused_and_the_log_reads_well(trial):
    options = [{"optionId": it, "kind": it} for it in ("reject_once", "allow_always", "allow_once")]
    result = [{"type": "content", "content": {"type": "text", "text": "a.txt"}}]
    steps = (
        f"say(ask('session/request_permission', options={options})['outcome']['optionId'])",
        "say(' and '); say(ask('fs/read_text_file')['code'])",
        "update('tool_call', title='ls'); update('plan', entries=[])",
        f"update('tool_call_update', status='completed', content={result})",
    )
    trial.add("a", "; ".join(steps))
    await trial.run()
    assert (
        trial.output("a")
        == "[agent] allow_once and -32601\n[tool] ls\n[tool completed] a.txt\n[stop] end_turn\n"
    )


async def test_garbage_and_a_line_over_the_limit_are_skipped(trial):
    garbage = r"""b'banner\n\xff\n[1]\n{"jsonrpc": "2.0", "id": 99}\n' + b'[' * 100000 + b'\n'"""
    long = "update('tool_call', title='{}', rawInput='x' * {})"
    lines = (long.format("fits", 2**20), long.format("too long", rpc.MAX_LINE_BYTES))
    trial.add("a", f"sys.stdout.buffer.write({garbage}); {'; '.join(lines)}")
    assert await trial.run() == {"a": ("Completed", "")}
    output = trial.output("a")
    assert output.startswith("banner\n\ufffd\n[1]\n")
    assert ("[tool] fits\n[a line of" in output, "too long" in output) == (True, False)


async def test_a_flood_is_read_no_faster_than_the_limit(trial, monkeypatch, skip_time):
    def lines_read():
        output = trial.journal.live_outputs.get(("a", "agent"))
        return output.content().count(b"y\n") if output else 0

    monkeypatch.setattr(rpc, "MAX_BYTES_PER_SECOND", 100 * 1024)
    trial.add("a", "os.system('yes')", timeout=100)
    lines_per_second, began = 100, time.monotonic()
    running = asyncio.create_task(trial.run(time_limit=600))
    await until(lambda: lines_read() > 1.5 * lines_per_second)
    assert lines_read() <= lines_per_second * (time.monotonic() - began + 1) + 1
    skip_time(100)
    assert (await running)["a"][0] == "TimedOut"


@pytest.mark.parametrize(
    ("agent", "run", "words"),
    [
        (
            {"script": "echo no such flag >&2; exit 2"},
            {},
            "exited 2 before it answered initialize: no such flag",
        ),
        ({"script": "sleep 60"}, {}, "did not answer initialize within 0.2s; its command must speak"),
        ({"set_up": "HELLO['protocolVersion'] = 2"}, {}, "version 2 of the protocol"),
        (
            {"set_up": "ANSWERS['session/new'] = -32000; HELLO['authMethods'] = [{'id': 'oauth'}]"},
            {},
            "a demand to log in (its methods: oauth)",
        ),
        ({"mode": "wild"}, {}, "the modes ask, yolo, and not wild"),
        ({}, {"needs": {McpTransport.SSE: "task 'a' needs"}}, "lack the transport sse, which task 'a' needs"),
        ({}, {"version": "2.0.0"}, "agent.version is 2.0.0 and the sandbox has 1.2.3"),
    ],
    ids=["exit", "silence", "protocol", "login", "mode", "transport", "version"],
)
async def test_an_agent_that_cannot_work_fails_before_the_clock_and_scores_no_0(
    trial, monkeypatch, agent, run, words
):
    monkeypatch.setattr(check, "TIMEOUT_SECONDS", 0.2 if "within" in words else 60)
    trial.use_agent(**agent)
    trial.add("a", "pass")
    assert await trial.run(**run) == {}
    (failure,) = trial.journal.of_kind(e.Interrupted)
    assert (failure.cause, trial.journal.of_kind(e.ClockStarted)) == ("AgentUnusable", [])
    assert words in failure.message


async def test_a_manager_is_given_the_dispatcher_and_ends_the_stream_with_its_turn(trial):
    trial.add("a", "pass")
    servers = "seen['session/new']['mcpServers']"
    briefing = f"do: (it,) = {servers}; say([it['name'], it['url'] == os.environ['AOS_MCP_URL']])"
    await trial.run(PolicySettings("agent", PolicyKind.AGENT), briefing=briefing)
    assert trial.journal.of_kind(e.Closed)[0].reason == "AgentExited"
    assert trial.output("").startswith("[agent] ['aos_pool', True]")
