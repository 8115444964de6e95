"""ALE's folders become tasks, or unsupported tasks with the right reason, and none of their Python runs."""

import json
import shutil

import pytest

from aos_operator.api.network import NetworkMode
from aos_operator.planning.egress import agent_egress, grader_egress
from aos_operator.suites.folder import read_folder
from aos_operator.suites.suite import SuiteContents, compute_suite_digest
from aos_operator.suites.variables import required_variables
from tests.ale_tasks import CARD, ale_task, main_py, write

HOME = "/media/user/data/agenthle/sums/add/base"
LINUX = {"snapshot": "cpu-free-ubuntu"}
EVALUATE = "async def evaluate(task, session): return [1]\n"


def only_task(folder):
    suite, _ = read_folder(folder)
    assert not suite.unsupported_tasks
    (task,) = suite.tasks
    return task


def reason(folder):
    suite, _ = read_folder(folder)
    assert not suite.tasks
    (unsupported,) = suite.unsupported_tasks
    return unsupported.reason


def names(files):
    return {it.path.removeprefix("tasks/") for it in files if it.path.startswith("tasks/")}


def test_data_goes_to_ales_paths_and_the_reference_only_to_the_grader(tmp_path):
    task = only_task(ale_task(tmp_path))
    (step,) = task.steps
    assert (task.id, task.is_graded_separately, task.environment.image) == ("sums/add", True, None)
    assert [(it.folder, it.data, it.data_is_optional) for it in task.environment.inputs] == [
        (f"{HOME}/input", "sums/add/base/input", False),
        (f"{HOME}/software", "sums/add/base/software", True),
    ]
    assert [(it.folder, it.data, it.data_is_optional) for it in step.grader.uploads[1:]] == [
        (f"{HOME}/reference", "sums/add/base/reference", False)
    ]
    assert [it.source for it in step.artifacts] == [f"{HOME}/output"]
    assert (step.instruction, step.timeout) == (CARD["taskPrompt"], 600)


def test_reading_runs_none_of_the_tasks_python(tmp_path):
    only_task(ale_task(tmp_path, main_py(top=f"open({str(tmp_path / 'ran')!r}, 'w')")))
    assert not (tmp_path / "ran").exists()


def test_any_folder_of_a_checkout_gives_the_same_suite(tmp_path):
    folder = ale_task(tmp_path)
    write(tmp_path, {"selected_tasks/full/near-term.txt": "sums/add"})
    assert len({compute_suite_digest(read_folder(it)[0]) for it in (folder, *folder.parents[:3])}) == 1


def test_lists_tag_the_first_variant_and_no_variant_is_dropped(tmp_path):
    ale_task(tmp_path, main_py(variants=["137", "base"]))
    lists = {
        "full/near-term": "\ufeffsums/add \r\n",
        "full/last-exam": "# sums/add",
        "full": "sums/add # yes",
    }
    write(tmp_path / "selected_tasks", {f"{name}.txt": text for name, text in lists.items()})
    subject = {"cluster:maths", "subdomain:arithmetic"}
    assert {
        it.id: (set(it.tags), it.environment.inputs[0].data) for it in read_folder(tmp_path)[0].tasks
    } == {
        "sums/add": (subject | {"variant:137", "tier:near-term", "list:full"}, "sums/add/137/input"),
        "sums/add@base": (subject | {"variant:base"}, "sums/add/base/input"),
    }


LOOP = "def load(): return [make(it) for it in TABLE]\n"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def load(): return [make()]\n", ["base"]),
        ("class Config: VARIANT_NAME: str = 'a'\ndef load(): return [make()]\n", ["a"]),
        ("class Config: VARIANT_NAME = ''\ndef load(): return [Config(VARIANT_NAME='a')]\n", ["a"]),
        ("def load(): return [make(c=C(VARIANT_NAME='a')), make(c=C(VARIANT_NAME='b'))]\n", ["a", "b"]),
        ("FIRST = 'a'\nTABLE = [(FIRST, 1), ('b', 2)]\n" + LOOP, ["a", "b"]),
        ("TABLE: tuple = ({'title': 'x', 'variant': 'a'}, {'name': 'b'})\n" + LOOP, ["a", "b"]),
        ("from specs import TABLE\n" + LOOP, ["c", "d"]),
    ],
)
def test_variants_are_found_however_they_are_listed(tmp_path, code, expected):
    specs = {"scripts/specs.py": "TABLE = (Spec(size=1, variant_name='c'), Spec('d', 2))"}
    suite, _ = read_folder(ale_task(tmp_path, code + EVALUATE, files=specs))
    assert [it.tags[-1] for it in suite.tasks] == [f"variant:{name}" for name in expected]


def test_setup_gets_only_what_it_needs_and_the_grader_gets_it_all(tmp_path):
    write(
        tmp_path / "tasks", {"sums/_shared/a.py": "from . import b", "sums/_shared/b.py": "", "idle.py": ""}
    )
    main = main_py(
        top="import helper\nSEED = 'scripts/seed.csv', 'key.json'",
        evaluate="import scorer\nreturn run('verify.py')",
    )
    early = {"scripts/helper.py": "", "scripts/seed.csv": "1"}
    late = {
        "scripts/scorer.py": "from tasks.sums._shared.a import x",
        "verify.py": "",
        "reference/key.json": "",
    }
    (step,) = only_task(ale_task(tmp_path, main, files=early | late)).steps
    assert names(step.setup.files) == {"linux_runtime.py", *(f"sums/add/{it}" for it in ["main.py", *early])}
    assert names(step.grader.uploads[0].files) - names(step.setup.files) == {
        "sums/_shared/a.py",
        "sums/_shared/b.py",
        *(f"sums/add/{it}" for it in ["task_card.json", *late]),
    }


def test_a_shared_file_is_hashed_once(tmp_path, monkeypatch):
    for name in "abc":
        ale_task(tmp_path, task=f"sums/{name}")
    hashed, add_file = [], SuiteContents.add_file

    def counting(self, path, source, **options):
        hashed.append(source.name)
        return add_file(self, path, source, **options)

    monkeypatch.setattr(SuiteContents, "add_file", counting)
    assert len(read_folder(tmp_path)[0].tasks) == 3
    assert hashed.count("linux_runtime.py") == 1


@pytest.mark.parametrize(
    ("vm", "expected"),
    [
        ({"machineType": "c4-standard-4"}, (4000, 15 * 2**30, 7200)),
        ({"machineType": " N2-highmem-2", "timeout": "90"}, (2000, 16 * 2**30, 90)),
        ({"machineType": "n2-custom-8-16384"}, (8000, 16 * 2**30, 7200)),
        ({"vcpus": 0.5, "memory_gb": 2, "timeout_s": 30, "timeout": 60}, (500, 2 * 2**30, 30)),
        ({}, (None, None, 7200)),
    ],
)
def test_the_card_gives_size_and_timeout(tmp_path, vm, expected):
    task = only_task(ale_task(tmp_path, card={"vm": LINUX | vm}))
    assert (task.environment.millicores, task.environment.memory_bytes, task.steps[0].timeout) == expected


def test_a_graders_credentials_are_required_of_the_run_whether_or_not_the_card_has_them(tmp_path):
    card = {"evaluatorCredentials": [{"type": "judge_token", "file": "judge.env"}]}
    task = only_task(ale_task(tmp_path, main_py("return [ask(os.environ['OTHER_API_KEY'])]"), card))
    assert required_variables(task, with_solution=False) == ["JUDGE_TOKEN", "OTHER_API_KEY"]
    assert not task.environment.env


def test_an_input_that_the_agent_must_edit_is_stored(tmp_path):
    duties = [
        "Modify only `input/model.cfg`.",
        "Do not modify `input/data.csv`.",
        "Edit `input/../reference`",
    ]
    (step,) = only_task(ale_task(tmp_path, card={"agentMustDo": duties})).steps
    assert [it.source for it in step.artifacts] == [f"{HOME}/output", f"{HOME}/input/model.cfg"]


def test_a_task_may_show_the_agent_another_name(tmp_path):
    task = only_task(ale_task(tmp_path, main_py(top="VISIBLE_TASK_NAME = 'puzzle'")))
    first = task.environment.inputs[0]
    assert (first.folder, first.data) == (HOME.replace("add", "puzzle") + "/input", "sums/add/base/input")
    assert task.steps[0].grader.uploads[1].folder == f"{HOME}/reference"


def test_a_task_without_data_needs_no_volume(tmp_path):
    task = only_task(ale_task(tmp_path, main_py(top="class Config: REQUIRES_TASK_DATA: bool = False")))
    assert not any(it.data for it in task.uploads())


@pytest.mark.parametrize(
    "main", [main_py(start="await session.write_file(a, b)"), main_py("return search('/home/user')")]
)
def test_a_grader_that_needs_the_agents_sandbox_runs_there(tmp_path, main):
    task = only_task(ale_task(tmp_path, main))
    assert not task.is_graded_separately
    assert "own sandbox" in task.notes[0]


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        (
            {"vm": {"snapshot": "cpu-free"}},
            "Windows (vm.snapshot is cpu-free), which takes a virtual machine",
        ),
        ({"vm": {"snapshot": "gpu-license"}}, "Windows with a GPU and with licensed software"),
        ({"vm": {"snapshot": "mine"}}, "does not tell the system"),
        ({"vm": LINUX | {"machineType": "g2-standard-8"}}, "GPU"),
        ({"vm": LINUX | {"machineType": "large"}}, "vm.machineType 'large'"),
        ({"vm": LINUX | {"timeout": 0}}, "vm.timeout is 0"),
        ({"vm": LINUX | {"timeout": "2h"}}, "vm.timeout"),
        ({"vm": LINUX | {"vcpus": "nan"}}, "vm.vcpus"),
        ({"software": ["Python", "Docker Compose"]}, "containers of its own"),
        ({"vm": LINUX | {"network": {"mode": "allowlist"}}}, "vm.network.mode is 'allowlist'"),
        ({"vm": LINUX | {"network": "off"}}, "vm.network"),
        ({"requiredCredentials": [{"type": "mail_login"}]}, "mail_login"),
        ({"evaluatorCredentials": [{"type": "a}b"}]}, "cannot name a variable"),
    ],
)
def test_cards_that_are_rejected(tmp_path, card, expected):
    assert expected in reason(ale_task(tmp_path, card=card))


@pytest.mark.parametrize(
    ("card", "is_needed"),
    [
        ({"taskPrompt": "Open it.\nUse the editor's GUI to draw."}, True),
        ({"taskPrompt": "9. Export it.\n10. Take ONE final screenshot of the score."}, True),
        ({"agentMustDo": ["Mix it.", "Save the project, its stems and an overview screenshot."]}, True),
        ({"taskPrompt": "Either use the GUI or edit the file."}, False),
        ({"taskPrompt": "Do not use a GUI."}, False),
        ({"taskPrompt": "A guide. Read the screenshot of the bill."}, False),
    ],
)
def test_the_cards_words_tell_whether_a_desktop_is_needed(tmp_path, card, is_needed):
    task = only_task(ale_task(tmp_path, card=card))
    assert (task.desktop.width, task.desktop.height, task.needs_desktop) == (1024, 768, is_needed)


@pytest.mark.parametrize(
    ("mode", "credentials", "is_public"),
    [("on", [], (True, True)), ("off", [], (False, False)), ("off", [{"type": "key"}], (False, True))],
)
def test_a_card_that_turns_the_network_off_leaves_it_only_to_a_judge(tmp_path, mode, credentials, is_public):
    card = {"vm": LINUX | {"network": {"mode": mode}}, "evaluatorCredentials": credentials}
    task = only_task(ale_task(tmp_path, card=card))
    scopes = agent_egress(NetworkMode.PUBLIC, [task]), grader_egress(NetworkMode.PUBLIC, task)
    assert tuple(it.is_public for it in scopes) == is_public


@pytest.mark.parametrize("key", ["OPENAI_API_KEY", "JUDGE_API_KEY"])
def test_the_shared_judge_needs_the_key_that_its_version_reads_whatever_the_card_says(tmp_path, key):
    write(tmp_path, {"tasks/utils/evaluation.py": f"KEY = environ.get({key!r})"})
    helper = {"scoring.py": "from tasks.utils.evaluation import llm_vision_judge"}
    card = {"evaluatorCredentials": [{"type": "openai_api_key"}]}
    task = only_task(ale_task(tmp_path, main_py(top="import scoring"), card, helper))
    assert required_variables(task, with_solution=False) == [key]


def test_a_linux_task_that_ale_keeps_out_of_containers_is_rejected(tmp_path):
    for name in ("light", "heavy", "mine"):
        ale_task(tmp_path, task=f"sums/{name}")
    lists = {
        "ale_cli.txt": "# Linux\nsums/light\nsums/heavy",
        "docker_support.txt": "# sums/heavy\nsums/light",
    }
    write(tmp_path / "selected_tasks", lists)
    suite, _ = read_folder(tmp_path)
    assert [(it.id, "list:ale_cli" in it.tags) for it in suite.tasks] == [
        ("sums/light", True),
        ("sums/mine", False),
    ]
    assert "only in a virtual machine" in suite.unsupported_tasks[0].reason


HELPER = """
async def stage(meta, session):
    for path in (ROOT / "assets").iterdir():
        await session.write_bytes(meta["input_dir"] + path.name, path.read_bytes())

async def score(meta, session):
    return [run(ROOT / "graders", meta["reference_dir"])]
"""


def test_hooks_are_followed_into_the_tasks_own_modules(tmp_path):
    top = "from tasks.sums.add.helper import score, stage"
    main = main_py("return await score(task.metadata, session)", "await stage(task.metadata, session)", top)
    files = {"helper.py": HELPER, "assets/a.tar": "", "graders/answers.py": ""}
    task = only_task(ale_task(tmp_path, main, files=files))
    (step,) = task.steps
    assert names(step.setup.files) & {f"sums/add/{it}" for it in files} == {
        "sums/add/helper.py",
        "sums/add/assets/a.tar",
    }
    assert (task.is_graded_separately, step.grader.uploads[1].data_is_optional) == (False, False)


@pytest.mark.parametrize(("listed", "is_optional"), [([], True), ([{"path": "input/plan.pdf"}], False)])
def test_a_start_that_adds_to_the_tasks_data_does_not_excuse_a_missing_reference(
    tmp_path, listed, is_optional
):
    main = main_py(start="await session.write_file(a, b)")
    (step,) = only_task(ale_task(tmp_path, main, {"inputFiles": listed})).steps
    assert step.grader.uploads[1].data_is_optional == is_optional


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        ("def load(:", "main.py: line 1"),
        (EVALUATE, "no function load()"),
        ("def load(): pass", "no function evaluate()"),
        ("TABLE = discover()\n" + LOOP + EVALUATE, "cannot be told without running it"),
        (main_py(variants=[]), "0 variants"),
        (main_py(variants=["a", "a"]), "two variants named 'a'"),
        (main_py(variants=["../a"]), "cannot name a folder"),
        (main_py("await session.screenshot()"), "session.screenshot()"),
        (main_py(top="from tasks.gone import x"), "imports tasks.gone.x, which is not there"),
    ],
)
def test_code_that_is_rejected(tmp_path, main, expected):
    assert expected in reason(ale_task(tmp_path, main))


def test_an_unsupported_task_keeps_its_id_and_tags(tmp_path):
    ale_task(tmp_path, card={"vm": {"snapshot": "cpu-free"}})
    write(tmp_path, {"selected_tasks/full/last-exam.txt": "sums/add"})
    (unsupported,) = read_folder(tmp_path)[0].unsupported_tasks
    assert unsupported.id == "sums/add"
    assert {"tier:last-exam", "cluster:maths"} <= set(unsupported.tags)


def test_a_task_taken_out_of_its_checkout(tmp_path):
    alone = shutil.copytree(ale_task(tmp_path / "ale"), tmp_path / "a/b/copy")
    assert "tasks.linux_runtime" in reason(alone)
    write(alone, {"main.py": "def load(): return [make()]\n" + EVALUATE})
    assert only_task(alone).id == "sums/add"


def test_a_shared_module_may_not_lead_out_of_the_checkout(tmp_path):
    folder = ale_task(tmp_path / "ale")
    shared = tmp_path / "ale/tasks/linux_runtime.py"
    shared.symlink_to(shared.rename(tmp_path / "private.py"))
    assert "leads out" in reason(folder)


def test_files_as_windows_saves_them(tmp_path):
    card = json.dumps(CARD | {"taskPrompt": "Café"}, indent=1, ensure_ascii=False)
    files = {"task_card.json": card, "main.py": main_py(variants=["été"])}
    saved = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()}
    task = only_task(ale_task(tmp_path, files=saved))
    assert (task.steps[0].instruction, task.tags[-1]) == ("Café", "variant:été")
