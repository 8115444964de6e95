"""Harbor tasks with Compose services, on real pods. Every agent is a stand-in."""

import pytest
import yaml

from aos_operator.suites.task import DEFAULT_IMAGE
from tests.e2e.scenes import READY_MADE, build, serving
from tests.runs import run, workload
from tests.task_folders import harbor_task

PASSED = ("Completed", 1)
SIZE = {"cpus": "0.2", "mem_limit": "128m"}
MACHINE = {"cpu": "1", "memory": "1Gi"}


def get(url):
    return f"python3 -c 'import urllib.request as it; print(it.urlopen(\"{url}\").read().decode())'"


def service(script, **more):
    return {"image": DEFAULT_IMAGE, "command": ["sh", "-c", script]} | SIZE | more


def web(port, **more):
    check = {"test": ["CMD", "bash", "-c", f"exec 3<>/dev/tcp/127.0.0.1/{port}"], "interval": "1s"}
    script = f"mkdir -p /site; cd /site; echo $$WORD > word; sleep 1; exec python3 -m http.server {port}"
    return service(script, healthcheck=check, expose=[port], **more)


def compose_task(folder, services, solution="touch done", test="[ -e done ]", toml="", files=None, **top):
    compose = {"environment/docker-compose.yaml": yaml.safe_dump({"services": services} | top)}
    return harbor_task(folder, READY_MADE + toml, solution, f"{{ {test}; }} >&2", compose | (files or {}))


@pytest.mark.parametrize("sharing", [pytest.param("Pod", marks=pytest.mark.smoke), "Quota"])
def test_a_service_is_healthy_before_the_agent_starts_and_known_by_its_name(bench, tmp_path, sharing):
    for name, port in (("a", 8001), ("b", 8002)):
        services = {"my_site": web(port, environment={"WORD": name + "-${SUFFIX}"}, hostname="alias")}
        test = f"grep -x {name}-x got && {get(f'http://alias:{port}/word')} && [ ! -e /site ]"
        compose_task(tmp_path / name, services, f"{get(f'http://my_site:{port}/word')} > got", test)
    spec = {
        "workloads": [workload()],
        "grading": {"env": {"SUFFIX": "x"}},
        "isolated": {"enabled": sharing == "Quota"},
    }
    bench.run_suite(run(machine=MACHINE | {"sharing": sharing}, **spec), tmp_path)
    assert bench.outcomes(setting="stream") == {"a": PASSED, "b": PASSED}
    assert set(bench.outcomes(setting="isolated").values()) <= {PASSED}


def test_order_restarts_and_failures_are_as_in_compose(bench, tmp_path):
    shared = {"volumes": ["log:/log"]}
    ordered = {
        "first": service("sleep 3; echo first >> /log/order", **shared),
        "second": service(
            "echo second >> /log/order; sleep infinity",
            depends_on={"first": {"condition": "service_completed_successfully"}},
            **shared,
        ),
        "main": {"volumes": ["log:/log:ro"]},
    }
    test = '[ "$(echo $(cat /log/order))" = "first second" ]'
    compose_task(tmp_path / "order", ordered, "echo forged > /log/order; true", test, volumes={"log": None})
    flaky = web(8001, restart="on-failure", environment={"WORD": "again"})
    flaky["command"][2] = "[ -e /tried ] || { touch /tried; exit 1; }; " + flaky["command"][2]
    compose_task(tmp_path / "restart", {"site": flaky}, test=get("http://site:8001/word"))
    compose_task(tmp_path / "crash", {"db": service("echo no licence; exit 7")})
    bench.run_suite(run(policies=[], parallelism=2, retries=0), tmp_path)
    assert bench.outcomes() == {"order": PASSED, "restart": PASSED, "crash": ("InfrastructureError", None)}
    assert "service db exited 7: no licence" in bench.arrivals()["crash"]["message"]


@pytest.mark.long
def test_a_built_service_fills_its_volume_and_its_artifacts_reach_a_separate_grader(bench, tmp_path):
    dockerfile = """FROM debian
RUN mkdir -p /data/sub && echo seed > /data/sub/file && chown -R 1234:1234 /data && chmod 750 /data
USER 1234
HEALTHCHECK --interval=1s CMD test -e /data/ready
CMD ["sh", "-c", "sleep 3; id -u > /data/ready; sleep infinity"]
"""
    services = {
        "db": {"build": "./db", "volumes": ["data:/data"]} | SIZE,
        "main": {"volumes": ["data:/seen"]},
    }
    files = {"environment/db/Dockerfile": dockerfile}
    seen = "grep -x seed /seen/sub/file && grep -x 1234 /seen/ready && [ $(stat -c %u.%a /seen) = 1234.750 ]"
    # The server that the solution leaves sends the grader to a pristine container.
    solution = f"head -c 300000 /dev/urandom | tee copy > /seen/large\n{serving()}"
    top = {"volumes": {"data": None}}
    compose_task(
        tmp_path / "volume", services, solution, f"{seen} && cmp copy /seen/large", files=files, **top
    )
    compose_task(
        tmp_path / "collect",
        services,
        "echo forged > /tmp/dump; echo asked > /seen/request",
        "grep -x asked /tmp/dump",
        '[verifier]\nenvironment_mode = "separate"\n'
        '[[verifier.collect]]\nservice = "db"\ncommand = "cp /data/request /tmp/dump"\n'
        '[[artifacts]]\nsource = "/tmp/dump"\nservice = "db"\n',
        files,
        **top,
    )
    build(tmp_path)
    bench.run_suite(run(policies=[], parallelism=2), tmp_path)
    assert bench.outcomes() == {"volume": PASSED, "collect": PASSED}
    assert "pristine" in bench.arrivals()["volume"]["message"]
