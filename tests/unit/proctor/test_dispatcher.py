"""The dispatcher, through the official MCP client."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import mcp
import pytest

from aos_operator.proctor.dispatcher.pool import Pool
from aos_operator.proctor.dispatcher.server import serving
from aos_operator.proctor.dispatcher.sessions import MAX_SESSIONS
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.protocol import messages as m
from aos_operator.stream.events import Admitted, Ended, Returned, Started
from aos_operator.stream.policies import ExtraTool, PolicyKind, PolicySettings
from aos_operator.stream.terms import Outcome, Size
from aos_operator.suites.task import Environment, Grader, Step, Task, Upload
from tests.stand_ins import scripted_agent
from tests.unit.proctor.pod import Pod
from tests.waiting import until

pytestmark = pytest.mark.anyio

FINISH = {"task_id": "<FINISH>", "instruction": "<FINISH>", "stream_done": True}
NOTHING_YET = {"task_id": None, "stream_done": False, "timed_out": True}
LATER, LIMIT = 1000, 2000


class Stream(Pod):
    """Tasks a and b are due at once, and c at LATER."""

    def __init__(self, folder):
        super().__init__(folder)
        for task, due in {"a": 0, "b": 0, "c": LATER}.items():
            self.assignment.apply(
                m.Offer(
                    Task(task, Environment(inputs=(Upload("."),)), (Step(f"Do {task}.", Grader(1)),)), due
                )
            )
        self.assignment.apply(m.Seal(LATER))
        settings = m.Begin(
            PolicySettings("agent", PolicyKind.AGENT), Size(1000, 1), False, LIMIT, m.AgentSetup({}, "")
        )
        self.queue = LiveQueue(self.journal, self.assignment, settings, self.clock)
        self.may_deliver = asyncio.Event()
        self.may_deliver.set()
        self.deliveries = 0

    async def deliver(self, _):
        self.deliveries += 1
        return await self.may_deliver.wait()

    def skip_to(self, time):
        self.clock.restart(time)
        self.queue.advance()

    async def call(self, tool, **arguments):
        (part,) = (await self.client.call_tool(tool, arguments)).content
        return json.loads(part.text)

    async def finish(self, *tasks):
        for task in tasks:
            assert (await self.call("todo_next"))["task_id"] == task
            assert (await self.call("todo_update", task_id=task, status="completed"))["ok"]


class WatchedPool(Pool):
    """Lets a test wait until the server has seen a caller of todo_next come or go."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._calls = []

    async def next(self, timeout, is_disconnected):
        self._calls.append(is_disconnected)
        try:
            return await super().next(timeout, is_disconnected)
        finally:
            self._calls.remove(is_disconnected)

    async def until_callers(self, count):
        await until(lambda: sum(not is_disconnected() for is_disconnected in self._calls) == count)


@asynccontextmanager
async def opened(folder, extras=(), mode="auto", start_solver=None):
    stream = Stream(folder)
    stream.pool = WatchedPool(stream.queue, stream.deliver, start_solver)
    async with (
        serving(
            socket.create_server(("127.0.0.1", 0)), stream.pool, extras, lambda: {"cpus": 1}
        ) as stream.url,
        mcp.Client(stream.url, mode=mode) as stream.client,
    ):
        yield stream


@pytest.fixture(params=["legacy", "auto"], ids=["with a session", "newest protocol"])
async def stream(request, tmp_path):
    async with opened(tmp_path, mode=request.param) as stream:
        yield stream


async def test_the_tools_and_their_arguments_are_aos_benchs(stream):
    tools = {tool.name: tool.input_schema for tool in (await stream.client.list_tools()).tools}
    arguments = {
        name: {it: field.get("default") for it, field in schema["properties"].items()}
        for name, schema in tools.items()
    }
    assert arguments == {
        "todo_next": {"timeout_sec": 60},
        "todo_list": {},
        "todo_update": {"task_id": None, "status": None, "note": ""},
        "todo_get": {"task_id": None},
        "todo_status": {},
    }


async def test_a_whole_stream_with_aos_benchs_replies(stream):
    call = stream.call
    assert await call("todo_next") == {"task_id": "a", "instruction": "Do a.", "stream_done": False}
    assert await call("todo_update", task_id="a", status="failed", note="hard") == {
        "ok": True,
        "task_id": "a",
        "status": "failed",
    }
    a, b = await call("todo_list")
    assert list(a) == ["task_id", "status", "ready_at", "claimed_at", "completed_at", "note"]
    assert (a["status"], a["note"]) == ("failed", "hard")
    assert a["ready_at"] <= a["claimed_at"] <= a["completed_at"]
    assert (b["status"], b["claimed_at"], b["completed_at"], b["note"]) == ("ready", None, None, "")
    assert await call("todo_get", task_id="b") == {"ok": True, "at_sec": 0} | b

    await stream.finish("b")
    assert await call("todo_next", timeout_sec=-1) == NOTHING_YET
    status = await call("todo_status")
    assert status == {
        "now_sec": status["now_sec"],
        "stream_done": False,
        "counts_by_status": {"failed": 1, "completed": 1},
    }

    waiting = asyncio.create_task(call("todo_next", timeout_sec=10**9))
    await stream.pool.until_callers(1)
    stream.skip_to(LATER)
    assert (await waiting)["task_id"] == "c"
    await call("todo_update", task_id="c", status="completed")
    assert await call("todo_next") == FINISH
    assert (await call("todo_status"))["stream_done"]
    first = stream.journal.of_kind(Ended)[0]
    assert (first.outcome, first.message) == ("GaveUp", "reported failed: hard")


async def test_only_a_claimed_task_can_be_closed_and_only_once(stream):
    async def error(task, status="completed"):
        return (await stream.call("todo_update", task_id=task, status=status))["error"]

    assert await error("x", "done") == "invalid status 'done'; must be one of ['completed', 'failed']"
    assert await error("b") == "task 'b' is ready, not in_progress"
    await stream.finish("a")
    assert await error("a", "failed") == "task 'a' is completed, not in_progress"
    assert len(stream.journal.of_kind(Ended)) == 1


async def test_a_claimed_tasks_instruction_can_be_read_again(stream):
    await stream.call("todo_next")
    assert (await stream.call("todo_get", task_id="a"))["instruction"] == "Do a."


async def test_a_future_task_is_as_unknown_as_one_that_does_not_exist(tmp_path):
    async with opened(tmp_path, list(ExtraTool)) as stream:
        for tool in ("todo_get", "todo_update", "todo_peek", "todo_claim", "todo_return"):
            more = {"status": "completed"} if tool == "todo_update" else {}
            for task in "cx":
                assert await stream.call(tool, task_id=task, **more) == {
                    "ok": False,
                    "error": f"unknown task_id '{task}'",
                }


async def test_nothing_changes_after_the_limit(stream):
    await stream.call("todo_next")
    stream.clock.restart(LIMIT)
    refusal = await stream.call("todo_update", task_id="a", status="completed")
    assert refusal == {"ok": False, "error": "the stream is closed: the execution limit was reached"}
    assert await stream.call("todo_next") == FINISH | {"frozen": True}
    assert not (await stream.call("todo_status"))["stream_done"]
    assert [offer.task for offer in stream.queue.end_unfinished_tasks()] == ["a"]
    assert {it.task: it.outcome for it in stream.journal.of_kind(Ended)} == {
        "a": "TimedOut",
        "b": "NeverStarted",
        "c": "NeverStarted",
    }


async def test_callers_at_once_never_get_the_same_task(stream):
    replies = await asyncio.gather(*(stream.call("todo_next", timeout_sec=0) for _ in range(6)))
    assert sorted(reply["task_id"] or "" for reply in replies) == ["", "", "", "", "a", "b"]


async def test_a_call_that_its_client_cancels_claims_nothing(stream):
    await stream.finish("a", "b")
    waiting = asyncio.create_task(stream.call("todo_next"))
    await stream.pool.until_callers(1)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    await stream.pool.until_callers(0)
    stream.skip_to(LATER)
    assert (await stream.call("todo_next"))["task_id"] == "c"


@pytest.mark.parametrize(
    "while_delivering", [False, True], ids=["while waiting", "while its files are copied"]
)
async def test_a_call_whose_connection_drops_claims_nothing(tmp_path, while_delivering):
    async with opened(tmp_path) as stream:
        await stream.finish("a", "b")
        doomed = await asyncio.to_thread(scripted_agent.Pool, stream.url)
        answer = await asyncio.to_thread(doomed.send, "tools/call", {"name": "todo_next", "arguments": {}})
        await stream.pool.until_callers(1)
        if while_delivering:
            stream.may_deliver.clear()
            stream.skip_to(LATER)
            await stream.journal.until(Admitted, 3)
        answer.close()
        doomed.connection.close()
        await stream.pool.until_callers(0)
        stream.skip_to(LATER + 1)
        stream.may_deliver.set()

        assert (await stream.call("todo_next"))["task_id"] == "c"
        assert [it.task for it in stream.journal.of_kind(Started)] == ["a", "b", "c"]
        assert len(stream.journal.of_kind(Returned)) == while_delivering


async def test_the_extra_tools(tmp_path):
    async with opened(tmp_path, list(ExtraTool)) as stream:
        call = stream.call
        assert await call("todo_peek", task_id="b") == {"ok": True, "task_id": "b", "instruction": "Do b."}
        assert (await call("todo_status"))["counts_by_status"] == {"ready": 2}
        assert (await call("todo_claim", task_id="b"))["instruction"] == "Do b."
        assert (await call("todo_claim", task_id="b"))["error"] == "task 'b' is in_progress, not ready"
        assert (await call("todo_next"))["task_id"] == "a"
        for task in "ba":
            assert await call("todo_return", task_id=task) == {"ok": True, "task_id": task, "status": "ready"}
        await stream.finish("a", "b")  # back in their order of arrival
        assert stream.deliveries == 2  # a second copy would overwrite the agent's work
        assert await call("machine_status") == {"cpus": 1}


async def test_a_client_that_never_ends_its_sessions_is_not_locked_out(tmp_path):
    def call_in_new_sessions(url):
        for _ in range(2 * MAX_SESSIONS + 1):
            pool = scripted_agent.Pool(url)
            assert not pool("todo_status")["stream_done"]
            pool.connection.close()

    async with opened(tmp_path, mode="legacy") as stream:
        await stream.finish("a", "b")
        waiting = asyncio.create_task(stream.call("todo_next", timeout_sec=600))
        await stream.pool.until_callers(1)
        await asyncio.to_thread(call_in_new_sessions, stream.url)
        stream.skip_to(LATER)
        assert (await waiting)["task_id"] == "c"  # a session that is in use is kept


async def test_a_fault_of_the_harness_during_a_claim_stops_the_stream(tmp_path):
    async def disk_full(_):
        raise OSError("No space left on device")

    pool = Pool(Stream(tmp_path).queue, disk_full)
    claim = asyncio.create_task(pool.next(60, lambda: False))
    with pytest.raises(OSError, match="No space"):
        await pool.wait_for_failure()
    await pool.close()
    await asyncio.wait([claim])


async def test_a_pod_that_starts_after_its_trials_budget_is_gone_still_ends_its_tasks(tmp_path):
    stream = Stream(tmp_path)
    stream.assignment.apply(m.Allowance(is_trial_used_up=True))
    await stream.queue.run_until_closed()
    assert [it.outcome for it in stream.journal.of_kind(Ended)] == ["NeverStarted"] * 3


async def test_a_manager_starts_one_solver_on_a_claimed_task_and_hears_of_each_change_once(tmp_path):
    offers = []
    async with opened(tmp_path, [ExtraTool.RETURN], start_solver=offers.append) as stream:
        call = stream.call
        assert "is ready" in (await call("todo_start", task_id="a"))["error"]
        await call("todo_next")
        assert [(await call("todo_start", task_id="a"))["ok"] for _ in range(2)] == [True, False]
        assert [it.task for it in offers] == ["a"]
        assert not (await call("todo_return", task_id="a"))["ok"]
        busy = {"ended": [], "running": ["a"], "waiting": 1, "stream_done": False}
        assert await call("todo_wait", timeout_sec=1000) == busy

        waiting = asyncio.create_task(call("todo_wait", timeout_sec=1000))
        assert not (await asyncio.wait([waiting], timeout=0.1))[0]
        stream.queue.report(Ended(at=1, task="a", outcome=Outcome.TIMED_OUT, message="too slow"))
        assert (await waiting)["ended"] == [{"task_id": "a", "status": "failed", "message": "too slow"}]
        assert await call("todo_wait", timeout_sec=0) == busy | {"running": []}
