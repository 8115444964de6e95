"""An ALE task's folder as tasks of the one model: one for each variant."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from aos_operator.suites.ale.card import CARD, Card, agent_timeout, machine_size, read_card
from aos_operator.suites.ale.checkout import RUNTIME_PACKAGE, Checkout, find_checkout, runtime_files
from aos_operator.suites.ale.code import TaskCode
from aos_operator.suites.ale.source import Source, collect_mentions
from aos_operator.suites.ale.support import require_runnable_card, require_runnable_code
from aos_operator.suites.ale.variants import variant_names
from aos_operator.suites.paths import UnsupportedError
from aos_operator.suites.suite import SuiteContents, UnsupportedTask
from aos_operator.suites.task import (
    REWARD_FOLDER,
    TESTS_FOLDER,
    Artifact,
    Environment,
    File,
    Grader,
    Hook,
    Step,
    Task,
    Upload,
)

DATA_ROOT = "/media/user/data/agenthle"
SETUP_TIMEOUT = 1800
GRADER_TIMEOUT = 7200

_TASK_ID = re.compile(r"\w[\w.+ -]{0,99}/\w[\w.+ -]{0,99}")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_API_KEY = re.compile(r"[A-Z][A-Z0-9_]*_API_KEY")
_AGENT_HOME = "/home/user"
_START = f"import sys; sys.path[0] = sys.argv[1]; from {RUNTIME_PACKAGE}.hooks import main; main()"


@dataclass(frozen=True)
class _Definition:
    """What a task's variants have in common."""

    id: str
    card: Card
    main: Source
    variants: list[str]
    setup_files: tuple[File, ...]
    grader_files: tuple[File, ...]
    credentials: list[str]

    @property
    def visible_id(self) -> str:
        """A task whose name would give its answer away shows the agent another."""
        names = self.main.everywhere.settings.get("VISIBLE_TASK_NAME")
        return _checked_id(f"{self.id.partition('/')[0]}/{names[0]}") if names else self.id

    @property
    def has_data(self) -> bool:
        return False not in self.main.everywhere.settings.get("REQUIRES_TASK_DATA", ())

    @property
    def makes_input(self) -> bool:
        start = self.main.function("start")
        return start is not None and bool(
            collect_mentions(start).session_calls & {"write_file", "write_bytes"}
        )

    @property
    def why_in_place(self) -> str:
        """Empty unless its grader may need more of the sandbox than can cross into a fresh pod."""
        if self.makes_input:
            return "start() writes files there, which a fresh pod would lack"
        if _AGENT_HOME in self.main.everywhere.strings:
            return f"main.py looks in {_AGENT_HOME} for what the agent left there"
        return ""

    @property
    def needs_reference(self) -> bool:
        """Most graders give 0 when it is missing, so its absence has to be an error before they run."""
        said = self.main.everywhere
        paths = (it for it in said.strings if it.startswith("/reference"))
        return ("reference_dir" in said.attributes | said.strings or any(paths)) and not self.makes_input


def read_ale_task(folder: Path, root: Path, contents: SuiteContents) -> list[Task | UnsupportedTask]:
    """`root` is the folder that the user gave. The modules that ALE's tasks share may lie above it."""
    checkout = find_checkout(folder, contents)
    root = checkout.root if checkout else root
    task_id = f"{folder.parent.name}/{folder.name}" if checkout else folder.name
    listed: list[str] = []
    subject: list[str] = []
    try:
        listed = checkout.list_tags.get(task_id, []) if checkout else []
        card = read_card(folder / CARD, root)
        task_id = _checked_id(task_id if checkout else card.task_id)
        subject = _subject_tags(card)
        require_runnable_card(card)
        definition = _define(task_id, card, folder, root, checkout, contents)
        # ALE's lists name a task and mean its first variant.
        return [
            _task(definition, variant, subject + (listed if place == 0 else []))
            for place, variant in enumerate(definition.variants)
        ]
    except UnsupportedError as error:
        return [UnsupportedTask(task_id, error.reason, tuple(subject + listed))]


def _checked_id(task_id: str) -> str:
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


def _define(
    task_id: str, card: Card, folder: Path, root: Path, checkout: Checkout | None, contents: SuiteContents
) -> _Definition:
    code = TaskCode(task_id, folder, root, checkout, contents)
    modules = code.own_modules()
    require_runnable_code(modules)
    runtime = runtime_files(contents)
    return _Definition(
        task_id,
        card,
        code.main,
        variant_names(modules),
        runtime + code.for_setup(),
        runtime + code.for_grader(),
        _credentials(card, modules),
    )


def _credentials(card: Card, modules: list[Source]) -> list[str]:
    """Those on the card, and those that the code reads though its card is silent."""
    names = {it.type.strip().upper() for it in card.evaluator_credentials or ()}
    if odd := sorted(it for it in names if not _VARIABLE.fullmatch(it)):
        raise UnsupportedError(
            f"{CARD}: the type {odd[0][:60]!r} in evaluatorCredentials cannot name a variable; "
            "write it like openai_api_key"
        )
    strings = (it for module in modules for it in module.everywhere.strings)
    return sorted(names | set(filter(_API_KEY.fullmatch, strings)))


def _task(definition: _Definition, variant: str, tags: list[str]) -> Task:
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
    grader = Grader(
        timeout=GRADER_TIMEOUT,
        uploads=(Upload(TESTS_FOLDER, definition.grader_files), *(references if definition.has_data else ())),
        command=_command(TESTS_FOLDER, "grade", plan),
        env={name: f"${{{name}}}" for name in definition.credentials},
    )
    step = Step(
        instruction=card.task_prompt or card.summary,
        grader=grader,
        timeout=agent_timeout(card),
        setup=Hook(_command('"$AOS_FILES"', "start", plan), SETUP_TIMEOUT, files=definition.setup_files),
        setup_prints_instruction=True,
        artifacts=tuple(Artifact(it) for it in work),
    )
    millicores, memory_bytes = machine_size(card)
    in_place = definition.why_in_place
    return Task(
        id=definition.id if variant == definition.variants[0] else f"{definition.id}@{variant}",
        environment=Environment(
            millicores=millicores, memory_bytes=memory_bytes, inputs=inputs if definition.has_data else ()
        ),
        steps=(step,),
        is_graded_separately=not in_place,
        tags=(*tags, f"variant:{variant}"),
        notes=(f"it is graded in the agent's own sandbox, because {in_place}",) if in_place else (),
    )


def _command(code_folder: str, phase: str, plan: object) -> str:
    arguments = f"{shlex.quote(_START)} {code_folder} {phase} {shlex.quote(json.dumps(plan))}"
    return f'exec "${{ALE_PYTHON:-python3}}" -B -c {arguments}'
