import gzip
import tarfile

import pytest

from aos_operator.api.image_names import qualified
from aos_operator.errors import SetupError
from aos_operator.host import sources
from aos_operator.host.sources import File
from aos_operator.images import archive, containerd
from aos_operator.images import operator as operator_image
from aos_operator.images.layout import Layout


def built(folder, content):
    rootfs = folder / f"{content}.tar"
    rootfs.write_text(content)
    layout = Layout(folder / "image")
    with layout.building(content):
        layout.write_single_layer(rootfs, {})
    return layout


def test_a_rebuild_drops_the_blobs_of_the_image_before(tmp_path):
    (old_layer,) = built(tmp_path, "old").layers
    layout = built(tmp_path, "new")
    assert layout.is_built_from("new")
    assert not layout.is_built_from("old")
    assert not layout.blob(old_layer).exists()


def test_an_archive_leaves_out_layers_that_the_receiver_has(tmp_path):
    layout, packed = built(tmp_path, "files"), tmp_path / "packed.tar"
    layout.write_archive(packed, "team/image:1", omit_layers=[*layout.layers, layout.image_id])
    with tarfile.open(packed) as tar:
        blobs = {"sha256:" + name.rpartition("/")[2] for name in tar.getnames() if name.startswith("blobs")}
    assert blobs == {layout.digest, layout.image_id}
    assert archive.image_names(packed) == ["team/image:1"]


def test_a_compressed_docker_archive_is_read(tmp_path):
    plain, compressed = tmp_path / "image.tar", tmp_path / "image.tar.gz"
    with tarfile.open(plain, "w") as tar:
        archive.add_text(tar, "manifest.json", '[{"RepoTags": ["team/image:2"]}]')
    compressed.write_bytes(gzip.compress(plain.read_bytes()))
    assert archive.image_names(compressed) == ["team/image:2"]
    assert (archive.is_compressed(plain), archive.is_compressed(compressed)) == (False, True)


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"etc/passwd": ""}, "a tar file, but not an image archive"),
        ({"manifest.json": "{"}, "damaged"),
        ({"manifest.json": '[{"RepoTags": null}]'}, "no NAME:TAG"),
    ],
)
def test_a_faulty_archive_is_explained(tmp_path, files, complaint):
    with tarfile.open(tmp_path / "faulty.tar", "w") as tar:
        for name, text in files.items():
            archive.add_text(tar, name, text)
    with pytest.raises(SetupError, match=complaint):
        archive.image_names(tmp_path / "faulty.tar")


def test_a_missing_archive_is_explained(tmp_path):
    with pytest.raises(SetupError, match="No such file"):
        archive.image_names(tmp_path / "missing.tar")


def test_only_images_without_a_name_are_superseded():
    assert containerd.unnamed_images({"team/image:1": "new", "sha256:n": "new", "sha256:o": "old"}) == [
        "sha256:o"
    ]


def test_a_digest_follows_names_content_and_the_executable_bit():
    variants = [{"a": File(b"x")}, {"b": File(b"x")}, {"a": File(b"y")}, {"a": File(b"x", executable=True)}]
    assert len(set(map(sources.digest, variants))) == len(variants)


def test_the_build_context_leaves_out_what_dockerignore_does():
    packed = operator_image.build_context()
    ignored = sources.project_file(".dockerignore").read_text().split()
    folders = tuple(f"{line}/" for line in ignored if line.startswith("operator/"))
    assert {folder.split("/")[2] for folder in folders} == set(operator_image.HOST_ONLY_PACKAGES)
    assert not [name for name in packed if name.startswith(folders) or "__pycache__" in name]
    assert "operator/aos_operator/py.typed" in packed


@pytest.mark.parametrize(
    ("name", "registry", "rest"),
    [
        ("debian", None, "library/debian:latest"),
        ("team/image:1", None, "team/image:1"),
        ("debian@sha256:ab", None, "library/debian@sha256:ab"),
        ("localhost/image", "localhost", "image:latest"),
        ("example.com:5000/team/image", "example.com:5000", "team/image:latest"),
    ],
)
def test_a_name_is_completed_as_the_kubelet_does(name, registry, rest):
    default = qualified("any").partition("/")[0]
    assert qualified(name) == f"{registry or default}/{rest}"
