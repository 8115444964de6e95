"""What a replay's spec and file plan, and what is refused before a request is sent."""

import pytest

from aos_operator.api.problems import InvalidInputError
from aos_operator.controller.network.egress import relayed_endpoints
from aos_operator.controller.settings import ProxySettings
from aos_operator.planning.assignment import build_replay_begin
from aos_operator.planning.design import build_design
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.proofs import wants_preflight
from aos_operator.planning.reuse import ISOLATED_FROM, reuse_problems
from aos_operator.planning.sandboxes import trial_sandbox
from aos_operator.suites.mlperf.reader import read_trajectories
from tests import trajectories
from tests.trajectories import conversation

MODEL = {"name": "m", "url": "http://vllm:8000/v1"}
BURST = {"name": "w", "arrivals": {"process": "Burst"}}
WITH_BASELINE = {"isolated": {"enabled": True}}


@pytest.fixture
def plan(tmp_path):
    def build(spec=None, slots=(1,), conversations_of_file=None, **replay):
        rows = conversations_of_file or [conversation("a", delay=90), conversation("b", ["echo"])]
        suite, _ = read_trajectories(trajectories.write(tmp_path / "a.jsonl", *rows))
        manifest = trajectories.run(MODEL, slots, **replay)
        manifest["spec"] |= spec or {}
        return validate_manifest(manifest, suite)

    return build


def test_streams_wrap_round_and_each_conversation_runs_alone_once(plan):
    made = plan(WITH_BASELINE, slots=(1, 4), conversations=5)
    stream, *others = made.trials()
    assert [(it.task, it.due) for it in made.releases(stream)] == [
        (it, 0) for it in ("a", "b", "a__repeat_2", "b__repeat_2", "a__repeat_3")
    ]
    assert sorted(it.task or it.policy for it in others) == ["a", "b", "fixed-4"]
    designed = build_design(made).conversations
    assert [(it.original, it.requests, it.scored_turns) for it in designed.values()][2:4] == [
        ("a", 2, 2),
        ("b", 1, 0),
    ]


def test_fewer_conversations_than_the_file_has_are_its_first(plan):
    assert plan(conversations=1).used_tasks == ["a"]


@pytest.mark.parametrize("seed", range(5))
def test_only_the_first_stream_goes_without_a_salt_of_its_own(plan, seed):
    made = plan(WITH_BASELINE | {"attempts": 2, "seed": seed}, slots=(1, 2))
    unsalted = [it for it in made.trials("run") if not build_replay_begin(made, it, 0, "s").replay.trial_salt]
    assert unsalted == made.trials("run")[:1]
    assert (unsalted[0].policy, unsalted[0].attempt) == ("fixed-1", 1)


def test_a_run_that_goes_on_from_another_salts_every_trial(plan):
    made = plan({"isolated": {"from": "earlier"}})
    assert {build_replay_begin(made, it, 0, "s").replay.trial_salt for it in made.trials()} == {"s"}


def test_trials_at_another_server_are_not_reused(plan):
    earlier, elsewhere = plan(WITH_BASELINE), {"model": MODEL | {"url": "http://sglang:8000/v1"}}
    assert not list(reuse_problems(plan(WITH_BASELINE), earlier, ISOLATED_FROM))
    (problem,) = reuse_problems(plan(WITH_BASELINE | elsewhere), earlier, ISOLATED_FROM)
    assert problem.field == "spec.model.url"


def test_the_client_has_a_core_and_a_direct_line_and_nothing_to_prove(plan):
    made = plan()
    sandbox = trial_sandbox(made, made.first_trial)
    assert (sandbox.containers, sandbox.replay_size.millicores, sandbox.egress.is_public) == ((), 1000, False)
    assert not relayed_endpoints(made.spec, ProxySettings())
    assert not wants_preflight(made.spec)
    assert not made.all_images
    assert made.time_limit(made.first_trial) == 72 * 3600


@pytest.mark.parametrize(
    ("spec", "memory"),
    [
        ({"policies": [{"kind": "Fixed", "slots": 64}]}, "1Gi"),
        ({"policies": [{"kind": "Sequential"}, {"kind": "Fixed", "slots": 256}]}, "2Gi"),
        ({"policies": [{"kind": "Unbounded"}]}, "3Gi"),
        ({"policies": [{"kind": "Unbounded"}], "machine": {"memory": "512Mi"}}, "512Mi"),
    ],
)
def test_the_client_has_memory_for_the_conversations_that_it_holds_at_once(plan, spec, memory):
    made = plan(spec, conversations_of_file=[conversation("a", system="x" * 500_000)], conversations=613)
    assert made.resolved_machine_spec.memory == memory


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"spec": {"parallelism": 2}}, "would slow each other"),
        ({"slots": (1, 3)}, r"replay.conversations: 2 conversation\(s\) cannot fill 3 slots; set it to 12"),
        ({"spec": {"policies": [{"kind": "Adaptive"}]}}, r"policies\[0\].kind"),
        ({"spec": {"policies": [{"kind": "Agent"}]}}, r"policies\[0\].kind"),
        ({"spec": {"workloads": [{"name": "w"}]}}, "process: Burst"),
        ({"spec": {"workloads": [BURST | {"tasks": ["a"]}]}, "conversations": 3}, "cannot be combined"),
        ({"spec": {"machine": {"sharing": "Pod"}}}, "spec.machine.sharing: does nothing"),
        ({"spec": {"grading": {"artifacts": ["a"]}}}, "spec.grading: does nothing"),
        ({"spec": {"preflight": True}}, "spec.preflight: does nothing"),
        ({"spec": {"model": MODEL | {"maxLostPercent": 50}}}, "maxLostPercent: does nothing"),
        ({"spec": {"model": MODEL | {"api": "Anthropic"}}}, "speaks only OpenAI"),
        ({"spec": {"model": None}}, "replay needs a model"),
        ({"spec": {"agent": {"kind": "noop"}, "model": None}}, "set it to replay"),
        ({"spec": {"isolated": {"timeLimit": "1m"}}}, "delays of conversation 'a' alone come to 90s"),
        ({"parameters": {"stream": False}}, "parameters.stream: is set by the replay"),
        ({"parameters": {"max_tokens": 5}}, "set maxTokens instead"),
        ({"parameters": {"user": "x" * 20_000}}, "over 16 KiB"),
        ({"conversations_of_file": [conversation("a", system="")]}, "'a' has no system prompt to salt"),
    ],
)
def test_a_setting_that_would_do_nothing_or_mislead_is_refused(plan, arguments, error):
    with pytest.raises(InvalidInputError, match=error):
        plan(**arguments)


def test_a_suite_of_tasks_cannot_be_replayed():
    manifest = trajectories.run(MODEL)
    manifest["spec"]["suite"] = {"builtin": "tiny"}
    with pytest.raises(InvalidInputError, match="replay needs recorded conversations"):
        validate_manifest(manifest)
