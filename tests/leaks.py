"""Searches what a command wrote for a planted value."""

import zlib

from aos_operator.store.exchanges import unpack


def files_with(word, folder):
    def content(path):
        if path.suffix != ".bin":
            return path.read_bytes()
        turns = dict(unpack({int(it.stem): it.read_bytes() for it in path.parent.glob("*.bin")}))
        return zlib.decompress(path.read_bytes()) + b"".join(turns[int(path.stem)])

    files = [it for it in folder.rglob("*") if it.is_file()]
    assert files
    return sorted(str(it.relative_to(folder)) for it in files if word.encode() in content(it))
