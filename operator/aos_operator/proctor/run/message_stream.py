"""Runs a stream under `delivery: Messages`: each task is sent to one session as a user's message.

A task ends with the agent's turn in which it was delivered. A turn has the timeouts and the budgets of its
tasks, so a task that has a turn to itself has the limits that it has alone.
"""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from aos_operator.proctor.acp.session import Steering
from aos_operator.proctor.run.agent_processes import AgentProcesses, describe_deadline
from aos_operator.proctor.run.agent_work import Conversation, Ending, ending_of_turn
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.protocol.messages import Begin
from aos_operator.stream.events import Delivered, Ended, Held, Started
from aos_operator.stream.terms import MANAGER, Outcome, TaskPhase
from aos_operator.timing import Signal, first_of

# An agent has this long to end a turn that was cancelled, or to answer steering once the turn is over.
GRACE_SECONDS = 10.0
_REPEATED = "You may have this task already. If it is done, only end your turn.\n\n"


@dataclass
class _Turn:
    tasks: list[str]
    deadline: float  # on the trial's clock
    agent: Conversation | None = None  # once its prompt is sent
    takes_steering: bool = False
    over: Signal = field(default_factory=Signal)  # its tasks have ended


class MessageStream:
    def __init__(
        self,
        sandbox: Sandbox,
        queue: LiveQueue,
        agents: AgentProcesses,
        settings: Begin,
        share_budget: Callable[[int], None],
    ) -> None:
        """`share_budget` is told the number of tasks in the turn, which is 1 when a turn begins."""
        assert settings.manager is not None
        self._sandbox = sandbox
        self._queue = queue
        self._agents = agents
        self._manager = settings.manager
        self._time_limit = settings.time_limit
        self._share_budget = share_budget
        self._agent: Conversation | None = None
        self._sessions = 0
        self._briefed: Conversation | None = None
        self._turn: _Turn | None = None  # None while the agent is free

    async def run(self) -> None:
        """Return when the stream has closed. The caller then stops the agent."""
        await first_of(self._queue.run_until_closed(), self._deliver_tasks())

    async def _deliver_tasks(self) -> None:
        queue = self._queue
        async with asyncio.TaskGroup() as turns:
            while True:
                task = await self._admit_next()
                if not await self._agents.prepare(queue.offers[task]):
                    continue
                answer = await self._steer(task)
                if answer is Steering.INJECTED:
                    continue
                while self._turn:
                    await self._hold_tasks(self._turn)
                if queue.report(Started(at=queue.clock.now(), task=task)):
                    self._turn = _Turn([task], self._deadline_of(task))
                    preface = _REPEATED * (answer is Steering.UNCLEAR)
                    turns.create_task(self._take_turn(self._turn, preface))

    async def _admit_next(self) -> str:
        queue = self._queue
        while True:
            if self._turn and not self._turn.takes_steering:
                await self._hold_tasks(self._turn)
            elif (task := queue.oldest_waiting()) is not None and queue.admit(task):
                return task
            else:
                await queue.changed.wait()

    async def _hold_tasks(self, turn: _Turn) -> None:
        """Journal each new reason for which a queued task waits, and wait for a change."""
        reason = "the agent was starting"
        if turn.agent:
            offers = turn.agent.session.greeting.offers_steering
            reason = f"the agent was in mid-turn, and {'took' if offers else 'offers'} no steering"
        for task in self._queue.tasks.values():
            if task.phase is TaskPhase.QUEUED and all(it.reason != reason for it in task.decisions):
                self._queue.report(Held(at=self._queue.clock.now(), task=task.id, reason=reason))
        await self._queue.changed.wait()

    def _deadline_of(self, task: str) -> float:
        """A task that joins a turn has its whole timeout after the timeouts of those before it."""
        start = self._turn.deadline if self._turn else self._queue.clock.now()
        return start + (self._queue.offers[task].definition.steps[0].timeout or math.inf)

    def _message(self, task: str, deadline: float) -> str:
        when = describe_deadline(self._queue.clock.unix_origin + min(deadline, self._time_limit))
        return f"# Task {task}\n\nYou will be stopped on it {when}.\n\n{self._queue.instruction(task)}"

    async def _steer(self, task: str) -> Steering:
        turn = self._turn
        if not (turn and turn.takes_steering and (agent := turn.agent)):
            return Steering.DECLINED

        async def unanswered() -> Steering:
            await turn.over.wait()
            await agent.wait(GRACE_SECONDS)
            return Steering.UNCLEAR

        sent, deadline = self._queue.clock.now(), self._deadline_of(task)
        answer = await first_of(agent.session.steer(self._message(task, deadline)), unanswered())
        if answer is not Steering.INJECTED or not turn.takes_steering:
            turn.takes_steering = False
            # Only the answer to a prompt tells when the agent is done, so the task is sent again as one.
            return Steering.DECLINED if answer is Steering.DECLINED else Steering.UNCLEAR
        turn.tasks.append(task)
        turn.deadline = deadline
        self._share_budget(len(turn.tasks))
        self._queue.report(Started(at=sent, task=task))
        self._note_delivery(task, agent, at=sent, is_steered=True)
        return answer

    def _note_delivery(self, task: str, agent: Conversation, *, at: float, is_steered: bool) -> None:
        self._agents.commands[task] = agent.command
        agent.session.log.note("task", task)
        self._queue.report(Delivered(at=at, task=task, session=self._sessions, steered=is_steered))

    async def _take_turn(self, turn: _Turn, preface: str) -> None:
        queue = self._queue
        queue.out_of_budget[MANAGER] = out_of_budget = Signal()
        self._share_budget(1)
        talk = asyncio.create_task(self._talk(turn, preface))
        try:
            await first_of(self._wait_within_deadline(turn, talk), out_of_budget.wait())
            turn.takes_steering = False
            # The budget comes first, because an agent whose request was rejected may end its turn at once.
            if out_of_budget.message:
                ending = Ending(Outcome.BUDGET_EXHAUSTED, out_of_budget.message)
            else:
                ending = talk.result() if talk.done() else self._timed_out(turn)
            now, (outcome, _, code) = queue.clock.now(), ending
            for task in turn.tasks:
                queue.report(
                    Ended(at=now, task=task, outcome=outcome, message=ending.message, exit_code=code)
                )
            turn.over.set(outcome)
            if turn.agent and not talk.done():
                turn.agent.session.cancel()
                await asyncio.wait([talk], timeout=GRACE_SECONDS)
            is_stuck = not talk.done()
        finally:
            talk.cancel()
        if is_stuck or (self._agent and self._agent.has_ended):
            await self._stop_agent()
        self._turn = None
        queue.changed.notify()

    async def _wait_within_deadline(self, turn: _Turn, talk: asyncio.Task[Ending]) -> str:
        while not talk.done() and (left := turn.deadline - self._queue.clock.now()) > 0:
            await asyncio.wait([talk], timeout=min(left, self._time_limit))
        return ""

    def _timed_out(self, turn: _Turn) -> Ending:
        seconds = sum(self._queue.offers[it].definition.steps[0].timeout or 0 for it in turn.tasks)
        whose = (
            "the task's timeout" if len(turn.tasks) == 1 else f"its turn's {len(turn.tasks)} tasks' timeouts"
        )
        return Ending(Outcome.TIMED_OUT, f"the agent was stopped at {whose} of {seconds:g}s")

    async def _talk(self, turn: _Turn, preface: str) -> Ending:
        """Prompt the agent. If it has exited, another is started, in the task's time as it would be alone."""
        if (agent := self._agent) and not agent.has_ended:
            heard = agent.session.messages_heard
            ending = await self._prompt(turn, agent, preface)
            # An agent that was already exiting after its last turn has not seen this task.
            is_unseen = agent.has_ended and agent.session.messages_heard == heard
            if not is_unseen or turn.over.message or len(turn.tasks) > 1:
                return ending
            turn.agent, turn.takes_steering = None, False
        await self._stop_agent()
        self._sessions += 1
        agent = self._agent = await self._agents.start_assistant(self._manager)
        return await agent.opened() or await self._prompt(turn, agent, "")

    async def _prompt(self, turn: _Turn, agent: Conversation, preface: str) -> Ending:
        async def send() -> str:
            # Nothing is awaited before the prompt is sent, so steering cannot overtake it.
            task = turn.tasks[0]
            turn.agent, turn.takes_steering = agent, agent.session.greeting.offers_steering
            self._note_delivery(task, agent, at=self._queue.clock.now(), is_steered=False)
            return await agent.session.prompt(briefing + preface + self._message(task, turn.deadline))

        briefing = "" if agent is self._briefed else self._manager.briefing
        ending = await first_of(ending_of_turn(send), agent.ended())
        # An agent drops a prompt that the model refused, so the briefing is repeated until a turn completes.
        if ending.outcome is Outcome.COMPLETED:
            self._briefed = agent
        return ending

    async def _stop_agent(self) -> None:
        self._agent = None
        if running := self._agents.running.get(MANAGER):
            started = (it.id for it in self._queue.tasks.values() if it.started is not None)
            has_servers = any(self._queue.offers[it].definition.keeps_processes for it in started)
            await self._sandbox.stop(running.command, spare_background=has_servers)
