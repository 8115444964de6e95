"""A whole trial on a Pod machine, with real supervisors. They have no cgroups, so readings are stand-ins."""

import asyncio
import socket

import pytest

from aos_operator.agents.launch import Launch
from aos_operator.proctor.run import machine
from aos_operator.proctor.run.trial import run_trial
from aos_operator.proctor.sandbox import connection
from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.protocol import messages as m
from aos_operator.stream import events as e
from aos_operator.stream.policies import PolicyKind, PolicySettings
from aos_operator.stream.terms import PristineGrading, Size
from aos_operator.suites.task import Environment, Grader, HealthCheck, Step, Task
from tests.unit.proctor.pod import Pod
from tests.unit.sandbox.running import until_file
from tests.waiting import until

pytestmark = pytest.mark.anyio
SIZE = Size(500, 2**28)
GATED = "touch grading; until [ -e go ]; do sleep 0.05; done"


def step(work, test="true", timeout=30):
    return work, Grader(
        timeout, command=f"if {test}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"
    )


class Trial(Pod):
    def __init__(self, folder, new_sandbox):
        super().__init__(folder)
        self.folder, self.new_sandbox, self.sandboxes, self.readings = folder, new_sandbox, {}, {}

    async def add(self, name, *steps, desktop=None, timeout=None, **environment):
        own_steps = tuple(Step("Go.", it, timeout=timeout) for _, it in steps)
        task = Task(name, Environment(**environment), own_steps, keeps_processes=True, desktop=desktop)
        self.assignment.apply(m.Offer(task, 0, tuple(Launch(work) for work, _ in steps)))
        self.sandboxes[name] = await self.new_sandbox(container=name)

    async def run(self, time_limit=60, size=SIZE, kind=PolicyKind.UNBOUNDED):
        """Returns each task's reward, or the reason why it was left out."""
        layouts = tuple(m.WorkspaceLayout(it, it) for it in self.sandboxes)
        begin = (PolicySettings("all", kind), size, size != SIZE, time_limit, m.AgentSetup({}, ""))
        grading = m.GradingSettings(pristine=PristineGrading.NEVER)
        self.assignment.apply(m.Seal(0))
        self.assignment.apply(m.Begin(*begin, grading=grading, workspaces=layouts, pod_limits=SIZE))
        stager = FileStager(self.folder, self.folder)
        await run_trial(self.sandboxes, stager, None, self.journal, self.assignment)
        results = self.journal.of_kind(e.Graded | e.LeftOut)
        assert len({it.task for it in results}) == len(results)
        return {it.task: it.reward if isinstance(it, e.Graded) else it.reason for it in results}


@pytest.fixture
def trial(tmp_path, new_sandbox, monkeypatch):
    trial, sample = Trial(tmp_path, new_sandbox), Sandbox.sample

    async def with_limits(sandbox):
        limits = {"limit_bytes": SIZE.memory_bytes, "limit_millicores": SIZE.millicores}
        usual = limits | {"memory_bytes": 0, "oom_kills": 0}
        return (await sample(sandbox))._replace(**usual | trial.readings.get(sandbox.container, {}))

    monkeypatch.setattr(Sandbox, "sample", with_limits)
    return trial


async def test_a_steps_grader_that_outlasts_the_stream_is_not_stopped_while_others_are_graded(
    trial, skip_time
):
    await trial.add("first", step("sleep 600 & true", "true"))
    await trial.add("steps", step("true", GATED, timeout=600), step("true"))
    running = asyncio.create_task(trial.run(time_limit=60))
    await until_file(trial.sandboxes["steps"], "grading")
    await trial.journal.until(e.Ended)
    skip_time(60)
    await trial.journal.until(e.Closed)
    await asyncio.sleep(0.5)  # time to grade the first, if nothing makes it wait
    assert trial.journal.of_kind(e.Graded) == []
    await trial.sandboxes["steps"].files.make_folder("/workspace/go")
    assert await running == {"first": 1, "steps": 0.5}


async def test_a_grader_gets_a_port_on_which_another_task_left_a_server(trial):
    with socket.create_server(("127.0.0.1", 0)) as free:
        bind = (
            f'python3 -c \'import socket, sys, time; it = socket.create_server(("", {free.getsockname()[1]}))'
        )
    await trial.add("needs-it", step("true", f"{bind}'"))
    serve = f'{bind}; open("up", "w"); time.sleep(60)\' &\nuntil [ -e up ]; do sleep 0.05; done'
    await trial.add("holds-it", step(serve))
    assert await trial.run() == {"needs-it": 1, "holds-it": 1}


@pytest.mark.parametrize("harm", ["container", "process"])
async def test_a_task_that_another_tasks_grader_harms_is_left_out(trial, harm):
    trial.readings["large"] = {"memory_bytes": 1000}
    await trial.add("victim", step("sleep 60 & true"))
    await trial.add("large", step("sleep 60 & true", GATED))
    running = asyncio.create_task(trial.run())
    await until_file(trial.sandboxes["large"], "grading")
    if harm == "container":
        trial.sandboxes["victim"].close()
    trial.readings["victim"] = {"oom_kills": 1}
    await trial.sandboxes["large"].files.make_folder("/workspace/go")
    assert await running == {"large": 1, "victim": "SandboxLost"}


async def test_a_container_that_falls_silent_near_the_time_limit_scores_0_in_a_stream_too(trial, skip_time):
    await trial.add("fine", step("true"))
    await trial.add("silent", step("touch begun; sleep 600"))
    running = asyncio.create_task(trial.run(time_limit=60))
    await until_file(trial.sandboxes["silent"], "begun")
    await trial.journal.until(e.Ended)
    link = trial.sandboxes["silent"]._connection
    link._transport.pause_reading()
    skip_time(60)
    await until(lambda: trial.journal.of_kind(e.Closed) and link._pending)
    link._silent_seconds = connection.MAX_SILENCE_SECONDS
    assert await running == {"fine": 1, "silent": 0}


async def test_set_up_that_fills_the_memory_is_not_charged_to_the_agent(trial):
    trial.readings["only"] = {"memory_bytes": SIZE.memory_bytes + 1}
    await trial.add("only", step("true"))
    assert await trial.run() == {}
    assert "before any agent runs" in trial.journal.of_kind(e.Interrupted)[0].message


@pytest.mark.parametrize(
    ("each", "results"), [(20, {"a": 1, "b": 1, "c": 1}), (30, {})], ids=["within the headroom", "beyond it"]
)
async def test_waiting_tasks_take_none_of_the_machines_memory(trial, each, results):
    """The pod's limit is 64 MiB over the machine's 192, of which the task that runs uses 180."""
    for name in "abc":
        trial.readings[name] = {"memory_bytes": each << 20}
        await trial.add(name, step(GATED if name == "a" else "true"))
    running = asyncio.create_task(trial.run(size=Size(500, 192 << 20), kind=PolicyKind.SEQUENTIAL))
    if results:
        await until_file(trial.sandboxes["a"], "grading")
        trial.readings["a"] = {"memory_bytes": 180 << 20}
        await until(lambda: any(it.memory_bytes >= 180 << 20 for it in trial.journal.of_kind(e.Sampled)))
        trial.readings["a"] = {}
        await trial.sandboxes["a"].files.make_folder("/workspace/go")
    assert await running == results
    assert [it.message[:70] for it in trial.journal.of_kind(e.Interrupted)] == [
        "the tasks' services, desktops and set-up take 90 MiB before any agent "
    ] * (not results)


async def test_surplus_containers_end_before_the_pod_does_and_are_no_losses(trial, monkeypatch):
    monkeypatch.setattr(machine, "_MAX_ENDING_TOGETHER", 1)
    for name in "abc":
        await trial.add(name, step("true"))
    assert await trial.run() == dict.fromkeys("abc", 1)
    assert [it.lost.done() for it in trial.sandboxes.values()] == [False, True, True]
    assert trial.journal.of_kind(e.SandboxLost) == []


async def test_a_task_whose_set_up_fails_is_left_out_alone(trial):
    await trial.add("broken", step("true"), health_check=HealthCheck("false", retries=1))
    await trial.add("fine", step("true"))
    assert await trial.run() == {"broken": "SandboxUnusable", "fine": 1}


async def test_only_the_last_output_of_a_health_check_that_never_passes_is_kept(trial):
    counting = "echo x >> tries; wc -l < tries; [ $(wc -l < tries) = {} ]"
    for name, passes_at in (("broken", 9), ("slow", 2)):
        check = HealthCheck(counting.format(passes_at), interval=0.01, retries=3)
        await trial.add(name, step("true"), health_check=check)
    await trial.run()
    kept = [
        (it.at, it.task, it.source, text)
        for it, text in trial.journal.entries
        if isinstance(it, e.OutputKept)
    ]
    assert kept == [(0, "broken", "hook-health-check", b"3\n")]
