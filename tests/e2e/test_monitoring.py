"""A real Prometheus watches a real run. The agent and the model are scripted."""

import json
import math
import subprocess
import time
import urllib.parse
import urllib.request
from itertools import pairwise

import pytest

from aos_operator.api.names import CAMPAIGN_LABEL
from aos_operator.embedded.node import control
from aos_operator.host.prometheus_package import FOLDER
from aos_operator.scoring.waiting import waiting_levels
from aos_operator.stream.events import Event, Sampled, Started
from aos_operator.stream.record import TrialRecord
from tests.e2e.bench import OPERATOR, WAIT_AT_GATE
from tests.kubectl import eventually
from tests.monitoring.dashboards import queries
from tests.runs import marker_task, run, task, workload
from tests.stand_ins import timed_model_pod
from tests.stand_ins.scripted_agent import with_script

pytestmark = pytest.mark.alone

FRESHNESS = 2.0
# Each task holds its process to a fifth of a core, by its own CPU clock.
AGENT = """
import time
request = {"model": os.environ["AOS_MODEL_NAME"], "stream": True}
post(os.environ["AOS_MODEL_URL"] + "/chat/completions", request).read()
began, used = time.monotonic(), time.process_time()
while (elapsed := time.monotonic() - began) < {"long": 12}.get(os.environ["AOS_TASK_ID"], 3):
    if time.process_time() - used > 0.2 * elapsed:
        time.sleep(0.01)
"""


def ask(home, route, **parameters):
    url = f"{control.find(home).prometheus_url}/api/v1/{route}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, urllib.parse.urlencode(parameters).encode(), timeout=20) as response:
        return json.load(response)["data"]["result"]


def test_prometheus_sees_what_the_journal_says_and_every_panel_has_data(bench, home):
    namespace, began = bench.kubectl.namespace, time.time()
    manifest = run(
        tasks=[task(name) for name in ("long", "b", "c")],
        agent=with_script(AGENT),
        model=timed_model_pod.start(bench.kubectl),
        budget={"usd": 100},
        machine={"sharing": "Container", "cpu": "400m", "memory": "128Mi"},
        workloads=[workload({"long": "0s", "b": "3s", "c": "8s"})],
        policies=[{"kind": "Sequential"}],
        parallelism=3,
    )
    manifest["metadata"]["labels"] = {CAMPAIGN_LABEL: "campaign"}
    bench.kubectl.apply(manifest)
    bench.await_phase("b", "Queued", setting="stream")
    expositions = [bench.exposition()]
    bench.succeeded()
    expositions.append(bench.exposition())
    own = f'{{namespace="{namespace}", policy="sequential"}}'
    eventually(
        lambda: ask(home, "query", query=f'aos_run_phase{{namespace="{namespace}", phase="Succeeded"}} == 1'),
        "a scrape",
    )

    for text in expositions:
        lint = subprocess.run(
            [FOLDER / "promtool", "check", "metrics"], input=text, capture_output=True, text=True
        )
        assert (lint.returncode, lint.stdout + lint.stderr) == (0, "")

    record = TrialRecord.of(bench.events(Event, setting="stream"))

    def scraped(metric):
        (series,) = ask(home, "query", query=f"{metric}{own}[10m]")
        return [(at - record.clock_origin, float(value)) for at, value in series["values"]]

    levels = [(-math.inf, 0), *waiting_levels(record), (math.inf, 0)]
    depths = scraped("aos_queue_depth")
    for at, depth in depths:
        # A sample has the time at which its scrape began.
        lately = {
            level
            for (since, level), (until, _) in pairwise(levels)
            if since <= at + 0.5 and until >= at - FRESHNESS
        }
        assert depth in lately, (at, depth, levels)
    assert {depth for _, depth in depths} == {0, 1, 2}

    long = record.tasks["long"]
    shares = [it for at, it in scraped("aos_core_utilisation_ratio") if long.ended - 9 < at < long.ended]
    assert sum(shares) / len(shares) == pytest.approx(0.2 / 0.4, rel=0.1)
    print(f"half of the machine read as {sum(shares) / len(shares):.3f}")

    # The last step has to fall after the last scrape, which may be the first with a score.
    end = math.ceil(time.time())

    def has_data(query):
        found = ask(home, "query_range", query=query, start=math.floor(began), end=end, step=1)
        return any(math.isfinite(float(value)) for series in found for _, value in series["values"])

    asked = queries({"namespace": namespace, "run": "run", "campaign": "campaign"})
    assert [(dashboard, panel) for dashboard, panel, query in asked if not has_data(query)] == []
    assert len({dashboard for dashboard, _, _ in asked}) == 3


@pytest.mark.smoke
def test_a_restart_changes_no_total(bench):
    small = {"sharing": "Container", "cpu": "100m", "memory": "64Mi"}
    tasks = [marker_task("a", work="sleep 2"), marker_task("gated", work=WAIT_AT_GATE)]
    stream = {"machine": small, "workloads": [workload()], "policies": [{"kind": "Sequential"}]}
    bench.kubectl.apply(
        run("ended", tasks=[tasks[0], task("b")], parallelism=3, **stream),
        run("going", tasks=tasks, isolated={"enabled": False}, **stream),
    )
    bench.await_phase("gated", "Running", run="going")
    bench.kubectl("delete", "pod", bench.pod_name(run="going"))
    eventually(lambda: bench.trial("going")["status"]["retry"] == 1, "the retry")
    eventually(lambda: bench.metric("aos_task_wait_seconds_count", run="going") == 4, "its second start")
    bench.succeeded("ended")

    def steady():
        moving = ("utilisation", "timestamp")
        samples = (it for it in bench.metrics() if not any(word in it.name for word in moving))
        return {(it.name, *sorted(it.labels.items())): it.value for it in samples}

    eventually(lambda: bench.arrivals("going")["gated"]["phase"] == "Running", "status to catch up")
    # The last second in which a task waited is added to the idle cores only once it has been sampled.
    started = bench.events(Started, run="going")[-1].at
    eventually(lambda: bench.events(Sampled, run="going")[-1].at > started + 2, "the wait to be sampled")
    before = steady()
    bench.system("rollout", "restart", OPERATOR)
    bench.system("rollout", "status", OPERATOR, "--timeout=120s")
    eventually(lambda: steady().keys() == before.keys(), "every series to be back")
    assert steady() == before
    assert bench.metric("aos_trial_retries_total", reason="PodDeleted") == 1
    assert bench.metric("aos_idle_core_seconds_total", run="ended") > 0
