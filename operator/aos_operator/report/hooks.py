"""Finds the hooks that failed in a run, in any try, with the last lines that each printed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from aos_operator.store.archive import RunArchive
from aos_operator.stream.events import OutputKept
from aos_operator.stream.hooks import IN_GRADERS_POD, HookKind, HookOutput, is_hook
from aos_operator.stream.proof import Finding
from aos_operator.stream.record import TrialRecord

# Of a whole run, this many trials' earlier tries are read.
MAX_RETRIED_TRIALS = 50

_TITLES = {
    HookKind.AGENT_SETUP: "agent.setup",
    HookKind.AGENT_VERSION: "the agent's program, asked for its version",
    HookKind.AGENT_HANDSHAKE: "the agent, asked to open a session",
    HookKind.ENTRYPOINT: "the image's entrypoint",
    HookKind.SERVICE: "service",
    HookKind.HEALTH_CHECK: "the health check",
    HookKind.DESKTOP: "the desktop",
    HookKind.SETUP: "the task's set-up",
    HookKind.COLLECT: "collect hook",
    HookKind.POLICY: "the policy",
}


class FailedHook(Struct, frozen=True, rename="camel"):
    """A hook that failed once or more, with its latest failure as the example."""

    source: str
    title: str
    task: str  # empty if it is no one task's
    count: int
    where: str  # the trial and try, or the preflight
    last_lines: list[str]
    file: str = ""  # where all of its output is in a fetched folder


def hook_title(source: str) -> str:
    """Name a hook in words, given its output's source."""
    name = source.removeprefix(IN_GRADERS_POD)
    place = " in the grader's pod" * (name != source)
    if (kind := next((it for it in HookKind if name.startswith(it.source())), None)) is None:
        return source
    rest = name.removeprefix(kind.source())
    if rest.startswith("-") and kind is not HookKind.COLLECT:  # A service's name may have a dot.
        return _TITLES[kind] + " of service" * (kind is HookKind.HEALTH_CHECK) + f" {rest[1:]}{place}"
    number, _, step = rest.partition(".")
    return _TITLES[kind] + number.replace("-", " ") + f" of step {step}" * bool(step) + place


def failed_hooks(
    archive: RunArchive, records: Sequence[TrialRecord], findings: Iterable[Finding], task: str | None = None
) -> Iterator[FailedHook]:
    """Yield the failed hooks of these trials and of a preflight's findings, or only those that `task` met.

    `records` are the trials' latest tries. An output is read only when its hook is yielded.
    """
    tries: defaultdict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for record in records:
        for it in record.outputs:
            tries[it].append((record.header.retry, record.header.trial))
    for header in islice((it.header for it in records if it.header.retry), MAX_RETRIED_TRIALS):
        for retry in range(header.retry):
            for events in archive.journals({header.trial: retry}):
                for it in {(it.task, it.source) for it in events if isinstance(it, OutputKept)}:
                    tries[it].append((retry, header.trial))

    for (owner, source), found in sorted(tries.items()):
        if is_hook(source) and (task is None or owner in (task, "")):
            retry, trial = max(found)
            key = archive.keys.output(trial, retry, owner, source)
            lines = HookOutput.of(source, archive.read(key)).message.splitlines()
            where = f"try {retry + 1} of {trial}"
            yield FailedHook(
                source, hook_title(source), owner, len(found), where, lines, archive.relative_path(key)
            )
    for finding in findings:
        if (hook := finding.hook) and task in (None, finding.task):
            lines = hook.message.splitlines()
            yield FailedHook(hook.source, hook_title(hook.source), finding.task, 1, "the preflight", lines)


def hook_lines(hook: FailedHook) -> Iterator[str]:
    subject = f" for task {hook.task}" * bool(hook.task)
    times = f" {hook.count:,} times, such as" * (hook.count > 1)
    yield f"Failed{times} in {hook.where}{subject}: {hook.title}. Its last lines:"
    yield from (f"    {line}" for line in hook.last_lines)
    if hook.file:
        yield f"  After `aosctl fetch`, its output is in {hook.file}"
