import errno
import shutil
from pathlib import Path

import pytest

from aos_operator.embedded import lifecycle
from aos_operator.errors import SetupError
from aos_operator.host import privileges
from aos_operator.host.home import Home
from aos_operator.host.store_folder import place_store


def placed(root):
    root.mkdir(exist_ok=True)
    place_store(home := Home(root), print)
    return home


def names_in(folder):
    return [it.name for it in folder.iterdir()]


@pytest.fixture
def older_home(tmp_path):
    """As 0.1.0 left it."""
    (tmp_path / "aos/store").mkdir(parents=True)
    (tmp_path / "aos/store/result").write_text("42")
    return Home(tmp_path / "aos")


def test_results_outlive_aos_home_and_the_next_one_finds_them(tmp_path):
    (placed(tmp_path / "aos").store / "result").write_text("42")
    shutil.rmtree(tmp_path / "aos")
    assert (placed(tmp_path / "aos").store / "result").read_text() == "42"


def test_down_moves_an_older_store_out_before_aos_home_is_deleted(older_home, monkeypatch):
    monkeypatch.setattr(privileges, "why_host_unsupported", lambda: None)
    monkeypatch.setattr(privileges, "is_root", lambda: True)
    lifecycle.down(older_home)
    shutil.rmtree(older_home.root)
    assert (older_home.lasting_store / "result").read_text() == "42"


def test_neither_another_home_nor_a_copy_shares_the_store_and_a_moved_home_keeps_it(older_home, tmp_path):
    placed(older_home.root)
    shutil.copytree(older_home.root, tmp_path / "copy", symlinks=True)
    assert names_in(placed(tmp_path / "copy").store) == names_in(placed(tmp_path / "other").store) == []
    assert names_in(placed(older_home.root).store) == ["result"]
    assert names_in(placed(older_home.root.rename(tmp_path / "moved")).store) == ["result"]


def test_two_stores_with_results_are_both_left_alone(older_home):
    (older_home.lasting_store / "other").mkdir(parents=True)
    with pytest.raises(SetupError, match=r"Both .* hold results"):
        placed(older_home.root)
    assert (names_in(older_home.store), names_in(older_home.lasting_store)) == (["result"], ["other"])


def test_a_store_is_not_moved_off_its_volume(older_home, monkeypatch, capsys):
    def rename(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(Path, "rename", rename)
    assert names_in(placed(older_home.root).store) == ["result"]
    assert not older_home.lasting_store.exists()
    assert "Keep that folder" in capsys.readouterr().out
