import json
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from aos_operator.store.exchanges import Exchange, Packer
from aos_operator.stream import journal
from aos_operator.stream.events import Turn
from aos_operator.trajectory.messages import parse_request, parse_response
from tests.runs import ROOT
from tests.stand_ins import talking_run as with_screenshots
from tests.stand_ins.sample_runs import HOSTILE_IDS, MODEL, hostile_run, rush
from tests.stand_ins.stored_run import Work, stored_run
from tests.task_folders import write


def sse(*events):
    return "".join(f"data: {json.dumps(it)}\n\n" for it in events)


def chat(**delta):
    return {"choices": [{"delta": delta}]}


ASK = {"role": "user", "content": "List."}
# For each API: a request, its streamed reply with a call, the next request, and its whole reply.
DIALOGUES = {
    "chat": (
        {"messages": [{"role": "system", "content": "Be brief."}, ASK]},
        sse(
            chat(reasoning_content="Hm."),
            chat(tool_calls=[{"index": 0, "id": "c1", "function": {"name": "sh", "arguments": '{"run": '}}]),
            chat(tool_calls=[{"index": 0, "function": {"arguments": '"ls"}'}}]),
        ),
        {
            "messages": [
                ASK,
                {"role": "assistant"},
                {"role": "tool", "tool_call_id": "c1", "content": "a.txt"},
            ]
        },
        {"choices": [{"message": {"content": "Done."}}]},
    ),
    "messages": (
        {"system": [{"type": "text", "text": "Be brief."}], "messages": [ASK]},
        sse(
            {"type": "content_block_delta", "index": 0, "delta": {"thinking": "Hm."}},
            {
                "type": "content_block_start",
                "index": 1,
                "content_block": {"type": "tool_use", "id": "c1", "name": "sh", "input": {}},
            },
            {"type": "content_block_delta", "index": 1, "delta": {"partial_json": '{"run": "ls"}'}},
        ),
        {
            "system": "Be brief.",
            "messages": [
                ASK,
                {"role": "assistant"},
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "a.txt"}],
                },
            ],
        },
        {"content": [{"type": "text", "text": "Done."}]},
    ),
    "responses": (
        {"instructions": "Be brief.", "input": "List."},
        sse(
            {
                "type": "response.output_item.done",
                "item": {"type": "reasoning", "summary": [{"text": "Hm."}]},
            },
            {
                "type": "response.output_item.done",
                "item": {"call_id": "c1", "name": "sh", "arguments": '{"run": "ls"}'},
            },
        ),
        {
            "input": [
                ASK,
                {"type": "function_call"},
                {"type": "function_call_output", "call_id": "c1", "output": "a.txt"},
            ]
        },
        {"output": [{"type": "message", "content": [{"type": "output_text", "text": "Done."}]}]},
    ),
}


def talking_run(folder, api):
    """One task, whose first request is throttled and sent again."""
    manifest = rush(ids="a", policies=[], model=MODEL, agent={"kind": "command", "command": "x"})
    (path,) = stored_run(folder, manifest, lambda *_: Work(turns=3)).glob("trials/*/0/journal.jsonl")
    first, call, second, answer = (it if isinstance(it, str) else json.dumps(it) for it in DIALOGUES[api])
    bodies, packer = iter(enumerate([(first, "{}"), (first, call), (second, answer)], start=1)), Packer()

    def with_bodies(turn):
        number, texts = next(bodies)
        packed = packer.pack(number, Exchange(*map(str.encode, texts)))
        write(path.parent, {f"turns/{turn.pod}/{number}.bin": packed})
        return replace(turn, number=number, size=len(packed), status=429 if number == 1 else 200)

    events = journal.decode(path.read_bytes())
    path.write_bytes(journal.encode(with_bodies(it) if isinstance(it, Turn) else it for it in events))
    return folder


@pytest.mark.parametrize("api", DIALOGUES)
def test_a_conversation_becomes_the_same_trajectory_in_each_api(aosctl, tmp_path, api):
    aosctl("export", talking_run(tmp_path / "run", api), "--to", "jobs")
    (file,) = tmp_path.glob("jobs/run__isolated/a__*/agent/trajectory.json")
    steps = json.loads(file.read_text())["steps"]
    said = [(it["step_id"], it["source"], it["message"]) for it in steps]
    assert said == [(1, "system", "Be brief."), (2, "user", "List."), (3, "agent", ""), (4, "agent", "Done.")]
    assert steps[2]["tool_calls"] == [
        {"tool_call_id": "c1", "function_name": "sh", "arguments": {"run": "ls"}}
    ]
    assert steps[2]["observation"] == {"results": [{"source_call_id": "c1", "content": "a.txt"}]}
    assert (steps[2]["reasoning_content"], steps[2]["metrics"]["extra"]["latency_sec"]) == ("Hm.", 2)


KEYS = st.sampled_from(
    [
        "messages",
        "input",
        "role",
        "content",
        "type",
        "choices",
        "delta",
        "tool_calls",
        "function",
        "output",
        "item",
        "index",
    ]
)
JSON = st.recursive(
    st.sampled_from([None, 1, "user", "tool_use", "content_block_start", "response.output_item.done"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(JSON)
def test_whatever_an_agent_sent_or_an_endpoint_answered_reads_as_text(body):
    assert all(isinstance(it.text, str) for it in parse_request(json.dumps(body).encode()))
    assert all(isinstance(parse_response(it.encode()).text, str) for it in (json.dumps(body), sse(body)))


def test_harbors_layout_has_a_job_for_each_setting_and_no_path_from_an_id(aosctl, tmp_path):
    said = json.loads(aosctl("export", hostile_run(tmp_path / "run"), "--to", "jobs", "-o", "json").stdout)
    jobs = {it.parent.name: json.loads(it.read_text()) for it in tmp_path.glob("jobs/*/result.json")}
    assert (said["trials"], sorted(jobs)) == (
        60,
        ["run__isolated", "run__stream-fixed-2", "run__stream-sequential"],
    )
    (own,) = jobs["run__stream-sequential"]["stats"]["evals"].values()
    assert (own["metrics"], sorted(own["exception_stats"])) == (
        [{"mean": 0.425}],
        ["AgentTimeoutError", "NeverStarted"],
    )
    names = {json.loads(it.read_text())["task_name"] for it in tmp_path.glob("jobs/*/*/result.json")}
    assert names == {*HOSTILE_IDS, "d"}
    assert "is not empty" in aosctl("export", "run/", "--to", "jobs").stderr


def test_a_stream_that_lost_a_task_is_not_given_to_aos_bench(aosctl, tmp_path):
    folder = stored_run(tmp_path / "run", rush())
    (path,) = folder.glob("trials/*sequential*/0/journal.jsonl")
    *events, last = path.read_text().splitlines(keepends=True)
    left_out = {"event": "LeftOut", "at": 25, "task": "a", "reason": "ModelError", "message": "overloaded"}
    path.write_text("".join([*events, json.dumps(left_out) + "\n", last]))
    aosctl("export", folder, "--format", "aos-bench")
    assert {it.name for it in (tmp_path / "run-aos-bench").iterdir()} == {"fixed-2", "individual"}


def test_aos_benchs_files(aosctl, tmp_path):
    aosctl("export", stored_run(tmp_path / "run", rush()), "--format", "aos-bench")
    (trial,) = tmp_path.glob("run-aos-bench/sequential/*")
    assert json.loads((trial / "verifier/reward.json").read_text()) == {"a": 1, "b": 1, "c": 0, "d": 0}
    events = list(map(json.loads, (trial / "dispatcher/events.jsonl").read_text().splitlines()))
    assert [it["event"] for it in events if it.get("task_id", "a") == "a"] == [
        "pool_start",
        "ready",
        "claimed",
        "update",
        "frozen",
    ]
    metrics = json.loads((trial / "verifier/scheduling_metrics.json").read_text())
    assert [it["status"] for it in metrics["tasks"].values()] == [
        "completed",
        "completed",
        "timeout",
        "ready",
    ]
    assert metrics["curves"]["backlog"] == [[0, 3], [10, 2], [20, 1], [25, 0]]
    totals = metrics["aggregates"]
    assert (totals["n_unclaimed"], totals["mean_wait_sec"], totals["throughput_tasks_per_hour"]) == (
        1,
        10,
        288,
    )


@pytest.mark.parametrize("is_managed", [False, True])
def test_a_trajectorys_images_lie_beside_it(aosctl, tmp_path, is_managed):
    folder = with_screenshots.talking_run(tmp_path / "run", ids="ab", attempts=1, is_managed=is_managed)
    aosctl("export", folder, "--to", "jobs")
    paths = list((tmp_path / "jobs").glob("*/*/agent/trajectory.json"))
    assert len(paths) == (4 if is_managed else 6)
    for path in paths:
        text, image = json.loads(path.read_text())["steps"][2]["observation"]["results"][0]["content"]
        assert (text["text"][-7:], image["source"]["media_type"]) == ("[image]", "image/png")
        assert (path.parent / image["source"]["path"]).read_bytes() == with_screenshots.png()


@pytest.mark.skipif("HARBOR_PYTHON" not in os.environ, reason="`make harbor` installs Harbor and runs this")
@pytest.mark.parametrize("kind", [*DIALOGUES, "hostile", "lost in part", "images"])
def test_harbors_own_models_accept_it_all(aosctl, tmp_path, kind):
    makers = {
        "hostile": hostile_run,
        "images": with_screenshots.talking_run,
        "lost in part": lambda it: stored_run(it, rush(), lost=lambda trial: trial.task),
    }
    folder = makers[kind](tmp_path / "run") if kind in makers else talking_run(tmp_path / "run", kind)
    trials = json.loads(aosctl("export", folder, "--to", "jobs", "-o", "json").stdout)["trials"]
    command = [os.environ["HARBOR_PYTHON"], ROOT / "tests/harbor_reader.py", "jobs"]
    accepted = json.loads(subprocess.check_output(command, env=os.environ | {"HARBOR_TELEMETRY": "0"}))
    assert (accepted["TrialResult"], min(accepted.values()) > 0) == (trials, True)


def test_a_folder_with_only_its_journals_gives_no_hollow_export(aosctl, tmp_path):
    for path in talking_run(tmp_path / "run", "chat").rglob("*.bin"):
        path.unlink()
    result = aosctl("export", "run/", "--to", "jobs")
    assert (result.exit_code, "without --journals-only" in result.stderr) == (2, True)
    assert list((tmp_path / "jobs").iterdir()) == []
