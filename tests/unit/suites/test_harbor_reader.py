import pytest

from aos_operator.api.units import MIB
from aos_operator.suites.folder import read_folder
from aos_operator.suites.suite import compute_suite_digest
from aos_operator.suites.task import Artifact, HealthCheck, Hook, McpServer, McpTransport, Network, StepRule
from tests.task_folders import SANDBOX, harbor_task, script

EVERY_KEY = """\
schema_version = "1.4"
source = "café"
artifacts = ["out.txt", {source = "/data", destination = "kept", exclude = ["*.tmp"]}]
[task]
name = "team/Tâche_1"
keywords = ["shell"]
authors = [{name = "A team"}]
[metadata]
difficulty = "hard"
[agent]
timeout_sec = 90
user = 1000
network_mode = "allowlist"
allowed_hosts = ["*.example.com"]
[verifier]
timeout_sec = 30
user = "nobody"
env = {KEY = "${TOKEN}"}
collect = [{command = "dump > out.txt"}]
[solution]
env = {HINT = "é"}
[environment]
docker_image = "example.com/app:1"
os = "Linux"
cpus = 1.5
memory_mb = 512
storage_mb = 2048
gpus = 1
gpu_types = ["H100"]
workdir = "/app"
network_mode = "no-network"
env = {MODE = "${MODE:-fast}"}
healthcheck = {command = "true", retries = 7}
skills_dir = "/skills"
mcp_servers = [{name = "notes", transport = "http", url = "http://localhost:1/mcp"}]
"""
STEPS = """\
multi_step_reward_strategy = "final"
[[steps]]
name = "one"
min_reward = 0.5
[[steps]]
name = "two"
agent = {timeout_sec = 5}
"""


def read(folder):
    suite, _ = read_folder(folder)
    assert not suite.unsupported_tasks, suite.unsupported_tasks
    (task,) = suite.tasks
    return task


def paths(files):
    return [file.path for file in files]


def test_every_key_reaches_the_task(tmp_path):
    task = read(harbor_task(tmp_path, EVERY_KEY, files={"environment/input/a.txt": "a"}))
    environment, (step,) = task.environment, task.steps
    assert (task.id, task.tags, task.keeps_processes) == ("team/Tâche_1", ("shell", "difficulty:hard"), True)
    assert (environment.image, environment.workdir) == ("example.com/app:1", "/app")
    sizes = (environment.millicores, environment.memory_bytes, environment.storage_bytes)
    assert sizes == (1500, 512 * MIB, 2048 * MIB)
    assert (environment.gpus, environment.gpu_types) == (1, ("H100",))
    assert (environment.env, environment.health_check) == (
        {"MODE": "${MODE:-fast}"},
        HealthCheck("true", retries=7),
    )
    assert paths(environment.inputs[0].files) == ["input/a.txt"]
    assert (step.timeout, step.user, step.network) == (90, "1000", Network(("*.example.com",)))
    grader = step.grader
    assert (grader.timeout, grader.user, grader.env, grader.network) == (
        30,
        "nobody",
        {"KEY": "${TOKEN}"},
        Network(),
    )
    assert (step.solution.env, step.collect) == ({"HINT": "é"}, (Hook("dump > out.txt", 60),))
    assert step.artifacts == (
        Artifact("/logs/artifacts"),
        Artifact("out.txt"),
        Artifact("/data", ("*.tmp",), "kept"),
    )
    assert task.mcp_servers == (McpServer("notes", McpTransport.HTTP, "http://localhost:1/mcp"),)
    assert (task.skills_folder, environment.ports, step.instruction) == ("/skills", (1,), "Do it.\n")
    assert not any("not a known key" in note for note in task.notes)


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.encode("utf-8-sig"), id="BOM"),
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(str.rstrip, id="no final newline"),
    ],
)
def test_a_task_has_one_digest_however_it_was_saved_and_wherever_it_is(tmp_path, save):
    texts = {"task.toml": EVERY_KEY, "instruction.md": "Écris\nici.\n"}
    clean, _ = read_folder(harbor_task(tmp_path / "a", files=texts))
    saved, _ = read_folder(harbor_task(tmp_path / "b", files={name: save(it) for name, it in texts.items()}))
    assert clean.tasks
    assert compute_suite_digest(saved) == compute_suite_digest(clean)


def test_legacy_spellings(tmp_path):
    toml = 'version = "1.0"\n[environment]\nmemory = "1.5G"\nstorage = "512m"\nallow_internet = false'
    environment = read(harbor_task(tmp_path, toml)).environment
    assert (environment.memory_bytes, environment.storage_bytes) == (1536 * MIB, 512 * MIB)
    assert environment.network == Network()


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        (
            "[agent]\ntimeout_secs = 9",
            "agent.timeout_secs is not a known key and has no effect; did you mean",
        ),
        ("[agent]\ncpus = 2", "did you mean it to stand under [environment]?"),
        ("[environment]\nmemory = 2048", "did you mean memory_mb?"),
    ],
)
def test_what_has_no_effect_is_noted(tmp_path, toml, words):
    (note,) = read(harbor_task(tmp_path, toml)).notes
    assert words in note


def test_canaries_and_ignored_files_are_excluded(tmp_path):
    files = {
        "instruction.md": "<!-- CANARY 1 -->\n# a canary\n\n# Title\nFeed the canary.",
        ".harborignore": "data\n",  # Harbor reads none outside tests/ and solution/
        "tests/.harborignore": "*.log\n",
        "tests/a/.harborignore": "!keep.log\n",
        "tests/a/keep.log": "",
        "tests/a/old.log": "",
        "tests/data": "",
    }
    (step,) = read(harbor_task(tmp_path, files=files)).steps
    assert step.instruction == "# Title\nFeed the canary.\n"
    assert paths(step.grader.uploads[0].files) == ["a/keep.log", "data", "test.sh"]


@pytest.mark.parametrize(
    ("dockerfile", "user"),
    [
        ("FROM a\nUSER app\n", "app"),
        ("FROM a AS build\nUSER app\nFROM b\n", None),
        ("FROM a AS build\nUSER app\nFROM build\n", "app"),
        ("ARG WHO=app\nFROM a\nARG WHO\nuser \\\n ${WHO}\n", "app"),
        ("FROM a\nRUN cat <<EOF\nUSER app\nEOF\n", None),
    ],
)
def test_the_images_own_user_runs_the_agent_and_the_grader(tmp_path, dockerfile, user):
    task = read(harbor_task(tmp_path, "", files={"environment/Dockerfile": dockerfile}))
    assert (task.steps[0].user, task.steps[0].grader.user, task.environment.inputs) == (user, user, ())


@pytest.mark.parametrize(
    ("files", "is_needed"),
    [
        ({}, False),
        ({"tests/test.sh": script("grep -q word /logs/agent/trajectory.json")}, True),
        ({"tests/grade.py": 'LOGS = Path("/logs")\nread(LOGS / "agent" / "trajectory.json")'}, True),
        ({"tests/judge.toml": 'input = "/logs/agent/trajectory.json"'}, True),
        (
            {
                "task.toml": SANDBOX + '[verifier]\nenvironment_mode = "separate"',
                "tests/Dockerfile": "FROM base",
                "tests/grade.py": 'read(f"{folder}/trajectory.json")',
            },
            True,
        ),
        ({"tests/grade.py": 'read("/app/trajectory.json")'}, False),
    ],
)
def test_the_trajectory_is_written_for_a_grader_that_reads_it(tmp_path, files, is_needed):
    assert read(harbor_task(tmp_path, files=files)).needs_trajectory is is_needed


def test_a_build_is_known_by_its_content(tmp_path):
    for name, data in (("a", "1"), ("b", "1"), ("c", "2")):
        harbor_task(tmp_path / name, "", files={"environment/Dockerfile": "FROM x", "environment/data": data})
    a, b, c = (task.environment.build for task in read_folder(tmp_path)[0].tasks)
    assert a == b != c


def test_steps_overlay_the_tasks_tests(tmp_path):
    files = {
        "instruction.md": None,
        "tests/shared.py": "",
        "steps/one/instruction.md": "First.",
        "steps/one/workdir/setup.sh": "true",
        "steps/two/instruction.md": "Second.",
        "steps/two/tests/test.sh": script("own"),
    }
    task = read(harbor_task(tmp_path, STEPS, files=files))
    one, two = task.steps
    assert (task.step_rule, one.min_rewards, one.timeout, two.timeout) == (
        StepRule.FINAL,
        {"reward": 0.5},
        None,
        5,
    )
    assert (paths(one.inputs[0].files), bool(one.setup), two.setup) == (["setup.sh"], True, None)
    first, second = (step.grader.uploads[0].files for step in task.steps)
    assert paths(first) == paths(second) == ["shared.py", "test.sh"]
    assert first[1].digest != second[1].digest


def test_a_separate_verifier_takes_the_agents_image_or_its_own(tmp_path):
    same = read(harbor_task(tmp_path / "a", SANDBOX + '[verifier]\nenvironment_mode = "separate"'))
    assert (same.is_graded_separately, same.grader_environment) == (True, None)
    assert same.steps[0].grader.uploads
    own = read(harbor_task(tmp_path / "b", SANDBOX + '[verifier.environment]\ndocker_image = "judge:1"'))
    assert (own.is_graded_separately, own.grader_environment.image) == (True, "judge:1")
    assert not own.steps[0].grader.uploads


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"task.toml": '[environment]\nos = "Windows"'}, "t/task.toml: environment.os is windows"),
        ({"task.toml": '[environment]\ntpu = {type = "v6e"}'}, "asks for a TPU"),
        ({"task.toml": '[environment]\ncpus = "many"'}, "t/task.toml: environment.cpus must be a number"),
        ({"task.toml": "[environment]\ncpus = nan"}, "environment.cpus"),
        ({"task.toml": '[environment]\nmemory = "1G"\nmemory_mb = 5'}, "disagree"),
        ({"task.toml": "[environment\n"}, "t/task.toml is not valid TOML"),
        ({"task.toml": "# é".encode("latin-1")}, "line 1 is not UTF-8"),
        ({"task.toml": 'artifacts = ["../x"]'}, "artifacts[0] has '..'"),
        ({"task.toml": 'artifacts = ["/logs"]'}, "overlaps the harness's /logs/verifier"),
        ({"task.toml": '[[steps]]\nname = "../up"'}, "steps[0].name must be the name of a folder"),
        (
            {"environment/docker-compose.yaml": "services: {main: {}, db: {}}"},
            "services.db has neither image nor build",
        ),
        ({"environment/docker-compose.yaml": "services: {main: {privileged: true}}"}, "sets privileged"),
        ({"instruction.md": None}, "t/instruction.md is missing"),
        ({"instruction.md": " \n"}, "t/instruction.md is empty"),
        ({"tests/test.sh": None}, "t/tests/test.sh is missing"),
        ({"tests/test.sh": "#!/bin/sh\r\ntrue\r\n"}, "t/tests/test.sh has Windows (CRLF) line ends"),
        ({"solution/solve.sh": "#!/bin/sh\r\ntrue\r\n"}, "t/solution/solve.sh has Windows (CRLF) line ends"),
        ({"tests/test.sh": "\ufeff#!/bin/sh\n"}, "byte order mark"),
        ({"tests/data": "version https://git-lfs.github.com/spec/v1\n" + "0" * 90}, "Git LFS pointer"),
        ({"checks.yaml": "version: 1"}, "would both grade the task"),
    ],
)
def test_what_cannot_run_is_rejected_by_name_and_the_rest_is_read(tmp_path, files, words):
    harbor_task(tmp_path / "t", files=files)
    harbor_task(tmp_path / "sound")
    suite, _ = read_folder(tmp_path)
    assert ([it.id for it in suite.tasks], [it.id for it in suite.unsupported_tasks]) == (["sound"], ["t"])
    assert words in suite.unsupported_tasks[0].reason
