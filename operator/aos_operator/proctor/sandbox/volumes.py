"""Fills a task's shared volumes from its images, which Docker does and Kubernetes does not.

A mounted volume hides what the image has there. So each image also runs as a filler: a container that mounts
the volumes elsewhere, and ends once they are filled.
"""

from collections.abc import Mapping

from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.proctor.sandbox.files import FOLDER, SandboxFiles
from aos_operator.proctor.sandbox.task_shell import file_errors
from aos_operator.proctor.sandbox.wire import Entry
from aos_operator.protocol.pod_layout import filler_folder
from aos_operator.suites.task import Task


async def fill_volumes(task: Task, fillers: Mapping[str, Sandbox]) -> None:
    """A volume gets the files of the first image that has any at its path. Raises SandboxCommandError."""
    seen: set[str] = set()
    for name, filler in fillers.items():
        files = filler.files
        for index, mount in enumerate(task.service_environments[name].mounts):
            target = filler_folder(index)
            with file_errors(f"volume {mount.volume} could not be filled from the image of {name}"):
                found = await files.resolve(mount.path)
                if found and found[1].is_folder and not await files.list(target):
                    await _copy_folder(files, *found, target)
                elif mount.volume not in seen:
                    await files.put(target, FOLDER)
            seen.add(mount.volume)
        filler.close()


async def _copy_folder(files: SandboxFiles, source: str, entry: Entry, target: str) -> None:
    waiting = [(source, entry, target)]
    while waiting:
        source, entry, target = waiting.pop()
        if entry.is_file:
            await files.write(target, entry, files.chunks(source, entry.size))
        elif entry.is_link or entry.is_folder:
            await files.put(target, entry)
        if entry.is_folder:
            listing = await files.list(source)
            waiting += [(f"{source}/{name}", it, f"{target}/{name}") for name, it in listing.items()]
