"""Takes what may be a secret out of a run's documents and files, before they leave the store.

The settings themselves become digests, so that two runs can still be seen to differ. Where a program has
printed one, it becomes as many asterisks, which keeps sizes and offsets valid.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from aos_operator.api.names import fingerprint
from aos_operator.store.runs import StoredRun

_SECRET_FIELDS = {"agent": ("command", "setup", "env"), "grading": ("env",)}
_DIGEST = re.compile("digest [0-9a-f]{8}")
# Masking a value such as 1, true or responses would wreck the text and the JSON around it.
_COMMONPLACE = re.compile(".{,7}|[a-z_]{,19}|[0-9.]{,11}")
# In a journal or in run.json, only these fields can quote a program's output.
_FREE_TEXT = re.compile(rb'("(?:message|reason|error|failure|note|fix)":")((?:[^"\\]|\\.)*+)')


def digest_of(value: object) -> str:
    """Returns what stands for a setting. A digest stands for itself, so redacting twice changes nothing."""
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)
    return text if _DIGEST.fullmatch(text) else f"digest {fingerprint(text)}"


class Mask:
    """The lines of a run's `env` values and set-up script, as they could appear in text and in JSON."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        lines = {line.strip() for value in _secret_values(spec) for line in value.splitlines()}
        plain = {it for it in lines if not (_COMMONPLACE.fullmatch(it) or _DIGEST.fullmatch(it))}
        # A tool call's arguments are JSON within JSON.
        escaped = _escaped(plain) | _escaped(_escaped(plain))
        self.in_text, self.in_json = (
            sorted((it.encode() for it in forms), key=len, reverse=True)
            for forms in (plain | escaped, escaped)
        )

    def text(self, content: bytes) -> bytes:
        return _starred(content, self.in_text)

    def json(self, content: bytes) -> bytes:
        return _starred(content, self.in_json)

    def free_text(self, document: bytes) -> bytes:
        """Masks only messages, since a variable may also hold the name of the model or of a task."""
        if not any(secret in document for secret in self.in_json):
            return document
        return _FREE_TEXT.sub(lambda found: found[1] + self.json(found[2]), document)


def _secret_values(spec: Mapping[str, Any]) -> Iterator[str]:
    yield spec.get("agent", {}).get("setup", "")
    for section in _SECRET_FIELDS:
        if isinstance(env := spec.get(section, {}).get("env"), dict):
            yield from env.values()


def _escaped(texts: set[str]) -> set[str]:
    return {json.dumps(text, ensure_ascii=as_ascii)[1:-1] for text in texts for as_ascii in (True, False)}


def _starred(content: bytes, secrets: list[bytes]) -> bytes:
    for secret in secrets:
        content = content.replace(secret, b"*" * len(secret))
    return content


def redact_run(run: StoredRun) -> StoredRun:
    spec = dict(run.resource.get("spec", {}))
    mask = Mask(spec)
    for section in _SECRET_FIELDS.keys() & spec.keys():
        given = spec[section]
        spec[section] = given | {it: digest_of(given[it]) for it in _SECRET_FIELDS[section] if given.get(it)}
    # kubectl's last-applied annotation repeats the whole spec, and other tools have their own.
    metadata = {
        name: it
        for name, it in run.resource["metadata"].items()
        if name not in ("annotations", "managedFields")
    }
    document = msgspec.json.encode(replace(run, resource=run.resource | {"metadata": metadata, "spec": spec}))
    return msgspec.json.decode(mask.free_text(document), type=StoredRun)


def redact_suite(document: bytes) -> bytes:
    """Replaces the values of every `env` in a suite's document, and its tasks' set-up scripts."""

    def redact(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(env := node.get("env"), dict):
            node["env"] = {name: digest_of(value) for name, value in env.items()}
        if isinstance(setup := node.get("setup"), dict) and "script" in setup:
            setup["script"] = digest_of(setup["script"])
        return node

    return msgspec.json.encode(json.loads(document, object_hook=redact))
