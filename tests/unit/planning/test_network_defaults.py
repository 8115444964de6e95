"""Which runs need an enforced policy, and which tasks are refused for the network that they would get."""

import json

import pytest

from aos_operator.api.problems import InvalidInputError
from aos_operator.planning.design import build_design, spec_as_written
from aos_operator.planning.egress import requires_enforcement
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.proofs import ProofPlanner
from aos_operator.planning.reuse import RETRY_OF, regrading_problems, reuse_problems
from aos_operator.sdk.reruns import stored_manifests
from aos_operator.store.runs import decode_run
from tests.runs import ROOT, run, task
from tests.task_folders import SANDBOX, harbor_task
from tests.unit.planning.test_own_suites import plan_for

AGENT = {"kind": "command", "command": "true"}
OFFLINE, ONE_HOST = "allow_internet = false", 'network_mode = "allowlist"\nallowed_hosts = ["{}"]'


def plan_with(stated, agent=AGENT):
    tasks = [task("a", artifacts=["/out"])]
    return validate_manifest(run(tasks=tasks, agent=agent, network={"requireEnforcement": stated}))


@pytest.mark.parametrize(
    ("agent", "stated", "expected"),
    [
        (AGENT, None, True),
        (AGENT, False, False),
        ({"kind": "reference"}, None, False),
        ({"kind": "noop"}, None, False),
        ({"kind": "reference"}, True, True),
    ],
)
def test_a_real_agent_and_its_preflight_need_enforcement_unless_the_run_says_not(agent, stated, expected):
    plan = plan_with(stated, agent)
    planner = ProofPlanner(plan, {})
    proof_plan, _ = planner.trial(planner.alone("a"), "run")
    assert [requires_enforcement(it.spec) for it in (plan, proof_plan)] == [expected, expected]


def test_the_false_that_the_first_release_stored_by_default_is_no_consent_and_a_stated_one_is():
    content = (ROOT / "tests/release/0.1.0/fetched/run.json").read_bytes()
    assert json.loads(content)["resource"]["spec"]["network"]["requireEnforcement"] is False
    assert "requireEnforcement" not in stored_manifests(decode_run(content), None).run["spec"]["network"]

    plan = plan_with(False)
    assert spec_as_written(plan.spec.to_json(), build_design(plan))["network"]["requireEnforcement"] is False


def test_a_retry_or_a_regrade_may_differ_in_whether_it_accepts_an_open_network():
    now, earlier = plan_with(None), plan_with(False)
    assert [*reuse_problems(now, earlier, RETRY_OF), *regrading_problems(now, earlier)] == []


@pytest.mark.parametrize(
    ("tomls", "sharing", "words", "grant"),
    [
        (['[agent]\nnetwork_mode = "no-network"'], "Quota", "all phases", {"cidr": "0.0.0.0/0"}),
        ([ONE_HOST.format("*.example")], "Quota", "no wildcard", {"cidr": "0.0.0.0/0"}),
        ([OFFLINE, ""], "Container", "sharing: Quota", {"cidr": "0.0.0.0/0"}),
        ([OFFLINE, ONE_HOST.format("a.example")], "Pod", "sharing: Quota", {"host": "a.example"}),
    ],
)
def test_an_agent_gets_more_than_its_task_asks_for_only_if_the_run_grants_it(
    tmp_path, tomls, sharing, words, grant
):
    for number, toml in enumerate(tomls):
        harbor_task(tmp_path / f"t{number}", SANDBOX + toml)

    def plan(agent=AGENT, **network):
        return plan_for(tmp_path, agent=agent, machine={"sharing": sharing}, network=network)

    for allow in ([], [grant | {"ports": [443]}], [{"cidr": "10.0.0.0/8"}]):
        with pytest.raises(InvalidInputError, match=words) as raised:
            plan(allow=allow)
        (problem,) = raised.value.problems
        assert (problem.field, "task 't0'" in problem.message) == ("spec.network", True)
    assert "allow: [{{{}: {}}}]".format(*next(iter(grant.items()))) in problem.message
    plan(allow=[grant])
    plan(mode="ModelOnly")
    plan(agent={"kind": "reference"})


def test_mixed_tasks_that_have_a_pod_each_and_a_grader_that_gets_more_are_accepted(tmp_path):
    for number, toml in enumerate([OFFLINE, "", '[verifier]\nnetwork_mode = "no-network"']):
        harbor_task(tmp_path / f"t{number}", SANDBOX + toml)
    plan = plan_for(tmp_path, agent=AGENT)
    assert [plan.egress(it).is_public for it in plan.used_tasks] == [False, True, True]
