"""Made-up replays, whose figures can be worked out by hand."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from aos_operator.api.names import CAMPAIGN_LABEL
from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.store.runs import RUN_FORMAT, StoredRun
from aos_operator.stream import events as e
from aos_operator.stream import journal
from aos_operator.stream.design import Design, DesignedConversation, DesignedWorkload
from aos_operator.stream.policies import PolicyKind, PolicySettings
from aos_operator.stream.terms import (
    CloseReason,
    Grade,
    Machine,
    MemoryOverrun,
    Outcome,
    Setting,
    Sharing,
    Size,
)
from tests.runs import run
from tests.stand_ins.sample_runs import MODEL
from tests.task_folders import write

DIGEST = "sha256:" + "ab" * 32


class Server(NamedTuple):
    """How the server and the client behave in one trial."""

    latency: Callable[[str, int], float] = lambda task, number: 2.0
    changes: Callable[[str, int], dict] = lambda task, number: {}  # to a Turn; an error ends its conversation
    accuracy: Callable[[str], float] = lambda task: 0.5
    delay: float = 0.0  # before each turn but the first
    client_cores: float = 0.1  # in use


def conversations(passes=1, **turns):
    """Each conversation is given as its number of requests, or as that and its number of scored turns."""
    counts = {name: it if isinstance(it, tuple) else (it, it) for name, it in turns.items()}
    return {
        name + f"__repeat_{n}" * (n > 1): DesignedConversation(name, *it)
        for n in range(1, passes + 1)
        for name, it in counts.items()
    }


def fixed(slots):
    return PolicySettings(f"fixed-{slots}", PolicyKind.FIXED, slots)


def machine(millicores=2000):
    return Machine(Size(millicores, 2**30), Sharing.CONTAINER, MemoryOverrun.FORFEIT)


def replay_events(recorded, policy, server=None, attempt=1, name="replay", millicores=2000):
    """The journal of one trial. Without a policy it is an isolated one."""
    server, subject = server or Server(), policy.name if policy else next(iter(recorded))
    header = e.Opened(
        at=0,
        format=journal.FORMAT,
        run=name,
        trial=f"{name}-{subject}-{attempt}",
        setting=Setting.STREAM if policy else Setting.ISOLATED,
        attempt=attempt,
        retry=0,
        agent="replay",
        model="m",
        suite_digest=DIGEST,
        machine=machine(millicores),
        time_limit=86400,
        workload="default" if policy else "",
        tier="default" if policy else "",
        policy=policy,
    )
    is_unbounded = policy and policy.kind is PolicyKind.UNBOUNDED
    free_at, events = [0.0] * (len(recorded) if is_unbounded else (policy and policy.slots) or 1), []
    for task, it in recorded.items():
        events += _conversation(task, it, free_at[0], server)
        heapq.heapreplace(free_at, events[-1].at)
    end = max(free_at)
    events += (
        e.Sampled(at=at, pod="p", cpu_seconds=5 + at * server.client_cores, memory_bytes=2**27)
        for at in (end * step / 40 for step in range(41))
    )
    return [
        header,
        *(e.Scheduled(at=0, task=task, due=0) for task in recorded),
        e.SandboxReady(at=0, pod="p", readings="cgroup-v2"),
        e.ClockStarted(at=0, unix_time=1_800_000_000),
        *(e.Released(at=0, task=task) for task in recorded),
        *sorted(events, key=lambda it: it.at),
        e.Closed(at=end, reason=CloseReason.ALL_ENDED),
        e.Finished(at=end),
    ]


def _conversation(task, recorded, now, server):
    yield from (e.Admitted(at=now, task=task), e.Started(at=now, task=task, pod="p"))
    error = ""
    for number in range(1, recorded.requests + 1):
        sent, latency = now + server.delay * (number > 1), server.latency(task, number)
        now = sent + latency
        fields = {
            "status": 200,
            "time_to_first_token": latency / 4,
            "time_per_output_token": latency * 0.75 / 99,
            "input_tokens": 1000 * number,
            "cached_tokens": 1000 * (number - 1),
            "output_tokens": 100,
            "context_tokens": 1000 * number + 100,
        } | server.changes(task, number)
        yield e.Turn(at=now, pod="p", route="chat", task=task, sent=sent, latency=latency, **fields)
        if error := fields.get("error", ""):
            break
    yield e.Ended(at=now, task=task, outcome=Outcome.GAVE_UP if error else Outcome.COMPLETED, message=error)
    if recorded.scored_turns:
        yield e.Graded(at=now, task=task, grade=Grade.GRADED, reward=server.accuracy(task))
    else:
        yield e.Graded(at=now, task=task, grade=Grade.NOT_GRADED, reward=0.0)


def replay_design(recorded, slots, attempts=1):
    workloads = (DesignedWorkload("default", "default", tuple(recorded), 86400),)
    policies = tuple(map(fixed, slots))
    return Design(workloads, policies, attempts=attempts, machine=machine(), conversations=recorded)


def replay_journals(design, server_at=lambda slots, attempt: Server(), name="replay"):
    """`server_at` gets 0 slots for an isolated trial."""
    recorded = design.conversations
    for attempt in range(1, design.attempts + 1):
        for task in (task for task, it in recorded.items() if it.original == task):
            yield replay_events({task: recorded[task]}, None, server_at(0, attempt), attempt, name)
        for policy in design.policies:
            yield replay_events(recorded, policy, server_at(policy.slots, attempt), attempt, name)


def stored_replay(folder, design, server_at=lambda slots, attempt: Server(), name="replay", **spec):
    usual = {
        "suite": {"digest": DIGEST},
        "agent": {"kind": "replay"},
        "model": MODEL,
        "attempts": design.attempts,
        "policies": [{"kind": "Fixed", "slots": it.slots} for it in design.policies],
    }
    journals = list(replay_journals(design, server_at, name))
    count, date = len(journals), "2027-01-15T08:00:00Z"
    progress = {"trials": count, "trialsRunning": 0, "trialsFinished": count, "trialsLost": 0}
    metadata = {"name": name, "namespace": "team", "uid": f"uid-{name}", "creationTimestamp": date}
    resource = {
        "metadata": metadata | {"labels": {CAMPAIGN_LABEL: "servers"}},
        "spec": parse_spec(RunSpec, run(name, **usual | spec)["spec"]).to_json(),
        "status": {"phase": "Succeeded", "progress": progress | {"tasks": 0, "tasksFinished": 0}},
    }
    files = {f"trials/{it[0].trial}/0/journal.jsonl": journal.encode(it) for it in journals}
    stored = StoredRun(RUN_FORMAT, "0.1.0", DIGEST, resource, design)
    return write(folder, files | {"run.json": msgspec.json.encode(stored)})


def loaded_server(folder, name="replay", speed=1.0, **spec):
    """A sweep in which answers slow with the load. At 8 slots a turn fails, and 16 saturate the client."""

    def server_at(slots, _):
        return Server(
            latency=lambda task, number: (1 + slots / 4 + number / 20 + ord(task[0]) % 7 / 10) / speed,
            changes=lambda *turn: (
                {"status": 500, "error": "HTTP 500"} if (slots, *turn) == (8, "c", 3) else {}
            ),
            accuracy=lambda task: 0.2 if task[0] == "a" else 0.6,
            delay=0.5,
            client_cores=0.06 * max(slots, 1),
        )

    design = replay_design(conversations(passes=6, a=12, b=4, c=8, d=(6, 0)), slots=(1, 2, 4, 8, 16))
    return stored_replay(folder / name, design, server_at, name, **spec)
