import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from aos_operator.api.problems import InvalidInputError
from aos_operator.api.run import RunSpec
from aos_operator.api.status import ModelUse
from aos_operator.planning.budgets import compute_allowance
from aos_operator.planning.manifests import validate_manifest
from aos_operator.stream import events as e
from aos_operator.stream.policies import PolicyKind, PolicySettings
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.spend import Limits, Spend
from aos_operator.stream.terms import MANAGER, Grade
from tests.runs import run, task
from tests.unit.journals import opened, record_of, released

MODEL = {"name": "m", "url": "http://m/v1", "prices": {"input": 1, "output": 1}}
DOLLAR = 10**9


def plan(budget, **spec):
    tasks, agent = [task(name) for name in "abc"], {"kind": "command", "command": "true"}
    return validate_manifest(run(tasks=tasks, agent=agent, model=MODEL, budget=budget, **spec))


def turn(pod):
    usage = {"input_tokens": 90, "output_tokens": 10, "usd": 1.0}
    return e.Turn(at=1, pod=pod, route="messages", sent=0, latency=1, status=200, **usage)


@pytest.mark.parametrize(
    "budget",
    [
        {"perTrial": {"usd": 10}},
        {"perTrial": {"turns": 29}, "perTask": {"turns": 10}},
        {"perTrial": {"tokens": 1000}, "perTask": {"turns": 10}},
    ],
)
def test_a_trial_budget_that_gives_a_stream_less_than_its_tasks_have_alone_is_rejected(budget):
    (limit,) = budget["perTrial"]
    with pytest.raises(InvalidInputError, match=rf"spec.budget.perTrial.{limit}: .*3 tasks.*perTask.{limit}"):
        plan(budget)


@pytest.mark.parametrize(
    ("budget", "spec"),
    [
        ({"perTrial": {"usd": 0.3}, "perTask": {"usd": 0.1}}, {}),
        ({"perTrial": {"usd": 0.3}}, {"policies": []}),
        ({"perTrial": {"usd": 0.3}}, {"isolated": {"enabled": False}}),
    ],
)
def test_a_trial_budget_that_cannot_bias_a_delta_is_taken(budget, spec):
    assert plan(budget, **spec).spec.budget.trial_limits == Limits(nanodollars=300_000_000)


def test_a_pod_may_use_what_the_others_of_its_trial_have_left():
    made = plan({"perTrial": {"turns": 10, "tokens": 1000, "usd": 5}}, policies=[])
    record = record_of(turn("p"), turn("q"), turn("q"))
    assert compute_allowance(made, made.spec.budget, Spend(), 1, record, "p").trial == Limits(
        8, 800, 3 * DOLLAR
    )


def test_turns_that_pass_their_tasks_budgets_do_not_add_up_to_end_a_stream():
    made = plan({"perTrial": {"usd": 6}, "perTask": {"usd": 2}})
    given = compute_allowance(made, made.spec.budget, Spend(), 1, record_of(), "p")
    assert (given.solver.limits, given.trial) == (Limits(nanodollars=2 * DOLLAR), Limits())


def test_only_an_agent_that_manages_the_stream_pools_its_tasks_budgets():
    made, header = (
        plan({"perTask": {"turns": 10}}),
        replace(opened(), policy=PolicySettings("p", PolicyKind.AGENT)),
    )
    record = TrialRecord.of([header, *(event for name in "abc" for event in released(name))])
    given = compute_allowance(made, made.spec.budget, Spend(), 1, record, "p")
    assert (given.of("a").limits, given.of(MANAGER).limits) == (Limits(turns=10), Limits(turns=30))


@given(st.integers(1, 8), st.integers(1, 25), st.sampled_from([("Quota", 2), ("Container", 1)]))
def test_all_pods_together_cannot_pass_the_runs_budget_with_the_operator_away(trials, spent, machine):
    sharing, pods_in_a_trial = machine
    made = plan({"usd": 20}, machine={"sharing": sharing})
    given = compute_allowance(made, made.spec.budget, Spend(usd=spent), trials, record_of(turn("p")), "p")
    assert given.is_run_used_up == (spent >= 20)
    if spent < 20:
        all_slices = (given.run.nanodollars - DOLLAR) * trials * pods_in_a_trial
        assert 0.99 * (20 - spent) * DOLLAR < all_slices <= (20 - spent) * DOLLAR


def test_the_judge_is_charged_to_the_run_and_not_to_the_agents_turns():
    judged = e.Graded(at=2, task="a", grade=Grade.GRADED, reward=1, judge_spend=Spend(turns=1, usd=0.5))
    record = record_of(*released("a"), turn("p"), judged)
    assert (record.spend.usd, record.spend_in_all_tries.usd, record.spend_in_all_tries.turns) == (1, 1.5, 1)


def test_status_gives_back_the_spend_that_it_shows():
    spend = Spend(turns=3, input_tokens=7, cached_tokens=2, output_tokens=5, usd=0.25, estimated_usd=0.5)
    assert ModelUse.from_spend(spend, lost_seconds=4).spend == spend


def test_a_budget_in_dollars_needs_the_judges_prices_but_a_stored_run_without_them_still_parses():
    judge = {"name": "eye", "url": "http://eye/v1"}
    with pytest.raises(InvalidInputError, match=r"needs grading\.judge\.prices"):
        plan({"usd": 1}, grading={"judge": judge})
    stored = run(model=MODEL, budget={"usd": 1}, grading={"judge": judge})["spec"]
    assert RunSpec.model_validate(stored).grading.judge.prices is None
