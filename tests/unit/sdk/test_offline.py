import json
import pickle

import numpy as np
import pytest

from aos_operator import sdk
from aos_operator.cli.suite_build import build_lines
from aos_operator.errors import CommandError
from aos_operator.images.tasks.jobs import Outcome, State
from aos_operator.sdk import embedded
from aos_operator.sdk.images import build_suite
from tests.runs import ROOT, run
from tests.stand_ins.sample_runs import MODEL, rush
from tests.task_folders import write


def test_a_file_a_dict_and_a_model_give_the_same_plan(tmp_path):
    manifest = rush()
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    sources = (
        tmp_path / "run.json",
        str(tmp_path / "run.json"),
        sdk.RunSpec.model_validate(manifest["spec"]),
    )
    assert [sdk.plan(it) for it in sources] == [sdk.plan(manifest)] * 3
    assert len(sdk.plan(manifest).trials) == 6


def test_a_problem_has_its_field_and_for_a_file_its_line(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(run(attempts=0), indent=0))
    for source, is_located in ((run(attempts=0), False), (tmp_path / "run.json", True)):
        with pytest.raises(sdk.InvalidInputError) as raised:
            sdk.validate(source)
        (problem,) = raised.value.problems
        assert (problem.field, "run.json:" in problem.location) == ("spec.attempts", is_located)


def test_a_dict_may_hold_numpy_numbers_but_no_other_objects():
    assert sdk.validate(run(attempts=np.int64(3))).plans[0][1].spec.attempts == 3
    with pytest.raises(sdk.InvalidInputError, match="holds a set"):
        sdk.validate(run(attempts={3}))


def test_a_bad_run_is_rejected_before_any_cluster_is_needed(tmp_path):
    client = sdk.Client(kubeconfig=tmp_path / "absent")
    with pytest.raises(sdk.InvalidInputError, match="attempts"):
        client.submit(run(attempts=0))
    with pytest.raises(sdk.ClusterError, match="no kubeconfig"):
        client.submit(run())


@pytest.mark.parametrize(("prices", "asks_for_prices"), [(None, True), ({"input": 1, "output": 2}, False)])
def test_plan_asks_for_prices_only_if_there_are_none(prices, asks_for_prices):
    bounds = sdk.plan(run(agent={"kind": "command", "command": "x"}, model=MODEL | {"prices": prices}))
    assert ("prices" in bounds.cost_bound, "budget" in bounds.cost_bound) == (asks_for_prices, True)


def test_a_simulation_can_be_loaded_and_says_that_it_is_one(tmp_path):
    result = sdk.simulate(ROOT / "examples/run.yaml", slots=range(1, 3), cpu=[0.75], attempts=1, to=tmp_path)
    with pytest.warns(sdk.AosWarning) as caught:
        data = sdk.load(tmp_path)
    assert any("SIMULATED" in str(it.message) for it in caught)
    assert data.results()["stream_score"].tolist() == [it.result.stream_score for it in result.predictions]
    assert data.samples()["simulated"].all()


@pytest.mark.parametrize(
    "options", [{"slots": [0]}, {"slots": [1.5]}, {"rate": [float("nan")]}, {"cpu": ["x"]}]
)
def test_a_bad_sweep_names_its_argument(options):
    with pytest.raises(sdk.InvalidInputError, match=next(iter(options))):
        sdk.simulate(ROOT / "examples/run.yaml", **options)


def test_a_sweep_takes_single_values_and_generators_and_loads_with_its_points_named(tmp_path):
    sdk.simulate(ROOT / "examples/run.yaml", slots=iter([7]), cpu="48", rate=[1, 2], attempts=1, to=tmp_path)
    with pytest.warns(sdk.AosWarning):
        results = sdk.load(tmp_path).results().dropna(subset="slots")
    assert results[["run", "slots", "machine_cores"]].values.tolist() == [
        [f"48-cpu-768Mi-rate-{rate}", 7, 48] for rate in (1, 2)
    ]


@pytest.mark.parametrize(
    "call", [lambda: sdk.load(None), lambda: sdk.report(["a/b"]), lambda: sdk.plan(["a"])]
)
def test_an_argument_of_the_wrong_type_is_named(call):
    with pytest.raises(sdk.InvalidInputError, match="expected one run"):
        call()


def test_an_error_can_cross_to_another_process():
    with pytest.raises(sdk.InvalidInputError) as invalid:
        sdk.validate("absent.yaml")
    for error in (invalid.value, CommandError("helm", "no"), sdk.WaitTimeoutError("late")):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_every_public_name_exists_and_every_error_has_one_base():
    values = {name: getattr(sdk, name) for name in dir(sdk)}
    errors = [value for name, value in values.items() if name.endswith("Error")]
    assert len(errors) > 5
    assert all(issubclass(it, sdk.AosError) for it in errors)


def test_a_build_says_which_of_a_tasks_images_is_the_graders(tmp_path, monkeypatch):
    files = {
        "instruction.md": "Do it.",
        "task.toml": '[verifier]\nenvironment_mode = "separate"\n',
        "environment/Dockerfile": "FROM debian\n",
        "tests/Dockerfile": "FROM python\n",
        "tests/test.sh": "true\n",
    }
    monkeypatch.setattr(
        embedded, "build_task_images", lambda it: [Outcome(job, State.BUILT, 1) for job in it.jobs]
    )
    result = build_suite(
        write(tmp_path / "sum", files),
        base=None,
        push=None,
        everything=False,
        tasks=[],
        builder=None,
        timeout=1,
    )
    assert [line.split(":")[0] for line in build_lines(result, {})][:2] == [
        "built   sum",
        "built   sum (the grader's image)",
    ]
