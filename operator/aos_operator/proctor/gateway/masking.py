"""Masks the API key in a response that arrives in chunks."""


class KeyMasker:
    def __init__(self, key: bytes) -> None:
        """An empty key masks nothing."""
        self._key = key
        self._held = b""

    def feed(self, chunk: bytes, *, is_last: bool) -> bytes:
        """Returns what is safe to pass on. Only a tail that could be the start of the key is held back."""
        if not self._key:
            return chunk
        # The mask has the key's length, so that Content-Length stays right.
        content = (self._held + chunk).replace(self._key, b"*" * len(self._key))
        cut = len(content) if is_last else self._start_of_partial_key(content)
        self._held = content[cut:]
        return content[:cut]

    def _start_of_partial_key(self, content: bytes) -> int:
        start = max(0, len(content) - len(self._key) + 1)
        while (start := content.find(self._key[:1], start)) >= 0:
            if self._key.startswith(content[start:]):
                return start
            start += 1
        return len(content)
