"""A whole trial in one container, with a real supervisor and the stand-in agent."""

from aos_operator.agents.launch import AcpSession, Launch
from aos_operator.proctor.run.trial import run_trial
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.protocol import messages as m
from aos_operator.stream import events as e
from aos_operator.stream.policies import ALONE
from aos_operator.stream.terms import PristineGrading, Size
from aos_operator.suites.task import Environment, Grader, Step, Task
from tests.stand_ins import acp_agent
from tests.unit.proctor.pod import Pod


class AcpTrial(Pod):
    def __init__(self, folder, sandbox):
        super().__init__(folder)
        self.folder, self.sandbox, self.launch = folder, sandbox, None
        self.use_agent()

    def use_agent(self, set_up="", *, script=None, **session):
        self.launch = Launch(script or acp_agent.command(set_up), acp=AcpSession(**session))

    def add(self, name, *codes, due=0, timeout=None, test="true", keeps_processes=False):
        """Each step's instruction tells the stand-in to run one of `codes`."""
        grader = Grader(30, command=f"if {test}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt")
        steps = tuple(Step(f"Go.\ndo: {it}", grader, timeout=timeout) for it in codes)
        task = Task(name, Environment(), steps, keeps_processes=keeps_processes)
        self.assignment.apply(m.Offer(task, due, (self.launch,) * len(steps)))

    async def run(self, policy=ALONE, *, time_limit=60, needs=None, version=None, briefing=""):
        """Returns each task's outcome and message."""
        agent = m.AgentSetup({}, "", version=version, acp_check=m.AcpCheck(self.launch, {}, needs or {}))
        manager = (
            m.Manager(self.launch, Environment(), None, briefing) if policy.is_managed_by_agent else None
        )
        grading = m.GradingSettings(pristine=PristineGrading.NEVER)
        self.assignment.apply(m.Seal(max(it.due for it in self.assignment.offers.values())))
        self.assignment.apply(
            m.Begin(policy, Size(1000, 2**40), False, time_limit, agent, manager, grading=grading)
        )
        stager = FileStager(self.folder, self.folder)
        await run_trial({"sandbox": self.sandbox}, stager, None, self.journal, self.assignment)
        return {it.task: (it.outcome, it.message) for it in self.journal.of_kind(e.Ended)}

    def rewards(self):
        return {it.task: it.reward for it in self.journal.of_kind(e.Graded)}

    def output(self, task, source="agent"):
        kept = ((it, text) for it, text in self.journal.entries if isinstance(it, e.OutputKept))
        return next(text.decode() for it, text in kept if (it.task, it.source) == (task, source))
