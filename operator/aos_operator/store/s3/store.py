"""The Store interface on an S3 bucket. Keys are the same as on a volume, except for growing journals."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterable, Mapping, Sequence
from contextlib import aclosing

from aos_operator.store.layout import is_journal
from aos_operator.store.s3.bucket import MAX_KEYS_PER_PAGE, Bucket, for_each
from aos_operator.store.s3.errors import MissingError
from aos_operator.store.s3.journal import growing_size, journal_chunks, journal_size, store_key_of
from aos_operator.store.s3.journal_writer import JournalWriter
from aos_operator.store.suite_guard import SuiteGuard

# AWS charges for a page of a listing as for about 12 reads.
_READS_PER_LIST_PAGE = 12


class S3Store:
    def __init__(self, bucket: str, *, prefix: str = "", endpoint: str = "", region: str = "") -> None:
        self._bucket = Bucket(bucket, prefix, endpoint, region)
        self._journals = JournalWriter(self._bucket)
        self.suite_guard = SuiteGuard()

    async def check_compatibility(self) -> None:
        await self._bucket.check_conditional_writes()

    async def get(self, key: str) -> bytes | None:
        try:
            return b"".join([chunk async for chunk in self.chunks(key)])
        except MissingError:
            return None

    def chunks(self, key: str, offset: int = 0) -> AsyncGenerator[bytes, None]:
        if is_journal(key):
            return journal_chunks(self._bucket, key, offset)
        return self._bucket.chunks(key, offset)

    async def has(self, key: str) -> bool:
        return await self._size(key) is not None

    async def sizes(self, keys: list[str]) -> list[int | None]:
        by_folder: dict[str, set[str]] = defaultdict(set)
        for key in keys:
            if not is_journal(key):
                by_folder[key.rpartition("/")[0]].add(key)
        found: dict[str, int | None] = {}
        for listed in await for_each(list(by_folder.items()), lambda it: self._sizes_by_listing(*it)):
            found |= listed
        rest = list(set(keys) - found.keys())
        found |= zip(rest, await for_each(rest, self._size), strict=True)
        return [found[key] for key in keys]

    async def _sizes_by_listing(self, folder: str, keys: set[str]) -> dict[str, int | None]:
        """Gets sizes by listing the folder. Stops early once a request per key would have been cheaper."""
        found: dict[str, int | None] = {}
        if not (remaining := len(keys) // _READS_PER_LIST_PAGE * MAX_KEYS_PER_PAGE):
            return found
        async for key, size in self._bucket.list_recursive(folder):
            if key in keys:
                found[key] = size
            if not (remaining := remaining - 1):
                return found
        return dict.fromkeys(keys) | found

    async def _size(self, key: str) -> int | None:
        return await (journal_size(self._bucket, key) if is_journal(key) else self._bucket.size(key))

    async def put(self, key: str, content: bytes, *, private: bool = False) -> None:
        """Ignores `private`, since the bucket's policy decides who may read."""
        await self._bucket.put(key, content)
        await self._delete_pieces(key)

    async def put_all(self, contents: Mapping[str, bytes]) -> None:
        await for_each(list(contents), lambda key: self.put(key, contents[key]))

    async def put_stream(self, key: str, chunks: AsyncIterable[bytes]) -> None:
        await self._bucket.put_stream(key, chunks)
        await self._delete_pieces(key)

    async def write_at(self, key: str, offset: int, content: bytes, *, last: bool = False) -> None:
        if not is_journal(key):
            raise ValueError(f"{key} is not a journal, and only journals can be extended")
        await (self._journals.finish if last else self._journals.extend)(key, offset, content)

    async def copy(self, source_key: str, target_key: str) -> None:
        """Copies through this process, since S3's own copy stops at 5 GiB and is silent while it works."""
        async with aclosing(self.chunks(source_key)) as chunks:
            await self.put_stream(target_key, chunks)

    async def delete(self, prefix: str) -> None:
        prefix = prefix.rstrip("/")
        self._journals.forget(prefix)
        await self._delete_pieces(prefix)
        keys = [key async for key, _ in self._bucket.list_recursive(prefix)]
        # Delete pieces first. Any that survived a failure could bring back a finished journal's old content.
        pieces = {key for key in keys if store_key_of(key) != key}
        await self._bucket.delete(sorted(pieces))
        await self._bucket.delete([*(key for key in keys if key not in pieces), prefix])

    async def _delete_pieces(self, key: str) -> None:
        if is_journal(key):
            await self._journals.delete_pieces(key)

    async def free_bytes(self) -> None:
        return None

    async def discard_unfinished(self, prefix: str) -> None:
        """Does nothing, since obstore cannot list unfinished uploads. Use a bucket lifecycle rule."""

    async def children(self, prefix: str) -> Sequence[str]:
        keys = map(store_key_of, await self._bucket.list_children(prefix.rstrip("/")))
        names = {key.rpartition("/")[2] for key in keys}
        return sorted(name for name in names if not name.startswith("."))

    async def list(self, prefix: str, ending: str = "") -> list[tuple[str, int]]:
        prefix = prefix.rstrip("/")
        sizes: dict[str, int | None] = {}
        with_pieces, is_folder = set(), False
        async for stored, size in self._bucket.list_recursive(prefix):
            is_folder = True
            if (key := store_key_of(stored)).endswith(ending):
                if key == stored:
                    sizes[key] = size
                else:
                    with_pieces.add(key)
        growing = sorted(with_pieces - sizes.keys())
        sizes |= zip(growing, await for_each(growing, lambda it: growing_size(self._bucket, it)), strict=True)
        if prefix and not is_folder and prefix.endswith(ending):
            sizes[prefix] = await self._size(prefix)
        return sorted((key, size) for key, size in sizes.items() if size is not None)
