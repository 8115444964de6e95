import io
import tarfile
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.proctor.grading import archive


def crossed(folder, members):
    """What reaches a grader of an archive whose members are (name, type, link)."""
    with tarfile.open(folder / "raw", "w") as raw:
        for name, kind, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode = kind, link, 0o4755
            member.size = 4 if kind == tarfile.REGTYPE else 0
            raw.addfile(member, io.BytesIO(b"data"))
    archive.rewrite(folder / "raw", folder / "clean", [PurePosixPath("/out")])
    archive.extract(folder / "clean", folder / "root")
    return sorted((folder / "root").rglob("*"))


def test_only_plain_files_under_a_declared_path_cross(tmp_path):
    names = ("./out/a", "usr/bin/python3", "out/../tests/test.sh", "outer", "out/a/below")
    members = [(name, tarfile.REGTYPE, "") for name in names]
    members += [("out/link", tarfile.SYMTYPE, "/tests"), ("out/pipe", tarfile.FIFOTYPE, "")]
    _, file, copy = crossed(tmp_path, [*members, ("out/b", tarfile.LNKTYPE, "./out/a")])
    assert (file.name, copy.name, copy.read_bytes()) == ("a", "b", b"data")
    assert file.stat().st_mode & 0o7777 == 0o755


PATHS = st.lists(st.sampled_from(["out", "a", "..", ".", ""]), min_size=1, max_size=4).map("/".join)
KINDS = st.sampled_from([tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.CHRTYPE])


@given(st.lists(st.tuples(PATHS.map("out/{}".format) | PATHS, KINDS, PATHS), min_size=1, max_size=6))
def test_no_archive_writes_elsewhere(tmp_path_factory, members):
    folder = tmp_path_factory.mktemp("archive")
    for path in crossed(folder, members):
        assert path.is_relative_to(folder / "root/out")
        assert not path.is_symlink()
    assert sorted(it.name for it in folder.iterdir()) == ["clean", "raw", "root"]


@pytest.mark.parametrize(("limit", "words"), [("MAX_ENTRIES", "more than 5 files"), ("MAX_BYTES", "larger")])
def test_limits(tmp_path, monkeypatch, limit, words):
    monkeypatch.setattr(archive, limit, 5)
    with pytest.raises(archive.ArchiveError, match=words):
        crossed(tmp_path, [(f"out/{n}", tarfile.REGTYPE, "") for n in range(6)])
