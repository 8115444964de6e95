"""The commands that a sandbox would run for an ALE task, with its fixed folders moved into a scratch one."""

import os
import subprocess
import sys

import pytest

from aos_operator.stream.text import last_line
from aos_operator.suites.ale.reader import DATA_ROOT
from aos_operator.suites.folder import read_folder
from aos_operator.suites.task import REWARD_FOLDER, TESTS_FOLDER
from tests.ale_tasks import ale_task, main_py, write


class Sandbox:
    def __init__(self, folder, main=None, files=None, variant=0):
        suite, self._contents = read_folder(ale_task(folder / "ale", main, files=files))
        (self._step,) = suite.tasks[variant].steps
        self.code, self.rewards, self._data = folder / "code", folder / "rewards", folder / "data"
        self.home = self._data / "sums/add/base"

    def start(self):
        return self._run(self._step.setup.script, self._step.setup.files)

    def grade(self):
        """The reward, or else the last line of output."""
        done = self._run(self._step.grader.command, self._step.grader.uploads[0].files)
        rewards = list(self.rewards.glob("*"))
        assert len(rewards) == (done.returncode == 0), done.stdout
        return float(rewards[0].read_text()) if rewards else last_line(done.stdout)

    def _run(self, script, files):
        for file in files:
            with self._contents.open(file.digest) as content:
                write(self.code, {file.path: content.read().decode()})
        moved = {TESTS_FOLDER: self.code, REWARD_FOLDER: self.rewards, DATA_ROOT: self._data}
        for fixed, scratch in moved.items():
            script = script.replace(fixed, str(scratch))
        env = {"PATH": os.environ["PATH"], "AOS_FILES": str(self.code), "ALE_PYTHON": sys.executable}
        return subprocess.run(
            ["sh", "-c", script], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=60
        )


def test_setup_prints_the_variants_description_and_nothing_else(tmp_path):
    noisy = "import os, sys\nprint('a', file=sys.stderr)\nos.system('echo b')"
    main = main_py(start=noisy, top="import atexit\natexit.register(print, 'c')", variants=["first", "base"])
    sandbox = Sandbox(tmp_path, main, variant=1)
    write(sandbox.home, {"software/launch": "true"})
    done = sandbox.start()
    assert (done.returncode, done.stdout.decode()) == (0, "Add up café base.")
    assert (sandbox.home / "output").is_dir()
    assert (sandbox.home / "software/launch").stat().st_mode & 0o100
    assert not list(tmp_path.rglob("*.pyc"))


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        (main_py(start="await session.run_command('echo full >&2; exit 3')"), "ended with 3: full"),
        (main_py(start="import not_installed"), "lacks the Python library not_installed"),
        (main_py(top="VARIANTS.append('late')"), "load() gives the variants ['base', 'late']"),
        (main_py(task="sums/elsewhere"), "load() puts the output in"),
    ],
    ids=["command", "library", "variants", "output"],
)
def test_a_failed_setup_shows_its_output_and_ends_with_the_cause(tmp_path, main, expected):
    done = Sandbox(tmp_path, main).start()
    assert done.returncode == 1
    assert b"noise" in done.stdout
    assert expected in last_line(done.stdout)


def test_right_and_wrong_outputs_and_a_link_to_the_reference(tmp_path):
    sandbox = Sandbox(tmp_path)
    write(sandbox.home, {"reference/sum": "6", "output/sum": "6\n"})
    assert sandbox.grade() == 1
    write(sandbox.home, {"output/sum": "7\n"})
    assert sandbox.grade() == 0
    (sandbox.home / "output/sum").unlink()
    (sandbox.home / "output/sum").symlink_to("../reference/sum")
    assert sandbox.grade() == 0


@pytest.mark.parametrize(
    ("result", "expected"), [("[0.25, 1]", 0.25), ("{'score': 0.5}", 0.5), ("True", 1), ("1 + 1e-12", 1)]
)
def test_results_are_read_as_ale_reads_them(tmp_path, result, expected):
    assert Sandbox(tmp_path, main_py(f"return {result}")).grade() == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return [float('nan')]", "it returned [nan]"),
        ("return [85]", "it returned [85]"),
        ("return []", "it returned []"),
        ("return {'passed': True}", "no score"),
        ("raise ValueError('two\\nlines')", "ValueError: two lines"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
def test_an_odd_result_leaves_no_reward_not_even_a_planted_one(tmp_path, body, expected):
    sandbox = Sandbox(tmp_path, main_py(body))
    write(sandbox.rewards, {"reward.json": '{"reward": 1}', "reward.txt": "1"})
    assert expected in sandbox.grade()


def test_the_session_works_on_files_and_hides_exit_codes_as_ales_does(tmp_path):
    body = """
folder = task.metadata["remote_output_dir"] + "/a/b"
await session.interface.create_dir(folder)
await session.write_file(folder + "/f", "é\\r\\n")
assert await session.read_file(folder + "/f") == "é\\r\\n"
assert await session.list_dir(folder) == ["f"]
assert await session.directory_exists(folder) and not await session.file_exists(folder)
await session.interface.delete_dir(folder)
assert not await session.directory_exists(folder)
done = await session.run_command(f": {'x' * 200_000}; sleep 600 & echo 0.5; echo e >&2; exit 1", timeout=50)
assert done == {"success": True, "stdout": "0.5\\n", "stderr": "e\\n", "return_code": 0}, done
return [float(done["stdout"])]
"""
    assert Sandbox(tmp_path, main_py(body)).grade() == 0.5


RUN_SCRIPT = """
import sys
script = task.metadata["remote_output_dir"] + "/script.py"
{prepare}
await session.run_command(f"{{sys.executable}} {{script}}")
return [0.0]
"""
SWALLOW = """
try:
    import not_installed
except Exception as error:
    __import__("logging").error("failed: %s", error)
    return [0.0]
"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("import not_installed", "Python library not_installed"),
        (SWALLOW, "Python library not_installed"),
        (
            RUN_SCRIPT.format(prepare="await session.write_file(script, 'import not_installed')"),
            "Python library not_installed",
        ),
        ("await session.run_command('not-installed')\nreturn [0.0]", "program not-installed"),
    ],
    ids=["raised", "logged", "script", "program"],
)
def test_what_the_image_lacks_is_named_even_if_the_grader_returns_0(tmp_path, body, expected):
    assert Sandbox(tmp_path, main_py(body)).grade() == f"the image lacks the {expected}; install it there"


def test_a_library_that_only_the_agents_code_wants_is_the_agents_fault(tmp_path):
    sandbox = Sandbox(tmp_path, main_py(RUN_SCRIPT.format(prepare="")))
    write(sandbox.home, {"output/script.py": "import not_installed"})
    assert sandbox.grade() == 0
