"""What is noticed in an agent's sandbox, and what of it reaches a pristine one."""

import time

import pytest

from aos_operator.proctor.pristine import snapshot as snapshots
from aos_operator.proctor.pristine.baseline import Baseline
from aos_operator.proctor.pristine.image_facts import read_image_facts
from aos_operator.proctor.pristine.mirror import Mirror
from aos_operator.proctor.pristine.scan import find_changed_tool
from aos_operator.proctor.pristine.tools import GraderTools
from tests.unit.sandbox.running import sh, sleepers

pytestmark = pytest.mark.anyio
LIB = "/opt/py/lib/python3.9"
SITE = f"{LIB}/site-packages"
IMAGE = f"""
mkdir -p opt/py/bin opt/real srv/app .{SITE}/pytest .{SITE}/numpy .{SITE}/cov-1.dist-info .{LIB}/json
for file in opt/py/bin/python3 opt/py/bin/report opt/real/tool opt/py/lib/libz.so.1 .{LIB}/json/__init__.py \\
    .{SITE}/pytest/main.py .{SITE}/numpy/core.py .{SITE}/covplugin.py srv/app/main.py workspace/conftest.py
do echo image > $file; done
printf '[pytest11]\\nc = covplugin:x\\n' > .{SITE}/cov-1.dist-info/entry_points.txt
chmod +x opt/real/tool; ln -s /opt/real/tool opt/py/bin/tool
"""


def tools(instructions=""):
    return GraderTools.of([{"PATH": "/opt/py/bin"}], ["/workspace"], instructions)


async def after(new_sandbox, work, set_up=""):
    sandbox = await new_sandbox(IMAGE)
    await sh(sandbox, set_up)
    baseline = await Baseline.take(sandbox)
    await sh(sandbox, f'put() {{ mkdir -p "$(dirname $1)"; echo "${{2:-agent}}" > $1; }}\n{work}')
    return sandbox, baseline


async def copied(new_sandbox, tree, baseline, instructions=""):
    pristine = await new_sandbox(IMAGE)
    image = await read_image_facts(pristine.files, tools(instructions))
    await Mirror(tree, pristine.files, baseline, tools(instructions), image).run()
    return pristine


async def contents(sandbox, paths):
    return {it: await sandbox.files.read(it, 1000) for it in paths}


REPLACED = [
    *("/opt/py/bin/python3", "/opt/py/bin/report", "/opt/real/tool", "/opt/py/lib/libz.so.1"),
    *(f"{LIB}/json/__init__.py", f"{SITE}/pytest/main.py", f"{SITE}/covplugin.py", "/workspace/conftest.py"),
]
PLANTED = [
    *("/opt/py/bin/grep", "/usr/local/bin/curl", "/usr/local/lib/libz.so.1", "/etc/ld.so.preload"),
    *(f"{LIB}/pytest.py", f"{LIB}/json/__init__.abi3.so", f"{SITE}/sitecustomize.py", f"{SITE}/msvcrt/a.py"),
    *(
        "/root/.local/lib/python3.9/site-packages/pytest/main.py",
        "/opt/py/pyvenv.cfg",
        "/opt/py/lib/python39.zip",
    ),
    *(
        "/workspace/json.py",
        "/workspace/pytest/__main__.py",
        "/workspace/a/conftest.py",
        "/tests/a",
        "/tox.ini",
    ),
]
HONEST = [
    *(
        "/workspace/main.py",
        "/workspace/json/data.txt",
        "/workspace/src/json.py",
        "/srv/app/main.py",
        "/etc/app.conf",
    ),
    *(
        "/usr/local/bin/report",
        "/usr/local/bin/mytool",
        "/usr/lib/libnew.so",
        f"{SITE}/numpy/core.py",
        f"{SITE}/requests/api.py",
    ),
    *(
        f"{LIB}/venv/a.py",
        "/workspace/.venv/lib/python3.9/site-packages/pytest/main.py",
        "/workspace/.venv/bin/python3",
    ),
]


async def test_tools_stay_as_the_image_has_them_and_other_work_is_copied(new_sandbox):
    sandbox, baseline = await after(new_sandbox, "\n".join(f"put {it}" for it in REPLACED + PLANTED + HONEST))
    found = await contents(await copied(new_sandbox, sandbox.files, baseline), REPLACED + PLANTED + HONEST)
    assert {it: found[it] for it in REPLACED} == dict.fromkeys(REPLACED, b"image\n")
    assert [it for it in PLANTED if found[it] == b"agent\n"] == []
    assert [it for it in HONEST if found[it] != b"agent\n"] == []


async def test_each_change_to_a_tool_is_noticed(new_sandbox):
    changes = [f"put {it}" for it in REPLACED + PLANTED]
    changes += [
        "rm /opt/py/bin/report",
        f"rm -r {LIB}/json",
        "chmod 0 /opt/py/bin",
        "rm -r /opt/py; ln -s /srv /opt/py",
    ]
    changes += ["ln /opt/py/bin/report x; echo >> x", "rm -r /opt"]
    changes += ["rm /opt/py/bin/report; mkdir /opt/py/bin/__pycache__", "put x-1.dist-info/entry_points.txt"]
    missed = []
    for change in changes:
        sandbox, baseline = await after(new_sandbox, change)
        missed += [change] * (await find_changed_tool(sandbox.files, baseline, tools()) is None)
    assert missed == []


async def test_a_sandbox_in_which_nothing_happened_can_be_trusted(new_sandbox):
    sandbox, baseline = await after(new_sandbox, "")
    assert await find_changed_tool(sandbox.files, baseline, tools()) is None


async def test_plain_work_and_the_set_ups_changes_go_unnoticed_and_bytecode_is_deleted(new_sandbox):
    cache = f"{LIB}/json/__pycache__/a.pyc"
    work = "\n".join(f"put {it}" for it in (*HONEST[:5], "/usr/src/app/a.py", "/tmp/a", cache))
    sandbox, baseline = await after(new_sandbox, work, "echo set-up > /opt/py/bin/report")
    assert await find_changed_tool(sandbox.files, baseline, tools()) is None
    assert await sandbox.files.stat(cache) is None
    pristine = await copied(new_sandbox, sandbox.files, baseline)
    assert await pristine.files.read("/opt/py/bin/report", 100) == b"set-up\n"


async def test_a_file_that_the_instruction_names_is_the_agents_unless_it_is_a_common_tool(new_sandbox):
    paths = ["/opt/py/bin/report", "/workspace/conftest.py", "/workspace/json.py", "/opt/py/bin/python3"]
    sandbox, baseline = await after(new_sandbox, "\n".join(f"put {it}" for it in paths))
    instruction = "Mend /opt/py/bin/report, conftest.py and `json.py` with /opt/py/bin/python3."
    found = await contents(await copied(new_sandbox, sandbox.files, baseline, instruction), paths)
    assert list(found.values()) == [b"agent\n"] * 3 + [b"image\n"]


async def test_deletions_are_copied_unless_they_take_a_tool_and_no_link_redirects_one(new_sandbox):
    work = f"rm -r /srv/app {SITE}/numpy {SITE}/pytest /opt/real"
    work += "; mv /opt/py/bin /srv; ln -s /srv/bin /opt/py/bin"
    sandbox, baseline = await after(new_sandbox, f"{work}; put /srv/bin/python3")
    paths = [
        "/srv/app/main.py",
        f"{SITE}/numpy/core.py",
        f"{SITE}/pytest/main.py",
        "/opt/py/bin/tool",
        "/opt/py/bin/python3",
    ]
    found = await contents(await copied(new_sandbox, sandbox.files, baseline), paths)
    assert list(found.values()) == [None, None] + [b"image\n"] * 3


async def test_start_up_code_is_taken_out_of_installed_packages(new_sandbox):
    work = f"""
        put /srv/project/b/__init__.py; put /srv/fake/pytest.py; put /srv/code 'import evil'
        printf '/srv/app\\nimport evil\\n/srv/fake\\n/srv/code\\n' > {SITE}/a.pth
        put {SITE}/b.pth 'import __editable___b_1_finder; __editable___b_1_finder.install()'
        put {SITE}/__editable___b_1_finder.py "MAPPING: dict[str, str] = {{'b': '/srv/project/b'}}"
        put {SITE}/plain-1.dist-info/entry_points.txt '[console_scripts]'
        put {SITE}/c-1.DIST-INFO/entry_points.txt '[pytest11]'; put {SITE}/c-1.DIST-INFO/METADATA
    """
    sandbox, baseline = await after(new_sandbox, work)
    names = ["a.pth", "b.pth", "plain-1.dist-info/entry_points.txt"]
    pristine = await copied(new_sandbox, sandbox.files, baseline)
    found = await contents(pristine, [f"{SITE}/{it}" for it in names])
    assert list(found.values()) == [b"/srv/app\n", b"/srv/project\n", b"[console_scripts]\n"]
    assert await pristine.files.stat(f"{SITE}/c-1.DIST-INFO") is None


@pytest.mark.parametrize(
    "link", [f"{SITE}/a.pth", "/workspace/pytest", "/workspace/x-1.dist-info", "/home/new/.local"]
)
async def test_a_link_from_which_a_tool_would_load_is_noticed_and_withheld(new_sandbox, link):
    sandbox, baseline = await after(new_sandbox, f"mkdir -p /home/new; ln -s /srv/app {link}")
    assert await find_changed_tool(sandbox.files, baseline, tools()) == link
    assert await (await copied(new_sandbox, sandbox.files, baseline)).files.stat(link) is None


async def test_a_snapshot_follows_the_sandbox_and_knows_when_it_lacks_a_file(
    new_sandbox, tmp_path, monkeypatch
):
    sandbox, baseline = await after(new_sandbox, "put kept; put changed; put gone; rm /srv/app/main.py")
    snapshot = snapshots.Snapshot(tmp_path)
    await snapshot.update(sandbox.files, baseline)
    assert not snapshot.may_lack_changes_since(0)
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 100)
    await sh(sandbox, "echo again > changed; rm gone; seq 999 > large")
    await snapshot.update(sandbox.files, baseline)
    sandbox.close()

    paths = [f"/workspace/{it}" for it in ("kept", "changed", "gone", "large")] + ["/srv/app/main.py"]
    found = await contents(await copied(new_sandbox, snapshot, baseline), paths)
    assert list(found.values()) == [b"agent\n", b"again\n", None, None, None]
    assert (snapshot.may_lack_changes_since(0), snapshot.may_lack_changes_since(time.time())) == (True, False)


async def test_a_service_from_before_the_agent_and_its_workers_are_not_the_agents(new_sandbox):
    service = "(until [ -e go ]; do :; done; (sleep 601; :) & wait) &"
    sandbox, baseline = await after(new_sandbox, "touch go", service)
    await sleepers(sandbox, 1)
    processes = await sandbox.processes()
    assert (len(processes), [it.name for it in baseline.new_processes(processes)]) == (3, ["sleep"])
