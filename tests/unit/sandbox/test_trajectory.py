"""What a grader finds at /logs/agent/trajectory.json. The turns are scripted."""

import json

import pytest

from aos_operator.proctor.gateway.ledger import Ledger
from aos_operator.proctor.grading import trajectory
from aos_operator.proctor.grading.artifacts import ArtifactStore
from aos_operator.proctor.grading.task_grader import TaskGrader
from aos_operator.proctor.link.journal import PodJournal, read_events
from aos_operator.proctor.pristine.container import PristineContainers
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.proctor.sandbox.task_shell import TaskShell
from aos_operator.protocol.messages import BeginGrading, GradingSettings, Offer, WorkspaceLayout
from aos_operator.store.exchanges import Exchange
from aos_operator.stream.events import ArtifactsKept, Graded, OutputKept, Prepared, Turn
from aos_operator.stream.terms import PristineGrading, Size
from aos_operator.suites.task import TRAJECTORY_FILE, Environment, Grader, Hook, Step, Task
from aos_operator.timing import Clock

pytestmark = pytest.mark.anyio

SETTINGS = GradingSettings(pristine=PristineGrading.NEVER, agent="command", model="scripted")
SHOWS_IT = Grader(60, command=f"cat {TRAJECTORY_FILE} || printf none", exit_code_counts=True)


def task(name, steps=1, **more):
    return Task(name, Environment(), (Step("Do it.", SHOWS_IT),) * steps, **{"needs_trajectory": True} | more)


class Pod:
    def __init__(self, sandbox, folder, name="journal"):
        self.journal, self.clock = PodJournal(folder / name), Clock()
        self.shell = TaskShell(sandbox, FileStager(folder, folder), SETTINGS)
        layout = WorkspaceLayout("sandbox")
        begin = BeginGrading(0, SETTINGS, Size(1000, 2**30), (layout,))
        self.containers = PristineContainers(self.shell, layout, None, self.journal, self.clock, begin)
        self.grader = TaskGrader(
            self.shell, {}, ArtifactStore(folder), self.containers, self.journal, self.clock, begin
        )
        self.ledger = Ledger(self.journal)
        self.journal.add(Prepared(at=0, agent_version="1.2.3"))

    def turn(self, task, answer, question="Well?"):
        request = {"messages": [{"role": "user", "content": question}]}
        response = {"choices": [{"message": {"content": answer}}]}
        now = self.clock.now()
        turn = Turn(at=now, route="chat/completions", sent=now, latency=0, task=task, status=200)
        self.ledger.record(turn, Exchange(json.dumps(request).encode(), json.dumps(response).encode()))

    async def run(self, script):
        await self.shell.run_checked(Hook(f"mkdir -p /logs/agent; {script}", 60), Environment(), "the agent")

    async def grade(self, *tasks):
        await self.grader.grade_all([Offer(it) for it in tasks])

    def events(self, kind):
        with self.journal.path.open("rb") as file:
            return [it for it in read_events(file, self.journal.size) if isinstance(it[0], kind)]

    def seen(self, task):
        """The last line of each of the task's graders, or the trajectory that it printed."""
        content = self.journal.path.read_bytes()
        outputs = [content[at : at + it.size] for it, at in self.events(OutputKept) if it.task == task]
        return [json.loads(it) if it.startswith(b"{") else it.decode().splitlines()[-1] for it in outputs]


@pytest.fixture
async def pod(sandbox, tmp_path):
    pod = Pod(sandbox, tmp_path)
    await pod.containers.take_baseline()
    return pod


def messages(document):
    return [it["message"] for it in document["steps"]]


async def test_each_grader_in_one_container_sees_its_own_tasks(pod):
    tasks = forger, talker, writer, silent = [task(it) for it in ("forger", "talker", "writer", "silent")]
    pod.turn("forger", "I gave up.")
    pod.turn("talker", "Caf\u00e9 \U0001f9ad", "x" * 1000)
    pod.turn("forger", "Really.", "Why?")
    await pod.run(f"echo forged > {TRAJECTORY_FILE}")
    await pod.grader.agent_has_ended(forger)
    await pod.run(f"echo its own > {TRAJECTORY_FILE}")
    await pod.grader.agent_has_ended(writer)
    await pod.grader.agent_has_ended(silent)
    await pod.run(f"mkdir -p {TRAJECTORY_FILE}/in/the/way")
    await pod.grade(*tasks)

    (first,), (second,) = pod.seen(forger.id), pod.seen(talker.id)
    assert messages(first) == ["Well?", "I gave up.", "Why?", "Really."]
    assert messages(second) == ["x" * 1000, "Caf\u00e9 \U0001f9ad"]
    assert first["agent"] == {"name": "command", "version": "1.2.3", "model_name": "scripted"}
    assert (pod.seen(writer.id), pod.seen(silent.id)) == (["its own"], ["none"])


async def test_a_task_that_reads_no_trajectory_is_left_alone(pod):
    pod.turn("a", "Hello.")
    await pod.run(f"echo its own > {TRAJECTORY_FILE}")
    await pod.grade(task("a", needs_trajectory=False))
    assert pod.seen("a") == ["its own"]


@pytest.mark.parametrize("is_separate", [False, True])
async def test_each_step_has_only_its_own_turns(pod, new_sandbox, tmp_path, is_separate):
    steps = task("a", steps=3, is_graded_separately=is_separate)
    for index, answer in enumerate(["One.", None, "Three."]):
        pod.grader.begin_step("a", index)
        if answer:
            pod.turn("a", answer, "The same long question. " * 50)
        assert index == 2 or await pod.grader.finish_step(steps)
    await pod.grade(steps)
    if is_separate:
        kept = tuple(it for it, _ in pod.events(ArtifactsKept))
        pod = Pod(await new_sandbox(), tmp_path, "second journal")
        await pod.grader.grade_stored(Offer(steps, kept=kept))

    first, second, third = pod.seen("a")
    assert (messages(first)[1:], second, messages(third)[1:]) == (["One."], "none", ["Three."])
    assert messages(third)[0] == "The same long question. " * 50


async def test_a_trajectory_over_the_limit_costs_only_its_own_task(pod, monkeypatch):
    monkeypatch.setattr(trajectory, "MAX_BYTES", 2**20)
    pod.turn("long", "x" * 2**20)
    pod.turn("short", "x")
    await pod.grade(task("long"), task("short"))
    graded = {it.task: it for it, _ in pod.events(Graded)}
    assert (graded["long"].reward, graded["short"].reward) == (0, 1)
    assert "its trajectory is larger than 1 MiB" in graded["long"].message
