"""Reads an ALE task's folder into one Task for each of its variants, or explains why it cannot run here."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from aos_operator.stream.text import one_line
from aos_operator.suites.ale.card import CARD, Card, agent_timeout, machine_size, network_limit, read_card
from aos_operator.suites.ale.checkout import (
    JUDGE_KEY,
    JUDGE_MODULE,
    RUNTIME_PACKAGE,
    Checkout,
    find_checkout,
    runtime_files,
)
from aos_operator.suites.ale.code import TaskCode
from aos_operator.suites.ale.source import Mentions, Source, collect_mentions, mentions_reached_from
from aos_operator.suites.ale.variants import variant_names
from aos_operator.suites.paths import UnsupportedError
from aos_operator.suites.suite import SuiteContents, UnsupportedTask
from aos_operator.suites.task import (
    REWARD_FOLDER,
    TESTS_FOLDER,
    Artifact,
    Desktop,
    Environment,
    File,
    Grader,
    Hook,
    Step,
    Task,
    Upload,
)

_WRITING_CALLS = frozenset({"write_bytes", "write_file"})
_FILE_CALLS = ("file_exists", "directory_exists", "list_dir", "read_bytes", "read_file", *_WRITING_CALLS)
SESSION_CALLS = frozenset({*_FILE_CALLS, "run_command", "interface.create_dir", "interface.delete_dir"})

_CONTAINER_PROGRAM = re.compile(r"(docker|podman|minikube|apptainer|singularity)\b", re.IGNORECASE)

DATA_ROOT = "/media/user/data/agenthle"
SETUP_TIMEOUT = 1800
GRADER_TIMEOUT = 7200

_TASK_ID = re.compile(r"\w[\w.+ -]{0,99}/\w[\w.+ -]{0,99}")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_API_KEY = re.compile(r"[A-Z][A-Z0-9_]*_API_KEY")
# The imports by which ALE itself tells that a task uses the shared judge.
_JUDGE_CALLS = (f"{JUDGE_MODULE}.llm_", f"{JUDGE_MODULE}.compare_screenshots_game")
_AGENT_HOME = "/home/user"
_START = f"import sys; sys.path[0] = sys.argv[1]; from {RUNTIME_PACKAGE}.hooks import main; main()"


@dataclass(frozen=True)
class _Definition:
    """What a task's variants have in common."""

    id: str
    card: Card
    modules: list[Source]  # main.py, then the task's own modules that it imports
    start: Mentions  # in start(), and all that it leads to
    variants: list[str]
    setup_files: tuple[File, ...]
    grader_files: tuple[File, ...]
    credentials: list[str]

    @property
    def main(self) -> Source:
        return self.modules[0]

    @property
    def visible_id(self) -> str:
        """The id in the paths that the agent sees. A task whose real name reveals its answer sets another."""
        names = self.main.everywhere.settings.get("VISIBLE_TASK_NAME")
        return _validate_id(f"{self.id.partition('/')[0]}/{names[0]}") if names else self.id

    @property
    def has_data(self) -> bool:
        return False not in self.main.everywhere.settings.get("REQUIRES_TASK_DATA", ())

    @property
    def makes_input(self) -> bool:
        """Whether start() writes some of the task's input files itself."""
        return bool(self.start.session_calls & _WRITING_CALLS)

    @property
    def makes_all_data(self) -> bool:
        """Whether start() writes files with no helper's aid, and the card lists no others."""
        start = self.main.function("start")
        writes = start is not None and collect_mentions(start).session_calls & _WRITING_CALLS
        return bool(writes) and not self.card.input_files

    @property
    def in_place_reason(self) -> str:
        """Why the task must be graded in the agent's sandbox, or "" if a separate pod will do."""
        if self.makes_input:
            return "start() writes files there, which a fresh pod would lack"
        if _AGENT_HOME in self.main.everywhere.strings:
            return f"main.py looks in {_AGENT_HOME} for what the agent left there"
        return ""

    @property
    def needs_reference(self) -> bool:
        """Whether the grader reads reference data.

        Most graders give 0 if it is missing, so missing data has to be an error before they run.
        """
        return not self.makes_all_data and any(
            "reference_dir" in it.attributes | it.strings
            or any(one.startswith("/reference") for one in it.strings)
            for it in (module.everywhere for module in self.modules)
        )


def read_ale_task(folder: Path, root: Path, contents: SuiteContents) -> list[Task | UnsupportedTask]:
    """`root` is the folder that the user gave. The modules that ALE's tasks share may be above it."""
    checkout = find_checkout(folder, contents)
    root = checkout.root if checkout else root
    task_id = f"{folder.parent.name}/{folder.name}" if checkout else folder.name
    list_tags: list[str] = []
    subject_tags: list[str] = []
    try:
        list_tags = checkout.list_tags.get(task_id, []) if checkout else []
        card = read_card(folder / CARD, root)
        task_id = _validate_id(task_id if checkout else card.task_id)
        subject_tags = _subject_tags(card)
        require_runnable_card(card)
        if checkout and task_id in checkout.vm_only_tasks:
            raise UnsupportedError(
                "ALE runs it only in a virtual machine, since it needs containers, namespaces or systemd "
                "(it is not in ALE's docker_support.txt)"
            )
        definition = _read_definition(task_id, card, folder, root, checkout, contents)
        # An entry in one of ALE's task lists refers to the task's first variant only.
        return [
            _build_task(definition, variant, subject_tags + (list_tags if index == 0 else []))
            for index, variant in enumerate(definition.variants)
        ]
    except UnsupportedError as error:
        return [UnsupportedTask(task_id, error.reason, tuple(subject_tags + list_tags))]


def _validate_id(task_id: str) -> str:
    if not _TASK_ID.fullmatch(task_id):
        raise UnsupportedError(
            f"{task_id[:80]!r} is not a DOMAIN/NAME of letters, digits, _ and -; keep the task in "
            f"tasks/DOMAIN/NAME beside ALE's shared modules, or set taskId in {CARD}"
        )
    return task_id


def _subject_tags(card: Card) -> list[str]:
    if card.taxonomy is None:
        return []
    codes = {"cluster": card.taxonomy.domain_code, "subdomain": card.taxonomy.subdomain_code}
    return [f"{kind}:{code}" for kind, code in codes.items() if code]


def _read_definition(
    task_id: str, card: Card, folder: Path, root: Path, checkout: Checkout | None, contents: SuiteContents
) -> _Definition:
    code = TaskCode(task_id, folder, root, checkout, contents)
    modules = code.own_modules()
    require_runnable_code(modules)
    runtime, start = runtime_files(contents), mentions_reached_from("start", modules)
    return _Definition(
        task_id,
        card,
        modules,
        start,
        variant_names(modules),
        runtime + code.for_setup(start),
        runtime + code.for_grader(),
        _credentials(card, modules, checkout),
    )


def _credentials(card: Card, modules: list[Source], checkout: Checkout | None) -> list[str]:
    """List the variables that the grader needs: the card's, the shared judge's, and any API key it names."""
    names = {it.type.strip().upper() for it in card.evaluator_credentials or ()}
    if invalid := sorted(it for it in names if not _VARIABLE.fullmatch(it)):
        raise UnsupportedError(
            f"{CARD}: the type {invalid[0][:60]!r} in evaluatorCredentials cannot name a variable; "
            "write it like openai_api_key"
        )
    imports = (it for module in modules for it in module.everywhere.imports)
    if checkout and any(it.startswith(_JUDGE_CALLS) for it in imports) and checkout.has_judge_key:
        # The cards of v1.1 still name the key that its judge no longer reads.
        names = names - {"OPENAI_API_KEY"} | {JUDGE_KEY}
    strings = (it for module in modules for it in module.everywhere.strings)
    return sorted(names | set(filter(_API_KEY.fullmatch, strings)))


def _build_task(definition: _Definition, variant: str, tags: list[str]) -> Task:
    card, data = definition.card, f"{definition.id}/{variant}"
    folder, reference = f"{DATA_ROOT}/{definition.visible_id}/{variant}", f"{DATA_ROOT}/{data}/reference"
    work = [f"{folder}/{it}" for it in ("output", *card.edited_inputs)]
    plan = {
        "task": definition.id,
        "variants": definition.variants,
        "variant": variant,
        "data_root": DATA_ROOT,
        "folder": folder,
        "reference": reference,
        "work": work,
        "reward_folder": REWARD_FOLDER,
    }
    inputs = (
        Upload(f"{folder}/input", data=f"{data}/input", data_is_optional=definition.makes_input),
        Upload(f"{folder}/software", data=f"{data}/software", data_is_optional=True),
    )
    references = (
        Upload(reference, data=f"{data}/reference", data_is_optional=not definition.needs_reference),
    )
    network = network_limit(card)
    grader = Grader(
        timeout=GRADER_TIMEOUT,
        uploads=(Upload(TESTS_FOLDER, definition.grader_files), *(references if definition.has_data else ())),
        command=_hook_command(TESTS_FOLDER, "grade", plan),
        env={name: f"${{{name}}}" for name in definition.credentials},
        # ALE calls a judge from outside the machine that has no network.
        network=None if definition.credentials else network,
    )
    step = Step(
        instruction=card.task_prompt or card.summary,
        grader=grader,
        timeout=agent_timeout(card),
        network=network,
        setup=Hook(_hook_command('"$AOS_FILES"', "start", plan), SETUP_TIMEOUT, files=definition.setup_files),
        setup_prints_instruction=True,
        artifacts=tuple(Artifact(it) for it in work),
    )
    millicores, memory_bytes = machine_size(card)
    in_place_reason = definition.in_place_reason
    return Task(
        id=definition.id if variant == definition.variants[0] else f"{definition.id}@{variant}",
        environment=Environment(
            millicores=millicores,
            memory_bytes=memory_bytes,
            inputs=inputs if definition.has_data else (),
            network=network,
        ),
        steps=(step,),
        is_graded_separately=not in_place_reason,
        # ALE gives every agent that can use one a screen of this size, whatever the task.
        desktop=Desktop(1024, 768, is_optional=not card.needs_desktop),
        tags=(*tags, f"variant:{variant}"),
        notes=(f"it is graded in the agent's own sandbox, because {in_place_reason}",)
        if in_place_reason
        else (),
    )


def _hook_command(code_folder: str, phase: str, plan: object) -> str:
    """Return the shell command that runs one phase of runtime/hooks.py. `plan` has the fields of its Plan."""
    arguments = f"{shlex.quote(_START)} {code_folder} {phase} {shlex.quote(json.dumps(plan))}"
    return f'exec "${{ALE_PYTHON:-python3}}" -B -c {arguments}'


def require_runnable_card(card: Card) -> None:
    """Reject a task that cannot run in a Linux container, quoting the card as evidence."""
    snapshot = one_line(card.vm.snapshot or "not given", 60)
    if card.system == "windows":
        needs = [" with a GPU"] * card.wants_gpu + [" with licensed software"] * ("license" in snapshot)
        raise UnsupportedError(
            f"it needs Windows{' and'.join(needs)} (vm.snapshot is {snapshot}), "
            "which takes a virtual machine, and tasks run only in Linux containers"
        )
    if card.system != "linux":
        raise UnsupportedError(
            f"{CARD}: vm.snapshot is {snapshot}, which does not tell the system; "
            "write cpu-free-ubuntu, or set vm.os to linux"
        )
    if card.wants_gpu or "license" in snapshot:
        machine = one_line(f"{snapshot} {card.machine_type}", 120)
        raise UnsupportedError(f"it needs one of ALE's machines with a GPU or licensed software ({machine})")
    if programs := [it for it in card.software or () if _CONTAINER_PROGRAM.match(it.strip())]:
        raise UnsupportedError(
            f"it starts containers of its own, which a sandbox cannot ({CARD} lists "
            f"{one_line(', '.join(programs), 80)} under software)"
        )
    if card.required_credentials:
        kinds = one_line(", ".join(it.type for it in card.required_credentials), 80)
        raise UnsupportedError(
            f"its agent needs credentials as files ({CARD} lists {kinds} under requiredCredentials), "
            "and a run has no way to supply them"
        )


def require_runnable_code(modules: list[Source]) -> None:
    """Check main.py, which is `modules[0]`. Only there is the name `session` sure to mean ALE's session."""
    main = modules[0]
    if main.function("evaluate") is None:
        raise UnsupportedError("main.py has no function evaluate(), so nothing would grade it; add it")
    if unknown := sorted(main.everywhere.session_calls - SESSION_CALLS):
        raise UnsupportedError(
            f"main.py calls session.{one_line(unknown[0], 60)}(), and the session here has only "
            "ALE's calls for files and commands"
        )
