"""Writes the viewer as static files, which any file server can serve."""

import tempfile
from collections.abc import Iterable
from itertools import permutations
from pathlib import Path

from msgspec.structs import replace

from aos_operator.sdk.catalog import MAX_LOADED_RUNS, Catalog
from aos_operator.store.errors import ArchiveError
from aos_operator.viewer import documents as d
from aos_operator.viewer.assets import asset_files
from aos_operator.viewer.site import Query, Site, encode

# Comparisons grow with the square of the number of runs.
MAX_COMPARED_RUNS = MAX_LOADED_RUNS


def write_bundle(catalog: Catalog, folder: Path) -> None:
    """Write into a new or empty folder. After a failure it is still empty."""
    try:
        if folder.exists() and any(folder.iterdir()):
            raise ArchiveError(f"{folder} is not empty; remove it, or give another with --bundle")
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as partial:
            _Writer(catalog, Path(partial)).write_all()
            for path in Path(partial).iterdir():
                path.rename(folder / path.name)
    except OSError as error:
        raise ArchiveError(
            f"{folder} cannot be written: {error.strerror}; give another with --bundle"
        ) from error


class _Writer:
    """Each document names those that it leads to, so the writer follows them as a reader would."""

    def __init__(self, catalog: Catalog, folder: Path) -> None:
        self._runs = list(catalog.runs())
        self._compared = self._runs if len(self._runs) <= MAX_COMPARED_RUNS else []
        self._site = Site(catalog, can_compare=bool(self._compared))
        self._folder = folder

    def write_all(self) -> None:
        for path, file in asset_files().items():
            self._write(path, [file.read_bytes()])
        self._copy("index.json")
        for campaign in self._site.campaigns():
            self._copy(f"campaigns/{campaign}/campaign.json")
            self._copy(f"campaigns/{campaign}/finding.json")
        for run in self._runs:
            for name in ("overview", "results", "report"):
                self._copy(f"runs/{run}/{name}.json")
        for a, b in permutations(self._compared, 2):
            self._copy(f"comparisons/{a}/{b}/comparison.json")

    def _copy(self, path: str) -> None:
        found = self._site.find(path, Query())
        if not isinstance(found, d.Document):
            self._write(f"data/{path}", found)
            return
        self._write(f"data/{path}", [encode(replace(found, is_live=False))])
        for name in _linked_paths(found):
            self._copy(f"{path.rpartition('/')[0]}/{name}")

    def _write(self, path: str, chunks: Iterable[bytes]) -> None:
        (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
        with (self._folder / path).open("wb") as file:
            file.writelines(chunks)


def _linked_paths(document: d.Document) -> list[str]:
    """Return the paths that the document leads to, relative to its own folder."""
    match document:
        case d.ResultsDocument():
            return [f"trials/{it.address}/trial.json" for it in document.trials]
        case d.TrialDocument():
            tasks = [f"tasks/{it.address}/task.json" for it in document.results]
            return [*tasks, *["manager/transcript.json"] * document.has_manager]
        case d.TaskDocument():
            transcript = ["transcript.json"] * (document.transcript == "own")
            return transcript + ["artifacts.json"] * bool(document.artifact_steps)
        case d.TranscriptDocument():
            return [f"images/{name}" for turn in document.turns for it in turn.parts for name in it.images]
        case d.ArtifactsDocument():
            return [it.download for it in document.steps if it.download]
    return []
