"""Whatever kind of file holds an invisible character, the error names it."""

import json

import pytest

from aos_operator.api.checks import parse_strict_json
from aos_operator.api.problems import InvalidInputError
from aos_operator.api.yaml_text import parse_documents
from aos_operator.errors import AosError
from aos_operator.grading.checks.exact import first_difference
from aos_operator.grading.verdict import RewardError, read_rewards
from aos_operator.planning.manifests import validate_manifest
from aos_operator.suites.folder import read_folder
from tests.task_folders import harbor_task, write

NAMED = "no-break space (U+00A0)"
RUN = """\
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: a}
spec:
  agent:
    kind: noop
  machine: {cpu: 2, memory: 1Gi}
  suite:
    tasks:
    - id: a
      instruction: x
      test: 'true'
  workloads:
  - name: w
    tasks: [a]
    timeLimit: 2m
"""


def run_file_error(text):
    with pytest.raises(AosError) as error:
        validate_manifest(parse_documents(text.encode())[0].content)
    assert isinstance(error.value, InvalidInputError)
    return str(error.value)


@pytest.mark.parametrize("index", [index for index, character in enumerate(RUN) if character == " "])
def test_a_no_break_space_in_place_of_any_space_of_a_run_file(index):
    assert NAMED in run_file_error(f"{RUN[:index]}\xa0{RUN[index + 1 :]}")


@pytest.mark.parametrize("word", ["v1alpha1", "BenchmarkRun", "name: a", "noop", "1Gi", "[a", "2m", "suite"])
def test_a_zero_width_space_after_a_word_of_a_run_file(word):
    assert "zero width space (U+200B)" in run_file_error(RUN.replace(word, f"{word}\u200b"))


def test_a_control_character_in_a_run_file():
    assert "line 6: not valid YAML: it holds the control character U+001B" in run_file_error(
        RUN.replace("noop", "no\x1bop")
    )


@pytest.mark.parametrize(
    "files",
    [
        {"task.toml": "[agent]\ntimeout_sec\xa0= 5\n"},
        {"task.toml": '[environment]\ndocker_image = "a\xa0b"\n'},
        {"environment/docker-compose.yaml": "services:\n  main:\n\xa0\xa0\xa0\xa0image: a\n"},
        {"environment/docker-compose.yaml": "services:\n  main:\n    image:\xa0a\n    tty: true\n"},
        {"environment/docker-compose.yaml": "services:\n  main:\n    image:\xa0a\n"},
        {"checks.yaml": "version: 1\nchecks:\n- name:\xa0a\n  probe: {command: x}\n"},
    ],
    ids=repr,
)
def test_a_no_break_space_in_a_harbor_task(tmp_path, files):
    write(harbor_task(tmp_path), files)
    if "checks.yaml" in files:
        (tmp_path / "tests/test.sh").unlink()
    (task,) = read_folder(tmp_path)[0].unsupported_tasks
    assert NAMED in task.reason


def test_a_no_break_space_in_a_task_card(tmp_path):
    write(tmp_path, {"task_card.json": json.dumps({"vm": {}}, indent=1).replace(" ", "\xa0")})
    (task,) = read_folder(tmp_path)[0].unsupported_tasks
    assert f"line 2 holds a {NAMED}" in task.reason


@pytest.mark.parametrize(("name", "text"), [("reward.txt", "0.\xa05"), ("reward.json", '{"reward":\xa01}')])
def test_a_no_break_space_in_a_reward_file(name, text):
    with pytest.raises(RewardError, match="no-break space"):
        read_rewards(name, text.encode())


def test_a_no_break_space_in_what_a_check_compares():
    assert f"it holds a {NAMED}" in first_difference("a\xa0b", "a b")
    assert f"the expected text holds a {NAMED}" in first_difference("a b", "a\xa0b")
    with pytest.raises(ValueError, match="no-break space"):
        parse_strict_json("[1,\xa02]")
