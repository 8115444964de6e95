"""What the sandbox's supervisor costs, on real pods. Every agent is a stand-in.

Name `starts`, `output`, `pristine` or `desktop` to run only that.
"""

import os
import re
import sys
from pathlib import Path
from statistics import median, quantiles

from aos_operator.sdk.embedded import build_desktop_image, cluster_up
from aos_operator.stream.events import Admitted, ClockStarted, Ended, Graded, Started
from benchmarks.speed import complete, in_new_namespace, in_one_container
from tests.e2e.bench import WAIT_AT_GATE
from tests.e2e.gated import gated_pod, let_through
from tests.e2e.processes import container_pids
from tests.runs import run, task

RELEASES, RELEASE_GAP, ROUNDS = 400, 0.103, 3

# As an agent, it prints when it began. As the task `hog`, it spins in four processes, each of which prints
# the kernel's total of throttled time whenever it sees that grow.
STAMP = r"""
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_REALTIME, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
int main(void) {
    double began = now(), total = 0;
    if (strcmp(getenv("AOS_TASK_ID"), "hog")) return printf("%f", began) < 0;
    int v1 = open("/sys/fs/cgroup/cpu/cpu.stat", O_RDONLY);
    int stat = v1 < 0 ? open("/sys/fs/cgroup/cpu.stat", O_RDONLY) : v1;
    fork(), fork();
    while (now() < began + SECONDS) {
        char text[1024] = "";
        pread(stat, text, sizeof text - 1, 0);
        double seconds = atof(strchr(strstr(text, "\nthrottled_"), ' ')) / (v1 < 0 ? 1e6 : 1e9);
        if (seconds > total) dprintf(1, "%f %f\n", now(), total = seconds);
        for (double until = now() + 0.0002; now() < until;);
    }
}
"""


def throttled_periods(hog_output):
    """The kernel adds each core's throttled time when a period ends, so a throttle ends where that shows."""
    first_seen = {}
    for line in hog_output.splitlines():
        at, total = map(float, line.split())
        first_seen[total] = min(at, first_seen.get(total, at))
    periods, before = [], 0.0
    for total, at in sorted(first_seen.items()):
        length, before = (total - before) / os.cpu_count(), total
        # The cores' shares of one period may show a moment apart.
        if periods and at - periods[-1][1] < 0.02:
            periods[-1] = (periods[-1][0] - length, periods[-1][1])
        else:
            periods.append((at - length, at))
    return periods


def agent_starts(bench):
    seconds = 3 + RELEASES * RELEASE_GAP
    names = [f"t{number}" for number in range(RELEASES)]
    schedule = {"hog": "0s"} | {it: f"{2 + n * RELEASE_GAP:.3f}s" for n, it in enumerate(names)}
    manifest = in_one_container(list(map(task, schedule)), schedule, {"kind": "Unbounded"})
    setup = f"gcc -w -O2 -static -DSECONDS={seconds} -xc -o /tmp/stamp - <<'END'\n{STAMP}\nEND"
    manifest["spec"]["agent"] = {"kind": "command", "setup": setup, "command": "#!/tmp/stamp"}
    complete(bench, manifest)

    origin, periods = bench.events(ClockStarted)[0].unix_time, throttled_periods(bench.output("hog"))
    keys, trial = bench.store_keys(), bench.trial()["metadata"]["name"]
    whole, unthrottled = [], []
    for event in (it for it in bench.events(Admitted) if it.task != "hog"):
        admitted = origin + event.at
        began = float((bench.home.store / keys.output(trial, 0, event.task, "agent")).read_text())
        throttled = sum(max(0, min(end, began) - max(start, admitted)) for start, end in periods)
        whole.append(1000 * (began - admitted))
        unthrottled.append(1000 * (began - admitted - throttled))
    for name, lags in (("in all", whole), ("less throttled time", unthrottled)):
        print(f"  {name:20} median {median(lags):5.1f}  p99 {quantiles(lags, n=100)[98]:5.1f}")


def starts():
    print(f"Milliseconds from admission to the agent's first instruction, over {RELEASES} tasks,")
    print("with four busy loops on a machine of one core\nWith the embedded cluster's values")
    in_new_namespace(agent_starts)
    print("With the chart's defaults")
    try:
        in_new_namespace(lambda bench: (bench.reconfigure({}, "--reset-values"), agent_starts(bench)))
    finally:
        cluster_up()


def durations(bench, first, last):
    began = {it.task: it.at for it in bench.events(first)}
    return {it.task: it.at - began[it.task] for it in bench.events(last)}


def drain(bench):
    write = "dd if=/dev/zero bs=1M count=1000 status=none"
    tasks = [
        task("quiet", f"{write} | cat > /dev/null"),
        task("loud", write),
        task("gated", f"for _ in $(seq 200); do sleep 9 & done; {write}; {WAIT_AT_GATE}"),
    ]
    manifest = in_one_container(tasks, "Burst", {"kind": "Sequential"})
    manifest["spec"]["machine"]["cpu"] = "100m"
    bench.kubectl.apply(manifest)
    pod = gated_pod(bench)
    bench.kubectl("exec", pod["metadata"]["name"], "--", "sh", "-c", "while pgrep -x dd; do sleep 1; done")
    status = Path(f"/proc/{min(container_pids(bench.home, pod, 'sandbox'), key=int)}/status").read_text()
    assert "aos-init" in status, status
    let_through(bench)
    bench.succeeded()
    took = durations(bench, Started, Ended)
    print(f"1 GB on a tenth of a core: printed {took['loud']:.1f} s, through cat {took['quiet']:.1f} s")
    print(f"  {took['loud'] / took['quiet']:.2f} times")
    print("The supervisor's peak resident memory:", re.search(r"VmHWM:\s*(.*)", status)[1])


def grading_times(bench):
    size = {"cpu": "1", "memory": "512Mi"}
    changes = {
        "in place": "true",
        "pristine": "touch /usr/bin/grep",
        "pristine with 10,000 files and 100 MB": "touch /usr/bin/grep; seq 10000 | xargs touch; "
        "head -c 100M /dev/urandom > large",
    }
    tasks = [task(name, change, resources=size) for name, change in changes.items()]
    complete(bench, run(tasks=tasks, machine=size, policies=[], parallelism=1))
    print("Seconds from the agent's end to the grade")
    for trial in bench.kubectl.items("benchmarktrials"):
        labels = {"task": trial["metadata"]["labels"]["aos-operator.dev/task"]}
        (ended,), (graded,) = bench.events(Ended, **labels), bench.events(Graded, **labels)
        print(f"  {ended.task:40} {graded.at - ended.at:.3f}")


SCREENSHOTS = """
cpu() { cat /sys/fs/cgroup/cpuacct/cpuacct.usage || awk 'NR == 1 {print $2 "000"}' /sys/fs/cgroup/cpu.stat; }
/aos/bin/cua --settle type "{\\"text\\": \\"$(seq -s '\\n' 1234567 98765 4000000)\\"}" > /dev/null
before=$(cpu 2>/dev/null)
for _ in $(seq 100); do /aos/bin/cua screenshot '{"save_path": "/tmp/screen.png"}' > /dev/null; done
echo "$((($(cpu 2>/dev/null) - before) / 100000000)) ms of CPU, $(($(wc -c < /tmp/screen.png) / 1024)) KiB"
"""


def screenshots(bench):
    build_desktop_image()
    size, screens = {"cpu": "1", "memory": "1Gi"}, [(1024, 768), (1920, 1080)]
    desktops = [{"width": width, "height": height, "programs": ["gnumeric"]} for width, height in screens]
    tasks = [
        task("{width}x{height}".format(**it), SCREENSHOTS, desktop=it, resources=size) for it in desktops
    ]
    complete(bench, run(tasks=tasks, machine=size, policies=[], parallelism=1))
    print("A screenshot of a spreadsheet, with the X server's share")
    for name in (it["id"] for it in tasks):
        print(f"  {name:10}", bench.output(name, task=name).decode().strip())


PARTS = {
    "starts": starts,
    "output": lambda: in_new_namespace(drain),
    "pristine": lambda: in_new_namespace(grading_times),
    "desktop": lambda: in_new_namespace(screenshots),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
