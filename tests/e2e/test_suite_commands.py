"""aosctl suite build, push and check --run, and suite.git."""

import json
import subprocess
import sys
from pathlib import Path

from aos_operator.suites.task import DEFAULT_IMAGE
from tests.runs import run
from tests.task_folders import aos_workload, harbor_task, script, stream_task

DOCKERFILE = """\
FROM somebody/private:1
COPY start /start
RUN chmod +x /start && useradd --create-home app
USER app
WORKDIR /home/app
ENTRYPOINT ["/start"]
"""


def build(folder):
    command = [Path(sys.executable).with_name("aosctl"), "suite", "build", folder, "--base", DEFAULT_IMAGE]
    done = subprocess.run([*command, "-o", "json"], capture_output=True, text=True, timeout=400)
    return done.returncode, {it["tasks"][0]: it for it in json.loads(done.stdout)["images"]}


def test_a_dockerfile_is_built_once_and_runs_with_its_entrypoint_user_and_folder(bench, tmp_path):
    start = script(f'echo {bench.kubectl.namespace} > /tmp/started; exec "$@"')
    files = {"environment/Dockerfile": DOCKERFILE, "environment/start": start}
    test = '[ -s /tmp/started -a "$(stat -c %U /home/app/done)" = app ]'
    harbor_task(tmp_path / "good", "[environment]\ncpus = 0.25", test=test, files=files)
    harbor_task(tmp_path / "bad", "", files={"environment/Dockerfile": "FROM x\nRUN exit 7\n"})

    code, images = build(tmp_path)
    assert (code, images["good"]["state"], images["bad"]["state"]) == (1, "built", "failed")
    assert "exit status 7" in images["bad"]["message"]
    code, again = build(tmp_path / "good")
    assert (code, again["good"]["state"], again["good"]["image"]) == (0, "cached", images["good"]["image"])

    digest = bench.aosctl("suite", "push", tmp_path).stdout.strip()
    bench.run(run(suite={"digest": digest, "select": {"exclude": ["bad"]}}, policies=[]))
    assert bench.outcomes() == {"good": ("Completed", 1)}


def test_a_run_builds_what_is_missing_without_root_and_keeps_the_files_owners(bench, tmp_path):
    dockerfile = f"""\
FROM somebody/private:1
COPY --chown=7:8 name /copied
RUN echo {bench.kubectl.namespace} && cat /proc/self/uid_map > /ids && chown 100000:5 /ids \\
    && chmod 4644 /ids && rm -r /usr/share/doc /etc/issue && mkdir /usr/share/doc
"""
    test = (
        '[ "$(stat -c %u:%g:%a /copied /ids /etc/shadow | xargs)" = "7:8:644 100000:5:4644 0:42:640" ]'
        ' && grep -Eq "^ *0 +[1-9]" /ids && [ ! -e /etc/issue -a -z "$(ls /usr/share/doc)" ]'
    )
    files = {"environment/Dockerfile": dockerfile, "environment/name": "x"}
    harbor_task(tmp_path / "tasks/good", "[environment]\ncpus = 0.25", test=test, files=files)
    (tmp_path / "tasks/good/environment/name").chmod(0o644)
    harbor_task(tmp_path / "tasks/bad", "", files={"environment/Dockerfile": "FROM x\nRUN exit 7\n"})

    def needs():
        tasks = json.loads(bench.aosctl("suite", "check", tmp_path / "tasks", "-o", "json").stdout)["tasks"]
        return {it["id"] for it in tasks if it["needs"]}

    assert needs() == {"good", "bad"}
    (tmp_path / "run.json").write_text(json.dumps(run(policies=[])))
    done = bench.aosctl("run", tmp_path / "run.json", "--suite", tmp_path / "tasks", "--base", DEFAULT_IMAGE)
    assert (done.returncode, 'exclude: ["bad"]' in done.stderr) == (1, True), done.stderr
    assert (needs(), bench.kubectl.items("benchmarkruns")) == ({"bad"}, [])

    bench.run_suite(run(suite={"select": {"exclude": ["bad"]}}, policies=[]), tmp_path / "tasks")
    assert bench.outcomes() == {"good": ("Completed", 1)}


def test_a_proof_finds_a_grader_that_always_passes_and_two_tasks_that_write_one_file(bench, tmp_path):
    files = stream_task("a", "echo a > out", "grep -qx a out") | stream_task(
        "b", "echo b > out", "grep -qx b out"
    )
    aos_workload(
        tmp_path / "w", {"a": 0, "b": 500, "lax": 900}, files=files | stream_task("lax", test="true")
    )
    (tmp_path / "template.yaml").write_text(json.dumps(run(parallelism=3)))
    done = bench.aosctl(
        "suite", "check", tmp_path, "--run", "--template", tmp_path / "template.yaml", "-o", "json"
    )

    assert done.returncode == 1, done.stderr
    proof = json.loads(done.stdout)["proof"]
    assert [(it["id"], it["proven"], it["noop"]) for it in proof["tasks"]] == [
        ("a", True, 0),
        ("b", True, 0),
        ("lax", False, 1),
    ]
    ((failure,),) = (it["failures"] for it in proof["workloads"])
    assert (failure["id"], "writes the same file" in failure["reason"]) == ("a", True)
    assert all("deletionTimestamp" in it["metadata"] for it in bench.kubectl.items("benchmarkruns"))

    # The passes alone were stored, so a preflight runs only the workload, twice since it fails.
    hurried = {"builtin": "tiny", "timeScale": 0.002}
    status = bench.run_suite(
        run(suite=hurried, agent={"kind": "noop"}, preflight=True, parallelism=3), tmp_path
    )
    assert (status["preflight"]["trialsRun"], status["preflight"]["leftOutTasks"][0]["task"]) == (2, "a")


def test_a_suite_that_cannot_be_had_fails_the_run_and_says_why(bench):
    sources = {
        "pushed": {"digest": "sha256:" + "0" * 64},
        "cloned": {"git": {"url": "https://example.com/a"}},
    }
    bench.kubectl.apply(*(run(name, suite=source) for name, source in sources.items()))
    assert "aosctl suite push" in bench.ended("pushed")["message"]
    assert "git.allowedHosts" in bench.ended("cloned")["message"]
