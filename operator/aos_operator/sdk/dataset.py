"""Loads any number of runs as tables: pandas DataFrames or CSV."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, get_args

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.errors import AosWarning
from aos_operator.report.document import run_notes
from aos_operator.report.finding import unique_name
from aos_operator.report.formats import to_csv
from aos_operator.report.loading import load_run
from aos_operator.report.records import RowKind, row_columns, run_rows
from aos_operator.sdk.archives import Archives, RunRef, expand_sweeps, flatten
from aos_operator.sdk.arguments import as_list
from aos_operator.store.archive import FolderArchive, RunArchive
from aos_operator.store.redacted_archive import RedactedArchive

if TYPE_CHECKING:
    import pandas as pd

    from aos_operator.sdk.client import Client

# The integer and boolean types are pandas' nullable ones, so that an unknown count is not a float or a 0.
_DTYPES = {bool: "boolean", int: "Int64", float: "float64", str: "string"}


class Dataset:
    """The tables of some runs. Every table has the columns run, agent, model, complete and simulated."""

    def __init__(self, archives: Archives, exclude: Sequence[str]) -> None:
        self._archives = archives
        with archives as opened:
            seen: Counter[str] = Counter()
            self._runs = {unique_name(_label(it), seen): (load_run(it, exclude), it) for it in opened}

    def __repr__(self) -> str:
        return f"<Dataset of {', '.join(self._runs)}>"

    @property
    def notes(self) -> list[str]:
        """The caveats on the figures, such as an incomplete run, each with the runs that it concerns."""
        names_by_note = defaultdict(list)
        for name, (run, _) in self._runs.items():
            incomplete = [f"The run is {run.incomplete_reason}"] if run.incomplete_reason else []
            for note in (*incomplete, *run_notes(run)):
                names_by_note[note].append(name)
        return [f"{', '.join(names)}: {note}" for note, names in names_by_note.items()]

    def results(self) -> "pd.DataFrame":
        """A row per run, tier and policy: the scores, the delta, its parts and the intervals."""
        return self._frame("results")

    def tags(self) -> "pd.DataFrame":
        """The results again, for the tasks of each tag, and of needs:desktop and needs:command-line."""
        return self._frame("tags")

    def tasks(self) -> "pd.DataFrame":
        """A row per task and trial: outcome, reward, times, turns, tokens and cost."""
        return self._frame("tasks")

    def turns(self) -> "pd.DataFrame":
        """A row per request to the model, with `in_window` for a replay's. Rereads the journals."""
        return self._frame("turns")

    def sweep(self) -> "pd.DataFrame":
        """A row per replay and concurrency: throughput, interactivity, latency, cache reuse and caveats."""
        return self._frame("sweep")

    def samples(self) -> "pd.DataFrame":
        """A row per trial and second: CPU, memory, and tasks running and waiting. Rereads the journals."""
        return self._frame("samples")

    def to_csv(self, rows: RowKind) -> str:
        """One of the tables as CSV text, with camelCase column names. This does not need pandas."""
        if rows not in get_args(RowKind):
            raise InvalidInputError([Problem("--rows", f"must be one of {', '.join(get_args(RowKind))}")])
        return to_csv([column.csv_name for column in row_columns(rows)], self._rows(rows))

    def _rows(self, kind: RowKind) -> Iterator[list[Any]]:
        with self._archives:
            for name, (run, archive) in self._runs.items():
                yield from run_rows(kind, run, archive, name)

    def _frame(self, kind: RowKind) -> "pd.DataFrame":
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError("DataFrames need pandas: pip install 'aos-operator[pandas]'") from error
        columns = row_columns(kind)
        frame = pd.DataFrame(list(self._rows(kind)), columns=[it.name for it in columns], dtype=object)
        frame = frame.astype({column.name: _DTYPES[column.type] for column in columns})
        frame.insert(0, "run", frame.pop("run"))
        return frame


def _label(archive: RunArchive) -> str:
    """The points of a simulated sweep share one name, so a simulation goes by its folder's name."""
    source = archive.source if isinstance(archive, RedactedArchive) else archive
    if isinstance(source, FolderArchive) and archive.stored.design.simulated:
        return source.folder.resolve().name
    return archive.keys.name


def load(
    *runs: "RunRef | Iterable[RunRef]",
    campaign: str | None = None,
    exclude: str | Iterable[str] = (),
    client: "Client | None" = None,
) -> Dataset:
    """Load runs, given as handles, names, run folders or folders of those, and all the runs of `campaign`.

    `exclude` holds globs of tasks not to score. Names are looked up with `client`, and may be those of
    deleted runs. Each caveat on the figures is issued as an AosWarning.
    """
    dataset = Dataset(Archives(expand_sweeps(flatten(runs)), campaign, client), as_list(exclude))
    for note in dataset.notes:
        warnings.warn(note, AosWarning, stacklevel=2)
    return dataset
