import subprocess

from typer.testing import CliRunner

from aos_operator.cli.cluster import app


def test_a_shell_reads_back_an_awkward_home(tmp_path):
    home = tmp_path.resolve() / "it's $HOME `here`"
    exports = CliRunner().invoke(app, ["env"], env={"AOS_HOME": str(home)}).output
    script = exports + 'printf "%s\\n" "$KUBECONFIG" "$PATH"'
    shown = subprocess.run(["/bin/sh", "-c", script], env={"PATH": "/a b"}, capture_output=True, text=True)
    assert shown.stdout.splitlines() == [f"{home}/kubeconfig", f"{home}/bin:/a b"]
