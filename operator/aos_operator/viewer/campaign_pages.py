"""Builds the documents about several runs: their list, a campaign, and two runs side by side."""

from collections.abc import Iterable, Sequence
from threading import Lock

from msgspec.structs import replace

from aos_operator.api.campaign import campaign_of
from aos_operator.report.changes import read_suite_parts
from aos_operator.report.comparison import Comparison, Gate, compare_runs, comparison_tables
from aos_operator.report.document import stand_in_notes
from aos_operator.report.finding import notes_by_title
from aos_operator.report.following import RunFollower
from aos_operator.report.formats import Table
from aos_operator.report.leaderboard import Leaderboard, build_leaderboard, leaderboard_tables
from aos_operator.report.loading import read_status, run_title
from aos_operator.report.tables import scores_table
from aos_operator.sdk.archives import MAX_RUNS
from aos_operator.sdk.catalog import Catalog, creation_time
from aos_operator.sdk.following import FollowedRun
from aos_operator.store.archive import RunArchive
from aos_operator.store.retries import without_superseded
from aos_operator.viewer import documents as d
from aos_operator.viewer.pairs import largest_differences
from aos_operator.viewer.run_pages import run_info, sweeps_of

_NO_GATE = Gate(allows_differences=False, max_drop=None, max_doubtful=100)


class CampaignPages:
    def __init__(self, catalog: Catalog, *, can_compare: bool) -> None:
        self._catalog = catalog
        self._can_compare = can_compare
        # By campaign: the archives that its finding was made from, and that finding.
        self._findings: dict[str, tuple[list[RunArchive], d.FindingDocument]] = {}
        self._findings_lock = Lock()

    def index(self) -> d.IndexDocument:
        runs = self._runs(None)
        is_cut = self._catalog.can_grow and len(runs) >= MAX_RUNS
        notes = [f"Only the newest {MAX_RUNS} runs are listed. To see an older one, give its name."] * is_cut
        return d.IndexDocument(runs, notes, self._can_compare, is_live=self._is_live)

    def progress(self, campaign: str) -> d.CampaignDocument:
        state, runs = self._catalog.campaign_state(campaign), self._runs(campaign)
        is_priced = any(it.spent_usd is not None for it in state.runs)
        return d.CampaignDocument(
            is_live=self._is_live,
            name=campaign,
            runs=runs,
            trials=state.trials,
            trials_finished=state.trials_finished,
            spent_usd=state.spent_usd if state.spent_usd or is_priced else None,
            cap_usd=state.cap_usd,
            scores=_scores_so_far(self._archives(campaign).values()),
            can_compare=self._can_compare,
        )

    def finding(self, campaign: str) -> d.FindingDocument:
        """Making it loads every run, so it is kept until a run ends or is changed."""
        members = without_superseded(self._members(campaign))
        ended = [it for it in members if read_status(it).phase.is_final]
        with self._findings_lock:
            made_from, document = self._findings.get(campaign, ([], d.FindingDocument()))
            if made_from != ended:
                runs = (RunFollower().load(it) for it in ended)
                board = build_leaderboard(campaign, runs, read_suite_parts(ended))
                document = _finding(board, board.notes, leaderboard_tables(board))
                self._findings[campaign] = ended, document
        waiting = [f"{len(members) - len(ended):,} run(s) have not ended, and are not in this finding."]
        warnings = [*waiting * (0 < len(ended) < len(members)), *document.warnings]
        return replace(document, warnings=warnings, is_live=self._is_live)

    def comparison(self, runs: Sequence[tuple[str, FollowedRun]]) -> d.ComparisonDocument:
        a, b = (run.load(in_full=True) for _, run in runs)
        compared = compare_runs(a, b, _NO_GATE, read_suite_parts([run.archive() for _, run in runs]))
        return d.ComparisonDocument(
            [run_info(address, run.archive()) for address, run in runs],
            _finding(compared, compared.warnings, comparison_tables(compared)),
            *largest_differences(a, b),
            is_live=a.may_change or b.may_change,
        )

    @property
    def _is_live(self) -> bool:
        return self._catalog.can_grow or any(run.is_live for run in self._catalog.runs().values())

    def _archives(self, campaign: str | None) -> dict[str, RunArchive]:
        archives = {address: run.archive() for address, run in self._catalog.runs().items()}
        return {at: it for at, it in archives.items() if campaign in (None, campaign_of(it.stored.resource))}

    def _members(self, campaign: str) -> list[RunArchive]:
        """As in `aosctl report --campaign`, a deleted run counts only until its name is used again."""
        by_age = sorted(self._archives(None).values(), key=creation_time)
        newest = {it.keys.name: it.keys for it in by_age}
        members = self._archives(campaign).values()
        return [it for it in members if it.is_live is not False or newest.get(it.keys.name) == it.keys]

    def _runs(self, campaign: str | None) -> list[d.RunInfo]:
        runs = (run_info(*it) for it in self._archives(campaign).items())
        return sorted(runs, key=lambda it: it.created, reverse=True)


def _finding(found: Comparison | Leaderboard, warnings: list[str], tables: list[Table]) -> d.FindingDocument:
    return d.FindingDocument(
        found.finding, warnings, found.charts, found.summaries, tables, sweeps_of(found.curves)
    )


def _scores_so_far(archives: Iterable[RunArchive]) -> Table | None:
    runs = [(it.stored, status) for it in archives if not (status := read_status(it)).phase.is_final]
    found = [(run_title(stored), row) for stored, status in runs for row in status.results if row.scored]
    plain = scores_table([row for _, row in found])
    rows = [[title, *cells] for (title, _), cells in zip(found, plain.rows, strict=True)]
    notes = notes_by_title({run_title(stored): stand_in_notes(stored) for stored, _ in runs})
    return Table("Scores so far", ["Run", *plain.headings], rows, 3, notes) if rows else None
