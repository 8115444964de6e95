"""What the gateway and the dispatcher add, as seen from a real pod. Agent and model are both scripted."""

import json
import re
from statistics import median, quantiles

from aos_operator.host.home import Home
from aos_operator.sdk.embedded import cluster_up
from aos_operator.stream.events import ClockStarted, Scheduled
from aos_operator.suites.task import DEFAULT_IMAGE
from tests.e2e.bench import WAIT_AT_GATE, Bench
from tests.kubectl import Kubectl, eventually
from tests.runs import alone, run, task, workload
from tests.stand_ins import timed_model_pod
from tests.stand_ins.scripted_agent import with_script

OPEN_STREAMS = 32
PAIRS = 300
RELEASES = 600
RELEASE_GAP = 0.05
FIRST_RELEASE = 5
REFERENCE_POLL_MS = 200  # AOS-Bench's dispatcher looks at its clock this often

# Each stream has 100 kB of context and gives 40 tokens a second. Between them, one more connection asks
# the model directly and through the gateway by turns.
GATEWAY_AGENT = """
import random, threading, time
def first_token(url, connection, tokens):
    body = {{"model": "timed", "stream": True, "context": "x" * 100_000}}
    body["script"] = {{"first": 0.02, "gap": 0.025, "tokens": tokens}}
    began = time.perf_counter()
    answer = post(url + "/chat/completions", body, {{"Authorization": "Bearer {key}"}}, connection)
    while "é".encode() not in answer.readline():
        pass
    took = time.perf_counter() - began
    answer.read()
    return took
def connect(url):
    return url, http.client.HTTPConnection(urlsplit(url).netloc)
def keep_streaming():
    route = connect(os.environ["AOS_MODEL_URL"])
    while not done:
        first_token(*route, random.randint(80, 240))
done = False
for _ in range({streams}):
    threading.Thread(target=keep_streaming, daemon=True).start()
time.sleep(2)
routes = {{"direct": connect("{url}"), "gateway": connect(os.environ["AOS_MODEL_URL"])}}
times = {{name: [] for name in routes}}
for _ in range({pairs}):
    for name, route in routes.items():
        times[name].append(first_token(*route, 1))
done = True
print(json.dumps(times))
"""
THEN_WAIT = f"""
pool("todo_next")
os.system("{WAIT_AT_GATE}")
"""
BUSY = "for _ in 1 2 3 4; do (while :; do :; done) & done"

DISPATCHER_AGENT = """
import time
pool, received = Pool(), {}
while not (reply := pool("todo_next"))["stream_done"]:
    received[reply["task_id"]] = time.time()
    pool("todo_update", task_id=reply["task_id"], status="completed")
print(json.dumps(received))
"""


def managed(name, script, tasks, arrivals, **spec):
    return run(
        name,
        tasks,
        agent=with_script(script),
        machine={"sharing": "Container", "cpu": "1", "memory": "512Mi"},
        workloads=[workload(arrivals, "10m")],
        policies=[{"kind": "Agent"}],
        isolated={"enabled": False},
        **spec,
    )


def gateway_agent(model, streams):
    return GATEWAY_AGENT.format(key=timed_model_pod.KEY, url=model["url"], streams=streams, pairs=PAIRS)


def one_task(bench, model):
    """The proctor's CPU request is its weight, which matters only on a node with no idle core."""
    neighbour = {"name": "busy", "image": DEFAULT_IMAGE, "command": ["sh", "-c", f"{BUSY}; wait"]}
    spec = {"containers": [neighbour | {"resources": {"requests": {"cpu": "20m"}}}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "neighbour"}, "spec": spec}
    # One busy loop stays within this limit, so no wait is the sandbox's own throttling.
    size = {"cpu": "1100m", "memory": "256Mi"}
    script = "os.system('while :; do :; done &')" + gateway_agent(model, 0)
    print("Milliseconds to the first token for one busy task on a full node, by the proctor's request")
    try:
        for cpu in ("100m", "500m"):
            bench.reconfigure({"proctor": {"resources": {"requests": {"cpu": cpu}}}}, "--reset-values")
            bench.kubectl.apply(pod)
            tasks = [task("a", resources=size)]
            bench.kubectl.apply(alone(cpu, tasks=tasks, agent=with_script(script), model=model, machine=size))
            bench.kubectl("wait", "--for=condition=Complete", f"benchmarkrun/{cpu}", "--timeout=360s")
            bench.kubectl("delete", "pod", "neighbour", "--now")
            for route, times in json.loads(bench.output("a", run=cpu)).items():
                p99 = quantiles(times, n=100)[98]
                print(f"  {cpu} {route:8} median {1000 * median(times):6.1f}  p99 {1000 * p99:6.1f}")
    finally:
        cluster_up()


def gateway(bench, model):
    script = "pool = Pool()" + gateway_agent(model, OPEN_STREAMS) + THEN_WAIT
    bench.kubectl.apply(managed("run", script, [task("a")], "Burst", model=model))
    # Polling costs CPU that the measurement needs, so this waits on a watch.
    eventually(bench.arrivals, "the trial to start")
    bench.kubectl("wait", "--for=jsonpath={.status.phase}=Running", "taskarrivals", "--all", "--timeout=300s")
    memory = bench.kubectl("exec", bench.pod_name(), "-c", "proctor", "--", "cat", "/proc/1/status")
    bench.open_gate()
    turns = bench.succeeded()["model"]["turns"]

    direct, through = (1000 * median(times) for times in json.loads(bench.output("")).values())
    print(f"Median time to first token with {OPEN_STREAMS} streams open, over {PAIRS} interleaved pairs")
    print(f"  direct {direct:.1f} ms, gateway {through - direct:+.1f} ms: {through / direct:.2f} times")
    peak = int(re.search(r"VmHWM:\s*(\d+)", memory)[1]) / 1024
    print(f"The proctor's peak memory, with gateway and dispatcher, after {turns} turns: {peak:.0f} MiB")


def dispatcher(bench, name, files):
    tasks = [task(f"t{number}", files=files) for number in range(RELEASES)]
    schedule = {it["id"]: f"{FIRST_RELEASE + number * RELEASE_GAP:.2f}s" for number, it in enumerate(tasks)}
    bench.kubectl.apply(managed(name, DISPATCHER_AGENT, tasks, schedule))
    bench.kubectl("wait", "--for=condition=Complete", f"benchmarkrun/{name}", "--timeout=360s")

    # The agent and the proctor are on one node, so they read the same clock.
    origin = bench.events(ClockStarted, name)[0].unix_time
    received = json.loads(bench.output("", run=name))
    lags = [1000 * (received[it.task] - origin - it.due) for it in bench.events(Scheduled, name)]
    p99 = quantiles(lags, n=100)[98]
    print(f"From release time to a waiting todo_next, over {RELEASES} tasks with {len(files)} input file(s)")
    ratio = p99 / REFERENCE_POLL_MS
    print(f"  median {median(lags):.1f} ms, p99 {p99:.1f} ms: {ratio:.2f} times AOS-Bench's polling period")


def main():
    home = Home.default()
    bench = Bench(Kubectl(home.kubectl, home.kubeconfig).new_namespace(), home)
    try:
        # With no request, the model would be the one that a full node starves.
        model = timed_model_pod.start(bench.kubectl, cpu="100m")
        gateway(bench, model)
        dispatcher(bench, "bare", {})
        dispatcher(bench, "with-input", {"/workspace/input": "an input"})
        one_task(bench, model)
    finally:
        bench.kubectl("delete", "namespace", bench.kubectl.namespace, "--wait=false")


if __name__ == "__main__":
    main()
