"""Rejects the ALE tasks that cannot run in a Linux container without a desktop, quoting the evidence."""

import re

from aos_operator.stream.text import one_line
from aos_operator.suites.ale.card import CARD, Card
from aos_operator.suites.ale.source import Source
from aos_operator.suites.paths import UnsupportedError

_FILE_CALLS = (
    "file_exists",
    "directory_exists",
    "list_dir",
    "read_bytes",
    "read_file",
    "write_bytes",
    "write_file",
)
SESSION_CALLS = frozenset({*_FILE_CALLS, "run_command", "interface.create_dir", "interface.delete_dir"})

_CONTAINER_PROGRAM = re.compile(r"(docker|podman|minikube|apptainer|singularity)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"\.\s|\n")
_DESKTOP_WORK = re.compile(
    r"\bGUI (workflow|task|demo)\b|\buse\b.{0,40}\bGUI\b|\btake\b.{0,20}\bscreenshot\b", re.IGNORECASE
)
_NEGATED_OR_OPTIONAL = re.compile(r"\b(not|no|never|either|or|may|optional|optionally|if)\b", re.IGNORECASE)


def require_runnable_card(card: Card) -> None:
    snapshot = one_line(card.vm.snapshot or "not given", 60)
    if card.system == "windows":
        needs = [" with a GPU"] * card.wants_gpu + [" with licensed software"] * ("license" in snapshot)
        raise UnsupportedError(
            f"it needs Windows{' and'.join(needs)} (vm.snapshot is {snapshot}); only Linux tasks can run"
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
    for sentence in _SENTENCE_END.split(f"{card.task_prompt}\n{card.summary}"):
        if _DESKTOP_WORK.search(sentence) and not _NEGATED_OR_OPTIONAL.search(sentence):
            raise UnsupportedError(
                f'it needs a desktop, which a sandbox lacks ({CARD} says "{one_line(sentence, 120)}")'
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
