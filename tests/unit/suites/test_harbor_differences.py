"""Tasks that a difference from Harbor would misgrade are refused, and those that only look so are not."""

import subprocess

import pytest

from aos_operator.suites.folder import read_folder
from aos_operator.suites.task import Grader
from tests.task_folders import SANDBOX, harbor_task, script

SEPARATE = f'{SANDBOX}[verifier]\nenvironment_mode = "separate"\n'


def refusal(folder, **parts):
    suite, _ = read_folder(harbor_task(folder / "t", **parts))
    return "".join(it.reason for it in suite.unsupported_tasks)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("echo ready > /proc/1/fd/1", "PID 1"),
        ("tr '\\0' '\\n' < /proc/1/environ", "PID 1"),
        ("kill -HUP 1", "PID 1"),
        ("true && kill -s USR1 1; true", "PID 1"),
        ('[ "$(ps -p 1 -o comm=)" = nginx ]', "PID 1"),
        ("python3 - <<END\nos.kill(1, signal.SIGHUP)\nEND", "PID 1"),
        ("python3 -c 'socket.socket(socket.AF_INET, socket.SOCK_RAW, 1)'", "CAP_NET_RAW"),
        ("timeout 5 tcpdump -ni lo -w out &", "CAP_NET_RAW"),
        ("cat > a <<END\ntext\nEND\nif ping -c 1 localhost; then :; fi", "CAP_NET_RAW"),
    ],
)
@pytest.mark.parametrize("path", ["solution/solve.sh", "tests/helper.sh"])
def test_a_script_that_needs_what_a_sandbox_lacks_is_refused(tmp_path, path, line, cause):
    reason = refusal(tmp_path, files={path: script(line)})
    assert cause in reason
    assert f" of {path} " in reason


@pytest.mark.parametrize(
    "line",
    [
        "grep docker /proc/1/cgroup",
        "cat /proc/12/cmdline /app/fake/proc/1/cmdline",
        "assert '/proc/1/fd/1' in config",
        "# kill -HUP 1",
        "true # see /proc/1/environ",
        "kill -1 $pid; kill %1; kill 123; kill -0 1; ps -p 12",
        "cat > run.sh <<'END'\ntcpdump -i eth0 port 80\nkill -HUP 1\nEND",
        "echo 'tcpdump -i eth0' > answer; tcpdump -r in.pcap; tcpdump -i lo -d port 80",
        "mysqladmin ping -h localhost",
        "socket(AF_NETLINK, SOCK_RAW)",
        "echo 0.5 > /logs/verifier/reward.txt; echo 7 > /logs/verifier/count.txt",
        "echo 1 2> /logs/verifier/reward.txt",
        """echo '{"reward": 1, "tests": 30}' > /logs/verifier/reward.json""",
    ],
)
def test_a_script_that_only_looks_so_is_accepted(tmp_path, line):
    assert refusal(tmp_path, solution=line, files={"tests/test.sh": script(line)}) == ""


@pytest.mark.parametrize(
    "line",
    [
        "echo 100 > /logs/verifier/reward.txt",
        'false || echo "-1" | tee /logs/verifier/reward.txt',
        """echo '{"reward": 1.5}' >/logs/verifier/reward.json""",
    ],
)
@pytest.mark.parametrize("in_image", [False, True])
def test_a_reward_out_of_range_is_refused(tmp_path, line, in_image):
    files = {"tests/test.sh": script(line), "tests/Dockerfile": "FROM a\n" if in_image else None}
    reason = refusal(tmp_path, toml=SEPARATE, files=files)
    assert "line 2 of tests/test.sh writes the reward" in reason
    assert "from 0 to 1" in reason


@pytest.mark.parametrize("path", ["/tests/out.txt", "/logs/verifier/a/out"])
@pytest.mark.parametrize(
    "line",
    ["echo 1 >> {}", "cat > '{}' <<END\nEND", "date | tee -a {}", "cp a {} && true", "open('{}', 'w')"],
)
def test_a_file_left_for_the_tests_in_a_cleared_folder_is_refused(tmp_path, line, path):
    reason = refusal(tmp_path, solution=line.format(path), test=f"[ -s {path} ]")
    assert f"line 2 of solution/solve.sh writes {path}" in reason


@pytest.mark.parametrize(
    "parts",
    [
        {"solution": "touch /app/tests/a $HOME/tests/a", "test": "[ -e /app/tests/a -a -e /tests/a ]"},
        {"solution": "cp /tests/a b", "test": "cmp /tests/a b"},
        {"solution": "touch /tests/a", "test": "[ -e /tests/ab -a -e /app/tests/a ]"},
        {"solution": "touch /tests/a", "test": "[ -e /tests/a ]", "files": {"tests/a": "own"}},
        {"solution": "touch /tests/a", "test": "date > /tests/a; [ -s /tests/a ]"},
        {"solution": "touch /tests/a", "test": "[ -e /tests/a ]", "toml": SEPARATE},
        {"solution": "echo 1 > /logs/verifier/reward.json", "test": "[ ! -e /logs/verifier/reward.json ]"},
    ],
)
def test_a_write_that_changes_no_grade_is_accepted(tmp_path, parts):
    assert refusal(tmp_path, **parts) == ""


@pytest.mark.parametrize(
    ("lines", "is_refused"),
    [
        ('ENTRYPOINT ["/sbin/init"]', True),
        ("entrypoint exec /lib/systemd/systemd --system", True),
        ('ADD s6-overlay.tar.xz /\nENTRYPOINT ["/init"]', True),
        ('ENTRYPOINT ["/init"]', False),
        ('ENTRYPOINT ["/usr/bin/tini", "--"]', False),
        ('CMD ["/sbin/init"]\nENTRYPOINT []', False),
        ('ENTRYPOINT ["/sbin/init"]\nFROM b', False),
    ],
)
def test_an_entrypoint_that_must_be_pid_1_is_refused(tmp_path, lines, is_refused):
    reason = refusal(tmp_path, toml="", files={"environment/Dockerfile": f"FROM a\n{lines}\n"})
    assert ("must be PID 1" in reason) if is_refused else not reason


def test_a_test_that_reads_its_output_finds_it_in_harbors_file(tmp_path):
    test = script("echo out; echo error >&2; grep -c . /logs/verifier/test-stdout.txt > count; exit 3")
    harbor_task(tmp_path / "reads", files={"tests/test.sh": test})
    harbor_task(tmp_path / "usual")
    reads, usual = (it.steps[0].grader.command for it in read_folder(tmp_path)[0].tasks)
    assert usual == Grader(1).command

    (tmp_path / "test.sh").write_text(test.replace("/logs/verifier", "."))
    (tmp_path / "test.sh").chmod(0o755)
    command = ["sh", "-c", reads.replace("/logs/verifier", ".").replace("/tests", ".")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, (tmp_path / "count").read_text()) == (3, "out\nerror\n", "2\n")
