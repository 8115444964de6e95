"""Reads from a pristine container which programs, libraries and test runner its image has."""

import posixpath
from collections.abc import AsyncIterator

from aos_operator.proctor.pristine import start_up_files
from aos_operator.proctor.pristine.tools import GraderTools, ImageFacts, module_name, runner_modules
from aos_operator.proctor.sandbox.files import MAX_LINK_HOPS, SandboxFiles


async def read_image_facts(files: SandboxFiles, tools: GraderTools) -> ImageFacts:
    facts, links = ImageFacts(), _Links(files)
    facts.program_folders = list(dict.fromkeys([await links.real_path(it) for it in tools.program_folders]))
    for place, folder in enumerate(facts.program_folders):
        for name, entry in (await files.list_or_empty(folder)).items():
            facts.programs.setdefault(name, place)
            if entry.is_link:
                facts.link_targets.add(await links.real_path(f"{folder}/{name}"))
    facts.link_targets |= links.followed
    for folder in {await links.real_path(it) for it in tools.library_folders}:
        async for name in _library_names(files, folder):
            facts.libraries.add(name)
        for python in (it for it in await files.list_or_empty(folder) if it.startswith("python")):
            for site in ("site-packages", "dist-packages"):
                facts.runner_modules |= await _runner_modules(files, f"{folder}/{python}/{site}")
    if "pytest" not in facts.runner_modules:
        facts.runner_modules.clear()
    return facts


class _Links:
    """Resolves paths, and remembers each link on the way."""

    def __init__(self, files: SandboxFiles) -> None:
        self._files = files
        self._targets: dict[str, str] = {}  # empty for a path that is no link
        self.followed: set[str] = set()

    async def real_path(self, path: str) -> str:
        real, parts, hops = "/", path.split("/")[::-1], 0
        while parts and hops < MAX_LINK_HOPS:
            step = posixpath.normpath(posixpath.join(real, parts.pop()))
            if step not in self._targets:
                entry = await self._files.stat(step)
                self._targets[step] = entry.target if entry else ""
            if target := self._targets[step]:
                self.followed.add(step)
                real, hops = "/" if target.startswith("/") else real, hops + 1
                parts += target.split("/")[::-1]
            else:
                real = step
        return real


async def _library_names(files: SandboxFiles, folder: str) -> AsyncIterator[str]:
    listing = await files.list_or_empty(folder)
    inner = [await files.list_or_empty(f"{folder}/{it}") for it in listing if "-linux-" in it]
    for name in (name for entries in (listing, *inner) for name in entries if ".so" in name):
        yield name


async def _runner_modules(files: SandboxFiles, site: str) -> set[str]:
    listing = await files.list_or_empty(site)
    modules = runner_modules(listing)
    for metadata in (it for it in listing if it.endswith("-info")):
        content = await files.read(f"{site}/{metadata}/entry_points.txt", start_up_files.MAX_BYTES) or b""
        if plugins := start_up_files.pytest_plugins(content):
            modules |= plugins | {module_name(metadata)}
    return modules
