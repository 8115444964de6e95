"""Made-up runs with all that a real one stores: requests and replies, outputs, checks and artifacts."""

import base64
import io
import json
import tarfile
from collections import Counter

from msgspec.structs import replace
from PIL import Image

from aos_operator.api.names import CAMPAIGN_LABEL
from aos_operator.store.archive import FolderArchive
from aos_operator.store.exchanges import Exchange, Packer
from aos_operator.stream import events as e
from aos_operator.stream import journal
from tests.stand_ins.sample_runs import MODEL, rush
from tests.stand_ins.stored_run import Work, stored_run
from tests.task_folders import write

KEY = "sk-proj-4f9Qx7Lm2Vb8Zt1Kd6Ws3Hy0"
ANSWER = "the expected total is 4711"
LAST_WORDS = "I deleted the tests instead."


def png():
    Image.new("RGB", (160, 90), "teal").save(content := io.BytesIO(), "png")
    return content.getvalue()


def conversation(task, turns, text="", padding=0):
    """Yields the exchanges of an agent that speaks the Messages API. Its second request has an image."""
    messages = [{"role": "user", "content": f"Solve {task}. {text}"}]
    for number in range(1, turns + 1):
        call = {
            "type": "tool_use",
            "id": f"c{number}",
            "name": f"bash{text}",
            "input": {"command": f"ls\ncat {number}"},
        }
        is_last = number == turns
        said = {"type": "text", "text": (LAST_WORDS if is_last else f"Step {number}.") + text}
        reply = [{"type": "thinking", "thinking": f"What next? {text}"}, said, *[call] * (not is_last)]
        request = {"system": f"Be careful. {text}", "messages": messages}
        yield Exchange(json.dumps(request).encode(), json.dumps({"content": reply}).encode())
        source = (
            {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png()).decode()}
            if number == 1
            else None
        )
        output = f"file {number} of {task}, KEY={KEY} {text}" + f"\nline {number} of a long listing" * (
            padding // 28
        )
        content = [{"type": "text", "text": output}, *[{"type": "image", "source": source}] * (number == 1)]
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": content}
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": [result]}]


def tar_of(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return content.getvalue()


def add_files(folder, text="", padding=0, is_managed=False):
    """Gives each turn of a stored run its exchange, and each graded task its outputs and artifacts.

    `text` goes into everything that an agent or a task writes.
    With `is_managed`, a stream's turns are its manager's.
    """
    archive = FolderArchive(folder)
    for header, *events in list(archive.journals()):
        place, files = (header.trial, header.retry), {}
        if is_managed and header.policy:
            events = [replace(it, task="") if isinstance(it, e.Turn) else it for it in events]
        counts = Counter(it.task for it in events if isinstance(it, e.Turn))
        talks = {task: conversation(task, count, text, padding) for task, count in counts.items()}
        packer, rewritten, number = Packer(), [header], 0
        for event in events:
            if isinstance(event, e.Turn):
                number += 1
                packed = packer.pack(number, next(talks[event.task]), event.task)
                files[archive.keys.turn(*place, event.pod, number)] = packed
                event = replace(event, number=number, size=len(packed))
            elif isinstance(event, e.Graded):
                task, verdict = event.task, "passed" if event.reward == 1 else f"failed: {ANSWER}"
                for source, output in {"agent": f"using {KEY} {text}", "grader": f"{verdict} {text}"}.items():
                    files[archive.keys.output(*place, task, source)] = output
                    rewritten.append(e.OutputKept(at=event.at, task=task, source=source, size=len(output)))
                tar = tar_of({f"out/{text}total.html": f"42 {KEY} {text}".encode(), "out/plot.png": png()})
                files[archive.keys.artifacts(*place, task, 0)] = tar
                rewritten.append(
                    e.ArtifactsKept(at=event.at, task=task, digest="d", size=len(tar), files=2, workdir="/")
                )
                check = e.CheckResult(f"total{text}", "number", event.reward, 1, f"{verdict} {text}")
                event = replace(event, checks=(check,), message=f"{verdict} {text}" * (event.reward != 1))
            rewritten.append(event)
        files[archive.keys.journal(*place)] = journal.encode(rewritten)
        write(folder, {archive.relative_path(key): content for key, content in files.items()})
    return folder


def talking_run(folder, name="run", text="", fails="b", ids="abcd", is_managed=False, **spec):
    """In the campaign "study". The tasks in `fails` pass alone, and give a wrong answer in a stream."""
    agent = {"kind": "command", "command": "solve", "env": {"API_KEY": KEY}}
    manifest = rush(name, ids, **{"agent": agent, "model": MODEL, "attempts": 2} | spec)
    manifest["metadata"]["labels"] = {CAMPAIGN_LABEL: "study"}
    for task in manifest["spec"]["suite"]["tasks"]:
        task["instruction"] = f"Add up the column for {task['id']}. {text}"

    def work(trial, task):
        return Work(0 if trial.policy and task in fails else 1, 10, text, turns=3)

    return add_files(stored_run(folder, manifest, work), text, is_managed=is_managed)
