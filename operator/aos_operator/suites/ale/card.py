"""Reads the fields of an ALE task's task_card.json that decide how the task runs. The rest is ignored."""

import re
from pathlib import Path

import msgspec

from aos_operator.api.problems import invisible_character_hint
from aos_operator.suites.files import read_text
from aos_operator.suites.paths import GIB, UnsupportedError, display_path
from aos_operator.suites.task import Network

CARD = "task_card.json"
DEFAULT_TIMEOUT = 7200
MAX_TIMEOUT_SECONDS = 7 * 24 * 3600

_WINDOWS_SNAPSHOTS = ("cpu-free", "cpu-license", "gpu-free", "gpu-license")
_PRESET_MACHINE = re.compile(r"([a-z][a-z0-9]*)-(standard|highmem|highcpu)-([1-9][0-9]{0,3})")
_CUSTOM_MACHINE = re.compile(r"(?:[a-z][a-z0-9]*-)?custom-([1-9][0-9]{0,3})-([1-9][0-9]{0,7})(?:-ext)?")
_GPU_MACHINE = re.compile(r"[ag][0-9]")
# The GiB of memory per CPU in Google Compute Engine's machine types.
_DEFAULT_MEMORY = {"standard": 4.0, "highmem": 8.0, "highcpu": 2.0}
_MEMORY_BY_FAMILY = {
    "c4": {"standard": 3.75, "highmem": 7.75},
    "n1": {"standard": 3.75, "highmem": 6.5, "highcpu": 0.9},
    "n2": {"highcpu": 1.0},
    "n2d": {"highcpu": 1.0},
    "e2": {"highcpu": 1.0},
}
_SENTENCE_END = re.compile(r"\.\s|\n")
_DESKTOP_WORK = re.compile(
    r"\bGUI (workflow|task|demo)\b|\buse\b.{0,40}\bGUI\b"
    r"|(\btake\b.{0,20}|^save\b.*)\bscreenshot\b",
    re.IGNORECASE,
)
_NEGATED_OR_OPTIONAL = re.compile(r"\b(not|no|never|either|or|may|optional|optionally|if)\b", re.IGNORECASE)
_EDITED_INPUT = re.compile(r"(?:modify|edit)(?: only)? `(input/[^`\x00\n]+)`", re.IGNORECASE)


class VmNetwork(msgspec.Struct, frozen=True):
    mode: str


class Vm(msgspec.Struct, frozen=True):
    snapshot: str | None = None
    os: str = ""
    os_type: str = msgspec.field(default="", name="osType")
    machine_type: str | None = msgspec.field(default=None, name="machineType")
    vcpus: float | None = None
    memory_gb: float | None = None
    timeout: float | None = None
    timeout_s: float | None = None
    network: VmNetwork | None = None


class Taxonomy(msgspec.Struct, frozen=True):
    domain_code: str = ""
    subdomain_code: str = ""


class Credential(msgspec.Struct, frozen=True):
    type: str


class Card(msgspec.Struct, frozen=True, rename="camel"):
    vm: Vm
    task_id: str = ""
    summary: str = ""
    task_prompt: str = ""
    software: tuple[str, ...] | None = None
    agent_must_do: tuple[str, ...] | None = None
    input_files: tuple[object, ...] | None = None
    taxonomy: Taxonomy | None = None
    required_credentials: tuple[Credential, ...] | None = None
    evaluator_credentials: tuple[Credential, ...] | None = None

    @property
    def system(self) -> str:
        """The operating system: "linux", "windows", or whatever else the card says, which may be nothing."""
        snapshot = (self.vm.snapshot or "").strip().lower()
        if snapshot in _WINDOWS_SNAPSHOTS:
            return "windows"
        return "linux" if "ubuntu" in snapshot else (self.vm.os or self.vm.os_type).strip().lower()

    @property
    def machine_type(self) -> str:
        return (self.vm.machine_type or "").strip().lower()

    @property
    def wants_gpu(self) -> bool:
        return "gpu" in (self.vm.snapshot or "").lower() or bool(_GPU_MACHINE.match(self.machine_type))

    @property
    def needs_desktop(self) -> bool:
        """Whether the agent is told to work in a window or to show one. No field of a card says so."""
        sentences = _SENTENCE_END.split(
            "\n".join([self.task_prompt, self.summary, *(self.agent_must_do or ())])
        )
        return any(_DESKTOP_WORK.search(it) and not _NEGATED_OR_OPTIONAL.search(it) for it in sentences)

    @property
    def edited_inputs(self) -> list[str]:
        """The input files that the agent is told to edit in place, which makes them part of its output."""
        found = (_EDITED_INPUT.match(requirement.strip()) for requirement in self.agent_must_do or ())
        return sorted({it[1] for it in found if it and ".." not in it[1].split("/")})


def read_card(path: Path, root: Path) -> Card:
    text = read_text(path, root)
    try:
        # Decode leniently, because ALE also accepts a timeout in quotes.
        return msgspec.json.decode(text, type=Card, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        hint = _syntax_hint(text, str(error))
        raise UnsupportedError(
            f"{display_path(path, root)} is not a valid task card: {error}{hint}"
        ) from error


def _syntax_hint(text: str, message: str) -> str:
    """Name an invisible character near a JSON syntax error, which msgspec locates by its byte offset."""
    if not (offset := re.search(r"\(byte ([0-9]+)\)", message)):
        return ""
    return invisible_character_hint(text, text.encode().count(b"\n", 0, int(offset[1])) + 1)


def agent_timeout(card: Card) -> float:
    given = (it for it in (card.vm.timeout_s, card.vm.timeout) if it is not None)
    timeout = next(given, DEFAULT_TIMEOUT)
    if not 0 < timeout <= MAX_TIMEOUT_SECONDS:
        raise UnsupportedError(
            f"{CARD}: vm.timeout is {timeout:g}; give seconds, from 1 to {MAX_TIMEOUT_SECONDS}"
        )
    return timeout


def network_limit(card: Card) -> Network | None:
    mode = card.vm.network.mode if card.vm.network else "on"
    if mode not in ("on", "off"):
        raise UnsupportedError(f'{CARD}: vm.network.mode is {mode[:60]!r}; write "on" or "off"')
    return Network() if mode == "off" else None


def machine_size(card: Card) -> tuple[int | None, int | None]:
    """Return the millicores and the bytes of memory that the card asks for, or None where it does not say."""
    if preset := _PRESET_MACHINE.fullmatch(card.machine_type):
        family, kind, cpus = preset[1], preset[2], int(preset[3])
        return 1000 * cpus, int(cpus * GIB * (_DEFAULT_MEMORY | _MEMORY_BY_FAMILY.get(family, {}))[kind])
    if custom := _CUSTOM_MACHINE.fullmatch(card.machine_type):
        return 1000 * int(custom[1]), int(custom[2]) * 2**20
    if card.machine_type:
        raise UnsupportedError(
            f"{CARD}: vm.machineType {card.machine_type[:60]!r} is not known; "
            "write it like c4-standard-4 or n2-custom-8-16384"
        )
    return _to_units("vcpus", card.vm.vcpus, 1000), _to_units("memory_gb", card.vm.memory_gb, GIB)


def _to_units(field: str, amount: float | None, unit: int) -> int | None:
    if amount is not None and not 0.01 <= amount <= 10_000:
        raise UnsupportedError(f"{CARD}: vm.{field} is {amount:g}; give a number from 0.01 to 10000")
    return None if amount is None else round(amount * unit)
