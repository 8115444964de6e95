import shutil

import pytest

from aos_operator.errors import SetupError
from aos_operator.host.commands import output_of
from aos_operator.images import keyring

pytestmark = pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg and apt")


def test_a_keyring_with_another_digest_is_refused(tmp_path):
    files, package, target = tmp_path / "files", tmp_path / "forged.deb", tmp_path / "keyring.gpg"
    (files / "DEBIAN").mkdir(parents=True)
    (files / "DEBIAN/control").write_text("Package: debian-archive-keyring\nVersion: 1\nArchitecture: all\n")
    (files / "usr/share/keyrings").mkdir(parents=True)
    (files / "usr/share/keyrings/debian-archive-keyring.gpg").write_text("someone else's keys")
    output_of(["dpkg-deb", "--build", files, package])
    with pytest.raises(SetupError, match="Hash Sum mismatch"):
        keyring.fetch(f"copy:{package}", target)
    assert not target.exists()
