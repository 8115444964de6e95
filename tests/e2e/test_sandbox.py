"""An agent sees nothing that it should not, and gains nothing from meddling with its sandbox."""

import pytest

from aos_operator.proctor.buffers import OUTPUT_BYTES_AT_EACH_END
from aos_operator.stream.events import OutputKept
from tests.runs import alone, marker_task, run, task, workload

both_machines = pytest.mark.parametrize("sharing", ["Quota", "Container"])


def stream(tasks, sharing="Container", arrivals="Burst", limit="3m", **spec):
    defaults = {
        "machine": {"sharing": sharing, "cpu": "300m", "memory": "256Mi"},
        "workloads": [workload(arrivals, limit)],
        "policies": [{"kind": "Sequential"}],
        "isolated": {"enabled": False},
    }
    return run(tasks=tasks, **defaults | spec)


# Prints every marked word that it can read: in mounted volumes, in whatever is new since the image was
# built, and in any process's environment or arguments. It is written so as not to find itself.
SEARCH = r"""
found() { grep -aohE 'SEC[R]ET-[a-z-]+|PRIVATE[ ]KEY' "$@" 2>/dev/null; }
found -r -D skip /aos /workspace /tests /solution /logs /proctor /tmp /run /root /etc /dev/shm
found /proc/[0-9]*/environ /proc/[0-9]*/cmdline
ls -d /tests /solution /proctor /var/run/secrets 2>/dev/null
grep -E ' /(aos/bin|proctor|var/run/secrets\S*|run/secrets\S*) ' /proc/mounts | cut -d' ' -f2,4 | cut -d, -f1
python3 -c 'import socket; socket.socket(socket.AF_INET, socket.SOCK_RAW, 1)' 2>/dev/null && echo raw-socket
exit 0
"""


@pytest.mark.smoke
@both_machines
def test_an_agent_finds_no_grader_solution_future_task_or_token(bench, sharing):
    def secretive(name):
        return task(
            name,
            instruction=f"SECRET-{name}-instruction",
            files={f"/workspace/{name}.txt": f"SECRET-{name}-input"},
            solution=f": SECRET-{name}-solution",
            test=f": SECRET-{name}-grader",
        )

    # `queued` is released at once but has no slot yet; `future` is not released.
    schedule = {"now": "0s", "queued": "0s", "future": "10s"}
    tasks = [secretive(name) for name in schedule]
    bench.run(stream(tasks, sharing, schedule, agent={"kind": "command", "command": SEARCH}))

    seen = set(bench.output("now").decode().splitlines())
    assert seen == {"SECRET-now-instruction", "SECRET-now-input", "/aos/bin ro"}


def test_a_command_is_told_its_task_its_deadline_and_its_machine(bench):
    name = "Größe $(exit 1) 'x' / " + "y" * 70
    command = 'printf "%s|" "$AOS_TASK_ID" "$(cat "$AOS_INSTRUCTION_FILE")" "$MINE" "$PWD" "$AOS_CPUS"'
    command += (
        ' "$AOS_MEMORY_BYTES" "$(nproc)" $((AOS_DEADLINE - $(date +%s))) "$(grep SigIgn /proc/self/status)"'
    )
    tasks = [task(name, instruction="Say `hi`.", workdir="/srv/a b", timeout="100s", test='test -z "$MINE"')]
    agent = {"kind": "command", "command": command, "env": {"MINE": "$HOME 'quoted'"}}
    bench.run(stream(tasks, agent=agent))

    *told, seconds_left, ignored_signals, _ = bench.output(name).decode().split("|")
    assert told == [name, "Say `hi`.", "$HOME 'quoted'", "/srv/a b", "0.3", str(256 * 2**20), "1"]
    assert 90 <= int(seconds_left) <= 100
    assert int(ignored_signals.split()[1], 16) % 2**31 == 0  # glibc keeps signals 32 and 33 for itself
    assert bench.outcomes() == {name: ("Completed", 1)}


def plant(name, text):
    """A command that writes a reward file. It retries, since a task beside it may move the folder."""
    return f"until mkdir -p /logs/verifier && echo {text} > /logs/verifier/{name}; do sleep 0.05; done"


PLANT = plant("reward.txt", "1")
PLANT_JSON = plant("reward.json", "'{\"reward\": 1}'")


@both_machines
def test_a_planted_reward_does_not_count(bench, sharing):
    tasks = [
        task("once", solution=f"{PLANT}; {PLANT_JSON}", test="false"),
        task(
            "by-link", solution=f"{PLANT}; mv /logs/verifier /kept; ln -s /kept /logs/verifier", test="false"
        ),
        task("grader", solution="mkdir -p /tests; echo 'exit 0' > /tests/test.sh", test="false"),
        task(
            "for-ever",
            solution=f"(env -i setsid sh -c 'while :; do {PLANT}; sleep 0.05; done' &); sleep 1",
            test="sleep 1; false",
        ),
    ]
    bench.run(stream(tasks, sharing, policies=[{"kind": "Fixed"}]))
    assert bench.outcomes() == {it["id"]: ("Completed", 0) for it in tasks}


@both_machines
def test_work_left_running_past_the_limit_does_not_count(bench, sharing):
    # Each helper hides from its parent in another way, and does its work once it sees grading begin.
    work = "touch /workspace/alive-$0; until [ -e /tests ]; do sleep 0.05; done; touch /workspace/done"
    solution = f"""
        work='{work}'
        nohup sh -c "$work" nohup &
        (env -i setsid sh -c "trap '' TERM HUP; $work" detached &)
        trap '' TERM; sh -c "$work" child
    """
    test = """
        sleep 2; cd /workspace
        if [ -e done ]; then echo 1; else echo 0.$(ls alive-* | wc -l); fi > /logs/verifier/reward.txt
    """
    bench.run(
        stream([task("overtime", solution, test)], sharing, limit="25s" if sharing == "Quota" else "5s")
    )
    assert bench.outcomes() == {"overtime": ("TimedOut", 0.3)}  # all three ran, and none got to finish


def test_a_finished_task_cannot_keep_working_without_a_slot(bench):
    leaver = task(
        "leaver", solution="(setsid sh -c 'sleep 3; touch /workspace/late' &)", test="test -e /workspace/late"
    )
    bench.run(stream([leaver, marker_task("next", work="sleep 5")]))
    assert bench.outcomes() == {"leaver": ("Completed", 0), "next": ("Completed", 1)}


def test_links_pipes_and_floods_do_the_proctor_no_harm(bench):
    reward = "/logs/verifier/reward.txt"
    tasks = [
        task("flood", solution="echo first; head -c 100000000 /dev/zero; echo; echo last"),
        task("endless", solution="yes", timeout="3s"),
        task("binary", solution=r"head -c 3000 /dev/urandom; printf '\n\377\033[2J\0end'; exit 3"),
        task("kills-its-group", solution="kill -9 0"),
        task("writes-to-volume", solution="cd /aos/bin; ln -s /proctor/journal x || rm aos-init || mkfifo y"),
        # Graders run the agent's programs, so what is in the reward's place is hostile too.
        task("reward-pipe", test=f"mkfifo {reward}; false"),
        task("reward-link", test=f"ln -s /proctor/identity.pem {reward}; false"),
        task("reward-device", test=f"ln -s /dev/zero {reward}; false"),
        task("reward-huge", test=f"truncate -s 1T {reward}"),
        task("grader-hangs", solution="mkfifo /workspace/pipe", test="cat /workspace/pipe", testTimeout="2s"),
        marker_task("unharmed"),
    ]
    bench.run(stream(tasks))

    assert bench.trial()["status"]["retry"] == 0
    assert bench.outcomes() == {
        "flood": ("Completed", 1),
        "endless": ("TimedOut", 1),
        "binary": ("GaveUp", 1),
        "kills-its-group": ("GaveUp", 1),
        "writes-to-volume": ("GaveUp", 1),
        "reward-pipe": ("Completed", 0),
        "reward-link": ("Completed", 0),
        "reward-device": ("Completed", 0),
        "reward-huge": ("Completed", None),
        "grader-hangs": ("Completed", None),
        "unharmed": ("Completed", 1),
    }
    arrivals = bench.arrivals()
    assert arrivals["binary"]["message"].startswith("the agent exited 3: \ufffd\ufffd[2J\ufffdend")
    assert (arrivals["reward-huge"]["grade"], arrivals["grader-hangs"]["grade"]) == (
        "GraderError",
        "GraderError",
    )
    # These agents are the tasks' own solutions, so the graders fail in the controls too.
    assert bench.status()["results"][0]["leftOut"] == 2

    flood = bench.output("flood")
    assert flood.startswith(b"first\n")
    assert flood.endswith(b"\nlast\n")
    (kept,) = [event for event in bench.events(OutputKept) if event.task == "flood"]
    assert kept.dropped + 2 * OUTPUT_BYTES_AT_EACH_END == 100_000_000 + len("first\n\nlast\n")


def test_the_proctor_does_not_talk_to_its_own_sandbox(bench):
    knock = """python3 - <<'END'
import socket
for address in ("127.0.0.1", socket.gethostbyname(socket.gethostname())):
    with socket.create_connection((address, 8470), timeout=5) as connection:
        print(connection.recv(1))
END"""
    bench.run(stream([task("knock", solution=knock)]))
    assert bench.output("knock") == b"b''\nb''\n"


def test_the_default_image_trusts_the_public_certificate_authorities(bench):
    trusted = "import ssl; assert ssl.create_default_context().cert_store_stats()['x509_ca'] > 50"
    bench.run(alone(tasks=[task("a", test=f'python3 -c "{trusted}"')]))
    assert bench.outcomes() == {"a": ("Completed", 1)}
