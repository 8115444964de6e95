import pytest

from aos_operator.api.problems import InvalidInputError
from aos_operator.planning.assignment import build_offer
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.validation import plan_warnings
from aos_operator.stream.terms import Size
from aos_operator.suites.suite import compute_suite_digest
from tests.runs import run, task, workload

ABC = [task(name) for name in "abc"]
TWO_POLICIES = [{"kind": "Sequential"}, {"kind": "Fixed"}]


def plan(tasks=ABC, **spec):
    return validate_manifest(run(tasks=tasks, **spec))


@pytest.mark.parametrize(
    ("spec", "field", "words"),
    [
        ({"workloads": [workload(tasks=["A"])]}, "spec.workloads[0].tasks", "no task 'A'; did you mean 'a'?"),
        ({"workloads": [workload({"z": "0s"})]}, "spec.workloads[0].arrivals.schedule", "no task 'z'"),
        ({"workloads": [workload(tasks=["a", "a"])]}, "spec.workloads[0].tasks", "more than once"),
        (
            {"workloads": [workload({"a": "0s"}, tasks=["a", "b"])]},
            "spec.workloads[0].arrivals.schedule",
            "'b' is in only one",
        ),
        ({"workloads": [workload(), workload()]}, "spec.workloads", "more than one is called 'w'"),
        ({"policies": [{"kind": "Fixed"}, {"kind": "Fixed", "slots": 2}]}, "spec.policies", "'fixed-2'"),
        (
            {"machine": {"memory": "32Mi"}, "tasks": [task("a")]},
            "spec.machine.memory",
            "'a' needs 64Mi and the machine has 32Mi",
        ),
        (
            {"machine": {"memoryOverrun": "Forfeit"}},
            "spec.machine.memoryOverrun",
            "needs sharing: Pod or Container",
        ),
        ({"machine": {"image": "x"}}, "spec.machine.image", "needs sharing: Container"),
        (
            {"machine": {"sharing": "Container"}, "tasks": [task("a"), task("b", image="x")]},
            "spec.machine.image",
            "different images",
        ),
        ({"tasks": [task("a", solution=None)]}, "spec.agent.kind", "task 'a' has none"),
        ({"tasks": [task("a"), task("a")]}, "spec.suite.tasks[1].id", "another task is called 'a'"),
        ({"tasks": [task("a", files={"notes.txt": ""})]}, "spec.suite.tasks[0].files", "absolute path"),
        ({"tasks": [task("a", files={"/a/../../b": ""})]}, "spec.suite.tasks[0].files", "without '..'"),
        ({"tasks": [task("a", files={"/tests/x": ""})]}, "spec.suite.tasks[0].files", "the harness uses"),
        (
            {"tasks": [task("a", files={"/a": "", "/a/b": ""})]},
            "spec.suite.tasks[0].files",
            "folder of another",
        ),
        (
            {"tasks": [task(f"t{it}") for it in range(200)], "attempts": 100},
            "spec",
            "20100 trials and the limit is 20000",
        ),
        (
            {
                "tasks": [task(f"t{it}") for it in range(501)],
                "policies": [{"kind": "Sequential"}, {"kind": "Unbounded"}],
                "isolated": {"enabled": False},
                "attempts": 100,
            },
            "spec",
            "100200 task arrivals and the limit is 100000",
        ),
        (
            {
                "workloads": [workload() | {"name": f"w{it}"} for it in range(54)],
                "policies": [{"kind": "Fixed", "slots": it} for it in range(1, 7)],
            },
            "spec.workloads",
            "tiers times policies is 324 and the limit is 320",
        ),
    ],
)
def test_a_run_that_cannot_work_names_the_field_and_the_cause(spec, field, words):
    with pytest.raises(InvalidInputError) as error:
        plan(**spec)
    (problem,) = error.value.problems
    assert problem.field == field
    assert words in problem.message


def test_a_task_that_no_workload_uses_may_be_too_large():
    tasks = [task("a"), task("huge", resources={"cpu": "64"})]
    assert plan(tasks, workloads=[workload(tasks=["a"])]).used_tasks == ["a"]


def test_a_task_with_no_size_gets_one_that_fits():
    tasks = [task("a", resources={})]
    assert plan(tasks).sizes.sandbox_size("a") == Size(1000, 2**30)
    assert plan(tasks, machine={"cpu": "500m"}).sizes.sandbox_size("a") == Size(500, 2**30)
    assert plan(tasks, machine={"sharing": "Container"}).sizes.sandbox_size("a") == Size(4000, 8 * 2**30)


def test_each_distinct_task_runs_alone_once_per_attempt_in_a_seeded_order():
    spec = {
        "workloads": [workload(name="x", tasks=["a", "b"]), workload(name="y")],
        "policies": TWO_POLICIES,
        "attempts": 2,
    }
    trials = plan(**spec).trials("run")
    assert [trial.attempt for trial in trials] == [1] * 7 + [2] * 7
    assert sorted(trial.task for trial in trials if trial.task) == ["a", "a", "b", "b", "c", "c"]
    assert trials == plan(**spec).trials("run")
    reseeded = plan(**spec, seed=1).trials("run")
    assert trials != reseeded
    assert set(trials) == set(reseeded)


def test_a_schedule_depends_on_seed_workload_and_attempt_but_not_on_the_policy():
    def schedules(**spec):
        made = plan(workloads=[{"name": "x"}, {"name": "y"}], policies=TWO_POLICIES, attempts=2, **spec)
        return {(it.workload, it.attempt, tuple(made.releases(it))) for it in made.trials("run") if it.policy}

    assert len(schedules()) == len({releases for *_, releases in schedules()}) == 4
    assert not schedules() & schedules(seed=1)


def test_the_pause_is_drawn_per_task_and_attempt():
    made = plan(agent={"kind": "reference", "pause": {"mean": "10s", "stddev": "3s"}})

    def pause(task, attempt, due=0):
        return build_offer(made, task, attempt, due).launches[0].delay

    assert pause("a", 1) == pause("a", 1, due=60)
    assert len({pause("a", 1), pause("b", 1), pause("a", 2)}) == 3


@pytest.mark.parametrize(
    ("agent", "sent"), [({"kind": "reference"}, True), ({"kind": "command", "command": "x"}, False)]
)
def test_only_the_reference_agent_is_sent_the_solution(agent, sent):
    assert ("solve.sh" in [file.path for file in build_offer(plan(agent=agent), "a", 1, 0).files]) == sent


def test_a_limit_that_cuts_off_an_arrival_is_rejected():
    with pytest.raises(
        InvalidInputError, match=r"workloads\[0\].timeLimit: .*1 arrival\(s\) are due at or after"
    ):
        plan(workloads=[workload({"a": "0s", "b": "1m"}, limit="1m")])


@pytest.mark.parametrize(("timeout", "seconds_alone"), [({}, 90 * 60), ({"timeout": "5m"}, 300)])
def test_the_default_limit_leaves_the_last_arrival_the_time_that_it_has_alone(timeout, seconds_alone):
    made = plan([task(f"t{it}", **timeout) for it in range(200)], attempts=2)
    for trial in (it for it in made.trials("run") if it.policy):
        assert made.time_limit(trial) == pytest.approx(made.releases(trial)[-1].due + seconds_alone, abs=1)
    assert list(plan_warnings(made)) == []


def test_the_default_limit_is_never_less_than_the_papers():
    made = plan()
    assert {made.time_limit(it) for it in made.trials("run") if it.policy} == {150 * 60}


def test_a_suites_digest_follows_its_content():
    def digest(**fields):
        return compute_suite_digest(plan([task("a", **fields)]).suite)

    assert digest() == digest()
    assert len({digest(), digest(test="false"), digest(files={"/a": "1"}), digest(files={"/a": "2"})}) == 4
