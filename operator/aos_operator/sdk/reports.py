"""Reports on runs, compares them, and copies or exports their files."""

import tempfile
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.scripted import is_scripted
from aos_operator.errors import AosWarning
from aos_operator.report.changes import read_suite_parts
from aos_operator.report.comparison import Comparison, Gate, compare_runs
from aos_operator.report.document import Report, build_report
from aos_operator.report.leaderboard import Leaderboard, build_leaderboard
from aos_operator.report.loading import load_run
from aos_operator.sdk.archives import Archives, RunRef, flatten
from aos_operator.sdk.arguments import as_list, as_path
from aos_operator.store.archive import RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.store.redacted_archive import RedactedArchive

if TYPE_CHECKING:
    from aos_operator.report.export.mlperf import Traffic
    from aos_operator.sdk.client import Client

DEFAULT_MAX_DOUBTFUL_PERCENT = 10


class Export(NamedTuple):
    folder: Path
    trials: int


class TrafficExport(Export):
    """An export in the format mlperf. Like any other, it unpacks as its folder and its number of trials."""

    traffic: "Traffic"


class Fetch(NamedTuple):
    folder: Path
    phase: str | None
    new_files: int
    new_bytes: int


def report(run: "RunRef", *, exclude: str | Iterable[str] = (), client: "Client | None" = None) -> Report:
    """Compute a run's report from its journals. `exclude` holds globs of tasks not to score."""
    with Archives([run], client=client) as (archive,):
        return build_report(load_run(archive, as_list(exclude)))


def html_report(run: "RunRef", *, exclude: str | Iterable[str] = (), client: "Client | None" = None) -> str:
    """Render a run's report as one self-contained HTML page."""
    from aos_operator.report.page.render import report_page

    with Archives([run], client=client) as (archive,):
        loaded = load_run(archive, as_list(exclude), with_timelines=True)
    return report_page(loaded, build_report(loaded))


def leaderboard(
    *runs: "RunRef | Iterable[RunRef]",
    campaign: str | None = None,
    exclude: str | Iterable[str] = (),
    force: bool = False,
    client: "Client | None" = None,
) -> Leaderboard:
    """Rank runs. With `force`, runs that differ in suite, machine or limits are ranked together."""
    globs = as_list(exclude)
    with Archives(flatten(runs), campaign, client) as archives:
        loaded = (load_run(archive, globs) for archive in archives)
        name = campaign or f"{len(archives)} runs"
        return build_leaderboard(name, loaded, read_suite_parts(archives), as_one_division=force)


def compare(
    a: "RunRef",
    b: "RunRef",
    *,
    fail_on_drop: float | None = None,
    max_doubtful: float | None = None,
    force: bool = False,
    exclude: str | Iterable[str] = (),
    client: "Client | None" = None,
) -> Comparison:
    """Compare run `b` with run `a`, task by task.

    The verdict is "regression" if a score of `b` is lower by more than `fail_on_drop` points. It is "invalid"
    if the runs differ in suite, machine or limits and `force` is not set, or if either is incomplete.
    With `fail_on_drop`, it is also invalid if over `max_doubtful` percent of a score (by default 10) is
    unpaired or a grader error.
    """
    max_doubtful = DEFAULT_MAX_DOUBTFUL_PERCENT if max_doubtful is None else max_doubtful
    # NaN fails this check. It must, because no drop is ever greater than NaN.
    if not all(0 <= value <= 100 for value in (fail_on_drop or 0, max_doubtful)):
        raise InvalidInputError(
            [Problem("", "--fail-on-drop and --max-doubtful take a number from 0 to 100")]
        )
    globs = as_list(exclude)
    with Archives([a, b], client=client) as archives:
        run_a, run_b = (load_run(archive, globs) for archive in archives)
        suites = read_suite_parts(archives)
    return compare_runs(run_a, run_b, Gate(force, fail_on_drop, max_doubtful), suites)


def html_comparison(comparison: Comparison | Leaderboard) -> str:
    """Render what `compare` or `leaderboard` returned as one self-contained HTML page."""
    from aos_operator.report.page.render import comparison_page

    return comparison_page(comparison)


def fetch(name: str, to: Path | None, *, journals_only: bool, with_secrets: bool, client: "Client") -> Fetch:
    """Copy a run, which may have been deleted from the cluster, from the store into a folder."""
    from aos_operator.client.fetching import fetch_run
    from aos_operator.client.store import open_store
    from aos_operator.client.stored_runs import find_run

    folder = to or Path("results", name)
    with open_store(client.cluster) as store:
        archive = find_run(client.cluster, store, name)
        files, size = fetch_run(archive, folder, journals_only=journals_only, with_secrets=with_secrets)
    return Fetch(folder, archive.stored.resource.get("status", {}).get("phase"), files, size)


def export(
    *runs: "RunRef | Iterable[RunRef]",
    to: str | PathLike[str] | None = None,
    format: Literal["harbor", "aos-bench", "mlperf"] = "harbor",
    campaign: str | None = None,
    client: "Client | None" = None,
) -> Export:
    """Write the finished trials of runs into one new or empty folder, in another harness's layout.

    For mlperf, the result's `traffic` lists the files, the requests left out, and how a replay will differ.
    """
    if format not in ("harbor", "aos-bench", "mlperf"):
        message = f"must be harbor, aos-bench or mlperf (found {format!r})"
        raise InvalidInputError([Problem("--format", message)])
    with Archives(flatten(runs), campaign, client) as archives:
        _check_exportable(archives, format)
        folder = as_path(
            to or f"{campaign or (archives[0].keys.name if len(archives) == 1 else 'runs')}-{format}"
        )
        try:
            if folder.exists() and any(folder.iterdir()):
                raise ArchiveError(f"{folder} is not empty; remove it, or give another with --to")
            folder.mkdir(parents=True, exist_ok=True)
            # Write to a temporary folder first, so that a failed export cannot pass for a complete one.
            with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
                result = _write_export(archives, format, Path(scratch), folder)
                for path in list(Path(scratch).iterdir()):
                    path.rename(folder / path.name)
        except OSError as error:
            raise ArchiveError(
                f"{folder} cannot be written: {error.strerror}; give another with --to"
            ) from error
    if count := sum(len(it.masked) for it in archives if isinstance(it, RedactedArchive)):
        message = (
            f"credentials were masked in {count:,} stored file(s); `aosctl fetch --with-secrets` has them"
        )
        warnings.warn(message, AosWarning, stacklevel=2)
    return result


def _check_exportable(archives: Sequence[RunArchive], format: str) -> None:
    for name, count in Counter(archive.keys.name for archive in archives).items():
        if count > 1:
            message = (
                f"{count} of the runs are named {name}, and would overwrite each other; export them apart"
            )
            raise InvalidInputError([Problem("", message)])
    for archive in archives:
        if archive.stored.design.simulated:
            message = (
                f"{archive.keys.name} is a simulation, and these formats cannot say so; export a real run"
            )
            raise InvalidInputError([Problem("", message)])
        if format != "mlperf" and archive.stored.design.is_replay:
            message = (
                f"{archive.keys.name} is a replay, which solved no task; use `aosctl report --output csv`"
            )
            raise InvalidInputError([Problem("", message)])
        if format == "aos-bench" and is_scripted(archive.stored.resource["spec"]):
            message = f"{archive.keys.name} has a scripted model, and {format} cannot say so; use harbor"
            raise InvalidInputError([Problem("", message)])
        if reason := load_run(archive).incomplete_reason:
            warnings.warn(f"{archive.keys.name}: The run is {reason}", AosWarning, stacklevel=3)


def _write_export(archives: Sequence[RunArchive], format: str, scratch: Path, folder: Path) -> Export:
    """Write into `scratch` what is then moved to `folder`."""
    from aos_operator.report.export.aos_bench import export_aos_bench
    from aos_operator.report.export.harbor import export_harbor
    from aos_operator.report.export.mlperf import export_mlperf

    if format == "mlperf":
        trials, traffic = export_mlperf(archives, scratch)
        result = TrafficExport(folder, trials)
        result.traffic = traffic
        return result
    # The name of a Harbor job includes its run. AOS-Bench's layout has no run, so each gets a subfolder.
    if format == "harbor":
        return Export(folder, sum(export_harbor(archive, scratch) for archive in archives))
    places = (scratch / it.keys.name if len(archives) > 1 else scratch for it in archives)
    return Export(folder, sum(map(export_aos_bench, archives, places)))
