"""Copies what has changed in a sandbox into a pristine container, but for changes to a grader's tools.

Nothing runs in that container yet, and the copy descends only into real folders. So no link of the agent's
can lead a write to another path than the one that was judged.
"""

import posixpath
import stat
from contextlib import suppress

from aos_operator.proctor.pristine import start_up_files
from aos_operator.proctor.pristine.baseline import MAX_FOLDERS, Baseline, Tree, is_under
from aos_operator.proctor.pristine.tools import GraderTools, ImageFacts, module_name
from aos_operator.proctor.sandbox.files import SandboxFiles
from aos_operator.proctor.sandbox.wire import Entry
from aos_operator.timing import map_concurrently

# Files beyond these limits are not copied. The copy counts towards the pod's storage, in the proctor's share.
MAX_BYTES = 6 * 2**30
MAX_FILES = 1_000_000
_FILES_AT_ONCE = 8
_MAX_REPORTED = 3
_LOCAL_LIBRARIES = ("/usr/local/lib", "/usr/local/lib64")


class Mirror:
    def __init__(
        self, source: Tree, target: SandboxFiles, baseline: Baseline, tools: GraderTools, image: ImageFacts
    ) -> None:
        self._source = source
        self._target = target
        self._baseline = baseline
        self._tools = tools
        self._image = image
        self._bytes = self._files = 0
        self._hard_links: dict[tuple[int, int], str] = {}
        self._folders: list[tuple[str, Entry]] = []
        self._start_up_files: list[tuple[str, Entry]] = []
        self.omitted: list[str] = []  # the first few paths that were withheld, or could not be copied

    async def run(self) -> None:
        waiting, found = [("/", self._baseline.agent_began)], 0
        while waiting and (found := found + 1) <= MAX_FOLDERS:
            folder, changed = waiting.pop()
            try:
                waiting += await self._copy_folder(folder, changed)
            except OSError:
                self._omit(folder)
        for path, entry in self._start_up_files:
            try:
                await (self._copy_pth if path.endswith(".pth") else self._copy_entry_points)(path, entry)
            except OSError:
                self._omit(path)
        # A folder's time is set last, because each entry that is made in it changes that.
        for path, entry in self._folders:
            with suppress(OSError):
                if await self._target.stat(path):
                    await self._target.put(path, entry)

    async def _copy_folder(self, folder: str, changed: int) -> list[tuple[str, int]]:
        """Return the subfolders that are still to be copied, with their ctimes."""
        ignored = self._baseline.mounts.ignored
        theirs, ours = (
            {
                path: it
                for name, it in listing.items()
                if (path := posixpath.join(folder, name)) not in ignored
            }
            for listing in (await self._source.list(folder), await self._target.list(folder))
        )
        self._image.add_listing(folder, ours)
        for path in ours.keys() - theirs.keys():
            if self._is_allowed(path, None, ours[path], changed):
                with suppress(OSError):
                    await self._target.remove(path)
        subfolders, files = [], []
        for path, new in theirs.items():
            old = ours.get(path)
            if new.is_folder:
                if await self._enter(path, new, old):
                    subfolders.append((path, new.changed))
            elif self._differs(path, new, old) and self._is_allowed(path, new, old, new.changed):
                files.append((path, new, old))
        # A hard link must wait for the file's first name.
        at_once = 1 if any(new.links > 1 for _, new, _ in files) else _FILES_AT_ONCE
        await map_concurrently(files, lambda it: self._copy_or_omit(*it), at_once)
        return subfolders

    def _differs(self, path: str, new: Entry, old: Entry | None) -> bool:
        if old is None or new.changed >= self._baseline.created:
            return True
        is_alike = (new.mode, new.size, new.target) == (old.mode, old.size, old.target)
        return not is_alike and is_under(path, self._baseline.mounts.volumes)

    def _is_allowed(self, path: str, new: Entry | None, old: Entry | None, changed: int) -> bool:
        if changed < self._baseline.agent_began or not self._tools.withholds(path, new, old, self._image):
            return True
        if not (new and old and new.is_folder and old.is_folder) and "/__pycache__" not in path:
            self._omit(path)
        return False

    async def _enter(self, path: str, new: Entry, old: Entry | None) -> bool:
        """Make sure that the folder exists, and return whether to descend into it."""
        exists = old is not None and old.is_folder
        if exists and not self._baseline.may_hold_changes(path, new):
            return False
        if not self._is_allowed(path, new, old, new.changed):
            return exists
        self._folders.append((path, new))
        if not exists:
            await self._target.put(path, new)
        return True

    async def _copy_or_omit(self, path: str, new: Entry, old: Entry | None) -> None:
        self._files += 1
        if self._files > MAX_FILES or self._bytes + new.size > MAX_BYTES:
            self._omit(path)
            return
        try:
            if old and old.is_folder:
                await self._target.remove(path)
            await (self._copy_file(path, new) if new.is_file else self._target.put(path, new))
            folder, name = posixpath.split(path)
            # The loader's cache is withheld, so a new library needs a place where it is found without that.
            if folder in _LOCAL_LIBRARIES and ".so" in name and name not in self._image.libraries:
                await self._target.put(f"/usr/lib/{name}", Entry(stat.S_IFLNK, target=path))
        except OSError:
            self._omit(path)

    async def _copy_file(self, path: str, entry: Entry) -> None:
        if entry.changed >= self._baseline.agent_began and self._tools.is_start_up_file(path, self._image):
            self._start_up_files.append((path, entry))
        elif entry.links > 1 and (first := self._hard_links.get((entry.inode, entry.changed))):
            await self._target.put(path, Entry(0, target=first))
        else:
            self._bytes += entry.size
            await self._target.write(path, entry, self._source.chunks(path, entry.size))
            if entry.links > 1:
                self._hard_links[entry.inode, entry.changed] = path

    async def _copy_entry_points(self, path: str, entry: Entry) -> None:
        if not start_up_files.may_register_plugin(content := await self._read(path)):
            await self._target.put(path, entry, content)
            return
        self._omit(path)
        # Without its record, a plugin that the grader installs for itself is not taken to be there already.
        if (record := posixpath.dirname(path)) not in self._image.paths:
            await self._target.remove(record)

    async def _copy_pth(self, path: str, entry: Entry) -> None:
        """Keep the folders that it adds to Python's path, and none of its code."""
        site, folders = posixpath.dirname(path), []
        for line in start_up_files.pth_lines(await self._read(path)):
            if finder := start_up_files.editable_finder(line):
                folders += start_up_files.editable_folders(await self._read(f"{site}/{finder}"))
            else:
                folders.append(line)
        kept = [it for it in folders if await self._is_harmless_folder(site, it)]
        if kept != folders:
            self._omit(path)
        await self._target.put(path, entry, "".join(f"{it}\n" for it in kept).encode())

    async def _is_harmless_folder(self, site: str, line: str) -> bool:
        if start_up_files.is_code(line):
            return False
        names = await self._target.list_or_empty(posixpath.join(site, line))
        return bool(names) and self._image.runner_modules.isdisjoint(map(module_name, names))

    async def _read(self, path: str) -> bytes:
        return b"".join([it async for it in self._source.chunks(path, start_up_files.MAX_BYTES)])

    def _omit(self, path: str) -> None:
        self.omitted += [path] * (len(self.omitted) < _MAX_REPORTED)
