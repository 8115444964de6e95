"""The gateway and budgets on real pods, with a scripted agent and a scripted model."""

import json

import pytest

from aos_operator.store.exchanges import unpack
from aos_operator.stream.events import Turn
from tests.e2e.bench import selector
from tests.kubectl import eventually
from tests.runs import run, task, workload
from tests.stand_ins import server_pod, timed_model_pod
from tests.stand_ins.scripted_agent import with_script
from tests.stand_ins.timed_model_pod import KEY

both_machines = pytest.mark.parametrize("sharing", ["Quota", "Container"])


@pytest.fixture
def model(bench):
    return timed_model_pod.start(bench.kubectl)


def stream(model, script, tasks="a", sharing="Container", **spec):
    defaults = {
        "tasks": [task(name, test="test -e /workspace/$AOS_TASK_ID") for name in tasks],
        "agent": with_script(f"def solve(): open(os.environ['AOS_TASK_ID'], 'w')\n{script}"),
        "model": model,
        "machine": {"sharing": sharing, "cpu": "200m", "memory": "128Mi"},
        "workloads": [workload()],
        "isolated": {"enabled": False},
    }
    return run(**defaults | spec)


def test_a_timed_out_agent_keeps_its_turns_and_nobody_sees_the_key(bench, model):
    hunt = f"grep -rlas -D skip {KEY[:-1]}[{KEY[-1]}] /aos /etc /run /tmp /proc/[0-9]*/environ"
    script = f"solve(); ask(); os.system({hunt!r}); print('searched'); ask(first=600)"
    status = bench.run(stream(model, script, workloads=[workload(limit="10s")]))

    assert bench.outcomes() == {"a": ("TimedOut", 1)}
    assert bench.output("a") == b"searched\n"
    answered, cut_off = bench.events(Turn)
    assert (answered.task, answered.usd, cut_off.status) == ("a", 1, None)
    assert {"turns": 1, "inputTokens": 1000, "cachedTokens": 600, "costUsd": 1}.items() <= status[
        "model"
    ].items()

    folder = bench.home.store / bench.store_keys().folder
    bodies = dict(unpack({int(path.stem): path.read_bytes() for path in folder.rglob("*.bin")}))
    assert json.loads(bodies[1].response)["usage"]["completion_tokens"] == 5
    assert json.loads(bodies[2].request)["script"] == {"first": 600}
    seen = [bench.kubectl("get", "aos,events", "-o", "json"), bench.system("logs", "deployment/aos-operator")]
    seen += [path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file()]
    assert not any(KEY in text for text in seen)


def test_model_access_ends_before_grading(bench, model):
    reach = "import urllib.request as u; u.urlopen(open('/tmp/url').read() + '/models')"
    tasks = [task("a", test=f'python3 -c "{reach}" 2>&1 | grep "Connection refused"')]
    script = "open('/tmp/url', 'w').write(os.environ['AOS_MODEL_URL'])"
    bench.run(stream(model, script, suite={"tasks": tasks}))
    assert bench.outcomes() == {"a": ("Completed", 1)}


@pytest.mark.smoke
@both_machines
def test_a_trials_budget_ends_it_and_what_was_done_is_graded(bench, model, sharing):
    script = "ask(); solve(); ask()"
    budget, policies = {"perTrial": {"turns": 3}}, [{"kind": "Sequential"}]
    status = bench.run(stream(model, script, "abc", sharing, budget=budget, policies=policies))

    assert bench.outcomes() == {"a": ("Completed", 1), "b": ("BudgetExhausted", 1), "c": ("NeverStarted", 0)}
    assert "budget.perTrial.turns" in bench.arrivals()["b"]["message"]
    assert (status["model"]["turns"], bench.trial()["status"]["retry"]) == (3, 0)


def test_a_runs_budget_suspends_it_and_raising_it_resumes(bench, model):
    # Three trials of two dollars each. The money runs out in the middle of the second.
    manifest = stream(
        model, "ask(); ask(); solve()", "abc", budget={"usd": 3}, policies=[], isolated={}, retries=0
    )
    bench.kubectl.apply(manifest)

    bench.kubectl("wait", "--for=jsonpath={.status.model.costUsd}=3", "benchmarkrun/run", "--timeout=180s")
    eventually(lambda: not bench.kubectl.items("pods", "-l", selector()), "the interrupted pod to go")
    status = bench.status()
    assert status["phase"] == "Suspended"
    assert (status["results"][0]["isolatedScore"], status["results"][0]["scored"]) == (100, 1)

    # The third trial may exist, if its pod was started ahead.
    def unfinished():
        return {it["phase"] for it in bench.arrivals().values()} - {"Finished"}

    eventually(lambda: unfinished() == {"Pending"}, "the interrupted task to show that it is not running")
    assert bench.status()["model"]["turns"] == 3

    manifest["spec"]["budget"]["usd"] = 7
    bench.kubectl.apply(manifest)
    status = bench.succeeded()
    assert (status["results"][0]["isolatedScore"], status["results"][0]["scored"]) == (100, 3)
    assert status["model"]["costUsd"] == 7  # the interrupted try was paid for too


def test_concurrent_requests_are_divided_among_trials(bench, model):
    script = """
from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(6).map(lambda _: ask(first=1.5), range(6)))
"""
    bench.run(stream(model | {"maxConcurrentRequests": 4}, script, attempts=2, parallelism=2))

    path = f"/api/v1/namespaces/{bench.kubectl.namespace}/pods/{server_pod.NAME}:{server_pod.PORT}/proxy/"
    assert 2 <= json.loads(bench.kubectl("get", "--raw", path))["most_at_once"] <= 4
    for attempt in (1, 2):
        assert sum(turn.queued < 1 for turn in bench.events(Turn, attempt=attempt)) == 2


def test_a_throttled_trial_is_a_model_error_and_not_a_weak_agent(bench, model):
    script = """
if os.environ["AOS_TASK_ID"] == "b":
    ask(status=429)
    os.system("sleep 3")
ask(); solve()
"""
    status = bench.run(stream(model, script, "ab", policies=[], isolated={}, retries=1, parallelism=2))

    assert bench.outcomes() == {"a": ("Completed", 1), "b": ("ModelError", None)}
    assert "HTTP 429: Slow down" in bench.arrivals()["b"]["message"]
    assert (status["results"][0]["leftOut"], bench.trial(task="b")["status"]["retry"]) == (1, 1)
    assert status["model"]["lostSeconds"] >= 3


def test_a_wrong_url_key_name_or_program_fails_the_run_with_the_cause(bench, model):
    wrong_key = "sk-a-wrong-key-0123456789"
    bench.kubectl("create", "secret", "generic", "wrong", f"--from-literal=key={wrong_key}")
    cases = {
        "path": (
            {"model": model | {"url": model["url"] + "/v1"}},
            "/v1/v1/chat/completions answered HTTP 404",
        ),
        "port": (
            {"model": model | {"url": model["url"].replace(":8000", ":8001")}},
            "no answer from http://",
        ),
        "key": (
            {"model": model | {"keySecretRef": {"name": "wrong", "key": "key"}}},
            "Incorrect API key provided: ***",
        ),
        "secret": (
            {"model": model | {"keySecretRef": {"name": "absent", "key": "key"}}},
            'secret "absent" not found',
        ),
        "name": ({"model": model | {"name": "timid"}}, "it answers only to the name timed"),
        "program": ({"agent": {"kind": "codex"}}, "aosctl agent build"),
        "version": (
            {
                "agent": {
                    "kind": "codex",
                    "version": "2.0.0",
                    "setup": "echo echo 1.0.0 > /bin/codex; chmod +x /bin/codex",
                }
            },
            "agent.version is 2.0.0 and the sandbox has 1.0.0",
        ),
    }
    small = {"sharing": "Container", "cpu": "50m", "memory": "64Mi"}
    for name, (changes, _) in cases.items():
        manifest = stream(model, "", machine=small, attempts=50, name=name)
        manifest["spec"] |= changes | {"suite": {"tasks": [task("a", resources={})]}}
        bench.kubectl.apply(manifest)

    for name, (_, words) in cases.items():
        status = bench.ended(name)
        assert (status["phase"], status["progress"]["trialsFinished"]) == ("Failed", 1)
        assert words in status["message"]
        assert wrong_key not in status["message"]
        assert bench.trial(name)["status"]["retry"] == 0


@both_machines
def test_a_tasks_budget_ends_that_task_alone_and_is_the_same_in_both_settings(bench, model, sharing):
    script = "ask(); ask(); solve()\nwhile os.environ['AOS_TASK_ID'] == 'a': ask()"
    spec = {"budget": {"perTask": {"usd": 3}}, "isolated": {}, "parallelism": 2}
    status = bench.run(stream(model, script, "ab", sharing, **spec))

    for setting in ("stream", "isolated"):
        assert bench.outcomes(setting=setting) == {"a": ("BudgetExhausted", 1), "b": ("Completed", 1)}
    assert "budget.perTask.usd" in bench.arrivals(setting="stream")["a"]["message"]
    assert status["model"]["costUsd"] == 10


def test_an_account_without_credit_suspends_the_run_and_costs_no_retry(bench, model):
    script = """
ask()
while not os.path.exists("/tmp/gate"): os.system("sleep 0.2")
ask(status=402, message="Your credit balance is too low") if os.path.exists("/tmp/broke") else solve()
"""
    bench.kubectl.apply(stream(model, script, retries=0))
    bench.await_phase("a", "Running")
    bench.kubectl("exec", bench.pod_name(), "--", "touch", "/tmp/broke", "/tmp/gate")
    eventually(lambda: bench.condition("Waiting")["reason"] == "OutOfCredit", "the reason to show")
    eventually(lambda: not bench.kubectl.items("pods", "-l", selector()), "the pod to go")
    found = bench.kubectl.get("benchmarkrun", "run")
    assert (found["spec"]["suspend"], found["status"]["phase"]) == (True, "Suspended")
    assert "credit balance is too low" in found["status"]["message"]
    assert bench.trial()["status"]["retry"] == 0

    bench.change(suspend=False)
    bench.await_phase("a", "Running")
    bench.open_gate()
    assert bench.succeeded()["results"][0]["streamScore"] == 100


def test_an_endpoint_that_refuses_every_real_request_stops_the_run_with_its_words(bench, model):
    script = "ask(status=400, message='Unexpected value for the anthropic-beta header')"
    bench.kubectl.apply(stream(model, script, "ab", attempts=20))
    status = bench.ended()
    assert (status["phase"], status["progress"]["trialsFinished"]) == ("Failed", 1)
    assert "anthropic-beta" in status["message"]
    assert "streamScore" not in status["results"][0]


def test_a_budget_that_is_changed_to_an_unfair_one_suspends_the_run(bench, model):
    manifest = stream(model, "ask(); solve()", "ab", isolated={}, suspend=True)
    bench.kubectl.apply(manifest)
    eventually(lambda: bench.status()["phase"] == "Suspended", "the run to open")
    bench.change(suspend=False, budget={"perTrial": {"turns": 1}})
    eventually(lambda: bench.condition("Waiting")["reason"] == "InvalidBudget", "the reason to show")
    assert bench.kubectl.items("benchmarktrials") == []
