"""A Custom policy's digest: what it covers, and what it decides."""

import pytest

from aos_operator import sdk
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.reuse import ISOLATED_FROM, RETRY_OF, reuse_problems
from tests.runs import run, task
from tests.stand_ins.sample_runs import rush
from tests.stand_ins.stored_run import stored_run

SOURCE = "# Oldest first.\ndef pick(view):\n    return view.waiting[0].id\n"
POLICY = {"kind": "Custom", "name": "mine", "source": SOURCE, "params": {"a": 1, "b": 2}}


def plan(**changes):
    return validate_manifest(run(policies=[POLICY | changes]))


@pytest.mark.parametrize("change", [{"source": SOURCE + "#"}, {"params": {"a": 1, "b": 3}}, {"image": "i:1"}])
def test_streams_of_other_code_are_not_reused_and_isolated_trials_are(change):
    assert [it.field for it in reuse_problems(plan(**change), plan(), RETRY_OF)] == ["spec.policies"]
    assert list(reuse_problems(plan(**change), plan(), ISOLATED_FROM)) == []


def test_the_digest_survives_what_the_api_server_does_to_params():
    assert list(reuse_problems(plan(params={"b": 2.0, "a": 1}), plan(), RETRY_OF)) == []


def test_a_stream_of_each_custom_policy_runs_before_any_other_trial():
    policies = [{"kind": "Sequential"}, POLICY, POLICY | {"name": "other"}]
    many = validate_manifest(run(tasks=[task(f"t{it}") for it in range(30)], policies=policies, attempts=2))
    assert {(it.policy, it.attempt) for it in many.trials()[:2]} == {("mine", 1), ("other", 1)}


def test_the_bound_on_time_allows_for_a_policy_that_holds_tasks_back():
    (stream,) = (
        it for it in sdk.plan(run(tasks=[task("a", timeout="5s")], policies=[POLICY])).trials if it.policy
    )
    assert stream.most_seconds == stream.time_limit_seconds


def test_the_card_has_the_digest_and_a_comparison_says_what_changed(tmp_path):
    changed = {"source": SOURCE.replace("0", "-1"), "params": {"a": 5, "b": 2}}
    old, new = (
        stored_run(tmp_path / name, rush(name, policies=[POLICY | it]))
        for name, it in (("old", {}), ("new", changed))
    )
    before, after = (it.policies["mine"].digest[:19] for it in (plan(), plan(**changed)))
    assert sdk.report(old).card["policies"] == f"mine: Custom {before}"
    assert [it.text for it in sdk.compare(old, new).changes if it.subject == "Policies"] == [
        "mine: the source differs from line 3; params.a is 5 instead of 1;"
        f" digest {after} instead of {before}"
    ]
