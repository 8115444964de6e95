"""mini-swe-agent on a real model, SmolLM2-135M-Instruct, which is downloaded and converted on first use."""

import json
import statistics
from pathlib import Path

import pytest

from aos_operator import sdk
from aos_operator.embedded.models import llama_cpp, server, weights
from aos_operator.errors import SetupError
from aos_operator.host.home import user_cache
from aos_operator.sdk.demo import MODEL_EXAMPLE, read_example, run_on_model
from aos_operator.stream.events import Turn
from tests import trajectories
from tests.e2e.llama_log import answered_requests
from tests.runs import task, workload
from tests.trajectories import SAMPLE

pytestmark = pytest.mark.alone  # the model takes every core


@pytest.fixture(scope="module")
def model():
    return weights.prepare("HuggingFaceTB/SmolLM2-135M-Instruct", user_cache(), print)


@pytest.fixture
def demo(bench, home, tmp_path):
    """Runs the demo's example with these changes to its spec, and returns the server's log."""

    def run(model, **spec):
        manifest = read_example(MODEL_EXAMPLE) | {"metadata": {"name": "run"}}
        manifest["spec"] |= spec
        client = sdk.Client(bench.kubectl.namespace, kubeconfig=home.kubeconfig)
        started = run_on_model(client, manifest, model)
        started.run.wait(timeout=400)
        started.stop_server(tmp_path / "log")
        bench.succeeded()
        return (tmp_path / "log").read_text()

    return run


def test_the_report_agrees_with_the_servers_own_log(bench, demo, model):
    log = demo(
        model,
        workloads=[workload(tasks=["write-word", "copy-file"])],
        policies=[{"kind": "Sequential"}],
        isolated={"enabled": False},
    )
    turns = bench.events(Turn)
    # The probe comes before the clock starts, and is in no total.
    _probe, *logged = answered_requests(log)
    assert {turn.task for turn in turns} == {"write-word", "copy-file"}
    assert [(it.input_tokens, it.cached_tokens, it.output_tokens) for it in turns] == [
        it[:3] for it in logged
    ]

    (row,) = json.loads(bench.aosctl("report", "run", "--output", "json").stdout)["performance"]
    inputs, cached, outputs, _ = map(sum, zip(*logged, strict=True))
    reported = row["serving"]
    assert (reported["turns"], reported["inputTokens"], reported["outputTokens"]) == (
        len(logged),
        inputs,
        outputs,
    )
    assert cached > 0
    assert reported["cacheReusePercent"] == pytest.approx(100 * cached / inputs, abs=0.051)
    # Two clocks on the same requests. Ours also covers the network and the chat template.
    in_server = statistics.mean(it.seconds for it in logged)
    assert 0.95 * in_server <= reported["latency"]["mean"] <= 1.25 * in_server + 0.25
    assert not bench.kubectl.items("pods", f"--field-selector=metadata.name={server.POD}")


def test_a_full_context_window_ends_that_task_alone_and_is_no_outage(bench, demo, model):
    # Each word is a token. The first request just fits, and the model's answer fills the window.
    instruction = "word " * (server.CONTEXT_TOKENS - 50)
    tasks = [task("long", test="false", instruction=instruction), task("short")]
    demo(
        model,
        suite={"tasks": tasks},
        preflight=False,
        workloads=[workload()],
        policies=[{"kind": "Sequential"}],
        isolated={"enabled": False},
    )
    answered, refused = (turn for turn in bench.events(Turn) if turn.task == "long")
    assert answered.status == 200
    assert (refused.status, refused.endpoint_failed) == (400, False)
    assert "context size" in refused.error
    assert {name: reward for name, (_, reward) in bench.outcomes().items()} == {"long": 0, "short": 1}
    assert bench.trial()["status"]["retry"] == 0


def test_a_damaged_file_stops_the_demo_with_the_servers_message(bench, demo, model, tmp_path):
    with model.file.open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(2**22))
    with pytest.raises(SetupError, match=r"(?s)did not load the model.*corrupted or incomplete"):
        demo(weights.prepare(str(tmp_path / "cut.gguf"), user_cache(), print))
    assert not bench.kubectl.items("benchmarkruns")


def cut_to_fit(rows, turns=3):
    """Keeps a conversation's first turns, and the start of each text, so that a slot's context holds it."""
    kept = json.loads(json.dumps(rows[: 2 * turns]))
    for row in kept:
        for holder in (row, *row.get("tool_results", ())):
            holder |= {key: holder[key][:700] for key in ("content", "system") if key in holder}
    return kept


def test_a_replays_sweep_counts_the_tokens_and_cache_reuse_that_the_server_logs(bench, home, model, tmp_path):
    made_up = [trajectories.conversation(f"c{it}", ["ls", "cat a.py", "python a.py"], 0.2) for it in range(6)]
    conversations = trajectories.read(Path(SAMPLE))[:6] if SAMPLE else made_up
    file = trajectories.write(tmp_path / "cut.jsonl", *map(cut_to_fit, conversations))
    bench.kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=60s")
    bench.kubectl.apply(server.pod_manifest(llama_cpp.install(user_cache(), print), model))
    llama = server.Server(home, bench.kubectl.namespace)
    manifest = trajectories.run({"name": model.name, "url": llama.wait_for_url()}, [1, 2, 3], maxTokens=24)
    manifest["spec"] |= {"isolated": {"enabled": True}}
    del manifest["spec"]["suite"]
    status = bench.run_suite(manifest, file)

    turns = sdk.load(sdk.Client(bench.kubectl.namespace, kubeconfig=home.kubeconfig).get_run("run")).turns()
    ours = turns[["input_tokens", "cached_tokens", "output_tokens"]].itertuples(index=False, name=None)
    logged = [it[:3] for it in answered_requests(llama.log())]
    assert len(logged) == 4 * 6 * 3
    assert sorted(ours) == sorted(logged)
    # One slot's window holds all of its turns, and its trial is the run's first.
    alone, first, *others = status["sweep"]
    inputs, cached, outputs = map(sum, zip(*logged[:18], strict=True))
    assert (first["inputTokens"], first["outputTokens"]) == (inputs, outputs)
    assert 0 < first["cacheReusePercent"] == pytest.approx(100 * cached / inputs, abs=0.01)
    assert [it["concurrency"] for it in (alone, first, *others)] == [1, 1, 2, 3]
    print(bench.aosctl("report", "run").stdout)
