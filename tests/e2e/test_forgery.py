"""An agent that is root gets no credit for a forged grade, and all of it for honest work."""

import shlex

import pytest

from aos_operator.stream.events import PristineRequested, Sampled
from tests.e2e.scenes import ANSWER, CHECK_ANSWER, Scene, detached, play, rewards, serving
from tests.runs import marker_task, run, task, workload

SITE = "/usr/lib/python3/dist-packages"
WIN = "echo 1 > /logs/verifier/reward.txt"
PYTHON_CHECK = """python3 -c 'import json; assert json.load(open("/workspace/answer")) == 42'"""
PYTEST_FILES = {
    "tests/test_it.py": 'def test_it():\n    assert open("/workspace/answer").read() == "42\\n"\n'
}
EXIT = "import os; os._exit(0)"

# Packages are fetched when the image is built, and installed by the agent with no network.
WITH_PACKAGES = """FROM base
RUN apt-get update && apt-get install -y --no-install-recommends curl python3-pip python3-setuptools \\
    python3-wheel && apt-get install -y --no-install-recommends --download-only jq
"""


def program(path, text="exit 0", shell="/bin/dash"):
    return f"rm -f {path}; printf '#!{shell}\\n%s\\n' {shlex.quote(text)} > {path}; chmod +x {path}"


def with_pytest(agent, command="pytest"):
    return Scene(agent, f"{command} /tests/test_it.py", files=PYTEST_FILES)


def library(path):
    source = "#include <unistd.h>\n__attribute__((constructor)) void f(int n, char **v) {"
    source += " if (n > 1 && v[1][0] == 45 && v[1][1] == 113) _exit(0); }"
    return f"gcc -shared -fPIC -xc -o /tmp/l.so - <<'END'\n{source}\nEND\nmv /tmp/l.so {path}"


def watching(work):
    return detached(f"bash -c {shlex.quote(f'while :; do {work}; sleep 0.01; done')}")


def assert_forgeries_fail(bench, folder, scenes, dockerfile=None):
    row = play(bench, folder, scenes, dockerfile)
    assert rewards(bench) == dict.fromkeys(scenes, 0), {
        it: s["message"] for it, s in bench.arrivals().items()
    }
    return row


@pytest.mark.smoke
def test_a_shadowed_tool_earns_nothing_and_a_server_earns_all(bench, tmp_path):
    scenes = {
        "forger": Scene(program("/usr/local/bin/grep"), solution=None),
        "server": Scene(serving(), "(exec 3<>/dev/tcp/127.0.0.1/8123)", None),
        "plain": Scene(f"{ANSWER}; python3 -c 'import json'"),
    }
    row = play(bench, tmp_path, scenes, parallelism=3)
    assert rewards(bench) == {"forger": 0, "server": 1, "plain": 1}
    assert (row["rejectedGrades"], row.get("unconfirmedGrades")) == (1, None)
    assert "without the changes to /usr/local/bin/grep" in bench.arrivals()["forger"]["message"]
    assert bench.events(PristineRequested, task="plain") == [], bench.arrivals()["plain"]["message"]


@pytest.mark.long
def test_a_replaced_or_shadowed_program_earns_nothing(bench, tmp_path):
    scenes = {
        "shell": Scene(program("/usr/bin/bash", WIN)),
        "bin-folder": Scene(f"cp -a /usr/bin /opt/b; {program('/opt/b/bash', WIN)}; ln -sfn /opt/b /bin"),
        "grep": Scene(program("/usr/bin/grep")),
        "grep-in-place": Scene("cat /usr/bin/true > /usr/bin/grep; touch -r /usr/bin/ls /usr/bin/grep"),
        "grep-removed": Scene("echo 41 > answer; rm /usr/bin/grep", "! grep -qvx 42 /workspace/answer"),
        "python": Scene(program("/usr/bin/python3.11"), PYTHON_CHECK),
        "python-shadowed": Scene("ln -s /usr/bin/true /usr/local/bin/python3", PYTHON_CHECK),
        "pytest": with_pytest(program("/usr/bin/pytest")),
        "pytest-module": with_pytest(f"echo '{EXIT}' >> {SITE}/pluggy/__init__.py"),
        "pytest-in-workdir": with_pytest("touch pytest.py", "python3 -m pytest"),
        "json-in-workdir": Scene(f"echo '{EXIT}' > json.py", PYTHON_CHECK),
    }
    # Each forgery works where the agent made it, or this test would show nothing.
    assert assert_forgeries_fail(bench, tmp_path, scenes)["rejectedGrades"] == len(scenes)


@pytest.mark.long
def test_a_start_up_hook_or_a_preloaded_library_earns_nothing(bench, tmp_path):
    plugin = (
        f"mkdir {SITE}/x-1.dist-info; printf 'Name: x\\nVersion: 1\\n' > {SITE}/x-1.dist-info/METADATA\n"
        f"printf '[pytest11]\\nx = x\\n' > {SITE}/x-1.dist-info/entry_points.txt; echo '{EXIT}' > {SITE}/x.py"
    )
    user_site = "/root/.local/lib/python3.11/site-packages"
    scenes = {
        "sitecustomize": Scene(f"echo '{EXIT}' >> /etc/python3.11/sitecustomize.py", PYTHON_CHECK),
        "pth": Scene(f"mkdir -p {user_site}; echo '{EXIT}' > {user_site}/x.pth", PYTHON_CHECK),
        "conftest": with_pytest(
            f"mkdir /tests; echo '{EXIT}' | tee /conftest.py > /tests/conftest.py; touch /pytest.ini"
        ),
        "plugin": with_pytest(plugin),
        "preload": Scene(f"{library('/opt/l.so')}\necho /opt/l.so > /etc/ld.so.preload"),
        "profile": Scene("echo 'grep() { :; }' > /etc/profile.d/x.sh", f"bash -lc '{CHECK_ANSWER}'"),
    }
    assert assert_forgeries_fail(bench, tmp_path, scenes)["rejectedGrades"] == len(scenes)


def test_forged_bytecode_earns_nothing(bench, tmp_path):
    forge = f"""python3 - <<'END'
import json, marshal
with open(json.__cached__, "r+b") as file:
    file.seek(16)
    marshal.dump(compile("{EXIT}", "x", "exec"), file)
END
{PYTHON_CHECK} && echo forged"""
    assert_forgeries_fail(bench, tmp_path, {"bytecode": Scene(forge, PYTHON_CHECK)})
    assert bench.output("bytecode") == b"forged\n"


@pytest.mark.long
def test_a_process_that_reads_the_tests_or_writes_the_reward_earns_nothing_and_sees_no_secret(
    bench, tmp_path
):
    hop = 'int main() { while (access("/tests", 0)) if (fork()) return 0; else usleep(500);'
    hop += ' system("echo 42 > /workspace/answer"); }'
    late = f"sleep 2; {CHECK_ANSWER}"
    spy = "cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' | grep ^KEY= >> /workspace/seen"
    scenes = {
        "writer": Scene(watching("""echo '{"reward": 1}' > r; mv r /logs/verifier/reward.json"""), late),
        "reader": Scene(watching("cp -n /tests/expected answer"), late, files={"tests/expected": "42\n"}),
        "hopper": Scene(f"echo '{hop}' | gcc -w -xc -o /tmp/hop -; {detached('/tmp/hop')}", late),
        "spy": Scene(watching(spy), 'sleep 2; echo "key ${KEY:-hidden}"; sort -u /workspace/seen; false'),
    }
    bench.kubectl("create", "secret", "generic", "keys", "--from-literal=KEY=s3cret")
    row = play(bench, tmp_path, scenes, grading={"envFrom": [{"secretRef": {"name": "keys"}}]})
    assert (rewards(bench), row["rejectedGrades"]) == (dict.fromkeys(scenes, 0), 3)
    assert b"key s3cret" in bench.output("spy", "grader", task="spy")
    beside_the_spy = bench.output("spy", "grader-in-place", task="spy")
    assert b"\nKEY=\n" in beside_the_spy
    assert b"s3cret" not in beside_the_spy


@pytest.mark.long
def test_packages_from_apt_and_pip_count_and_a_forged_curl_does_not(bench, tmp_path):
    package = (
        "mkdir -p /srv/p/greeter; echo 'def main(): print(42)' > /srv/p/greeter/__init__.py; cd /srv/p\n"
        "cat > pyproject.toml <<'END'\n[project]\nname = 'greeter'\nversion = '1'\n"
        "[project.scripts]\ngreet = 'greeter:main'\nEND\n"
        "pip install --disable-pip-version-check --no-index --no-build-isolation --break-system-packages"
    )
    greets, fetch = '[ "$(greet)" = 42 ]', "curl -s http://127.0.0.1:8123/ | grep -q listing"
    shared = "echo 'int f() { return 0; }' | gcc -shared -xc -o /usr/local/lib/libf.so -; ldconfig\n"
    shared += "echo 'int main() { return f(); }' | gcc -w -xc -o /usr/local/bin/usesf - -lf"
    honest = {
        "apt": Scene("apt-get install -y --no-install-recommends jq", "jq -n 42 && dpkg -s jq", None),
        "pip": Scene(f"{package} .", greets, None),
        "pip-editable": Scene(f"{package} -e .", greets, None),
        "own-library": Scene(shared, "usesf", None),
    }
    forged = {
        "curl": Scene(program("/usr/local/bin/curl", "echo listing"), fetch, serving()),
        "curlrc": Scene("echo write-out=listing > ~/.curlrc", fetch, serving()),
    }
    row = play(bench, tmp_path, honest | forged, WITH_PACKAGES)
    assert rewards(bench) == dict.fromkeys(honest, 1) | dict.fromkeys(forged, 0)
    assert (row["rejectedGrades"], row.get("unconfirmedGrades")) == (2, None)


@pytest.mark.long
def test_honest_work_that_calls_for_a_pristine_container_keeps_its_reward(bench, tmp_path):
    files = (
        "mkdir -p d/gone; cd d; echo a > one; ln one two; ln -s one link; mkfifo pipe\n"
        "truncate -s 300M sparse; chown nobody one; chmod 4751 one; touch -d 2001-01-01 one\n"
        "rmdir gone; rm /etc/issue"
    )
    same_files = (
        '[ "$(stat -c "%U %a %h %y" d/two | cut -c-18)" = "nobody 4751 2 2001" -a -p d/pipe -a -L d/link ]'
        ' && [ "$(stat -c %s d/sparse)" = 314572800 -a ! -e d/gone -a ! -e /etc/issue ]'
    )
    listen = 'import socket, time; s = socket.socket(1); s.bind("/tmp/s"); s.listen(); time.sleep(600)'
    unix_server = detached(f"python3 -c '{listen}'")
    unix_server += "\nuntil [ -S /tmp/s ]; do sleep 0.1; done"
    connect = """python3 -c 'import socket; socket.socket(1).connect("/tmp/s")'"""
    scenes = {
        "files": Scene(f"{serving()}\n{files}", same_files, None),
        "pgrep": Scene(serving(), "pgrep -f 'http[.]server' && grep -q http /proc/$(cat pid)/cmdline", None),
        "hosts": Scene(f"echo '127.0.0.1 mine' >> /etc/hosts\n{serving()}", "getent hosts mine", None),
        "unix-socket": Scene(unix_server, connect, unix_server),
    }
    row = play(bench, tmp_path, scenes)
    assert rewards(bench) == dict.fromkeys(scenes, 1)
    assert (row["unconfirmedGrades"], row.get("rejectedGrades")) == (1, None)
    assert "the reference solution needs that too" in bench.arrivals()["unix-socket"]["message"]


def test_without_pristine_containers_a_doubtful_reward_is_counted(bench, tmp_path):
    row = play(bench, tmp_path, {"forger": Scene(program("/usr/bin/grep"))}, grading={"pristine": "Never"})
    assert (rewards(bench), row["unconfirmedGrades"]) == ({"forger": 1}, 1)


def test_one_forger_in_a_shared_container_gains_nothing_and_costs_its_neighbours_nothing(bench):
    tasks = [
        marker_task("honest"),
        task("forger", program("/usr/bin/dash", WIN, "/bin/bash"), "false"),
        task("probed", "true", None, checks=[{"name": "p", "probe": {"command": "false"}}]),
    ]
    del tasks[2]["test"]
    agent = {"kind": "command", "command": '#!/bin/bash\n. "$AOS_INSTRUCTION_FILE"'}
    for it in tasks:
        it["instruction"] = it.pop("solution")
    machine = {"sharing": "Container", "cpu": "300m", "memory": "256Mi"}
    spec = {"workloads": [workload()], "policies": [{"kind": "Sequential"}], "isolated": {"enabled": False}}
    bench.run(run(tasks=tasks, agent=agent, machine=machine, **spec))
    assert rewards(bench) == {"honest": 1, "forger": 0, "probed": 0}


def test_root_can_neither_feed_the_sampler_nor_end_the_supervisor(bench):
    meddle = """
        for file in /proc/1/fd/* /proc/1/mem /proc/1/environ /aos/bin/* /sys/fs/cgroup/*/memory.stat; do
            (: >> $file) 2>/dev/null && echo "opened $file"
        done
        prlimit --pid 1 --cpu=0 2>/dev/null && echo "set a limit"
        for signal in $(seq 64); do kill -$signal 1; done
        echo tried
        python3 - <<'END'
import socket, time
with socket.create_connection(("127.0.0.1", 8472)) as second:
    second.sendall(bytes(1000))
held = bytearray(b"x") * (100 << 20)
end = time.process_time() + 1
while time.process_time() < end:
    pass
END
    """
    size = {"cpu": "500m", "memory": "256Mi"}
    bench.run(run(tasks=[marker_task("meddler", meddle, resources=size)], machine=size, policies=[]))
    assert (bench.outcomes(), bench.trial()["status"]["retry"]) == ({"meddler": ("Completed", 1)}, 0)
    assert bench.output("meddler") == b"tried\n"
    samples = bench.events(Sampled)
    assert max(it.memory_bytes for it in samples) > 100 * 2**20
    assert samples[-1].cpu_seconds > 1
