"""A made-up run whose streams were delivered as messages."""

from msgspec.structs import replace

from aos_operator.store.archive import FolderArchive
from aos_operator.stream import events as e
from aos_operator.stream import journal
from tests.runs import workload
from tests.stand_ins.sample_runs import MODEL, rush
from tests.stand_ins.stored_run import Work, stored_run
from tests.task_folders import write

GROWTH, WINDOW = 10_000, 100_000


def assistant_run(folder, ids="abcde"):
    """A task takes 10 s and four turns. The context grows at each turn, and starts again when it is full."""
    manifest = rush(
        ids=ids,
        agent={"kind": "acp", "command": "assist"},
        model=MODEL,
        policies=[{"kind": "Agent", "delivery": "Messages"}],
        workloads=[workload(limit="1h")],
    )
    archive = FolderArchive(stored_run(folder, manifest, lambda *_: Work(turns=4)))
    for header, *events in [it for it in archive.journals() if it[0].policy]:
        rewritten, turns = [header], 0
        for event in events:
            if isinstance(event, e.Turn):
                tokens, sent = turns * GROWTH % WINDOW + GROWTH, 2.5 * turns + 0.5
                event, turns = (
                    replace(event, task="", sent=sent, input_tokens=tokens, has_tools=True),
                    turns + 1,
                )
            rewritten.append(event)
            if isinstance(event, e.Started):
                rewritten.append(e.Delivered(at=event.at, task=event.task, session=1))
        key = archive.keys.journal(header.trial, header.retry)
        write(folder, {archive.relative_path(key): journal.encode(rewritten)})
    return folder
