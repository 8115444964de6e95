import asyncio
import os
import signal
import socket

import pytest

from aos_operator.proctor.buffers import OUTPUT_BYTES_AT_EACH_END
from aos_operator.proctor.errors import SandboxLostError
from aos_operator.proctor.sandbox import control
from aos_operator.proctor.sandbox.connection import Listener
from aos_operator.proctor.sandbox.wire import ResourceSample
from tests.unit.sandbox.running import run, sh, sleepers

pytestmark = pytest.mark.anyio
USERS = r"""
mkdir etc; echo 'staff:x:72:a,dev' > etc/group
printf 'root:x:0:0::/root:\ndev:x:70:71::/home/dev:' > etc/passwd
"""


async def test_a_signal_reaches_a_command_that_has_not_had_the_cpu_yet(sandbox):
    await sh(sandbox, "chrt --batch -p 0 1")
    for _ in range(50):
        with sandbox.command() as command:
            await asyncio.gather(sandbox.start(command, ["sleep", "500"], None, {}), sandbox.stop(command))
            assert await command.wait(30)


async def test_a_command_gets_its_user_folder_and_variables_and_nothing_of_the_supervisors(new_sandbox):
    script = 'echo $(id -u) $(id -G) "$HOME" "$PWD" "$A" $(umask) > /dev/stdout; cat; env | grep AOS_; exit 3'
    found = await run(await new_sandbox(USERS), script, "dev", {"A": "a b\n$c"}, "new/folder")
    assert found == (3, "70 71 72 /home/dev /workspace/new/folder a b\n$c 0022\n")


@pytest.mark.parametrize(
    ("script", "user", "env", "code", "words"),
    [
        ("exec nothing", None, {}, 127, "cannot run nothing: No such file"),
        ("true", "stranger", {}, 126, "the image has no user stranger"),
        ("true", None, {"A": "\0"}, 126, "zero byte"),
        ("true", None, {"A": "a" * 3_000_000}, 126, "2 MiB"),
        ("kill -9 $$", None, {}, 137, ""),
    ],
    ids=["program", "user", "zero byte", "size", "killed"],
)
async def test_a_command_that_fails_says_why(sandbox, script, user, env, code, words):
    found, output = await run(sandbox, script, user, env)
    assert (found, words in output) == (code, True)


async def test_a_script_without_a_first_line_runs_in_the_shell_and_bash_env_is_read(sandbox):
    await sh(sandbox, "echo 'echo $A' > bare; chmod +x bare; echo 'export A=read' > rc")
    assert await run(sandbox, "exec /workspace/bare", env={"BASH_ENV": "/workspace/rc"}) == (0, "read\n")
    assert await run(sandbox, "exec /workspace/bare", env={"A": "plain"}) == (0, "plain\n")


async def test_floods_of_output_keep_both_ends_however_many_there_are(sandbox):
    whole = "".join(f"{it}\n" for it in range(1, 900_001))
    size = OUTPUT_BYTES_AT_EACH_END
    expected = f"{whole[:size]}\n[{len(whole) - 2 * size} bytes left out]\n{whole[-size:]}"
    for _, output in await asyncio.gather(*(run(sandbox, "seq 900000") for _ in range(5))):
        assert output == expected


async def test_a_server_can_go_on_writing_after_its_command_is_closed(sandbox):
    await sh(sandbox, "(until [ -e go ]; do :; done; seq 900000 && exec sleep 601) &")
    await sh(sandbox, "touch go")
    assert await sleepers(sandbox, 1) == {"601"}


HIDERS = """#!/bin/bash
(setsid env -i sleep 601 &)
(ulimit -Sx unlimited; sleep 602 &)
setsid bash -c 'ulimit -Sx unlimited; exec sleep 603' &
sleep 604 &
bash -c 'sleep 605; :'
"""


async def test_a_command_is_stopped_with_all_that_it_started_and_nothing_else(sandbox):
    with sandbox.command() as command, sandbox.command() as other:
        await sandbox.start(command, HIDERS, None, {})
        await sandbox.start(other, "exec sleep 700", None, {})
        await sleepers(sandbox, 6)
        await sandbox.signal(command, signal.SIGSTOP)
        await sandbox.stop(command)
        assert await command.wait(60)
        assert (await sleepers(sandbox, 1), other.has_ended) == ({"700"}, False)


async def test_a_timeout_can_spare_what_runs_in_the_background(sandbox):
    with sandbox.command() as command:
        await sandbox.start(command, HIDERS, None, {})
        await sleepers(sandbox, 5)
        await sandbox.stop(command, spare_background=True)
        assert await sleepers(sandbox, 4) == {"601", "602", "603", "604"}
        assert "T" not in {it.state for it in await sandbox.processes()}
    await sandbox.stop_all()
    assert await sandbox.processes() == []


async def test_the_command_with_too_many_processes_is_killed_and_a_paused_one_stays_paused(
    new_sandbox, monkeypatch
):
    monkeypatch.setattr(control, "MAX_THREADS", 40)
    sandbox = await new_sandbox()
    with sandbox.command() as bomb, sandbox.command() as running, sandbox.command() as paused:
        await sandbox.start(running, "exec sleep 700", None, {})
        await sandbox.start(paused, "exec sleep 701", None, {})
        await sleepers(sandbox, 2)
        await sandbox.signal(paused, signal.SIGSTOP)
        await sandbox.start(bomb, "for i in $(seq 100); do (sleep 600 &); done; sleep 600", None, {})
        assert await bomb.wait(60)
        assert (bomb.flood_size > 30, await sleepers(sandbox, 2)) == (True, {"700", "701"})
        assert {it.pid for it in await sandbox.processes() if it.state == "T"} == {paused.pid}


async def test_a_timeout_that_is_cancelled_leaves_no_server_stopped(sandbox):
    with sandbox.command() as command:
        await sandbox.start(command, HIDERS, None, {})
        await sleepers(sandbox, 5)
        stopping = asyncio.create_task(sandbox.stop(command, spare_background=True))
        await asyncio.sleep(0)
        stopping.cancel()
        await asyncio.wait([stopping])
        assert "T" not in {it.state for it in await sandbox.processes()}


async def test_copies_of_copies_are_killed_sooner_than_a_crowd_of_other_programs(new_sandbox, monkeypatch):
    monkeypatch.setattr(control, "MAX_COPIES", 24)
    sandbox = await new_sandbox()
    await sh(sandbox, "for i in $(seq 60); do sleep 600 & done; sleep 0.5")
    with sandbox.command() as bomb:
        script = "import os, time\nfor _ in range(6): os.fork()\ntime.sleep(600)"
        await sandbox.start(bomb, ["python3", "-c", script], None, {})
        assert await bomb.wait(60)
    assert bomb.flood_size > 24
    assert [it.name for it in await sandbox.processes()].count("sleep") == 60


async def test_a_placeholder_looks_like_the_process_that_it_stands_for(new_sandbox):
    first, second = await new_sandbox(), await new_sandbox()
    await run(first, "for i in $(seq 30); do (:); done; sleep 601 &", "65534")
    await sleepers(first, 1)
    (real,) = await first.processes()
    await second.start_placeholders([real])
    (found,) = await second.processes()
    assert (found.pid, found.uid, found.name, found.arguments) == (real.pid, 65534, "sleep", ("sleep", "601"))


async def test_readings_of_cgroup_v2(new_sandbox):
    """Plain files stand in for the kernel's."""
    files = {
        "cpu.stat": "user_usec 9\\nusage_usec 2500000\\n",
        "memory.stat": "inactive_anon 9\\nanon 100\\nshmem_thp 9\\nshmem 20\\n",
        "memory.events": "max 9\\noom 1\\noom_kill 2\\noom_group_kill 9\\n",
        "memory.max": "4096\\n",
        "memory.current": "200\\n",
    }
    image = "mkdir -p sys/fs/cgroup; cd sys/fs/cgroup"
    sandbox = await new_sandbox(image + "".join(f"; printf '{it}' > {name}" for name, it in files.items()))
    assert (await sandbox.sample())[:5] == ResourceSample(2.5, 120, 2, True, 4096)[:5]


async def test_a_kill_for_memory_ends_the_sandbox_before_any_exit_is_reported(new_sandbox):
    """Plain files stand in for the kernel's, and the command counts the kill itself."""
    files = "touch cpu.stat memory.stat memory.current; echo oom_kill 0 > memory.events"
    sandbox = await new_sandbox(f"mkdir -p sys/fs/cgroup; cd sys/fs/cgroup; {files}", exit_code=137)
    with pytest.raises(SandboxLostError):
        await run(sandbox, "echo oom_kill 1 > /sys/fs/cgroup/memory.events")


async def test_a_sample_has_the_time_for_which_each_thread_wanted_a_cpu(sandbox):
    script = "import threading as t\nt.Thread(target=lambda: sum(range(10**12))).start(); t.Event().wait()"
    with sandbox.command() as command:
        await sandbox.start(command, f"exec python3 -c '{script}'", None, {})
        async with asyncio.timeout(60):
            while True:
                sample = await sandbox.sample()
                if sample.has_all_threads and max(sample.runnable_seconds.values(), default=0) > 1:
                    break
                await asyncio.sleep(0.05)
        (process,) = await sandbox.processes()
        assert sorted(sample.runnable_seconds)[0] == process.pid
        assert len(sample.runnable_seconds) == 2
        assert sample.node_idle_seconds > 0
        if len(cpus := os.sched_getaffinity(0)) > 1:
            await sh(sandbox, f"taskset -pc {min(cpus)} {process.pid}")
            while not (sample := await sandbox.sample()).has_all_threads:
                pass
            assert sample.pinned_threads == {process.pid}
        await sandbox.stop_all()


async def test_whatever_waits_on_a_sandbox_learns_of_its_loss(sandbox):
    with sandbox.command() as command:
        await sandbox.start(command, "exec sleep 600", None, {})
        waiting = asyncio.create_task(command.wait(None))
        sandbox.close()
        for pending in (waiting, sandbox.sample()):
            with pytest.raises(SandboxLostError):
                await pending


async def test_only_the_holder_of_the_token_is_taken_for_a_supervisor():
    def greeting(token):
        payload = b"%s\0none\0/\0" % token
        return len(payload).to_bytes(4, "little") + bytes(16) + payload

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        accepting = asyncio.create_task(Listener(listener).accept("right", "sandbox"))
        for data in (greeting(b"wrong"), b"\xff" * 100, greeting(b"right")):
            assert not accepting.done()
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            writer.write(data)
            if b"right" in data:
                (await accepting).close()
            assert await reader.read() == b""
            writer.close()
