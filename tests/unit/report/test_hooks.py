"""Finding and naming the hooks that failed."""

import msgspec
import pytest
from msgspec.structs import replace

from aos_operator.report.hooks import failed_hooks, hook_title
from aos_operator.store.archive import FolderArchive
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import RUN_FORMAT, StoredRun
from aos_operator.stream import journal
from aos_operator.stream.design import Design
from aos_operator.stream.events import OutputKept
from aos_operator.stream.hooks import HookKind
from aos_operator.stream.record import TrialRecord
from tests.campaigns import member
from tests.task_folders import write
from tests.unit.journals import opened


def fetched(folder, *tries):
    """Returns the archive and the latest record of one trial, given each try's outputs by task and source."""
    run = StoredRun(RUN_FORMAT, "", "", member("run"), Design())
    keys = RunKeys.of(run.resource)
    files = {keys.run: msgspec.json.encode(run)}
    for retry, outputs in enumerate(tries):
        events = [replace(opened(), trial="t", retry=retry)]
        for (task, source), content in outputs.items():
            events.append(OutputKept(at=0, task=task, source=source, size=len(content)))
            files[keys.output("t", retry, task, source)] = content
        files[keys.journal("t", retry)] = journal.encode(events)
    write(folder, {key.removeprefix(f"{keys.folder}/"): it for key, it in files.items()})
    return FolderArchive(folder), TrialRecord.of(events)


def test_a_hook_that_failed_only_in_earlier_tries_is_found_beside_the_managers_output(tmp_path):
    archive, latest = fetched(
        tmp_path,
        {("", "hook-agent-setup"): b"first", ("b", "hook-setup"): b"another task's"},
        {("", "hook-agent-setup"): b"noise\n" * 100 + b"\x1b[2Jsecond\n", ("", "agent"): b"the manager's"},
        {("a", "agent"): b"fine"},
    )

    (hook,) = failed_hooks(archive, [latest], (), "a")

    assert (hook.title, hook.count, hook.where) == ("agent.setup", 2, "try 2 of t")
    assert hook.last_lines == ["noise"] * 19 + ["\\x1b[2Jsecond"]
    assert [it.task for it in failed_hooks(archive, [latest], ())] == ["", "b"]


@pytest.mark.parametrize(
    ("source", "title"),
    [
        (HookKind.SETUP.source(step=1), "the task's set-up of step 2"),
        (HookKind.COLLECT.source("3", 1), "collect hook 3 of step 2"),
        (HookKind.HEALTH_CHECK.source("db.2"), "the health check of service db.2"),
        ("grader-" + HookKind.SERVICE.source("db"), "service db in the grader's pod"),
        ("hook-of-a-later-version", "hook-of-a-later-version"),
    ],
)
def test_a_hook_is_named_in_words(source, title):
    assert hook_title(source) == title
