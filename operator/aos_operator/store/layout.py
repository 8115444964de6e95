"""The store's keys, and the decoding of its versioned JSON documents.

Every key starts with the layout's version, and every document has its own version in `format`.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec

from aos_operator.api.names import slug
from aos_operator.store.errors import StoreError
from aos_operator.stream import journal
from aos_operator.stream.events import name_for_step
from aos_operator.stream.hooks import POLICY_OUTPUT, is_hook

T = TypeVar("T")


def decode_stored(content: bytes, kind: type[T], newest_format: int, what: str) -> T:
    """Decodes a stored document, and rejects one from a newer version. `what` names it in the error."""
    try:
        journal.check_format(content, newest_format)
        return msgspec.json.decode(content, type=kind)
    except (journal.JournalError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StoreError(f"{what} cannot be read: {error}") from error


LINK_SECRET = "v1/link-secret"
RUNS, SUITES, BLOBS, IMAGES = "v1/runs", "v1/suites", "v1/blobs", "v1/images"
PROOFS, CAMPAIGNS = "v1/proofs", "v1/campaigns"


def blob(digest: str) -> str:
    return f"{BLOBS}/{digest[:2]}/{digest}"


def suite(digest: str) -> str:
    return f"{SUITES}/{digest.removeprefix('sha256:')}.json"


def image(name: str) -> str:
    """Returns the key of an image's record. `name` is qualified."""
    return f"{IMAGES}/{hashlib.sha256(name.encode()).hexdigest()}.json"


def proof(namespace: str, key: str) -> str:
    return f"{PROOFS}/{namespace}/{key}.json"


def ledger(namespace: str, campaign: str) -> str:
    return f"{CAMPAIGNS}/{namespace}/{slug(campaign)}.json"


def is_journal(key: str) -> bool:
    """Whether the key is a journal's. Only journals grow: every other key is written whole."""
    return key.endswith("journal.jsonl")


class RunKeys(NamedTuple):
    """Builds the keys of one run. The UID separates it from an earlier run of the same name."""

    namespace: str
    name: str
    uid: str

    @classmethod
    def of(cls, run: Mapping[str, Any]) -> "RunKeys":
        metadata = run["metadata"]
        return cls(metadata["namespace"], metadata["name"], metadata["uid"])

    @property
    def folder(self) -> str:
        return f"{RUNS}/{self.namespace}/{self.name}/{self.uid}"

    @property
    def run(self) -> str:
        return f"{self.folder}/run.json"

    @property
    def totals(self) -> str:
        return f"{self.folder}/totals.json"

    @property
    def trials(self) -> str:
        return f"{self.folder}/trials"

    def try_folder(self, trial: str, retry: int) -> str:
        return f"{self.trials}/{trial}/{retry}"

    def journal(self, trial: str, retry: int) -> str:
        return f"{self.try_folder(trial, retry)}/journal.jsonl"

    def artifacts(self, trial: str, retry: int, task: str, step: int) -> str:
        return f"{self.try_folder(trial, retry)}/output/{slug(task)}/{name_for_step('artifacts', step)}.tar"

    def output(self, trial: str, retry: int, task: str, source: str) -> str:
        """Returns the key of a command's log. With no `task`, it is a manager's, a policy's or a hook's."""
        of_stream = f"{slug(source)}.log" if is_hook(source) or source == POLICY_OUTPUT else "manager.log"
        name = f"output/{slug(task)}/{slug(source)}.log" if task else of_stream
        return f"{self.try_folder(trial, retry)}/{name}"

    def turn(self, trial: str, retry: int, pod: str, number: int) -> str:
        return f"{self.try_folder(trial, retry)}/turns/{pod}/{number}.bin"


class ProofKeys(RunKeys):
    """The keys of the trials of a run's preflight. They are deleted when the run ends."""

    @property
    def trials(self) -> str:
        return f"{self.folder}/preflight"
