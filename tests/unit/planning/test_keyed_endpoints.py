"""Which endpoints a run's first pods must see demand their keys."""

import pytest

from aos_operator.planning.assignment import build_begin
from aos_operator.planning.manifests import validate_manifest
from tests.stand_ins.sample_runs import MODEL, rush

KEY = {"keySecretRef": {"name": "key", "key": "key"}}
JUDGE = {"name": "j", "url": "http://judge/v1"}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"model": MODEL | KEY, "grading": {"judge": JUDGE | KEY}}, ["m", "j"]),
        ({"model": MODEL, "grading": {"judge": JUDGE | KEY}}, ["j"]),
        ({"model": MODEL | KEY, "network": {"allow": [{"host": "model"}]}}, []),
        ({"model": MODEL | KEY, "network": {"requireEnforcement": False}}, []),
    ],
)
def test_a_keyed_endpoint_is_checked_unless_the_run_opens_it(spec, expected):
    plan = validate_manifest(rush(agent={"kind": "command", "command": "true"}, **spec))
    trial = plan.trials("run")[0]
    first, later = (
        build_begin(plan, trial, plan.trial_tasks(trial)[0], probe_model=it) for it in (True, False)
    )
    assert [it.name for it in first.keyed_endpoints] == expected
    assert later.keyed_endpoints == ()
