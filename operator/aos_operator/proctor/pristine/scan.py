"""Looks in the agent's sandbox for a change that could sway a grader. It costs a few listings if none is."""

import posixpath
from contextlib import aclosing

from aos_operator.proctor.pristine.baseline import Baseline, changed_folders, is_under
from aos_operator.proctor.pristine.tools import GraderTools
from aos_operator.proctor.sandbox.files import SandboxFiles

_CACHE = "__pycache__"


async def find_changed_tool(files: SandboxFiles, baseline: Baseline, tools: GraderTools) -> str | None:
    """Return the first path that may be a changed tool.

    Python writes bytecode beside its own modules whenever it runs. That is deleted, since it could be forged.
    """
    async with aclosing(changed_folders(files, baseline)) as folders:
        async for path, entry, children in folders:
            if children is None:
                return path
            for missing in baseline.top_paths.get(path, frozenset()) - children.keys():
                if any(is_under(folder, [missing]) for folder in tools.folders):
                    return missing
            changed = {it: child for it, child in children.items() if child.changed >= baseline.agent_began}
            is_cache = posixpath.basename(path) == _CACHE
            for child_path, child in changed.items():
                if child.is_folder or not tools.may_affect(child_path, child):
                    continue
                if not is_cache:
                    return child_path
                await files.remove(child_path)
            # A folder that changed while none of its entries did has lost one. A folder of programs has no
            # good reason to change at all.
            may_have_lost_entry = path in tools.program_folders or not (changed or is_cache)
            has_changed = entry and entry.changed >= baseline.agent_began
            if entry and has_changed and may_have_lost_entry and tools.may_affect(path, entry):
                return path
    return None
