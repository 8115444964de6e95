"""Says in words how runs' result cards differ, where the cards themselves have only digests.

Everything here comes from redacted runs. Of a command, a script or a variable, only the name is given.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from aos_operator.api.names import fingerprint
from aos_operator.api.units import parse_duration
from aos_operator.report.card import MUST_MATCH, Card, build_card, card_differences, normalise_units
from aos_operator.report.formats import Table, format_list, make_table
from aos_operator.report.loading import LoadedRun
from aos_operator.store.archive import RunArchive
from aos_operator.store.runs import StoredRun
from aos_operator.stream.design import Design
from aos_operator.stream.text import one_line
from aos_operator.suites.task import Task

SuiteParts = dict[str, dict[str, str]]  # a suite: the digest of each part of each task
PartsBySuite = Mapping[str, SuiteParts]  # by the suite's digest

_SUBJECTS = {
    "scripted": "Scripted model",
    "suiteCommit": "Suite's commit",
    "excluded": "Excluded tasks",
    "agentSettings": "Agent's settings",
    "agentPreset": "Agent's preset",
    "agentVersion": "Agent's version",
    "modelSettings": "Model's settings",
    "isolatedFrom": "Isolated trials from",
    "replay": "Replay's settings",
    "date": "Start",
}
_SCRIPTS = {"command": "the command", "setup": "the set-up script"}
_TASK_PARTS = {
    "instruction": "instruction",
    "solution": "reference solution",
    "timeout": "time limit",
    **dict.fromkeys(("grader", "grader_environment"), "grader"),
    **dict.fromkeys(("environment", "services", "inputs", "setup"), "environment"),
    "tags": "tags",
}
# An image's digest, or the tag that `suite build` derives from one.
_IMAGE_DIGEST = re.compile(r"(:[0-9a-f]{32})?(@.*)?$")
# Pods report these, so a run that has had no pod yet lacks them without differing in them.
_OBSERVED = ("images", "nodeType", "networkPolicy")
_MAX_LINES = 12  # for each subject and run


class Change(Struct, frozen=True):
    subject: str
    text: str
    runs: list[str]  # the titles of the runs that differ from the baseline in this way


class Conditions(NamedTuple):
    """What is kept of a run in order to say how it differs from another."""

    card: Card
    stored: StoredRun
    design: Design
    images: set[str]
    node_types: set[str]
    suite_parts: SuiteParts | None

    @property
    def tasks(self) -> set[str]:
        return {task for it in self.design.workloads for task in it.tasks}

    def setting(self, *path: str) -> Any:
        found = self.stored.resource["spec"]
        for name in path:
            found = found.get(name, {})
        return found


def read_suite_parts(archives: Sequence[RunArchive]) -> dict[str, SuiteParts]:
    """Read each of the runs' suites once, unless they all have the same."""
    suites: dict[str, SuiteParts] = {}
    if len({it.stored.suite_digest for it in archives}) > 1:
        for archive in archives:
            if (digest := archive.stored.suite_digest) not in suites and (suite := archive.suite()):
                suites[digest] = {task.id: _task_parts(task) for task in suite.tasks}
    return suites


def _task_parts(task: Task) -> dict[str, str]:
    parts = defaultdict(list)
    for fields in (asdict(task) | {"steps": None}, *map(asdict, task.steps)):
        for name, value in fields.items():
            parts[_TASK_PARTS.get(name, "settings")].append(msgspec.json.encode(value, order="sorted"))
    return {name: fingerprint(*values, length=16) for name, values in parts.items()}


def conditions_of(run: LoadedRun, suites: PartsBySuite) -> Conditions:
    ready = [pod.ready for trial in run.trials for pod in trial.record.pods.values() if pod.ready]
    images = {f"{name}@{digest}" for it in ready for name, digest in it.images.items()}
    node_types, suite_parts = (
        {it.node_type for it in ready if it.node_type},
        suites.get(run.stored.suite_digest),
    )
    return Conditions(build_card(run), run.stored, run.design, images, node_types, suite_parts)


def subject_of(field: str) -> str:
    """Name a field of the result card as a reader would."""
    return _SUBJECTS.get(field) or re.sub("(?=[A-Z])", " ", field).capitalize()


def unlike_subjects(differing: Collection[str]) -> str:
    """Name those of the cards' differing fields that make runs incomparable."""
    return format_list((subject_of(it).lower() for it in MUST_MATCH if it in differing), len(MUST_MATCH))


def describe_changes(baseline: Conditions, others: Mapping[str, Conditions]) -> list[Change]:
    """Say how each of the `others`, which are by title, differs from the baseline."""
    found: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for title, other in others.items():
        for field, (old, new) in card_differences([baseline.card, other.card]).items():
            if field in _OBSERVED and not (old and new):
                continue
            describe = _DESCRIBERS.get(field)
            lines = list(describe(baseline, other)) if describe else [_instead(old, new)]
            if len(lines) > _MAX_LINES:
                lines[_MAX_LINES - 1 :] = [f"{len(lines) - _MAX_LINES + 1:,} more differences"]
            for line in lines:
                found[field][one_line(line, 1000)].append(title)
    return [Change(subject_of(it), text, runs) for it in found for text, runs in found[it].items()]


def changes_table(changes: Sequence[Change], baseline: str, other: str | None = None) -> Table:
    """With `other`, every change is that run's, so no column names it."""
    if other:
        rows = ((it.subject, it.text) for it in changes)
        return make_table(f"How {other} differs from {baseline}", "What|How", rows)
    listed = ((it.subject, it.text, format_list(it.runs, 12)) for it in changes)
    return make_table(f"How the other runs differ from {baseline}", "What|How|Runs", listed, labels=3)


def _instead(old: object, new: object) -> str:
    return f"{'none' if new in ('', None) else new} instead of {'none' if old in ('', None) else old}"


def _membership(old: Collection[str], new: Collection[str], noun: str = "") -> Iterator[str]:
    for verb, names in (("adds", set(new) - set(old)), ("drops", set(old) - set(new))):
        if names:
            yield " ".join(filter(None, [verb, noun, format_list(sorted(names))]))


def _flattened(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, it in value.items():
            yield from _flattened(it, f"{path}.{name}" if path else name)
    elif value is not None:
        yield (
            path,
            value if isinstance(value, str) else msgspec.json.encode(value).decode().removeprefix("[]"),
        )


def _fields(old: Mapping[str, Any], new: Mapping[str, Any], omitted: Iterable[str] = ()) -> Iterator[str]:
    before, after = (dict(_flattened(dict(it) | dict.fromkeys(omitted))) for it in (old, new))
    for name in sorted(before.keys() | after.keys()):
        if (one := before.get(name, "")) != (other := after.get(name, "")):
            if name == "image" and _IMAGE_DIGEST.sub("", one) == (image := _IMAGE_DIGEST.sub("", other)):
                yield f"image is another build of {image}"
            else:
                yield f"{name} is {_instead(one, other)}"


def _section(path: str, omitted: Sequence[str], old: Conditions, new: Conditions) -> Iterator[str]:
    yield from _fields(old.setting(*path.split(".")), new.setting(*path.split(".")), omitted)


def _with_secrets(section: str, omitted: Sequence[str], old: Conditions, new: Conditions) -> Iterator[str]:
    before, after = old.setting(section), new.setting(section)
    for field, words in _SCRIPTS.items():
        if before.get(field) != after.get(field):
            how = "is added" if field not in before else "differs" if field in after else "is dropped"
            yield f"{words} {how}"
    if (before.get("env") or None) != (after.get("env") or None):
        one, other = (it.stored.variables.get(section, {}) for it in (old, new))
        if (before.get("env") and not one) or (after.get("env") and not other):
            yield "the variables differ; fetch the runs again to see which"
        else:
            yield from _membership(one, other, "the variable(s)")
            if changed := sorted(it for it in one.keys() & other.keys() if one[it] != other[it]):
                yield f"the value of {format_list(changed)} differs"
    yield from _fields(before, after, (*_SCRIPTS, "env", *omitted))


def _preset(old: Conditions, new: Conditions) -> Iterator[str]:
    before, after = old.design.agent_preset, new.design.agent_preset
    if old.card["agent"] != new.card["agent"]:
        yield _instead(before.get("packages"), after.get("packages"))
        return
    yield from _membership(before, after)
    for name in (it for it in before if after.get(it, before[it]) != before[it]):
        is_hidden = after[name].startswith("digest ")
        yield f"{name} differs" if is_hidden else f"{name} is {_instead(before[name], after[name])}"


def _suite(old: Conditions, new: Conditions) -> Iterator[str]:
    if old.suite_parts is None or new.suite_parts is None:
        yield "its content differs; which tasks do is not known, since a run's copy of the suite is missing"
        return
    changed = defaultdict(list)
    for task in sorted(old.tasks & new.tasks):
        one, other = old.suite_parts.get(task, {}), new.suite_parts.get(task, {})
        if parts := [it for it in one | other if one.get(it) != other.get(it)]:
            changed[format_list(parts)].append(task)
    yield from (f"changes the {parts} of {format_list(tasks)}" for parts, tasks in changed.items())
    if not changed:
        yield "another version, in which no task that both runs have is changed"


def _workloads(old: Conditions, new: Conditions) -> Iterator[str]:
    before, after = ({it.name: it for it in run.design.workloads} for run in (old, new))
    yield from _membership(before, after, "the workload(s)")
    for name in (it for it in before if it in after):
        one, other = before[name], after[name]
        lines = list(_membership(one.tasks, other.tasks))
        if not lines and one.tasks != other.tasks:
            lines.append("has its tasks in another order")
        if one.tier != other.tier:
            lines.append(f"is in tier {_instead(one.tier, other.tier)}")
        first, second = _arrivals(old, name), _arrivals(new, name)
        lines += (f"arrivals' {it}" for it in _fields(first, second, ["schedule"]))
        times = [{it["task"]: it["after"] for it in own.get("schedule", [])} for own in (first, second)]
        if moved := [it for it, at in times[0].items() if times[1].get(it, at) != at]:
            lines.append(f"releases {format_list(moved)} at another time")
        if lines:
            yield f"{name}: {'; '.join(lines)}"
    yield from _fields(*({"timeScale": it.setting("suite", "timeScale")} for it in (old, new)))


def _arrivals(run: Conditions, workload: str) -> dict[str, Any]:
    given = (it.get("arrivals", {}) for it in run.setting("workloads") if it["name"] == workload)
    return normalise_units(next(given, {}))


def _time_limits(old: Conditions, new: Conditions) -> Iterator[str]:
    def limits(run: Conditions) -> dict[str, Any]:
        streams = {f"that of {it.name}": f"{it.time_limit:g}s" for it in run.design.workloads}
        given = run.design.isolated and run.setting("isolated", "timeLimit")
        alone = {"that of a task alone": f"{parse_duration(given):g}s"} if given else {}
        return (streams if run.design.policies else {}) | alone

    return _fields(limits(old), limits(new))


def _images(old: Conditions, new: Conditions) -> Iterator[str]:
    before, after = ({_IMAGE_DIGEST.sub("", it, count=1) for it in run.images} for run in (old, new))
    yield from _membership(before, after)
    differing = {_IMAGE_DIGEST.sub("", it, count=1) for it in old.images ^ new.images}
    if rebuilt := sorted(differing & before & after):
        yield f"other builds of {format_list(rebuilt)}"


def _policies(old: Conditions, new: Conditions) -> Iterator[str]:
    before, after = ({it.name: msgspec.to_builtins(it) for it in run.design.policies} for run in (old, new))
    yield from _membership(before, after)
    for name in (it for it in before if it in after):
        yield from (
            f"{name}: {it}" for it in _fields(before[name], after[name], ["prompt", "tools", "digest"])
        )
        if (one := before[name].get("digest")) != (other := after[name].get("digest")) and one and other:
            digests = f"digest {_instead(one[:19], other[:19])}"
            yield f"{name}: {'; '.join([*_code(*(_policy_spec(it, name) for it in (old, new))), digests])}"
    if before.keys() == after.keys() and list(before) != list(after):
        yield "the same policies in another order"


def _policy_spec(run: Conditions, name: str) -> Mapping[str, Any]:
    specs: list[Mapping[str, Any]] = run.setting("policies")
    return specs[[it.name for it in run.design.policies].index(name)]


def _code(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """Compare two Custom policies."""
    if old["source"] != new["source"]:
        lines = zip_longest(old["source"].split("\n"), new["source"].split("\n"))
        first = next(number for number, (one, other) in enumerate(lines, 1) if one != other)
        yield f"the source differs from line {first}"
    yield from _fields(old, new, ["source", "name"])


def _prompts(old: Conditions, new: Conditions) -> Iterator[str]:
    for policy, prompt in old.design.prompts.items():
        if (other := new.design.prompts.get(policy, prompt)) != prompt:
            one, two = prompt.splitlines(), other.splitlines()
            added, dropped = ([it for it in own if it not in rest] for own, rest in ((two, one), (one, two)))
            verb, lines = ("now has", added) if added else ("no longer has", dropped)
            example = f', and {verb} "{one_line(max(lines, key=len), 200)}"' if lines else ""
            yield f"the prompt {f'of policy {policy}' if policy else 'of a task alone'} differs{example}"


_DESCRIBERS: dict[str, Callable[[Conditions, Conditions], Iterable[str]]] = {
    "suite": _suite,
    "data": partial(_section, "suite.data", ()),
    "tasks": lambda old, new: _membership(old.tasks, new.tasks),
    "excluded": lambda old, new: _membership(old.design.excluded, new.design.excluded),
    "workloads": _workloads,
    "images": _images,
    "agentSettings": partial(_with_secrets, "agent", ("kind", "preset")),
    "agentPreset": _preset,
    "modelSettings": partial(_section, "model", ("name", "serving", "keySecretRef", "keyHeader")),
    "serving": partial(_section, "model.serving", ()),
    "policies": _policies,
    "prompts": _prompts,
    "grading": partial(_with_secrets, "grading", ("artifacts", "outputsFrom")),
    "timeLimits": _time_limits,
    "network": partial(_section, "network", ("requireEnforcement",)),
    "nodeType": lambda old, new: _membership(old.node_types, new.node_types),
}
