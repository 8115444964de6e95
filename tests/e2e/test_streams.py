"""Streams whose right answer can be worked out by hand, in both kinds of machine."""

import pytest

from aos_operator.api.units import parse_millicores
from aos_operator.stream.events import Released, Scheduled
from tests.e2e.bench import most_at_once
from tests.runs import marker_task, run, task, workload

both_machines = pytest.mark.parametrize("sharing", ["Quota", "Container"])
STREAM_ONLY = {"enabled": False}


@pytest.mark.smoke
@pytest.mark.long
@both_machines
def test_a_stream_gives_the_answer_worked_out_by_hand(bench, sharing):
    # `slow` does half of its work at once and never finishes. So under Sequential it blocks `half` and
    # `last`, while a second slot lets both through. `half` earns 0.5 wherever it runs.
    tasks = [
        marker_task("first"),
        task(
            "slow",
            solution="echo 0.5 > /workspace/slow; sleep 600; echo 1 > /workspace/slow",
            test="cp /workspace/slow /logs/verifier/reward.txt",
        ),
        task("half", test="echo '{\"reward\": 0.5}' > /logs/verifier/reward.json"),
        marker_task("last"),
    ]
    manifest = run(
        tasks=tasks,
        machine={"sharing": sharing, "cpu": "200m", "memory": "128Mi"},
        workloads=[
            workload({"first": "0s", "slow": "1s", "half": "2s", "last": "3s"}, limit="45s", tier="heavy")
        ],
        policies=[{"kind": "Sequential"}, {"kind": "Fixed"}],
        isolated={"timeLimit": "15s"},
        parallelism=3,
    )
    bench.kubectl.apply(manifest)
    bench.kubectl("wait", "--for=condition=Complete", "benchmarkrun/run", "--timeout=360s")

    assert bench.outcomes(policy="sequential") == {
        "first": ("Completed", 1),
        "slow": ("TimedOut", 0.5),
        "half": ("NeverStarted", 0),
        "last": ("NeverStarted", 0),
    }
    whole = {
        "first": ("Completed", 1),
        "slow": ("TimedOut", 0.5),
        "half": ("Completed", 0.5),
        "last": ("Completed", 1),
    }
    assert bench.outcomes(policy="fixed-2") == whole
    assert bench.outcomes(setting="isolated") == whole

    sequential, fixed = bench.status()["results"]
    common = {"tier": "heavy", "isolatedScore": 75, "isolatedPassRate": 50, "scored": 4, "leftOut": 0}
    lost = {"policy": "sequential", "streamScore": 37.5, "delta": -37.5, "neverStartedPercent": 50}
    kept = {"policy": "fixed-2", "streamScore": 75, "delta": 0, "neverStartedPercent": 0}
    assert (common | lost).items() <= sequential.items()
    assert (common | kept).items() <= fixed.items()
    assert sequential["cpuWhileWaitingPercent"] < 10  # the one running task was asleep

    row = bench.kubectl("get", "benchmarkrun", "--no-headers").split()
    assert row[:7] == ["run", "Succeeded", "6/6", "sequential,fixed-2", "75,75", "37.5,75", "-37.5,0"]
    assert bench.arrivals(policy="sequential")["slow"]["finishedSeconds"] == 45
    assert bench.metric("aos_score_points", policy="sequential", setting="stream") == 37.5
    assert bench.metric("aos_tasks_finished_total", outcome="NeverStarted") == 2
    assert bench.metric("aos_task_wait_seconds_count", policy="fixed-2") == 4
    # Two tasks waited from 2s to 45s beside a 0.2-core machine that did next to nothing.
    assert 7 < bench.metric("aos_idle_core_seconds_total", policy="sequential") <= 0.2 * 45
    assert bench.kubectl.items("pods,resourcequotas") == []


def test_a_container_stream_never_exceeds_its_slots(bench):
    # Each task counts its neighbours itself, so this does not rest on the harness's own times.
    count = "mkdir -p /tmp/in/$AOS_TASK_ID; sleep 2; ls /tmp/in | wc -l; sleep 1; rmdir /tmp/in/$AOS_TASK_ID"
    names = [f"t{number}" for number in range(5)]
    bench.run(
        run(
            tasks=[task(name, solution=count) for name in names],
            machine={"sharing": "Container", "cpu": "200m", "memory": "128Mi"},
            workloads=[workload()],
            policies=[{"kind": "Sequential"}, {"kind": "Fixed", "slots": 3}, {"kind": "Unbounded"}],
            isolated=STREAM_ONLY,
            parallelism=2,
        )
    )
    for policy, slots in (("sequential", 1), ("fixed-3", 3), ("unbounded", 5)):
        assert max(int(bench.output(name, policy=policy)) for name in names) == slots
        arrivals = bench.arrivals(policy=policy)
        assert (
            most_at_once([(it["admittedSeconds"], it["finishedSeconds"]) for it in arrivals.values()])
            == slots
        )
        assert sorted(names, key=lambda name: arrivals[name]["admittedSeconds"]) == names


@pytest.mark.parametrize(
    ("policy", "cpu", "memory", "most", "extra"),
    [
        pytest.param({"kind": "Fixed"}, "400m", "512Mi", 2, 0, id="slots bind"),
        pytest.param({"kind": "Unbounded"}, "350m", "512Mi", 3, 0, id="cpu binds"),
        pytest.param({"kind": "Unbounded"}, "400m", "150Mi", 2, 0, id="memory binds"),
        pytest.param({"kind": "Unbounded"}, "200m", "512Mi", 2, 1, id="one more is pre-warmed"),
    ],
)
def test_a_quota_stream_never_exceeds_its_slots_or_its_machine(bench, policy, cpu, memory, most, extra):
    manifest = run(
        tasks=[task(f"t{number}", solution="sleep 2") for number in range(4)],
        machine={"sharing": "Quota", "cpu": cpu, "memory": memory, "prewarmedPods": extra},
        workloads=[workload()],
        policies=[policy],
        isolated=STREAM_ONLY,
    )
    with bench.watching_pods() as snapshots:
        status = bench.run(manifest)

    assert status["results"][0]["streamScore"] == 100
    assert (
        most_at_once([(it["admittedSeconds"], it["finishedSeconds"]) for it in bench.arrivals().values()])
        == most
    )
    limits = [[pod["spec"]["containers"][1]["resources"]["limits"] for pod in pods] for pods in snapshots]
    assert (
        max(sum(parse_millicores(it["cpu"]) for it in together) for together in limits)
        <= parse_millicores(cpu) + 100 * extra
    )
    if policy["kind"] == "Unbounded":
        assert max(map(len, snapshots)) == most + extra


def test_drawn_arrivals_are_the_same_for_every_policy_and_differ_by_attempt(bench):
    status = bench.run(
        run(
            tasks=[task(f"t{number}") for number in range(4)],
            machine={"sharing": "Container", "cpu": "100m", "memory": "64Mi"},
            workloads=[{"name": "w", "arrivals": {"process": "Poisson", "mean": "500ms"}}],
            policies=[{"kind": "Sequential"}, {"kind": "Unbounded"}],
            isolated=STREAM_ONLY,
            attempts=2,
            parallelism=2,
        )
    )
    assert [(row["scored"], row["streamScore"], "delta" in row) for row in status["results"]] == [
        (8, 100, False)
    ] * 2

    def schedule(**labels):
        due = {event.task: event.due for event in bench.events(Scheduled, **labels)}
        assert all(event.at >= due[event.task] for event in bench.events(Released, **labels))
        return due

    first = schedule(policy="sequential", attempt=1)
    assert first == schedule(policy="unbounded", attempt=1)
    assert first != schedule(policy="sequential", attempt=2)


@both_machines
def test_a_task_timeout_stops_that_task_alone(bench, sharing):
    tasks = [
        task(
            "stuck",
            solution="(setsid sh -c 'sleep 5; touch /workspace/late' &); touch /workspace/early; sleep 600",
            test="test -e /workspace/early && ! test -e /workspace/late",
            timeout="2s",
        ),
        marker_task("neighbour", work="sleep 7"),
    ]
    machine = {"sharing": sharing, "cpu": "200m", "memory": "128Mi"}
    bench.run(run(tasks=tasks, machine=machine, workloads=[workload()], isolated=STREAM_ONLY))

    assert bench.outcomes() == {"stuck": ("TimedOut", 1), "neighbour": ("Completed", 1)}
    stuck = bench.arrivals()["stuck"]
    assert stuck["finishedSeconds"] - stuck["startedSeconds"] >= 2  # its pod's start-up is not charged to it
