"""The operator's ledger of a campaign, on a real store."""

import pytest

from aos_operator.controller.campaigns import Campaigns
from aos_operator.controller.kube.objects import Key, key_of
from aos_operator.controller.run.schedule import Candidate, Capacity, Stage, Trials, schedule
from aos_operator.controller.trial.run_state import Controls, RunState
from aos_operator.store import layout
from aos_operator.store.errors import StoreError
from aos_operator.store.volume import VolumeStore
from aos_operator.stream.spend import Funds, Spend
from tests.campaigns import member

pytestmark = pytest.mark.anyio

DOLLAR = 10**9
A, B = Key("evals", "a"), Key("evals", "b")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def store(tmp_path):
    return VolumeStore(tmp_path)


async def started(store, *runs, wake=lambda _: None):
    """Returns the ledgers of an operator that has just started, and the first run's campaign."""
    campaigns = Campaigns(store, wake)
    for run in runs:
        campaigns.observe(key_of(run), run)
    return campaigns, (await campaigns.member(key_of(runs[0]))).campaign


async def test_the_runs_of_one_campaign_and_namespace_share_its_cap_among_their_pods(store):
    elsewhere = member("d", 50)
    elsewhere["metadata"]["namespace"] = "other"
    runs = member("a", 1, cap=10), member("b", 2), member("c", 50, campaign="autumn"), elsewhere
    campaigns, spring = await started(store, *runs)
    for pods, run in enumerate(runs, start=3):
        campaigns.hold(key_of(run), pods)

    assert spring.funds == Funds("budget.campaignUsd", 7 * DOLLAR, pods=3 + 4)
    campaigns.observe(B, None)
    assert spring.funds == Funds("budget.campaignUsd", 7 * DOLLAR, pods=3)


async def test_a_turn_counts_at_once_and_wakes_the_other_runs_only_when_it_spends_the_cap(store):
    woken = []
    runs = member("a", cap=3), member("b"), member("c", ended=1)
    campaigns, spring = await started(store, *runs, wake=woken.append)
    state = RunState(lambda: None)
    state.member = await campaigns.member(B)
    woken.clear()

    state.report_progress("trial", Spend(usd=2), is_prepared=True)
    campaigns.observe(B, member("b", 1))  # Its status lags.
    assert (spring.funds.nanodollars, spring.spent_cap_usd, woken) == (DOLLAR, None, [])

    state.report_progress("another", Spend(estimated_usd=1), is_prepared=True)
    assert (spring.spent_cap_usd, woken) == (3, [A, B])

    campaigns.observe(A, member("a", cap=4))
    assert (spring.spent_cap_usd, woken) == (None, [A, B] * 2)


@pytest.mark.parametrize(
    "successor",
    [
        None,
        member("b", 4, campaign="autumn"),
        member("b") | {"metadata": member("b")["metadata"] | {"uid": "new"}},
    ],
    ids=["deleted", "relabelled", "replaced"],
)
@pytest.mark.parametrize("is_operator_down", [False, True])
async def test_a_run_that_leaves_frees_neither_its_money_nor_its_cap(store, successor, is_operator_down):
    campaigns, _ = await started(store, member("a", 1), member("b", 4, cap=5))
    if not is_operator_down:
        campaigns.observe(B, successor)
    await campaigns.save()

    campaigns, spring = await started(store, member("a", 1), *filter(None, [successor]))
    assert spring.spent_cap_usd == 5

    campaigns.observe(A, member("a", 1, cap=9))
    assert spring.funds.nanodollars == 4 * DOLLAR


async def test_a_new_operator_does_not_overwrite_a_ledger_that_it_has_not_read(store):
    await (await started(store, member("b", 4, cap=5)))[0].save()

    campaigns = Campaigns(store, lambda _: None)
    campaigns.observe(A, member("a", 1))
    await campaigns.save()

    assert (await started(store, member("c")))[1].spent_cap_usd == 5


async def test_a_run_does_not_go_on_without_its_campaigns_ledger(store):
    await store.put(layout.ledger("evals", "spring"), b'{"format": 1, "accounts": 3}')
    with pytest.raises(StoreError, match=r"spring\.json cannot be read"):
        await started(store, member("a"))


async def test_a_ledger_is_written_once_for_any_number_of_turns_and_not_at_all_for_none(store, monkeypatch):
    runs = [member(f"run-{number}", cap=1000) for number in range(200)]
    campaigns, spring = await started(store, *runs)
    written, put = [], store.put
    monkeypatch.setattr(store, "put", lambda key, content: written.append(key) or put(key, content))

    for run in runs:
        spring.charge(run["metadata"]["uid"], Spend(usd=1))
    await campaigns.save()
    await campaigns.save()
    await (await started(store, *runs))[0].save()

    assert len(written) == 1


def test_a_run_whose_campaign_cannot_pay_starts_and_resumes_nothing():
    trials = Trials((Candidate("p", Stage.PAUSED, paused_try=0),), (Candidate("n", Stage.NEW),), 2)

    stopped = schedule(Controls(parallelism=2, campaign_stop="spent"), trials, Spend(), Capacity(10))
    funded = schedule(Controls(parallelism=2), trials, Spend(), Capacity(10))

    assert (stopped.is_out_of_money, stopped.to_create, stopped.resumed) == (True, (), frozenset())
    assert (funded.is_out_of_money, funded.to_create, funded.resumed) == (False, ("n",), {("p", 0)})
