import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.api import units
from aos_operator.api.names import slug
from aos_operator.api.trial import TrialSpec
from aos_operator.controller.manifests import arrival_name, trial_name
from tests.runs import ROOT

task_ids = st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1, max_size=200)
DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("1h30m", 5400), ("1.5m", 90), ("1m500ms", 60.5)])
def test_durations(text, seconds):
    assert units.parse_duration(text) == seconds


def test_quantities():
    assert [units.parse_millicores(it) for it in (2, "0.1", "250m", "1.1")] == [2000, 100, 250, 1100]
    assert [units.parse_bytes(it) for it in ("1.5Gi", "1G", "64Mi", 5)] == [3 * 2**29, 10**9, 2**26, 5]


@given(st.integers(1, 2**46), st.sampled_from([1, 1000, 2**10, 2**20, 10**6]))
def test_a_quantity_is_written_exactly(count, unit):
    assert units.parse_bytes(units.format_bytes(count * unit)) == count * unit
    assert units.parse_millicores(units.format_cpu(count)) == count


@given(task_ids, st.sampled_from(["r", "a.b-c", "r" * 20 + "-" + "r" * 42]))
def test_any_task_id_gives_valid_and_distinct_names(task, run_name):
    run = {"metadata": {"name": run_name, "uid": "u"}}

    def names(task):
        trial = trial_name(run, TrialSpec.model_construct(run=run_name, attempt=1, task=task))
        return f"{trial}-10-4999", arrival_name(trial, task), slug(task)

    pod, arrival, label = names(task)
    assert re.fullmatch(DNS_LABEL, pod)
    assert re.fullmatch(DNS_LABEL, arrival)
    assert re.fullmatch("[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?", label)
    assert max(len(pod), len(label)) <= 63
    assert not set(names(task)) & set(names(task + "!"))


def test_the_operator_folder_does_not_shadow_the_standard_library():
    assert not (ROOT / "operator/__init__.py").exists()
