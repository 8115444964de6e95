import io
import os
import random
import stat

import pytest

from aos_operator.proctor.sandbox.files import chunks_of, file_entry
from aos_operator.proctor.sandbox.wire import CHUNK_BYTES, Entry, Operation
from aos_operator.proctor.service import describe_node
from tests.unit.sandbox.running import run, sh

pytestmark = pytest.mark.anyio
PLAIN = file_entry(executable=False)


@pytest.mark.parametrize(
    "content",
    [b"", b"a", b"a" * CHUNK_BYTES, bytes(3 * CHUNK_BYTES), b"a" + bytes(3 * CHUNK_BYTES) + b"z"],
    ids=len,
)
async def test_what_is_written_is_read(sandbox, content):
    path = "/workspace/new/\udcff name"
    await sandbox.files.write(path, PLAIN, chunks_of(io.BytesIO(content)))
    assert await sandbox.files.read(path, 2**20) == content
    assert list(await sandbox.files.list("/workspace/new")) == ["\udcff name"]


async def test_a_write_replaces_a_link_instead_of_following_it(sandbox):
    await sh(sandbox, "echo old > target; ln -s target soft; ln target hard")
    for name in ("soft", "hard"):
        await sandbox.files.put(
            f"/workspace/{name}", Entry(stat.S_IFREG | 0o4750, 5, 6, modified=10**9), b"new"
        )
    assert await sh(sandbox, "cat target; stat -c '%F %a %u %g %Y' soft") == "old\nregular file 4750 5 6 1\n"


async def test_nothing_but_a_regular_file_outside_proc_is_read(sandbox):
    await sh(sandbox, "mkfifo pipe; ln -s /dev/zero device; ln -s /proc/self own; ln -s loop loop")
    for name in ("pipe", "device", "own/environ", "loop", "missing", "."):
        assert await sandbox.files.read(f"/workspace/{name}", 100) is None


async def test_a_folder_of_any_depth_is_removed_and_what_it_links_to_is_not(sandbox):
    nest = "import os\nfor _ in range(3000): os.mkdir('deep'); open('f', 'w'); os.chdir('deep')"
    await sh(sandbox, f'mkdir kept tree; touch kept/it; cd tree; ln -s ../kept link; python3 -c "{nest}"')
    await sandbox.files.remove("/workspace/tree")
    assert await sh(sandbox, "find . | sort") == ".\n./kept\n./kept/it\n"


async def test_a_listing_spans_frames_and_has_a_limit(sandbox):
    await sh(sandbox, "seq 5000 | xargs touch")
    assert len(await sandbox.files.list("/workspace")) == 5000
    with pytest.raises(OSError, match="too long"):
        await sandbox.files.list("/workspace", 4999)


@pytest.mark.parametrize("seed", range(3))
async def test_no_request_upsets_the_supervisor(sandbox, seed):
    rng, connection = random.Random(seed), sandbox._connection
    numbers = [
        0,
        0,
        0,
        1,
        2,
        3,
        9,
        -1,
        -(2**63),
        2**63 - 1,
        2**31,
        99,
        0o100644,
        0o40755,
        0o120777,
        0o10644,
    ]
    strings = ["", "a", "a/b", "true", "7,,x", "b" * 5000]
    for _ in range(1500):
        operation = rng.choice([*Operation, len(Operation), 2**32 - 1])
        values = rng.choices(numbers, k=6)
        texts = [f"/workspace/{rng.choice(strings)}", *rng.choices(strings, k=8)][: rng.randrange(10)]
        data = b"" if not texts else rng.randbytes(rng.randrange(20))
        await connection.result(connection.send(operation, *values, strings=texts, data=data))
    connection.send(Operation.LIMIT, 0, 0, 0)
    assert await run(sandbox, "echo well", workdir="/") == (0, "well\n")


async def test_the_node_is_described_from_the_few_files_in_proc_that_may_be_read(sandbox):
    description = await describe_node(sandbox)
    assert description.endswith(f"Linux {os.uname().release}")
    assert "unknown CPU" not in description
