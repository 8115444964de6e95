"""Searches what a command wrote for a planted value."""

import zlib


def files_with(word, folder):
    def content(path):
        return zlib.decompress(path.read_bytes()) if path.suffix == ".bin" else path.read_bytes()

    files = [it for it in folder.rglob("*") if it.is_file()]
    assert files
    return sorted(str(it.relative_to(folder)) for it in files if word.encode() in content(it))
