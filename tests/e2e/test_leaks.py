"""What a real run's programs print of their variables does not leave the store."""

from tests.leaks import files_with
from tests.runs import alone, task
from tests.stand_ins import timed_model_pod
from tests.stand_ins.scripted_agent import with_script

SCRIPT = """
print(dict(os.environ))
open("kept", "w").write(os.environ["TOKEN"])
ask(note=os.environ["TOKEN"])
"""


def test_no_planted_value_is_in_a_fetch_an_export_or_a_report(bench, tmp_path):
    secrets = {"env": {"TOKEN": "sk-PLANTED-1"}, "setup": "set -x\ntrue --password PLANTED-2"}
    bench.run(
        alone(
            tasks=[task("a", test="env; exit 1", artifacts=["kept"])],
            agent=with_script(SCRIPT) | secrets,
            model=timed_model_pod.start(bench.kubectl),
            grading={"env": {"KEY": "sk-PLANTED-3"}},
        )
    )
    in_store = files_with("PLANTED", bench.home.store / bench.store_keys().folder)
    assert {it.rpartition(".")[2] for it in in_store} >= {"json", "log", "tar", "bin"}

    bench.kubectl("delete", "benchmarkrun", "run")
    out = tmp_path / "out"
    for arguments in (("fetch", "run", "--to", out / "run"), ("export", "run", "--to", out / "jobs")):
        assert (done := bench.aosctl(*arguments)).returncode == 0, done.stderr
        assert "masked in" in done.stderr
    for form in ("json", "html"):
        assert bench.aosctl("report", "run", "--file", out / f"report.{form}").returncode == 0
    assert files_with("PLANTED", out) == []
    assert any(it.endswith("artifacts/workspace/kept") for it in files_with("*" * 12, out))

    assert bench.aosctl("fetch", "run", "--to", out / "run", "--with-secrets").returncode == 0
    assert set(files_with("PLANTED", out / "run")) >= {it for it in in_store if it.startswith("trials/")}
