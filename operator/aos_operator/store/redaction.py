"""Takes what may be a secret out of a run's documents and files, before they leave the store.

The settings themselves become digests, so that two runs can still be seen to differ. Where a program has
printed a credential from them, that becomes as many asterisks, which keeps sizes and offsets valid.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from aos_operator.api.names import fingerprint
from aos_operator.store.credentials import find_credentials
from aos_operator.store.runs import StoredRun

_SECRET_FIELDS = {"agent": ("command", "setup", "env"), "grading": ("env",)}
_DIGEST = re.compile("digest [0-9a-f]{8}")
# In a journal or in run.json, only these fields can quote a program's output.
_FREE_TEXT = re.compile(rb'("(?:message|reason|error|failure|notes?|fix|displayName)":")((?:[^"\\]|\\.)*+)')
_STRING_FIELD = re.compile(rb'"(\w+)": ?"((?:[^"\\]|\\.)*+)"')
_INDEX = re.compile(rb'index": ?([0-9]+)')
# Go's JSON encoder escapes these too.
_HTML_ESCAPES = {ord(it): f"\\u{ord(it):04x}" for it in "<>&"}


def digest_of(value: object) -> str:
    """Returns what stands for a setting. A digest stands for itself, so redacting twice changes nothing."""
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)
    return text if _DIGEST.fullmatch(text) else f"digest {fingerprint(text)}"


class Mask:
    """The credentials in a run's `env` values, set-up script, preset and replay, in text and in JSON."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        plain = set(_credentials(spec))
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

    def response(self, content: bytes) -> bytes:
        """Also masks what a streamed reply spells out over several events, in fields of one name."""
        # Parallel tool calls take turns, so a field is joined both for each index and over all of them.
        fields: defaultdict[tuple[bytes, ...], list[slice]] = defaultdict(list)
        for line in re.finditer(rb"[^\n]+", content):
            indexes = _INDEX.findall(line[0])
            for found in _STRING_FIELD.finditer(content, *line.span()):
                for group in {(found[1],), (found[1], *indexes)}:
                    fields[group].append(slice(*found.span(2)))
        masked = bytearray(self.json(content))
        for places in fields.values():
            joined, at = self.json(b"".join(masked[it] for it in places)), 0
            for place in places:
                masked[place] = joined[at : (at := at + place.stop - place.start)]
        return bytes(masked)

    def free_text(self, document: bytes) -> bytes:
        """Masks only messages, since a variable may also hold the name of the model or of a task."""
        if not any(secret in document for secret in self.in_json):
            return document
        return _FREE_TEXT.sub(lambda found: found[1] + self.json(found[2]), document)


def _credentials(spec: Mapping[str, Any]) -> Iterator[str]:
    yield from find_credentials(spec.get("agent", {}).get("setup", ""))
    for section in _SECRET_FIELDS:
        if isinstance(env := spec.get(section, {}).get("env"), dict):
            for name, value in env.items():
                yield from find_credentials(value, name)
    preset = spec.get("agent", {}).get("preset", {})
    yield from find_credentials(preset.get("versionCommand", ""))
    for settings in (preset, *preset.get("apis", ())):
        for name, value in settings.get("env", {}).items():
            yield from find_credentials(value, name)
        for text in settings.get("files", {}).values():
            yield from find_credentials(text)
    yield from _credentials_in(spec.get("agent", {}).get("replay", {}).get("parameters"))


def _credentials_in(value: object, name: str = "") -> Iterator[str]:
    """Searches a JSON value. `name` is that of the field that holds it."""
    if isinstance(value, str):
        yield from find_credentials(value, name)
    elif isinstance(value, dict):
        yield from (found for key, it in value.items() for found in _credentials_in(it, key))
    elif isinstance(value, list):
        yield from (found for it in value for found in _credentials_in(it, name))


def _escaped(texts: set[str]) -> set[str]:
    forms = {json.dumps(text, ensure_ascii=as_ascii)[1:-1] for text in texts for as_ascii in (True, False)}
    return forms | {it.translate(_HTML_ESCAPES) for it in forms}


def _starred(content: bytes, secrets: list[bytes]) -> bytes:
    for secret in secrets:
        content = content.replace(secret, b"*" * len(secret))
    return content


def redact_run(run: StoredRun) -> StoredRun:
    spec = dict(run.resource.get("spec", {}))
    mask = Mask(spec)
    variables = dict(run.variables)
    for section in sorted(_SECRET_FIELDS.keys() & spec.keys()):
        given = spec[section]
        if (env := given.get("env")) and isinstance(env, dict):
            variables[section] = {name: digest_of([name, value]) for name, value in env.items()}
        spec[section] = given | {it: digest_of(given[it]) for it in _SECRET_FIELDS[section] if given.get(it)}
        if "preset" in given:
            spec[section]["preset"] = _redact_preset(given["preset"])
        if parameters := given.get("replay", {}).get("parameters"):
            shown = {k: digest_of(it) if any(_credentials_in(it, k)) else it for k, it in parameters.items()}
            spec[section]["replay"] = given["replay"] | {"parameters": shown}
    # kubectl's last-applied annotation repeats the whole spec, and other tools have their own.
    metadata = {
        name: it
        for name, it in run.resource["metadata"].items()
        if name not in ("annotations", "managedFields")
    }
    resource = run.resource | {"metadata": metadata, "spec": spec}
    document = msgspec.json.encode(replace(run, resource=resource, variables=variables))
    return msgspec.json.decode(mask.free_text(document), type=StoredRun)


def _redact_preset(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Takes a preset, or its settings for one API."""
    redacted = dict(settings)
    for field in {"env", "files"} & settings.keys():
        redacted[field] = {name: digest_of(text) for name, text in settings[field].items()}
    if "versionCommand" in settings:
        redacted["versionCommand"] = digest_of(settings["versionCommand"])
    if "apis" in settings:
        redacted["apis"] = [_redact_preset(it) for it in settings["apis"]]
    return redacted


def redact_suite(document: bytes) -> bytes:
    """Replaces the values of every `env` in a suite's document, and its tasks' set-up scripts."""

    def redact(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(env := node.get("env"), dict):
            node["env"] = {name: digest_of(value) for name, value in env.items()}
        if isinstance(setup := node.get("setup"), dict) and "script" in setup:
            setup["script"] = digest_of(setup["script"])
        return node

    return msgspec.json.encode(json.loads(document, object_hook=redact))
