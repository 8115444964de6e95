import pytest

from aos_operator.api.units import MIB
from aos_operator.stream.terms import Size
from aos_operator.suites.folder import read_folder
from aos_operator.suites.suite import Release, compute_suite_digest
from tests.task_folders import SANDBOX, aos_workload, harbor_task, stream_task

LONG_ID = "wildbench-02_Code_Intelligence_task_6_".ljust(73, "z")


def test_a_workload_has_its_schedule_machine_image_and_grader_variables(tmp_path):
    suite, _ = read_folder(aos_workload(tmp_path / "v1-heavy-2", {"é_B": 32.5, LONG_ID: 0}))
    (workload,), (task, _) = suite.workloads, suite.tasks
    assert (workload.name, workload.tier, workload.machine) == ("v1-heavy-2", "heavy", Size(250, 128 * MIB))
    assert workload.releases == (Release(LONG_ID, 0), Release("é_B", 32.5))
    assert (task.id, task.environment.workdir, task.keeps_processes) == (LONG_ID, "/workspace", False)
    grader = task.steps[0].grader
    assert grader.env["AOS_TESTS_DIR"] == grader.uploads[0].folder == f"/tests/{LONG_ID}"
    assert grader.reward_folders == (grader.env["AOS_REWARD_DIR"], "/logs/verifier")


@pytest.mark.parametrize(
    ("place", "toml", "tier", "minutes"),
    [
        ("medium/w", "", "medium", 150),
        ("heavy/w", "", "heavy", 240),
        ("heavy-plus/w", "", "heavy-plus", 360),
        ("v1-hplus-30", "", "heavy-plus", 360),
        ("heavy/w", "[session]\nmax_wall_sec = 600\n", "heavy", 10),
    ],
)
def test_the_papers_limit_is_the_default_for_a_tier(tmp_path, place, toml, tier, minutes):
    aos_workload(tmp_path / place, {"a": 0}, toml)
    (workload,) = read_folder(tmp_path)[0].workloads
    assert (workload.tier, workload.time_limit) == (tier, 60 * minutes)


def test_a_workload_reads_the_same_however_it_was_saved(tmp_path):
    file = aos_workload(tmp_path, {"café": 0}) / "stream.toml"
    clean, _ = read_folder(tmp_path)
    file.write_bytes(
        file.read_text().rstrip().replace("\n", "\r\n").replace("é", "e\u0301").encode("utf-8-sig")
    )
    assert [it.id for it in clean.tasks] == ["café"]
    assert compute_suite_digest(read_folder(tmp_path)[0]) == compute_suite_digest(clean)


def test_workloads_share_equal_tasks_and_keep_others_apart(tmp_path):
    aos_workload(tmp_path / "x", {"same": 0, "differs": 1})
    aos_workload(tmp_path / "y", {"same": 0, "differs": 1}, files=stream_task("differs", test="false"))
    suite, _ = read_folder(tmp_path)
    assert [it.id for it in suite.tasks] == ["same", "x/differs", "y/differs"]
    assert [it.task for it in suite.workloads[1].releases] == ["same", "y/differs"]


def test_a_single_task_folder_keeps_the_rule_that_processes_stop(tmp_path):
    toml = '[metadata]\nsetting = "individual"\nparent_stream = "w"\n' + SANDBOX
    assert not read_folder(harbor_task(tmp_path, toml))[0].tasks[0].keeps_processes


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ('[[arrivals]]\ntask_id = "../a"\narrive_wall_time = 0\n', "arrivals[0].task_id must be the name of"),
        ('[[arrivals]]\ntask_id = "b"\narrive_wall_time = -1\n', "arrivals[0].arrive_wall_time"),
        ('[[arrivals]]\ntask_id = "a"\narrive_wall_time = 0\n', "repeats 'a'"),
        ("serial = true\n", "use the Sequential policy"),
    ],
)
def test_a_faulty_workload_is_rejected(tmp_path, toml, words):
    (workload,) = read_folder(aos_workload(tmp_path, {"a": 0}, toml))[0].workloads
    assert words in workload.unsupported_reason
