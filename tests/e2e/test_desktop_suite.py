"""The built-in suite `desktop`. Its runs go through aosctl, which builds the image if it is missing."""

import json
import shutil

import pytest

from tests.runs import ROOT, run, workload
from tests.task_folders import harbor_task

SUITE = ROOT / "operator/aos_operator/suites/desktop"
TASKS = sorted(it.name for it in SUITE.iterdir())
FORMULA = "=SUMPRODUCT(B2:B8,D2:D8)"
SAVE = """cua key '{"keys": ["ctrl", "s"]}'"""

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


def rewards(bench, **labels):
    return {task: (it.get("grade"), it.get("reward")) for task, it in bench.arrivals(**labels).items()}


@pytest.mark.alone
@pytest.mark.parametrize("sharing", ["Quota", "Pod"])
@pytest.mark.parametrize(("agent", "reward"), [("reference", 1), ("noop", 0)])
def test_the_reference_earns_everything_and_doing_nothing_nothing(bench, tmp_path, agent, reward, sharing):
    manifest = run(
        suite={"builtin": "desktop"},
        agent={"kind": agent},
        machine={"sharing": sharing, "cpu": "750m", "memory": "2Gi"},
        workloads=[workload(limit="10m")],
        policies=[{"kind": "Unbounded"}],
        parallelism=3,
    )
    (file := tmp_path / "run.yaml").write_text(json.dumps(manifest))
    done = bench.aosctl("run", file)
    assert done.returncode == 0, done.stderr
    for setting in ("isolated", "stream"):
        assert rewards(bench, setting=setting) == dict.fromkeys(TASKS, ("Graded", reward))


def test_the_spreadsheet_takes_any_formula_that_is_right_and_no_other(bench, tmp_path):
    as_currency = """cua key '{"keys": ["up"]}'; cua key '{"keys": ["ctrl", "$"]}'"""
    changes = {  # to the reference solution, with the reward that each should earn
        "written-out": (FORMULA, "=" + "+".join(f"D{row}*B{row}" for row in range(2, 9)), 1),
        "as-currency": (SAVE, f"{as_currency}\n{SAVE}", 1),
        "constant": (FORMULA, "=853", 0),
        "a-row-left-out": (FORMULA, "=SUMPRODUCT(B2:B4,D2:D4)+SUMPRODUCT(B6:B8,D6:D8)", 0),
        "crossed-out-quantity": (r"\n13", r"\n18", 0),
        "unsaved": (SAVE, "", 0),
    }
    for name, (old, new, _) in changes.items():
        script = shutil.copytree(SUITE / "book-delivery", tmp_path / name) / "solution/solve.sh"
        assert old in script.read_text()
        script.write_text(script.read_text().replace(old, new))
    bench.run_suite(run(suite={}, policies=[], parallelism=2), tmp_path)
    assert rewards(bench) == {name: ("Graded", reward) for name, (_, _, reward) in changes.items()}


def test_a_dockerfile_builds_on_the_desktop_image(bench, tmp_path):
    harbor_task(
        tmp_path / "own",
        "[environment]\ncpus = 0.25\n[environment.desktop]\nwidth = 640\nheight = 480\n",
        solution="/aos/bin/cua get_screen_size > size",
        test="[ -e /own ] && grep -q 640 size",
        files={"environment/Dockerfile": "FROM aos-operator/desktop:local\nRUN touch /own\n"},
    )
    bench.run_suite(run(suite={}, policies=[]), tmp_path)
    assert rewards(bench) == {"own": ("Graded", 1)}
