import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.proctor.grading import archive
from aos_operator.proctor.grading.archive import ArtifactsError, Root, is_excluded
from aos_operator.proctor.grading.links import target_inside
from tests.unit.sandbox.running import sh


async def stored(folder, *roots, follows=True):
    members = await archive.find_members(roots, follows_file_links=follows)
    with (folder / "tar").open("wb") as file:
        _, dropped = await archive.write(members, file)
    archive.extract(folder / "tar", folder / "root")
    paths = (folder / "root/workspace").rglob("*")
    return {str(it.relative_to(folder / "root/workspace")): it for it in paths}, dropped


@pytest.mark.anyio
async def test_files_and_inner_links_cross_and_nothing_else_does(new_sandbox, tmp_path):
    first, second = await new_sandbox(), await new_sandbox()
    await sh(
        first,
        "mkdir -p out/lib out/skip; cd out; echo a > lib/a; chmod 4777 lib/a; touch -d @5 lib/a\n"
        "ln lib/a hard; ln -s lib lib64; ln -s $PWD/lib/a absolute\n"
        "ln -s . self; ln -s self/.. up; ln -s /etc etc; mkfifo pipe",
    )
    found, dropped = await stored(
        tmp_path, Root(first.files, "/workspace/out", ("skip",)), Root(first.files, "/missing")
    )
    assert set(found) == {"out", "out/lib", "out/lib/a", "out/hard", "out/lib64", "out/absolute", "out/self"}
    assert dropped == ["/workspace/out/etc", "/workspace/out/up"]

    await archive.restore(tmp_path / "tar", second.files)
    assert (
        await sh(second, "cd out; readlink absolute; cat lib64/a; stat -c '%a %Y' hard")
        == "lib/a\na\n755 5\n"
    )


@pytest.mark.anyio
@pytest.mark.parametrize(("follows", "file"), [(True, {"file"}), (False, set())])
async def test_a_declared_path_may_itself_be_a_link(sandbox, tmp_path, follows, file):
    await sh(sandbox, "mkdir /real; echo a > /real/a; ln -s /real folder; ln -s /real/a file")
    roots = Root(sandbox.files, "/workspace/folder"), Root(sandbox.files, "/workspace/file")
    found, _ = await stored(tmp_path, *roots, follows=follows)
    assert set(found) == {"folder", "folder/a"} | file
    assert not any(it.is_symlink() for it in found.values())


@pytest.mark.anyio
async def test_a_declared_path_behind_another_artifacts_link_is_kept(sandbox, tmp_path):
    await sh(sandbox, "mkdir out /real; echo a > /real/a; ln -s /real out/link")
    found, _ = await stored(
        tmp_path, Root(sandbox.files, "/workspace/out"), Root(sandbox.files, "/workspace/out/link/a")
    )
    assert found["out/link/a"].read_text() == "a\n"


@pytest.mark.anyio
@pytest.mark.parametrize(("limit", "words"), [("MAX_ENTRIES", "more than 5 files"), ("MAX_BYTES", "larger")])
async def test_limits(sandbox, tmp_path, monkeypatch, limit, words):
    monkeypatch.setattr(archive, limit, 5)
    await sh(sandbox, "for i in $(seq 6); do echo > $i; done")
    with pytest.raises(ArtifactsError, match=words):
        await stored(tmp_path, Root(sandbox.files, "/workspace"))


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.log", True),
        ("b.log", True),
        ("a/b.log", True),
        ("./a/*", True),
        ("./b.log", False),
        ("log", False),
    ],
)
def test_exclusions_match_as_in_tar(glob, expected):
    assert is_excluded("a/b.log", [glob]) is expected


PARTS = st.lists(st.sampled_from(["out", "a", "b", "c", "d", "..", ".", ""]), min_size=1, max_size=5)


@given(st.dictionaries(st.sampled_from(["/out/a", "/out/b", "/out/d/c"]), PARTS.map("/".join).filter(bool)))
def test_no_link_that_is_kept_leads_out_once_extracted(tmp_path_factory, targets):
    folder = tmp_path_factory.mktemp("links")
    (folder / "out/d").mkdir(parents=True)
    kept = {link: target for link in targets if (target := target_inside(link, "/out", targets))}
    for link, target in kept.items():
        (folder / link[1:]).symlink_to(target)
    for path in (folder / link[1:] for link in kept):
        assert not os.path.exists(path) or path.resolve().is_relative_to(folder / "out")  # noqa: PTH110
