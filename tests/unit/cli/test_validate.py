import pytest
from typer.testing import CliRunner

from aos_operator.cli.main import app
from tests.runs import ROOT

CLEAN = (ROOT / "examples/own-tasks.yaml").read_text().replace("Write hello", "Écris héllo")


@pytest.fixture
def validate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content):
        (tmp_path / "run.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        result = CliRunner().invoke(app, ["validate", "run.yaml"], catch_exceptions=False)
        return result.exit_code, result.output

    return run


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(CLEAN.encode("utf-8-sig"), id="BOM"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(CLEAN.replace("\n", "\r\n").encode("utf-16"), id="UTF-16"),
        pytest.param(CLEAN.replace("cpu: 500m", "cpu: 0.5").replace("250m", "0.25"), id="fractions of a CPU"),
        pytest.param(CLEAN.rstrip(), id="no final newline"),
        pytest.param(f"---\napiVersion: v1\nkind: Secret\n---\n{CLEAN}\n---\n", id="among other documents"),
        pytest.param(
            CLEAN.replace(
                "resources: {cpu: 250m, memory: 128Mi}", "resources: &small {memory: 128Mi, cpu: 250m}", 1
            ).replace("resources: {cpu: 250m, memory: 128Mi}", "resources: {<<: *small}"),
            id="anchors",
        ),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(validate, saved):
    clean = validate(CLEAN)
    assert clean[0] == 0
    assert validate(saved) == clean  # the output holds the suite's digest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "timeLimit: 2m",
            "timelimit: 2m",
            "spec.workloads[0].timelimit: unknown field; did you mean 'timeLimit'?",
        ),
        (
            "kind: Unbounded",
            "kind: unbounded",
            "spec.policies[0].kind: must be one of Sequential, Fixed, Unbounded, Adaptive, Agent",
        ),
        ("{task: greet,", "{task: great,", "the suite has no task 'great'; did you mean 'greet'?"),
        ("cpu: 500m", "cpu: 0.001", "spec.machine.cpu: must be a CPU quantity such as 500m, 0.5 or 2"),
        ("timeLimit: 2m", "timeLimit: 600", "if you mean seconds, write 600s"),
        ("timeLimit: 2m", "timeLimit: '600'", "if you mean seconds, write 600s"),
        ("{cpu: 250m,", "{cpu:250m,", "put a space after the colon"),
        ("id: greet", "id: n", "spec.suite.tasks[0].id: must be text; put it in quotes"),
        ("kind: BenchmarkRun", "kind: Benchmarkrun", "did you mean 'BenchmarkRun'?"),
        ("name: own-tasks", "name: Own_Tasks", "metadata.name: must be lower-case"),
    ],
)
def test_an_error_names_the_file_the_field_and_the_fix(validate, old, new, message):
    code, output = validate(CLEAN.replace(old, new))
    assert code == 1
    assert output.startswith("run.yaml:")
    assert message in output


def test_an_error_gives_its_line(validate):
    line = CLEAN[: CLEAN.index("timeLimit")].count("\n") + 1
    assert validate(CLEAN.replace("timeLimit: 2m", "timeLimit: 2 min"))[1].startswith(f"run.yaml:{line}: ")


BOMB = "a: &a [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"{name}: &{name} [{', '.join(['*' + before] * 9)}]\n"
    for before, name in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no BenchmarkRun"),
        ("just text", "must be a Kubernetes object"),
        ("a:\n\tb: 1", "line 2: not valid YAML"),
        ("```yaml\na: 1\n```", "remove the ``` lines"),
        ("kind: \uff22\uff45\uff4e\uff43\uff48\uff4d\uff41\uff52\uff4b", "did you mean 'BenchmarkRun'?"),
        ("a: 1\na: 2", "line 2: a is given twice"),
        ("a: &a [*a]", "nested too deeply"),
        ("[" * 5000, "not valid YAML"),
        (BOMB, "aliases expand too far"),
        ("a: \x00", "not valid YAML"),
        (b"a: 1\nb: caf\xe9", "line 2: is not UTF-8"),
    ],
    ids=lambda value: repr(value)[:16],
)
def test_a_file_that_is_no_run_says_so(validate, content, message):
    code, output = validate(content)
    assert code == 1
    assert message in output


def test_arrivals_are_checked_against_the_run_in_their_file(validate):
    external = (ROOT / "examples/external.yaml").read_text()
    assert (
        "did you mean 'log-report'" in validate(external.replace("task: log-report", "task: log-reprot"))[1]
    )
    assert "arrives twice" in validate(external.replace("task: log-report", "task: strict-build"))[1]
    burst = external.replace("{process: External}", "{process: Burst}")
    assert "no workload with process: External" in validate(burst)[1]
