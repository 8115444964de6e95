"""Runs the scripted model inside the proctor, as the gateway's endpoint."""

import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.scripted.launcher import run_command
from aos_operator.scripted.model import ScriptedModel
from aos_operator.scripted.moves import OpenTask
from aos_operator.scripted.script import Script
from aos_operator.scripted.server import serving


@asynccontextmanager
async def scripted_endpoint(model: ScriptedModel) -> AsyncIterator[str]:
    """Yield the path of its socket. A sandbox shares the pod's ports, but not the proctor's files."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := f"{folder}/model")
        async with serving(model.respond, listener):
            yield path


def agents_model(name: str, script: Script, queue: LiveQueue) -> ScriptedModel:
    return ScriptedModel(name, script, partial(_open_tasks, queue))


def _open_tasks(queue: LiveQueue) -> list[OpenTask]:
    offers = (
        queue.offers[it.id] for it in queue.tasks.values() if it.started is not None and it.ended is None
    )
    return [
        OpenTask(it.task, queue.instruction(it.task), run_command(it.solution_folder) if it.solutions else "")
        for it in offers
    ]
