"""The prompt that an agent gets besides its tasks: the goal, the machine, the deadline and how to finish.

It deliberately suggests no strategy.
"""

from aos_operator.agents.launch import DEADLINE
from aos_operator.api.units import MIB
from aos_operator.stream.policies import ExtraTool, PolicySettings
from aos_operator.stream.terms import MemoryOverrun, Size

_OVERRUN_TEXT = {
    MemoryOverrun.FORFEIT: "If more memory than that is in use, all unfinished work is lost.",
    MemoryOverrun.KILL: "If more memory than that is needed, the kernel kills processes.",
}

_EXTRA_TOOLS = {
    ExtraTool.PEEK: "todo_peek shows a waiting task's instruction without claiming it.",
    ExtraTool.CLAIM: "todo_claim claims a waiting task of your choice.",
    ExtraTool.RETURN: "todo_return hands a claimed task back to the queue.",
    ExtraTool.MACHINE: "machine_status shows how much CPU and memory are in use.",
}

_DELEGATION = (
    "- Each task has a container of its own on this machine, which you cannot enter. todo_start starts a"
    " fresh agent there on a task that you claimed, and returns at once. When that agent ends, the task is"
    " reported for you.\n"
    "- todo_wait waits until an agent that you started ends or a task arrives.\n"
)


def for_solver(machine: str) -> str:
    """Return the prompt that precedes a task's instruction. It is the same in isolated and stream trials."""
    return (
        f"Do the task below. {machine}\n\n"
        f"You will be stopped {DEADLINE}. Nobody can answer questions. When the task is done, stop:"
        " your work is then graded from the files that you leave.\n\n# The task\n\n"
    )


def for_manager(machine: str, policy: PolicySettings, *, delegates: bool) -> str:
    """Return the prompt for a manager. One that `delegates` starts an agent for each task."""
    if policy.delivers_messages:
        return _for_assistant(machine, policy)
    extras = _DELEGATION * delegates + "".join(f"- {_EXTRA_TOOLS[tool]}\n" for tool in policy.tools)
    graded = (
        "Each task is graded from the files in its container."
        if delegates
        else "Your work is graded from the files that you leave."
    )
    return (
        "Tasks will arrive over time. Your goal is to do as many of them correctly as you can."
        f" {machine}\n\n"
        "The tasks come through the tools of the MCP server aos_pool:\n"
        "- todo_next claims the oldest waiting task and gives its instruction. If there is none, it waits.\n"
        "- todo_update reports a task that you claimed as completed or failed.\n"
        "- todo_list, todo_get and todo_status show the tasks that have arrived.\n"
        f"{extras}\n"
        f"You will be stopped {DEADLINE}. Nobody can answer questions. Once every task has arrived and been"
        " reported, todo_next answers <FINISH>. Stop then, and not before: stopping ends the stream."
        f" {graded}\n" + (f"\n{policy.prompt}\n" if policy.prompt else "")
    )


def _for_assistant(machine: str, policy: PolicySettings) -> str:
    """Return what precedes the first message of a session. Each message states its task's deadline."""
    return (
        "Tasks will arrive over time, each as a message, perhaps while you are working on another. Your goal"
        f" is to do as many of them correctly as you can. {machine}\n\n"
        "Nobody can answer questions. When every task that you have been given is done, end your turn. Your"
        " work is graded from the files that you leave.\n\n"
        + (f"{policy.prompt}\n\n" if policy.prompt else "")
    )


def describe_machine(size: Size, overrun: MemoryOverrun, *, is_root: bool) -> str:
    return (
        f"You are {'root ' if is_root else ''}on a Linux machine with {size.cores:g} CPU core(s) and"
        f" {size.memory_bytes // MIB} MiB of memory, whatever free and /proc say. {_OVERRUN_TEXT[overrun]}"
    )
