"""Validates whole Kubernetes objects offline, to find what the API server or the operator would reject."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from aos_operator.api import resources
from aos_operator.api.campaign import campaign_of
from aos_operator.api.endpoint import Budget
from aos_operator.api.model import API_VERSION, GROUP
from aos_operator.api.names import MAX_LABEL_LENGTH
from aos_operator.api.problems import InvalidInputError, Problem, did_you_mean, invisible_character_hint
from aos_operator.api.resources import NAME_TOO_LONG
from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.api.trial import ArrivalSpec
from aos_operator.planning.budgets import campaign_problems
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.validation import build_plan
from aos_operator.suites.sources import is_inline_or_builtin, read_inline_or_builtin
from aos_operator.suites.suite import Suite

USER_KINDS = (resources.RUN.kind, resources.ARRIVAL.kind)

# etcd's limit for one object, minus space for the object's status.
_MAX_OBJECT_BYTES = 1200 * 1024
_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_MAX_OBJECT_NAME_LENGTH = 253
_TOP_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_METADATA_FIELDS = (
    *("name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences"),
    # The API server sets these, so they are in what `kubectl get` prints.
    *("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"),
    *("deletionTimestamp", "deletionGracePeriodSeconds"),
)


def is_other_resource(manifest: Any) -> bool:
    """Whether the object is unrelated to us, such as a Secret or a Namespace in the same file.

    An object in which either our kind or our group is right counts as ours, so that its typo is reported.
    """
    if not isinstance(manifest, dict) or not {"apiVersion", "kind"} <= manifest.keys():
        return False
    return GROUP not in str(manifest["apiVersion"]) and manifest["kind"] not in USER_KINDS


def validate_manifest(manifest: Any, suite: Suite | None = None) -> RunPlan | RunSpec | ArrivalSpec:
    """Validate a BenchmarkRun or a TaskArrival, or raise InvalidInputError.

    A run gives its plan. If its suite is in Git or in the store and `suite` is not passed, only its spec
    can be validated, and the spec is returned.
    """
    if problems := list(_envelope_problems(manifest)):
        raise InvalidInputError(problems)
    if manifest["kind"] == resources.ARRIVAL.kind:
        return parse_spec(ArrivalSpec, manifest["spec"])
    spec = parse_spec(RunSpec, manifest["spec"])
    if problems := list(
        campaign_problems(spec, spec.budget or Budget(), campaign_of(manifest), is_capped=False)
    ):
        raise InvalidInputError(problems)
    if suite is None and is_inline_or_builtin(spec.suite):
        suite, _ = read_inline_or_builtin(spec.suite)
    return spec if suite is None else build_plan(spec, suite)


def arrival_problem(arrival: ArrivalSpec, plan: RunPlan) -> Problem | None:
    if not plan.has_external_arrivals:
        return Problem("spec.run", f"run {arrival.run} has no workload with process: External")
    if arrival.task not in plan.used_tasks:
        return Problem(
            "spec.task",
            f"the workload has no task {arrival.task!r}{did_you_mean(arrival.task, plan.used_tasks)}",
        )
    return None


def _envelope_problems(manifest: Any) -> Iterator[Problem]:
    """Validate everything but the content of `spec`."""
    if not isinstance(manifest, dict):
        hint = _invisible_hint(manifest)
        yield Problem("", f"must be a Kubernetes object with apiVersion, kind, metadata and spec{hint}")
        return
    yield from _unknown_fields(manifest, _TOP_FIELDS, "")
    if manifest.get("apiVersion") != API_VERSION:
        yield Problem("apiVersion", f"must be {API_VERSION}{_invisible_hint(manifest.get('apiVersion'))}")
    if manifest.get("kind") not in USER_KINDS:
        yield Problem(
            "kind", f"must be {' or '.join(USER_KINDS)}{did_you_mean(str(manifest.get('kind')), USER_KINDS)}"
        )
    if manifest.get("spec") is None:
        yield Problem("spec", "is required")
    metadata = manifest.get("metadata")
    if isinstance(metadata, dict | None):
        yield from _metadata_problems(metadata or {}, manifest.get("kind"))
    else:
        yield Problem("metadata", f"must be a mapping of fields{_invisible_hint(metadata)}")
    if (
        len(json.dumps(manifest, default=str, ensure_ascii=False).encode(errors="replace"))
        > _MAX_OBJECT_BYTES
    ):
        yield Problem(
            "spec", f"is larger than {_MAX_OBJECT_BYTES // 1024} KiB; put large inputs in the task's image"
        )


def _metadata_problems(metadata: Mapping[str, Any], kind: object) -> Iterator[Problem]:
    yield from _unknown_fields(metadata, _METADATA_FIELDS, "metadata.")
    if not isinstance(metadata.get("labels"), dict | None):
        yield Problem("metadata.labels", "must be a mapping of names to values")
    name = metadata.get("name")
    if name is None:
        if not metadata.get("generateName"):
            yield Problem("metadata.name", "is required")
    elif not isinstance(name, str) or len(name) > _MAX_OBJECT_NAME_LENGTH or not _OBJECT_NAME.fullmatch(name):
        message = "must be lower-case letters, digits, '-' or '.', such as my-run"
        yield Problem("metadata.name", message + _invisible_hint(name))
    elif kind == resources.RUN.kind and len(name) > MAX_LABEL_LENGTH:
        yield Problem("metadata.name", NAME_TOO_LONG)


def _invisible_hint(value: object) -> str:
    return invisible_character_hint(value) if isinstance(value, str) else ""


def _unknown_fields(mapping: Mapping[str, Any], known: tuple[str, ...], prefix: str) -> Iterator[Problem]:
    for name in mapping:
        if name not in known:
            yield Problem(prefix + name, f"unknown field{did_you_mean(name, known)}")
