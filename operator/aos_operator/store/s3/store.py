"""The store in an S3 bucket. Its keys are those of the volume, but for journals that are still growing."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterable, Mapping, Sequence
from contextlib import aclosing

from aos_operator.store.layout import is_journal
from aos_operator.store.s3.bucket import PAGE, Bucket, for_each
from aos_operator.store.s3.errors import MissingError
from aos_operator.store.s3.journal import growing_size, journal_chunks, journal_size, shown_as
from aos_operator.store.s3.journal_writer import JournalWriter
from aos_operator.store.suite_guard import SuiteGuard

# AWS charges for a page of a listing as for about 12 reads.
_KEYS_WORTH_A_PAGE = 12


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
        """Stops with what it has found once asking for each key would have been cheaper."""
        found: dict[str, int | None] = {}
        if not (left := len(keys) // _KEYS_WORTH_A_PAGE * PAGE):
            return found
        async for key, size in self._bucket.under(folder):
            if key in keys:
                found[key] = size
            if not (left := left - 1):
                return found
        return dict.fromkeys(keys) | found

    async def _size(self, key: str) -> int | None:
        return await (journal_size(self._bucket, key) if is_journal(key) else self._bucket.size(key))

    async def put(self, key: str, content: bytes, *, private: bool = False) -> None:
        """`private` changes nothing: who may read is for the bucket's policy to say."""
        await self._bucket.put(key, content)
        await self._discard_helpers(key)

    async def put_all(self, contents: Mapping[str, bytes]) -> None:
        await for_each(list(contents), lambda key: self.put(key, contents[key]))

    async def put_stream(self, key: str, chunks: AsyncIterable[bytes]) -> None:
        await self._bucket.put_stream(key, chunks)
        await self._discard_helpers(key)

    async def write_at(self, key: str, offset: int, content: bytes, *, last: bool = False) -> None:
        if not is_journal(key):
            raise ValueError(f"{key} is no journal, so its readers would not see it grow")
        await (self._journals.finish if last else self._journals.extend)(key, offset, content)

    async def copy(self, source_key: str, target_key: str) -> None:
        """Through this process, since S3's own copy ends at 5 GiB and is silent while it works."""
        async with aclosing(self.chunks(source_key)) as chunks:
            await self.put_stream(target_key, chunks)

    async def delete(self, prefix: str) -> None:
        prefix = prefix.rstrip("/")
        self._journals.forget(prefix)
        await self._discard_helpers(prefix)
        keys = [key async for key, _ in self._bucket.under(prefix)]
        # Heads go first. One that a failure left behind would lack its pieces, or bring back older content.
        heads = {key for key in keys if shown_as(key) not in (key, None)}
        await self._bucket.delete(sorted(heads))
        await self._bucket.delete([*(key for key in keys if key not in heads), prefix])

    async def _discard_helpers(self, key: str) -> None:
        if is_journal(key):
            await self._journals.discard_helpers(key)

    async def free_bytes(self) -> None:
        return None

    async def discard_unfinished(self, prefix: str) -> None:
        """An unfinished upload is no object, and obstore cannot list those. A lifecycle rule removes them."""

    async def children(self, prefix: str) -> Sequence[str]:
        keys = filter(None, map(shown_as, await self._bucket.directly_under(prefix.rstrip("/"))))
        names = {key.rpartition("/")[2] for key in keys}
        return sorted(name for name in names if not name.startswith("."))

    async def list(self, prefix: str, ending: str = "") -> list[tuple[str, int]]:
        prefix = prefix.rstrip("/")
        sizes: dict[str, int | None] = {}
        with_heads, is_folder = set(), False
        async for stored, size in self._bucket.under(prefix):
            is_folder = True
            if (key := shown_as(stored)) and key.endswith(ending):
                if key == stored:
                    sizes[key] = size
                else:
                    with_heads.add(key)
        growing = sorted(with_heads - sizes.keys())
        sizes |= zip(growing, await for_each(growing, lambda it: growing_size(self._bucket, it)), strict=True)
        if prefix and not is_folder and prefix.endswith(ending):
            sizes[prefix] = await self._size(prefix)
        return sorted((key, size) for key, size in sizes.items() if size is not None)
