"""What a preflight proves, what it makes of the results, and which runs share a proof."""

import dataclasses

import pytest
from msgspec.structs import replace

from aos_operator import sdk
from aos_operator.api.status import MAX_LISTED_FINDINGS, PreflightStatus
from aos_operator.planning.design import build_design
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.preflight import MAX_FAILURE_AGE_SECONDS, MAX_PASS_AGE_SECONDS, PreflightLedger
from aos_operator.planning.proofs import ProofPlanner, wants_preflight, why_unprovable
from aos_operator.stream.proof import Evidence, Fault
from aos_operator.stream.terms import Grade, Outcome
from aos_operator.suites.task import Network
from tests.runs import run, task, workload

AGENT = {"kind": "command", "command": "true"}
MODEL = {"name": "m", "url": "http://a/v1"}
SHARED = {"machine": {"sharing": "Container"}}


def scores(reward, outcome=Outcome.COMPLETED):
    return Evidence(outcome, Grade.GRADED, reward)


PASS, ZERO = scores(1), scores(0)
CRASH = Evidence(Outcome.COMPLETED, Grade.GRADER_ERROR, message="no reward file")
OUTAGE = Evidence(message="the judge gave no answer", fault=Fault.OUTAGE)
BROKEN = Evidence(message="image not found", fault=Fault.BROKEN_TASK)
NO_INPUT = Evidence(message="it needs TOKEN", fault=Fault.MISSING_INPUT)


def plan_of(ids="abc", **spec):
    return validate_manifest(run(**{"tasks": list(map(task, ids)), "agent": AGENT} | spec), None)


def with_first_task(plan, change):
    first, *others = plan.suite.tasks
    return dataclasses.replace(plan, suite=replace(plan.suite, tasks=(change(first), *others)))


def prove(plan, alone=None, together=None):
    """Plays a preflight in which each task's trials end as listed, or else pass. Returns each proof too."""
    ledger, made = PreflightLedger(ProofPlanner(plan, {})), {}
    while ledger.pending and not ledger.refusal():
        proof, trials = next(iter(ledger.pending.values())), []
        script = (together if proof.workload else alone) or {}
        while ledger.needs_another_trial(proof, trials):
            trials.append({it: script.get(it, [PASS, PASS])[len(trials)] for it in proof.tasks})
        made["".join(proof.tasks)] = len(trials), ledger.max_age(proof, trials)
        ledger.settle(proof, trials)
    return ledger, made


def standing(ledger, name="a"):
    record = ledger.record()
    for state, findings in (("left out", record.left_out), ("unproven", record.unproven)):
        for it in findings:
            if it.task == name:
                return f"{state}: {it.reason}; {it.fix}"
    return "proven"


@pytest.mark.parametrize(
    ("spec", "wanted"),
    [
        ({}, False),
        ({"model": MODEL}, True),
        ({"model": MODEL, "preflight": False}, False),
        ({"preflight": True}, True),
    ],
)
def test_a_run_with_a_model_has_a_preflight_by_default(spec, wanted):
    manifest = run(agent=AGENT)
    manifest["spec"] |= spec
    assert wants_preflight(validate_manifest(manifest, None).spec) is wanted
    assert ("with a preflight" in sdk.validate(manifest).summaries[0]) is wanted
    assert sdk.plan(manifest).preflight_tasks == wanted


@pytest.mark.parametrize(
    ("results", "expected", "max_age"),
    [
        ([PASS], "proven", MAX_PASS_AGE_SECONDS),
        ([ZERO, PASS], "proven", MAX_PASS_AGE_SECONDS),
        ([OUTAGE, PASS], "proven", MAX_PASS_AGE_SECONDS),
        ([ZERO, ZERO], "left out: its solution scores 0; if its", MAX_FAILURE_AGE_SECONDS),
        ([CRASH, CRASH], "left out: its solution has no reward (GraderError", MAX_FAILURE_AGE_SECONDS),
        (
            [scores(0, Outcome.OUT_OF_MEMORY)] * 2,
            "left out: its solution scores 0 (OutOfMemory); give it more memory",
            MAX_FAILURE_AGE_SECONDS,
        ),
        ([BROKEN], "left out: it does not start: image not found", 0),
        ([scores(0.5), ZERO], "unproven: its solution scores only 0.5", MAX_PASS_AGE_SECONDS),
        ([NO_INPUT], "unproven: its solution could not be run: it needs TOKEN", 0),
        ([OUTAGE, OUTAGE], "unproven: a fault", 0),
        ([ZERO, OUTAGE], "unproven: a fault", 0),
        ([OUTAGE, ZERO], "unproven: a fault", 0),
    ],
)
def test_only_a_failure_that_repeats_leaves_a_task_out_and_no_fault_is_stored(results, expected, max_age):
    ledger, made = prove(plan_of(), {"a": results})
    assert standing(ledger).startswith(expected)
    assert made["a"] == (len(results), max_age)
    assert ledger.record().has_passed


@pytest.mark.parametrize(
    ("alone", "together", "expected"),
    [
        (PASS, [ZERO, ZERO], "left out: its solution scores 1 alone, but with the other tasks of workload"),
        (PASS, [scores(0.9)] * 2, "left out"),
        (PASS, [BROKEN, BROKEN], "left out"),
        (PASS, [ZERO, PASS], "proven"),
        (PASS, [ZERO, OUTAGE], "unproven: a fault"),
        (PASS, [scores(0, Outcome.OUT_OF_MEMORY)] * 2, "unproven"),
        (PASS, [scores(0, Outcome.NEVER_STARTED)] * 2, "unproven"),
        (scores(0.8), [scores(0.7)], "unproven: its solution scores only 0.8"),
        (scores(0.8), [ZERO, ZERO], "left out"),
    ],
)
def test_a_clash_leaves_a_task_out_but_contention_and_noise_do_not(alone, together, expected):
    ledger, made = prove(plan_of(**SHARED), {"a": [alone] * 2}, {"a": together})
    assert standing(ledger).startswith(expected)
    assert (made["abc"][0], standing(ledger, "b")) == (len(together), "proven")


def test_workloads_are_proven_in_release_order_without_the_tasks_that_cannot_run():
    tasks = [*map(task, "abcd"), task("e", solution=None)]
    workloads = [
        workload({"e": "0s", "c": "3s", "d": "1s", "a": "0s", "b": "2s"}),
        workload(name="one", tasks=["b"]),
    ]
    ledger, made = prove(plan_of(tasks=tasks, workloads=workloads, **SHARED), {"a": [ZERO, ZERO]})
    assert set(made) == {*"abcd", "dbc"}
    assert standing(ledger, "e") == "unproven: it has no solution; "


@pytest.mark.parametrize("spec", [{}, SHARED | {"policies": []}])
def test_tasks_that_never_share_a_machine_are_proven_only_alone(spec):
    assert set(prove(plan_of(**spec))[1]) == set("abc")


def test_a_solution_that_needs_a_variable_is_not_tried_unless_the_run_may_supply_it():
    def needy(definition):
        (step,) = definition.steps
        return replace(
            definition, steps=(replace(step, solution=replace(step.solution, env={"A": "${KEY}"})),)
        )

    assert "needs KEY" in why_unprovable(with_first_task(plan_of(), needy), "a")
    for grading in ({"env": {"KEY": "1"}}, {"envFrom": [{"secretRef": {"name": "keys"}}]}):
        assert why_unprovable(with_first_task(plan_of(grading=grading), needy), "a") == ""


@pytest.mark.parametrize(
    ("failing", "result", "code"),
    [
        ("ab", ZERO, None),
        ("abc", ZERO, "PreflightFailed"),
        ("ab", OUTAGE, None),
        ("abc", OUTAGE, "PreflightInterrupted"),
        ("abcd", NO_INPUT, None),
    ],
)
def test_a_run_is_refused_as_soon_as_more_than_half_of_its_tasks_fail(failing, result, code):
    ledger, made = prove(plan_of("abcd"), {it: [result] * 2 for it in failing})
    assert (ledger.refusal() and ledger.refusal().code) == code
    assert ledger.record().has_passed == ("d" in made) == (code is None)


def test_a_task_that_is_only_there_as_load_stays_in_the_stream():
    ledger, made = prove(plan_of(scoring={"exclude": ["a"]}, **SHARED), {"a": [ZERO] * 2}, {"a": [ZERO]})
    record = ledger.record()
    assert (record.tasks, record.proven, record.left_out, made["abc"][0]) == (2, 2, (), 1)


def test_the_status_lists_only_the_first_findings():
    ids = [f"t{it}" for it in range(60)]
    ledger, _ = prove(plan_of(ids), {it: [ZERO] * 2 for it in ids[:30]})
    status = PreflightStatus.from_record(ledger.record())
    assert (status.left_out, len(status.left_out_tasks), status.proven) == (30, MAX_LISTED_FINDINGS, 30)


def test_the_other_tasks_keep_their_release_times_and_an_emptied_workload_is_dropped():
    workloads = [{"name": "w", "arrivals": {"process": "Poisson"}}, workload(name="only", tasks=["b"])]
    whole = plan_of(workloads=workloads)
    plan = dataclasses.replace(whole, left_out=frozenset("b"))
    (stream,) = (it for it in plan.trials() if it.workload)
    assert sorted(it.task for it in plan.trials() if it.task) == plan.trial_tasks(stream) == ["a", "c"]
    assert plan.releases(stream) == [it for it in whole.releases(stream) if it.task != "b"]
    assert plan.time_limit(stream) == whole.time_limit(stream)
    assert [(it.name, it.tasks) for it in build_design(plan).workloads] == [("w", ("a", "c"))]


def test_a_proof_has_the_network_of_the_whole_shared_machine():
    def offline(definition):
        (step,) = definition.steps
        closed = replace(step, network=Network(), grader=replace(step.grader, network=Network()))
        return replace(
            definition, environment=replace(definition.environment, network=Network()), steps=(closed,)
        )

    for spec, is_public in (({}, False), (SHARED, True)):
        planner = ProofPlanner(with_first_task(plan_of(model=MODEL, **spec), offline), {})
        plan, _ = planner.trial(planner.alone("a"), "run")
        assert (plan.egress("a").is_public, plan.spec.model) == (is_public, None)


@pytest.mark.parametrize(
    ("changes", "is_shared"),
    [
        ({"model": MODEL, "seed": 3, "attempts": 2, "policies": [{"kind": "Unbounded"}]}, True),
        ({"agent": {"kind": "noop"}}, True),
        ({"tasks": [task("z"), task("a", tags=["new"])]}, True),
        ({"machine": {"cpu": 16}}, True),  # under Quota the task's own size stays the same
        ({"tasks": [task("a", solution="false")]}, False),
        ({"tasks": [task("a", test="false")]}, False),
        ({"tasks": [task("a", image="other:1")]}, False),
        ({"tasks": [task("a", resources={"cpu": 1})]}, False),
        (SHARED, False),
        ({"network": {"mode": "ModelOnly"}}, False),
        ({"grading": {"env": {"A": "1"}}}, False),
        ({"grading": {"pristine": "Always"}}, False),
        ({"grading": {"judge": MODEL}}, False),
        ({"isolated": {"timeLimit": "1m"}}, False),
        ({"pod": {"runtimeClassName": "gvisor"}}, False),
    ],
)
def test_a_proof_is_shared_unless_its_conditions_differ(changes, is_shared):
    first, second = (ProofPlanner(plan, {}).alone("a").key for plan in (plan_of(), plan_of(**changes)))
    assert (first == second) is is_shared


def test_a_new_image_under_the_same_name_or_another_order_needs_a_new_proof():
    plan = plan_of(tasks=[task(it, image="app:1") for it in "ab"], **SHARED)
    old, new = (ProofPlanner(plan, {"app:1": digest}) for digest in ("sha256:1", "sha256:2"))
    assert old.together("w", "ab").key == old.together("renamed", "ab").key
    assert len({old.together("w", "ab").key, old.together("w", "ba").key, new.together("w", "ab").key}) == 3


def test_a_grader_that_reads_a_trajectory_is_not_disproved_by_a_solution():
    plan = with_first_task(plan_of(), lambda it: replace(it, needs_trajectory=True))
    assert standing(prove(plan, {"a": [CRASH, CRASH]})[0]).startswith(
        "unproven: its grader reads a trajectory"
    )
    assert standing(prove(plan, {"a": [BROKEN]})[0]).startswith("left out")


@pytest.mark.parametrize(("sharing", "is_refused"), [("Pod", True), ("Quota", False)])
def test_an_unscored_task_that_cannot_start_refuses_a_run_whose_streams_need_it(sharing, is_refused):
    plan = plan_of(machine={"sharing": sharing}, scoring={"exclude": ["a"]})
    assert bool(prove(plan, {"a": [BROKEN]})[0].refusal()) is is_refused


def test_a_run_in_which_nothing_is_proven_is_refused():
    results = {"a": [ZERO, ZERO], "b": [ZERO, ZERO], "c": [OUTAGE, OUTAGE], "d": [OUTAGE, OUTAGE]}
    assert prove(plan_of("abcd"), results)[0].refusal().code == "PreflightInterrupted"
