"""Tasks in other people's formats, pushed from a folder."""

import json
import tempfile
from pathlib import Path

import pytest

from aos_operator.sdk.embedded import build_desktop_image
from aos_operator.stream.events import Scheduled
from aos_operator.suites.task import DEFAULT_IMAGE, DESKTOP_IMAGE
from tests.ale_tasks import ale_task, main_py
from tests.runs import run, workload
from tests.task_folders import SANDBOX, aos_workload, harbor_task, rewarding, script, stream_task, write

ALONE = {"policies": [], "parallelism": 3}


def test_harbor_users_variables_health_servers_and_rewards(bench, tmp_path):
    toml = f"""{SANDBOX}workdir = "/srv/job"
env = {{MODE = "${{MODE:-plain}}"}}
healthcheck = {{command = "echo x >> /tmp/tries; [ $(wc -l < /tmp/tries) -ge 2 ]", interval_sec = 0.1}}
[agent]
user = "nobody"
[verifier]
user = 1
env = {{KEY = "${{TOKEN}}"}}
"""
    solution = 'echo "$(id -un) $PWD $MODE $(cat in/put) ${KEY-} ${TOKEN-}" > /tmp/seen\n'
    solution += "setsid sleep 777 &>/dev/null &"
    test = """\
set -ex
[ "$(cat /tmp/seen)" = "nobody /srv/job plain é  " ]
[ "$(id -u) $KEY $(wc -l < /tmp/tries)" = "1 s3cret 2" ]
pgrep -fx "sleep 777"
printf '\\xef\\xbb\\xbf{"speed": 0.1, "accuracy": 0.75}\\r\\n' > /logs/verifier/reward.json
"""
    harbor_task(
        tmp_path / "all", toml, solution, files={"environment/in/put": "é", "tests/test.sh": script(test)}
    )
    sick = 'healthcheck = {command = "echo no database; false", interval_sec = 0.1}'
    harbor_task(tmp_path / "sick", SANDBOX + sick)
    harbor_task(tmp_path / "nan", files={"tests/test.sh": script("echo NaN > /logs/verifier/reward.txt")})
    harbor_task(tmp_path / "crlf", files={"tests/test.sh": script("bash /tests/a"), "tests/a": "true\r\n"})
    bench.kubectl("create", "secret", "generic", "keys", "--from-literal=TOKEN=s3cret")
    grading = {"rewardKey": "accuracy", "envFrom": [{"secretRef": {"name": "keys"}}]}
    ended = bench.run_suite(run(grading=grading, retries=0, **ALONE), tmp_path)

    arrivals = bench.arrivals()
    assert arrivals["all"].get("reward") == 0.75, bench.output("all", "grader", task="all")
    assert (arrivals["sick"]["outcome"], "no database" in arrivals["sick"]["message"]) == (
        "InfrastructureError",
        True,
    )
    assert (arrivals["nan"]["grade"], "'NaN'" in arrivals["nan"]["message"]) == ("GraderError", True)
    assert "CRLF line ends" in arrivals["crlf"]["message"]
    assert ended["suiteDigest"].startswith("sha256:")


def test_harbor_steps_in_place_and_with_a_separate_verifier(bench, tmp_path):
    def steps(head, second_passes):
        toml = head + SANDBOX + "".join(f'[[steps]]\nname = "{it}"\nmin_reward = 1\n' for it in "abc")
        tests = {"a": '[ "$(cat log)" = "set a" ]', "b": second_passes, "c": "true"}
        files = {"instruction.md": None, "steps/a/workdir/setup.sh": "printf set > log"}
        for name, test in tests.items():
            files[f"steps/{name}/instruction.md"] = f"Step {name}."
            files[f"steps/{name}/solution/solve.sh"] = script(
                f"[ -e /tests/test.sh ] || printf ' {name}' >> log"
            )
            files[f"steps/{name}/tests/test.sh"] = rewarding(test)
        return {"toml": toml, "solution": None, "test": None, "files": files}

    separate = """artifacts = ["log", "dump"]
[verifier]
environment_mode = "separate"
user = "nobody"
collect = [{command = "touch dump undeclared"}]
"""
    harbor_task(tmp_path / "stops", **steps("", "false"))
    harbor_task(
        tmp_path / "apart", **steps(separate, '[ "$(cat log)" = "set a b" -a -e dump -a ! -e undeclared ]')
    )
    bench.run_suite(run(**ALONE), tmp_path)

    assert {name: (it["reward"], it["message"]) for name, it in bench.arrivals().items()} == {
        "stops": (0.5, "the steps gave 1, 0, and b missed its minimum"),
        "apart": (1, "the steps gave 1, 1, 1"),
    }


@pytest.mark.smoke
def test_an_aos_bench_workload_keeps_its_schedule_variables_and_legacy_reward_path(bench, tmp_path):
    long = "wildbench-02_Code_Intelligence_task_6_".ljust(73, "z")
    files = stream_task(
        "legacy", "setsid sleep 777 &>/dev/null &", "! pgrep -fx 'sleep 777'", "/logs/verifier"
    )
    files |= stream_task("silent") | {"tasks/silent/tests/test.sh": script('ls "$AOS_TESTS_DIR/test.sh"')}
    aos_workload(tmp_path / "heavy/w", {long: 0, "legacy": 100, "silent": 200}, files=files)
    manifest = run(suite={"timeScale": 0.01}, isolated={"enabled": False})
    (row,) = bench.run_suite(manifest, tmp_path)["results"]

    arrivals = bench.arrivals()
    assert (row["tier"], bench.status()["machine"]["sharing"]) == ("heavy", "Container")
    due = {it.task: it.due for it in bench.events(Scheduled)}
    assert due == {long: 0, "legacy": 1, "silent": 2}
    assert all(arrivals[it]["releasedSeconds"] >= due[it] for it in due)
    # The reward that one grader left at the legacy path is not the next one's.
    assert [arrivals[it].get("reward") for it in (long, "legacy", "silent")] == [1, 1, None]


@pytest.fixture
def data(bench):
    """A folder that pods can claim as `data`."""
    name, access = bench.kubectl.namespace, {"accessModes": ["ReadOnlyMany"], "storageClassName": ""}
    with tempfile.TemporaryDirectory(dir=bench.home.node) as folder:
        Path(folder).chmod(0o755)
        volume = access | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": folder}}
        claim = access | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": name}
        bench.kubectl.apply(
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume},
            {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": {"name": "data"},
                "spec": claim,
            },
        )
        yield Path(folder)
        bench.kubectl("delete", "persistentvolume", name, "--wait=false")


def test_explain_shows_the_traceback_of_an_ale_start_hook(bench, data, tmp_path):
    main = main_py(start="raise RuntimeError('no licence')")
    ale_task(tmp_path / "suite", main, {"vm": {"snapshot": "cpu-free-ubuntu", "timeout": 120}})
    write(data / "sums/add/base", {"input/numbers": "3+4", "software/add": "true", "reference/sum": "7"})
    suite = {
        "data": {"claimName": "data"},
        "defaults": {"image": DEFAULT_IMAGE, "resources": {"cpu": "250m"}},
    }
    (file := tmp_path / "run.json").write_text(json.dumps(run(suite=suite, agent={"kind": "noop"}, **ALONE)))
    assert bench.aosctl("run", file, "--suite", tmp_path / "suite").returncode == 1

    text = bench.aosctl("explain", "run", "--task", "sums/add").stdout
    print(text)
    assert "the task's set-up. Its last lines:" in text
    assert "raise RuntimeError('no licence')" in text


def test_an_ale_task_sees_its_input_and_never_its_reference_or_grader(bench, data, tmp_path):
    main = main_py(variants=("base", "hard"))
    small = {"vm": {"snapshot": "cpu-free-ubuntu", "timeout": 120}}
    ale_task(tmp_path, main, small)
    for variant, total in (("base", "7"), ("hard", "8")):
        files = {"input/numbers": "3+4", "software/add": "#!/bin/sh\necho $(($1))", "reference/sum": total}
        write(data / "sums/add" / variant, files)
    agent = """\
cat "$AOS_INSTRUCTION_FILE"
cd /media/user/data/agenthle/sums/add/* && software/add $(cat input/numbers) > output/sum
find /media /aos /tests /tmp -name reference -o -name main.py 2>/dev/null
exit 0
"""
    suite = {
        "data": {"claimName": "data"},
        "defaults": {"image": DEFAULT_IMAGE, "resources": {"cpu": "250m"}},
    }
    bench.run_suite(run(suite=suite, agent={"kind": "command", "command": agent}, **ALONE), tmp_path)

    assert bench.outcomes() == {"sums/add": ("Completed", 1), "sums/add@hard": ("Completed", 0)}
    (label,) = (
        it["metadata"]["labels"]
        for it in bench.kubectl.items("taskarrivals")
        if it["spec"]["task"] == "sums/add"
    )
    said = bench.output("sums/add", task=label["aos-operator.dev/task"]).decode()
    assert "Add up café base." in said
    assert ("noise" in said, "/reference" in said, "main.py" in said) == (False, False, False)


# As ALE's tasks do, it names the display itself and leaves the program running.
OPEN_TERMINAL = """
folder = task.metadata["remote_output_dir"]
await session.run_command(f"cd {folder}; DISPLAY=:0 setsid xterm -maximized -e bash &>/dev/null &")
await session.run_command("/aos/bin/cua --await 0")
"""


@pytest.mark.long
def test_ales_tasks_get_a_desktop_and_those_that_need_it_are_reported_apart(bench, data, tmp_path):
    """The agent answers one task through its terminal, and the other only if that has a screen too."""
    build_desktop_image()
    small = {"vm": {"snapshot": "cpu-free-ubuntu", "timeout": 120, "network": {"mode": "off"}}}
    ale_task(tmp_path, card=small)
    main = main_py(start=OPEN_TERMINAL, task="sums/type")
    ale_task(tmp_path, main, small | {"taskPrompt": "Use the terminal's GUI."}, task="sums/type")
    for name in ("add", "type"):
        write(data / "sums" / name / "base", {"input/numbers": "3+4", "reference/sum": "7"})
    agent = """\
if [ "$AOS_TASK_ID" = sums/type ]; then /aos/bin/cua --settle type '{"text": "echo 7 > sum\\n"}'
else /aos/bin/cua get_screen_size | grep 1024 && echo 7 > /media/user/data/agenthle/sums/add/base/output/sum
fi
"""
    size = {"cpu": "450m", "memory": "256Mi"}
    manifest = run(
        suite={"data": {"claimName": "data"}, "defaults": {"image": DESKTOP_IMAGE, "resources": size}},
        agent={"kind": "command", "command": agent},
        machine={"cpu": "1", "memory": "512Mi"},
        workloads=[workload()],
        policies=[{"kind": "Unbounded"}],
    )
    bench.run_suite(manifest, tmp_path)
    report = json.loads(bench.aosctl("report", "run", "--output", "json").stdout)
    assert [(it["tag"], it["result"]["streamScore"], it["result"]["delta"]) for it in report["subsets"]] == [
        ("needs:command-line", 100, 0),
        ("needs:desktop", 100, 0),
    ]
    assert report["card"]["desktopTasks"] == "sums/type"


def test_solutions_in_one_container_find_their_files_where_harbor_puts_them(bench, tmp_path):
    for name in ("plum", "pear"):
        solution, test = f"cp /solution/answer /tmp/{name}", f"grep -qx {name} /tmp/{name}"
        harbor_task(tmp_path / name, solution=solution, test=test, files={"solution/answer": name})
    machine = {"sharing": "Container", "cpu": "250m", "memory": "128Mi"}
    manifest = run(machine=machine, workloads=[workload()], policies=[{"kind": "Sequential"}], parallelism=3)
    (row,) = bench.run_suite(manifest, tmp_path)["results"]
    assert (row["isolatedScore"], row["streamScore"]) == (100, 100)
