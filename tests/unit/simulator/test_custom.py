"""A Custom policy's real runner, driven by the simulator."""

import json
import textwrap

import pytest
from typer.testing import CliRunner

from aos_operator import sdk
from aos_operator.cli.main import app
from aos_operator.protocol.policy import Conversation, PolicyFailedError, Program
from aos_operator.stream.events import Admitted, Held
from aos_operator.stream.policies.custom import Custom, Question
from aos_operator.stream.policies.policy import PolicyContext
from aos_operator.stream.terms import Outcome, Sharing, Size
from tests.runs import ROOT, run, task, workload
from tests.unit.simulator.simulated import MACHINE, MIB, phase, stream, trials

EXAMPLES = ROOT / "examples/policies"
THREE = {name: [phase(10)] for name in "abc"}
NEWEST = "def pick(view):\n    return None if view.running else view.waiting[-1].id\n"
each_machine = pytest.mark.parametrize("sharing", ["Container", "Pod", "Quota"])


def custom(source, **more):
    return {"kind": "Custom", "name": "mine", "source": textwrap.dedent(source).lstrip("\n")} | more


def admissions(events):
    return [(it.task, it.at) for it in events if isinstance(it, Admitted)]


def printed(*arguments, **options):
    (trial,) = (it for it in trials(*arguments, **options) if it.summary.policy)
    return trial.printed.decode()


@each_machine
def test_one_source_orders_the_tasks_of_every_machine(sharing):
    events, _ = stream(THREE, custom(NEWEST), machine=MACHINE | {"sharing": sharing})
    assert admissions(events) == [("c", 0), ("b", 10), ("a", 20)]


@each_machine
def test_it_is_asked_again_as_time_passes(sharing):
    source = "def pick(view):\n    return view.waiting[0].id if view.now >= view.params['after'] else None"
    events, _ = stream(THREE, custom(source, params={"after": 7.2}), machine=MACHINE | {"sharing": sharing})
    assert admissions(events) == [("a", 7.5), ("b", 7.5), ("c", 7.5)]
    assert [it.task for it in events if isinstance(it, Held)] == ["a"]


def test_events_that_are_milliseconds_late_look_as_they_do_in_the_simulator():
    def asked(lateness):
        policy = Custom(PolicyContext(Size(1000, MIB), Sharing.CONTAINER, 60))
        policy.question = Question(
            2.5 + lateness, [], [], [("a", 0.5 + 2 * lateness, None)], 0, 0, Size(0, 0)
        )
        return list(Conversation(Program("mine", "", {}, ""), policy, None).requests())

    assert asked(0.004) == asked(0) != asked(0.1)


@each_machine
def test_the_view_has_these_facts_and_nothing_of_a_task_that_has_not_arrived(sharing):
    source = """
        import gc, json
        def plain(it):
            return {k: plain(v) for k, v in it._asdict().items()} if hasattr(it, "_asdict") else it
        def pick(view):
            if view.now == 6:
                lists = {it: [plain(task) for task in getattr(view, it)] for it in ("waiting", "running")}
                texts = (it for it in gc.get_referents(*gc.get_objects()) if type(it) is str)
                has_leak = any("unarr" + view.params["end"] in it for it in texts)
                print(json.dumps(plain(view) | lists | {"leak": has_leak}))
            return None if view.running else view.waiting[0].id
    """
    phases = {"a": [phase(0, 0, 50), phase(10, 0.05, 50)], "b": [phase(1)], "unarrived": [phase(1)]}
    options = {"machine": MACHINE | {"sharing": sharing}, "own": {"b": {"tags": ["x"]}}}
    arrivals = {"a": "1s", "b": "2s", "unarrived": "7s"}
    view = json.loads(printed(phases, custom(source, params={"end": "ived"}), arrivals, **options))
    size, whole = {"cpu": 0.1, "memory": 64 * MIB}, {"cpu": 1, "memory": 1000 * MIB}
    use = {"cpu": pytest.approx(0.05), "memory": 50 * MIB}
    free = {"cpu": 0.9, "memory": 936 * MIB} if sharing == "Quota" else whole
    a = {"id": "a", "tags": [], "instruction": "Do a.", "size": size, "released": 1, "started": 1}
    b = {"id": "b", "tags": ["x"], "instruction": "Do b.", "size": size, "released": 2, "started": None}
    assert view == {
        "now": 6,
        "time_left": 994,
        "waiting": [b | {"use": None}],
        "running": [a | {"use": None if sharing == "Container" else use}],
        "machine": {"sharing": sharing, "size": whole, "use": use, "free": free},
        "params": {"end": "ived"},
        "leak": False,
    }


def test_a_choice_that_does_not_fit_a_quota_machine_waits():
    own = {name: {"resources": {"cpu": "600m", "memory": "64Mi"}} for name in THREE}
    greedy = custom("def pick(view): return view.waiting[0].id")
    events, _ = stream(THREE, greedy, machine=MACHINE | {"sharing": "Quota"}, own=own)
    assert admissions(events) == [("a", 0), ("b", 10), ("c", 20)]
    assert "the policy chose b, which does not fit yet" in [
        it.reason for it in events if isinstance(it, Held)
    ]


def test_holding_every_task_back_is_a_result():
    _, record = stream(THREE, custom("def pick(view): pass"), limit="20s")
    assert {it.outcome for it in record.tasks.values()} == {Outcome.NEVER_STARTED}


SLOW = pytest.mark.slow
FAULTS = [
    ("return 1 / 0", "at 0s: ZeroDivisionError: division by zero, at line 4 in choose, from line 6 in pick"),
    ("return 'z'", "pick returned 'z'; return a waiting task's id, or None"),
    ("return False", "pick returned False"),
    ("return view.waiting[0]", "pick returned a task; return its id"),
    ("return 'a'", "pick returned 'a', which is already running"),
    ("sys.exit(3)", "SystemExit: 3, at line 4"),
    ("os._exit(3)", "it exited with code 3"),
    ("ctypes.string_at(0)", "it died of signal 11, at line 4 in choose"),
    ("os.kill(os.getpid(), 9)", "it was killed"),
    ("return choose(view)", "RecursionError"),
    ("return input()", "EOFError"),
    ("bytearray(2**29)", "MemoryError: it may use 400 MiB, at line 4"),
    ("while True: print('x' * 999)", "it printed over 1 MiB at once, at line 4 in choose"),
    pytest.param("time.sleep(60)", "it did not answer within 5s, at line 4 in choose, from line 6 in pick"),
    pytest.param("sum(range(10**15))", "it did not answer within 5s, at line 4 in choose", marks=SLOW),
]


@pytest.mark.parametrize(("line", "expected"), FAULTS)
def test_a_fault_of_the_code_is_an_error_that_shows_where(line, expected):
    source = f"import ctypes, os, sys, time\nprint('hello')\ndef choose(view):\n    {line}\n"
    with pytest.raises(PolicyFailedError) as caught:
        stream(THREE, custom(source + "def pick(view):\n    return choose(view)\n"))
    assert caught.value.summary.startswith("policy mine failed at 0s: ")
    assert expected in caught.value.summary
    assert "hello" in str(caught.value) or "printed" in expected
    assert line in str(caught.value) or "line 4" not in expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import absent", "failed: ModuleNotFoundError: No module named 'absent', at line 1"),
        ("pick = 1", "the source must define pick"),
        ("x = 1\ndef pick(view)", "SyntaxError: expected ':', at line 2"),
        ("def pick(): pass", "takes 0 positional arguments"),
    ],
)
def test_a_source_that_cannot_be_loaded_or_called(source, expected):
    with pytest.raises(PolicyFailedError, match=expected):
        stream(THREE, custom(source))


def test_what_it_prints_is_kept_and_is_never_taken_for_a_decision():
    source = """
        import os, sys
        def pick(view):
            print('{"task": "a"}')
            os.write(2, b"\\xff\\n")
            return None if view.running else view.waiting[-1].id
    """
    (trial,) = (it for it in trials(THREE, custom(source)) if it.summary.policy)
    assert [task for task, _ in admissions(trial.events)] == ["c", "b", "a"]
    assert trial.printed.decode().startswith('{"task": "a"}\n\ufffd\n')


def test_of_a_long_output_the_end_is_kept():
    output = printed(THREE, custom("def pick(view): print('x' * 50_000, view.now)"), limit="20s")
    assert output.endswith(" 19.5\n")
    assert "bytes left out" in output[:40]
    assert len(output) < 300_000


def test_a_stream_is_repeatable_and_gets_none_of_the_users_variables(monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret")
    source = """
        import os, random
        print(random.random(), hash("a"), os.environ.get("MY_KEY"))
        def pick(view): return view.waiting[0].id
    """
    first, second = (printed(THREE, custom(source)) for _ in range(2))
    assert first == second
    assert first.endswith(" None\n")


def test_a_burst_of_long_instructions_arrives_whole_and_in_order():
    names = [f"t{number}" for number in range(36)]
    source = """
        def pick(view):
            print(len(view.waiting), {len(it.instruction) for it in view.waiting}, view.waiting[-1].id)
    """
    own = {name: {"instruction": "x" * 32_000} for name in names}
    output = printed(dict.fromkeys(names, (phase(1),)), custom(source), limit="1s", own=own)
    assert output.startswith("36 {32000} t35\n")


def test_the_example_starts_the_shortest_first():
    own = {"a": {"tags": ["minutes:10"]}, "c": {"tags": ["minutes:2"]}}
    events, _ = stream(THREE, custom((EXAMPLES / "shortest.py").read_text(), params={"slots": 1}), own=own)
    assert [task for task, _ in admissions(events)] == ["c", "a", "b"]


@pytest.mark.parametrize("sharing", ["Container", "Pod"])
def test_the_example_avoids_the_overrun_of_starting_everything(sharing):
    phases = {name: [phase(5, 0, 400), phase(20, 0, 400)] for name in "abcd"}
    aware = custom((EXAMPLES / "memory.py").read_text(), params={"taskMiB": 400, "rampSeconds": 6})
    machine = MACHINE | {"sharing": sharing}
    events, record = stream(phases, aware, machine=machine)
    assert {it.reward for it in record.tasks.values()} == {1}
    assert [at for _, at in admissions(events)][:2] == [0, 0]
    assert {it.reward for it in stream(phases, {"kind": "Unbounded"}, machine=machine)[1].tasks.values()} == {
        0
    }


SLOTS = """def pick(view):
    print("asked")
    return view.waiting[0].id if len(view.running) < view.params["n"] else None
"""


@pytest.fixture
def aosctl(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "profiles.yaml").write_text("{format: 1, tasks: [{id: '*', phases: [{time: 10s}]}]}")
    manifest = run(tasks=[task(it) for it in "abcd"], machine=MACHINE, workloads=[workload(limit="15s")])
    (tmp_path / "run.yaml").write_text(json.dumps(manifest))
    (tmp_path / "my_slots.py").write_text(SLOTS)
    return lambda line: CliRunner().invoke(app, line.split())


def test_simulate_tries_each_value_of_a_param_and_keeps_the_output(aosctl):
    for _ in range(2):  # the second replaces the first's folder
        done = aosctl("simulate run.yaml --profiles profiles.yaml --policy my_slots.py --param n=1,3 -o json")
        assert done.exit_code == 0, done.output
    results = [it["result"] for it in json.loads(done.stdout)["predictions"]]
    assert {it["policy"]: it["streamScore"] for it in results} == {"my-slots-n-1": 25, "my-slots-n-3": 75}
    assert aosctl("logs results/run-simulated --policy-output").stdout.startswith("asked\nasked\n")
    assert "last lines of the policy" in aosctl("explain results/run-simulated --task a").stdout


def test_simulate_shows_the_traceback(aosctl):
    done = aosctl("simulate run.yaml --profiles profiles.yaml --policy my_slots.py")
    assert done.exit_code == 2
    assert 'File "<policy>", line 3, in pick' in done.stderr
    assert "n is not in the policy's params; set it there, or with --param n=VALUE" in done.stderr


def test_validate_and_plan_do_not_run_the_code(aosctl, tmp_path):
    (tmp_path / "p.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n{NEWEST}")
    assert aosctl("validate run.yaml --policy p.py").exit_code == 0
    trials = json.loads(aosctl("plan run.yaml --policy p.py -o json").stdout)["runs"][0]["trials"]
    assert trials[0]["policy"] == "p"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (b"x = 1\ndef pick(view)\n", "", "p.py: line 2: expected ':'"),
        (b"def pick(view):\n\xc2\xa0   pass\n", "", "no-break space"),
        (b"def choose(view): pass", "", "must define pick(view)"),
        (b"return 1", "", "'return' outside function"),
        (b"", "", "is empty"),
        (b"\x00\x01", "", "null bytes"),
        (b"\x80\x81", "", "not text in UTF-8"),
        (b"#" * 70_000, "", "over 65,536 characters"),
        (None, "", "cannot be read"),
        (SLOTS.encode(), "--param m=1", "no Custom policy has 'm'"),
        (SLOTS.encode(), "--param n", "must be NAME=VALUE"),
        (SLOTS.encode(), "--param n=NaN", "not finite"),
        (SLOTS.encode(), f"--param n={'x' * 17_000}", "over 16 KiB"),
        (SLOTS.encode(), f"--param n={','.join(map(str, range(17)))}", "over 16 policies"),
    ],
    ids=lambda it: str(it)[:20],
)
def test_bad_input_is_named(aosctl, tmp_path, content, options, expected):
    if content is not None:
        (tmp_path / "p.py").write_bytes(content)
    done = aosctl(f"validate run.yaml --policy p.py {options}")
    assert done.exit_code
    assert expected in done.stderr


def test_a_file_gives_its_source_to_the_policy_of_its_name(tmp_path):
    (tmp_path / "mine.py").write_bytes(NEWEST.replace("\n", "\r\n").encode("utf-8-sig"))
    manifest = run(policies=[{"kind": "Sequential"}, {"kind": "Custom", "name": "mine", "params": {"k": 1}}])
    (edited,) = sdk.validate(manifest, policy=tmp_path / "mine.py").manifests
    assert edited["spec"]["policies"] == [{"kind": "Sequential"}, custom(NEWEST, params={"k": 1})]
