"""Defines the operator's labels and the API's name types, and makes valid names from free text."""

import hashlib
import re
from functools import lru_cache
from typing import Annotated

from pydantic import Field

from aos_operator.api.model import GROUP, Model, Rule

RUN_LABEL = f"{GROUP}/run"
TRIAL_LABEL = f"{GROUP}/trial"
SETTING_LABEL = f"{GROUP}/setting"
POLICY_LABEL = f"{GROUP}/policy"
WORKLOAD_LABEL = f"{GROUP}/workload"
ATTEMPT_LABEL = f"{GROUP}/attempt"
TASK_LABEL = f"{GROUP}/task"
CAMPAIGN_LABEL = f"{GROUP}/campaign"
PROOF_LABEL = f"{GROUP}/proof"  # marks a run of `aosctl suite check --run`
SANDBOXES_LABEL = f"{GROUP}/sandboxes"
PREWARMED_LABEL = f"{GROUP}/ahead"  # marks a pre-warmed trial until it may start
NETWORK_LABEL = f"{GROUP}/network"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
MANAGER = "aos-operator"
SANDBOX_ACCOUNT = "aos-sandbox"

MAX_LABEL_LENGTH = 63
_LABEL_VALUE = "^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$"

Name = Annotated[
    str,
    Field(max_length=MAX_LABEL_LENGTH),
    Rule(
        "must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit",
        f"self.matches('{_LABEL_VALUE}')",
        lambda text: re.fullmatch(_LABEL_VALUE, text),
    ),
]
ObjectName = Annotated[str, Field(max_length=253, pattern="^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]
TaskId = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]
Labels = Annotated[dict[str, Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]], Field(max_length=32)]


class LocalObject(Model):
    """An object in the run's namespace."""

    name: ObjectName
    """The name of the object."""


def fingerprint(*parts: object, length: int = 8) -> str:
    """Return a short hash of the parts, to make a name unique."""
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:length]


def sanitize_name(text: str, limit: int) -> str:
    """Reduce text to what a Kubernetes name may contain. Different texts may give the same result."""
    return re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")[:limit].rstrip("-") or "x"


def slug(text: str) -> str:
    """Return the text if it is a valid label value and file name, and otherwise a unique substitute."""
    if len(text) <= MAX_LABEL_LENGTH and re.fullmatch(_LABEL_VALUE, text):
        return text
    return _substitute(text)


@lru_cache(maxsize=2**16)
def address_of(text: str) -> str:
    """Like `slug`, for a part of a URL, which must also be unique on a file system that ignores case."""
    return slug(text) if text == text.lower() else _substitute(text)


def _substitute(text: str) -> str:
    return f"{sanitize_name(text, 50)}-{fingerprint(text, length=12)}"
