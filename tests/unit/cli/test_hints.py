import pytest
import typer

from aos_operator.cli import progress
from aos_operator.client.cluster import Cluster


@pytest.mark.parametrize(("context", "scope"), [(None, "-n team"), ("a b", "-n team --context 'a b'")])
def test_the_command_to_stop_a_run_goes_to_its_cluster(monkeypatch, capsys, context, scope):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(progress, "follow", interrupted)
    with pytest.raises(typer.Exit):
        progress.follow_shown(Cluster(None, "default", context).within("team"), "run")
    assert capsys.readouterr().err.endswith(f"kubectl delete benchmarkrun run {scope}\n")
