import pytest
import typer

from aos_operator import sdk
from aos_operator.cli import progress
from aos_operator.client.cluster import Cluster


@pytest.mark.parametrize(("context", "scope"), [(None, "-n team"), ("a b", "-n team --context 'a b'")])
def test_the_command_to_stop_a_run_goes_to_its_cluster(monkeypatch, capsys, context, scope):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(sdk.Run, "watch", interrupted)
    resource = {"metadata": {"name": "run", "namespace": "team", "uid": "1"}, "spec": {"suite": {}}}
    with pytest.raises(typer.Exit):
        progress.follow_run(sdk.Run(Cluster(None, "default", context), resource), None)
    assert capsys.readouterr().err.endswith(f"kubectl delete benchmarkrun run {scope}\n")
