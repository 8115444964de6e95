import pytest

from aos_operator.images import configs, logins
from tests.stand_ins.registry import running_registry


@pytest.fixture
def registry():
    with running_registry() as running:
        yield running


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """A home with no logins, no engine and no embedded cluster. Its bin/ is the whole of PATH."""
    home = tmp_path / "home"
    (home / "bin").mkdir(parents=True)
    for name in ("REGISTRY_AUTH_FILE", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name, folder in (("HOME", home), ("PATH", home / "bin"), ("AOS_HOME", home / "aos")):
        monkeypatch.setenv(name, str(folder))
    # On a busy machine, the stand-ins that tests put in bin/ can take longer than users should wait.
    monkeypatch.setattr(configs, "_ENGINE_TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(logins, "_HELPER_TIMEOUT_SECONDS", 60)
    return home
