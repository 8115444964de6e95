"""Ordinary images and ordinary outputs give a right answer its reward."""

import pytest

from tests.e2e.scenes import ANSWER, SIZE, Scene, build, play, rewards, serving
from tests.runs import run
from tests.task_folders import harbor_task, write

SEPARATE = '[verifier]\nenvironment_mode = "separate"\n'
SERVES = "(exec 3<>/dev/tcp/127.0.0.1/8123)"


def test_links_inside_an_artifact_stay_and_those_that_leave_are_dropped(bench, tmp_path):
    links = (
        "mkdir -p out/lib out/bin out/example/node_modules; ln -s ../.. out/example/node_modules/self\n"
        "echo 'WORD = 42' > out/lib/words.py; echo 'import words' > out/lib/main.py; ln -s lib out/lib64\n"
        "ln -s ../lib/main.py out/bin/run; ln -s /etc/passwd out/absolute; ln -s lib/../../.. out/relative\n"
        "cd out; git init -q; git add bin lib64; git -c user.name=a -c user.email=a@example.com commit -qm a"
    )
    kept = (
        "cd out && python3 bin/run && [ -L example/node_modules/self -a ! -L absolute -a ! -L relative ]"
        " && git diff --quiet"
    )
    play(
        bench,
        tmp_path,
        {"links": Scene(links, kept, toml=SEPARATE)},
        grading={"artifacts": ["/workspace/out"]},
    )
    assert rewards(bench) == {"links": 1}
    assert "2 link(s) that leave the artifacts were dropped" in bench.arrivals()["links"]["message"]


def test_hooks_run_in_bash_and_one_that_fails_is_named(bench, tmp_path):
    health = '[environment.healthcheck]\ncommand = "[[ -d /tmp ]]"\nretries = 1\n'
    hooks = (
        '[[verifier.collect]]\ncommand = "set -o pipefail; echo 42 | cat > answer"\n'
        '[[verifier.collect]]\ncommand = "echo no dump >&2; exit 3"\n'
    )
    home = '[environment.env]\nHOME = "/tmp/me"\n[agent]\nuser = "nobody"\n'
    scenes = {
        "hooks": Scene("true", toml=health + hooks),
        "home": Scene("echo $HOME $(id -un) > /tmp/who", "grep -qx '/tmp/me nobody' /tmp/who", toml=home),
    }
    play(bench, tmp_path, scenes)
    assert rewards(bench) == {"hooks": 1, "home": 1}
    assert "a collect hook exited 3: no dump" in bench.arrivals()["hooks"]["message"]


def test_a_timeout_stops_the_agent_and_spares_its_server(bench, tmp_path):
    work = f"{serving()}\nbash -c 'until [ -e /tmp/graded ]; do sleep 0.1; done; true' in-front"
    scene = Scene(work, f"{SERVES} && ! pgrep -f 'in-[f]ront'", None, toml="[agent]\ntimeout_sec = 20\n")
    play(bench, tmp_path, {"server": scene})
    assert bench.outcomes() == {"server": ("TimedOut", 1)}


@pytest.mark.long
def test_an_entrypoint_runs_beside_the_commands_as_the_images_user(bench, tmp_path):
    def with_entrypoint(name, start, solution, test, more=""):
        dockerfile = f'FROM base\nCOPY start /start\nRUN chmod +x /start\n{more}\nENTRYPOINT ["/start"]\n'
        files = {"environment/Dockerfile": dockerfile, "environment/start": f"#!/bin/sh\n{start}\n"}
        harbor_task(tmp_path / name, SIZE, solution, test, files)

    as_dev = "RUN useradd dev && chown dev /workspace && mkdir -p /tests/data && echo 42 > /tests/data/it"
    as_dev += "\nUSER dev"
    with_entrypoint("stays", "exec python3 -m http.server --bind 127.0.0.1 8123", SERVES, SERVES)
    with_entrypoint("drops-root", 'exec setpriv --reuid=nobody "$@"', ANSWER, "[ -O answer -a $UID = 0 ]")
    with_entrypoint(
        "as-dev",
        'sleep 3; touch log; exec "$@"',
        "[ -O log ] && echo 42 >> log",
        "cmp log /tests/data/it",
        as_dev,
    )
    with_entrypoint("fails", "echo no licence; exit 4", "true", "true")
    build(tmp_path)
    bench.run_suite(run(policies=[], parallelism=2, retries=0), tmp_path)

    done = ("Completed", 1)
    assert bench.outcomes() == {
        "stays": done,
        "drops-root": done,
        "as-dev": done,
        "fails": ("InfrastructureError", None),
    }
    assert "the image's entrypoint exited 4: no licence" in bench.arrivals()["fails"]["message"]


def test_an_image_needs_no_shell_and_no_tar(bench, tmp_path):
    python = "#!/usr/bin/python3.11\n"
    only_python = "RUN find /usr/bin /usr/sbin ! -type d ! -name python3.11 -delete"
    toml = f'artifacts = ["/workspace/out"]\n{SIZE}[agent]\nuser = "nobody"\n{SEPARATE}'
    files = {
        "task.toml": toml,
        "instruction.md": "Do it.\n",
        "environment/Dockerfile": f"FROM base\nRUN chmod 777 /workspace\n{only_python}\n",
        "solution/solve.sh": f"{python}open('out', 'w').write('1')\n",
        "tests/test.sh": f"{python}open('/logs/verifier/reward.txt', 'w').write(open('out').read())\n",
    }
    build(write(tmp_path / "bare", files))
    bench.run_suite(run(policies=[]), tmp_path / "bare")
    assert bench.outcomes() == {"bare": ("Completed", 1)}
