"""Loads both listings and writes the keys in which they differ."""

from operator import itemgetter
from pathlib import Path

TASK = Path("/workspace/snapshot-diff")


def load(name):
    with (TASK / name).open() as lines:
        header = next(lines).rstrip().split(",")
        columns = itemgetter(*map(header.index, ("key", "size", "checksum")))
        rows = (columns(line.rstrip().split(",")) for line in lines)
        return {key: (size, checksum.lower()) for key, size, checksum in rows}


before, after = load("before.csv"), load("after.csv")
added, changed = [], []
for key, later in after.items():
    earlier = before.pop(key, None)
    if earlier is None:
        added.append(key)
    elif earlier != later:
        changed.append(key)

for name, keys in ("added", added), ("removed", before), ("changed", changed):
    (TASK / f"{name}.txt").write_text("".join(f"{key}\n" for key in sorted(keys)))
