"""No fault of the harness or the cluster loses a result, counts a task twice or scores as the agent's."""

import time

import pytest

from aos_operator.embedded.node import control
from aos_operator.store.layout import RUNS
from aos_operator.stream.events import Sampled
from tests.e2e.bench import OPERATOR, WAIT_AT_GATE, selector
from tests.e2e.gated import assert_sound, evict, gated_pod, journal_of, let_through, stream
from tests.e2e.node_tools import as_root
from tests.e2e.processes import container_pids, kill_container
from tests.kubectl import RefusedError, eventually
from tests.runs import marker_task, task

both_machines = pytest.mark.parametrize("sharing", ["Quota", "Container"])


@both_machines
@pytest.mark.parametrize("fault", ["evicted", "proctor killed", "sandbox killed"])
def test_a_pod_that_is_lost_is_run_again(bench, home, sharing, fault):
    bench.kubectl.apply(stream(sharing=sharing))
    pod = gated_pod(bench)
    if fault == "evicted":
        evict(bench, pod)
    else:
        kill_container(home, pod, fault.split()[0])
    eventually(lambda: bench.trial()["status"]["retry"] == 1, "the retry")
    let_through(bench)
    assert_sound(bench, retry=1)


def test_a_store_that_fails_holds_a_result_back_and_loses_none(bench):
    bench.kubectl.apply(stream())
    gated_pod(bench)
    journal = journal_of(bench)
    as_root("chmod", "0", journal)
    try:
        eventually(lambda: "the store failed" in bench.status().get("message", ""), "the failure to show")
        let_through(bench)
        ended = "until grep -qa PodFinished /proctor/journal; do sleep 0.5; done"
        bench.kubectl("exec", bench.pod_name(), "-c", "proctor", "--", "sh", "-c", ended)
        assert (bench.status()["phase"], bench.arrivals()["gated"]["phase"]) == ("Running", "Running")
    finally:
        as_root("chmod", "644", journal)
    assert_sound(bench)


@pytest.mark.alone
def test_a_full_store_holds_a_result_back_until_there_is_room(bench, home):
    (operator,) = bench.system.items("pods", "-l", "app.kubernetes.io/name=aos-operator")
    pid, folder = container_pids(home, operator, "operator")[0], f"/store/{RUNS}/{bench.kubectl.namespace}"

    def in_operator(script):
        as_root("nsenter", f"--target={pid}", "--mount", "--pid", "sh", "-ec", script)

    def libc(call):
        """The image has no mount command."""
        return f'/opt/aos/bin/python -c "import ctypes; raise SystemExit(ctypes.CDLL(None).{call})"'

    # A small volume for this namespace's runs alone, in the operator's own view of the store.
    in_operator(
        f"mkdir -p {folder}; " + libc(f"mount(b'small', b'{folder}', b'tmpfs', 0, b'size=1m,mode=777')")
    )
    try:
        bench.kubectl.apply(
            stream(tasks=[marker_task("done"), marker_task("gated", work=f"{WAIT_AT_GATE}; seq 9999")])
        )
        gated_pod(bench)
        in_operator(f"head -c 2M /dev/zero > {folder}/filler || :")
        let_through(bench)
        eventually(lambda: "the store is full" in bench.status().get("message", ""), "the reason to show")
        assert bench.arrivals()["gated"]["phase"] != "Finished"
        in_operator(f"rm {folder}/filler")
        bench.succeeded()
    finally:
        detach = libc(f"umount2(b'{folder}', 2)")
        in_operator(f"cd /scratch; cp -a {folder} kept; {detach}; cp -a kept/. {folder}; rm -r kept")
    assert_sound(bench)
    assert bench.output("gated").endswith(b"\n9999\n")


@both_machines
def test_a_run_made_again_under_the_same_name_takes_nothing_from_the_one_before(bench, sharing):
    bench.kubectl.apply(stream(sharing=sharing))
    gated_pod(bench)
    earlier = journal_of(bench)
    bench.kubectl("delete", "benchmarkrun", "run", "--wait=false")
    bench.kubectl.apply(stream(sharing=sharing, tasks=[marker_task("other")]))
    eventually(
        lambda: "gated" not in {it["spec"]["task"] for it in bench.kubectl.items("taskarrivals")}, "it to go"
    )
    assert_sound(bench)
    assert list(bench.arrivals()) == ["other"]
    assert b'"Started"' in earlier.read_bytes()


@pytest.mark.alone
def test_an_operator_killed_in_every_phase_and_away_for_a_minute_loses_nothing(bench, home):
    graded_at_gate = [task("gated", "touch /workspace/a", f"touch /tmp/grading; {WAIT_AT_GATE}")]
    separate = {"mode": "Separate", "artifacts": ["/workspace/a"]}
    later = [marker_task("done"), marker_task("late")]
    parked = {
        "setting-up": stream("setting-up", tasks=later, agent={"kind": "reference", "setup": WAIT_AT_GATE}),
        "running": stream("running"),
        "running-quota": stream("running-quota", "Quota"),
        "grading": stream("grading", tasks=graded_at_gate),
        "grading-apart": stream("grading-apart", tasks=graded_at_gate, grading=separate),
    }
    bench.kubectl.apply(*parked.values())
    for name in ("running", "running-quota"):
        gated_pod(bench, name)
    for name in ("grading", "grading-apart"):
        eventually(lambda name=name: _has_file(bench, name, "/tmp/grading"), "its grader to begin")
    eventually(lambda: _has_file(bench, "setting-up", "/tmp"), "its pod to start")
    bench.kubectl.apply(
        stream("releasing", tasks=later, schedule={"done": "0s", "late": "30s"}), stream("retrying")
    )
    bench.await_phase("done", "Grading", run="releasing")
    bench.kubectl("delete", "pod", gated_pod(bench, "retrying")["metadata"]["name"])
    eventually(lambda: "tried again" in bench.status("retrying").get("message", ""), "the back-off")

    (operator,) = bench.system.items("pods", "-l", "app.kubernetes.io/name=aos-operator")
    kill_container(home, operator, "operator")
    bench.system("scale", OPERATOR, "--replicas=0")
    try:
        eventually(
            lambda: not bench.system.items("pods", "-l", "app.kubernetes.io/name=aos-operator"), "it to go"
        )
        bench.kubectl.apply(stream("unopened", tasks=later))
        for name in parked:
            bench.open_gate(run=name)
        # As a write that the crash cut short.
        as_root("truncate", "--size=-9", journal_of(bench, "running"))
        time.sleep(60)
    finally:
        bench.system("scale", OPERATOR, "--replicas=1")

    eventually(lambda: bench.trial("retrying")["status"]["retry"] == 1, "the retry")
    let_through(bench, "retrying")
    assert_sound(bench, "retrying", retry=1)
    for name in (*parked, "releasing", "unopened"):
        assert_sound(bench, name)
    assert bench.arrivals("releasing")["late"]["releasedSeconds"] == pytest.approx(30, abs=1)
    numbers = [it.seq for it in bench.events(Sampled, "running")]
    assert numbers == sorted(set(numbers))


def _has_file(bench, run, path):
    try:
        (pod,) = bench.kubectl.items("pods", "-l", selector(run))
        return bench.kubectl("exec", pod["metadata"]["name"], "--", "ls", "-d", path)
    except (RefusedError, ValueError):
        return False


@pytest.mark.alone
def test_streams_outlast_a_restart_of_the_api_server(bench, home):
    bench.kubectl.apply(stream("container"), stream("quota", "Quota"))
    for name in ("container", "quota"):
        gated_pod(bench, name)
    node = control.find(home)
    killed = node.component_pid("kube-apiserver")
    as_root("sh", "-c", f"kill -KILL {killed}")
    eventually(
        lambda: node.component_pid("kube-apiserver") != killed and node.is_api_ready(), "it to be back"
    )

    bench.kubectl.apply(stream("later", tasks=[marker_task("done")]))
    for name in ("container", "quota"):
        let_through(bench, name)
    for name in ("container", "quota", "later"):
        assert_sound(bench, name)


def test_a_damaged_journal_ends_its_trial_with_the_reason(bench):
    bench.kubectl.apply(stream())
    gated_pod(bench)
    journal = journal_of(bench)
    # The failed write makes the driver read the journal again.
    as_root("sh", "-c", f"chmod 0 {journal}; sed -i '2s/.*/garbage/' {journal}")
    eventually(lambda: "the store failed" in bench.status().get("message", ""), "the failure to show")
    as_root("chmod", "644", journal)
    status = bench.ended()
    assert (status["phase"], "line 2 is not a journal entry" in status["message"]) == ("Failed", True)
    eventually(lambda: not bench.kubectl.items("pods"), "its pod to go")


def test_cancel_ends_a_run_whose_store_fails(bench):
    bench.kubectl.apply(stream())
    gated_pod(bench)
    folder = bench.home.store / bench.store_keys().folder
    as_root("chmod", "0", folder)
    try:
        bench.change(cancel=True)
        eventually(lambda: bench.status()["phase"] == "Cancelled", "the run to end")
        eventually(lambda: not bench.kubectl.items("pods"), "its pod to go")
    finally:
        as_root("chmod", "755", folder)
