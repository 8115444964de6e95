import pytest
from typer.testing import CliRunner

from aos_operator.cli.main import app


@pytest.fixture
def aosctl(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
